//! Alignment arithmetic, layouts, carving and the static buffer.

use batchwire_core::align::{Alignment, Layout, carve};
use batchwire_core::{AlignedBuffer, ErrorKind, Storage};

fn align(bytes: usize) -> Alignment {
    Alignment::new(bytes).unwrap()
}

#[test]
fn only_a_power_of_two_is_an_alignment_and_the_default_is_64() {
    for bytes in [0, 3, 48, 65, usize::MAX] {
        assert_eq!(Alignment::new(bytes), Err(ErrorKind::BadAlignment(bytes)));
    }
    assert_eq!(Alignment::default().get(), 64);
}

#[test]
fn rounding_agrees_with_division_up_to_the_largest_value() {
    for bytes in (0..usize::BITS).map(|power| 1usize << power) {
        for value in (0..130).chain([bytes - 1, bytes, bytes + 1]).flat_map(|low| [low, !low]) {
            assert_eq!(align(bytes).round_down(value), value / bytes * bytes);
            assert_eq!(align(bytes).round_up(value), value.checked_next_multiple_of(bytes));
            assert_eq!(align(bytes).padding(value), (bytes - value % bytes) % bytes);
        }
    }
}

#[test]
fn a_layout_starts_each_field_on_the_next_boundary() {
    let mut layout = Layout::new(align(16));
    let places = [1, 0, 16, 17, 3].map(|bytes| layout.push(bytes).unwrap());
    assert_eq!(places, [0..1, 16..16, 16..32, 32..49, 64..67]);
    assert_eq!(layout.size(), 67);
}

#[test]
fn a_layout_that_overflows_is_refused_and_left_as_it_was() {
    let mut layout = Layout::new(Alignment::DEFAULT);
    layout.push(1).unwrap();
    for bytes in [usize::MAX, isize::MAX as usize - 63] {
        assert_eq!(layout.push(bytes), Err(ErrorKind::Overflow));
    }
    assert_eq!(layout.push(isize::MAX as usize - 64), Ok(64..isize::MAX as usize));
}

#[test]
fn carving_gives_the_first_aligned_elements_and_the_bytes_after_them() {
    let mut buffer = AlignedBuffer::<256>::new();
    let base = buffer.bytes().as_ptr().addr();
    for skip in 0..=64usize {
        // An alignment of 1 is raised to the elements' own.
        for (asked, boundary) in [(64, 64), (1, 4)] {
            let bytes = &mut buffer.bytes_mut()[skip..];
            let (elements, rest) = carve::<u32>(bytes, 5, align(asked)).unwrap();
            let start = skip.next_multiple_of(boundary);
            assert_eq!((elements.as_ptr().addr() - base, elements.len()), (start, 5));
            assert_eq!((rest.as_ptr().addr() - base, rest.len()), (start + 20, 236 - start));
        }
    }
}

#[test]
fn no_elements_can_be_carved_out_of_any_buffer() {
    let mut buffer = AlignedBuffer::<128>::new();
    for (skip, len) in [(0, 0), (1, 0), (1, 5), (1, 63), (3, 100)] {
        let bytes = &mut buffer.bytes_mut()[skip..][..len];
        let (elements, _) = carve::<u64>(bytes, 0, Alignment::DEFAULT).unwrap();
        assert!(elements.is_empty() && elements.as_ptr().is_aligned());
    }
}

#[test]
fn carving_too_much_says_how_much_is_needed() {
    let mut buffer = AlignedBuffer::<72>::new();
    let mut refusal = |len| {
        let carved = carve::<u32>(&mut buffer.bytes_mut()[1..], len, Alignment::DEFAULT);
        carved.err().map(|error| error.kind())
    };
    assert_eq!(refusal(2), None);
    assert_eq!(refusal(3), Some(ErrorKind::OutputTooSmall { needed: 75, available: 71 }));
    assert_eq!(refusal(usize::MAX / 4), Some(ErrorKind::Overflow));
    let error = carve::<()>(&mut [], 1, Alignment::DEFAULT).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::InvalidArgument(_)));
}

#[test]
fn a_static_buffer_is_zeros_on_a_64_byte_boundary() {
    static BUFFERS: [AlignedBuffer<3>; 2] = [const { AlignedBuffer::new() }; 2];
    for buffer in &BUFFERS {
        assert_eq!((buffer.bytes().as_ptr().addr() % 64, buffer.bytes()), (0, &[0; 3][..]));
    }
}
