//! What is allocated, and what happens when it cannot be.

use allocation_counter::measure;
use batchwire::align::Alignment;
use batchwire::stream::{Reader, Writer};
use batchwire::{Array, ArrayView, Axis, Batch, DType, ErrorKind, HeapBlock, Storage, pack};

use crate::samples::{video, walk};

fn with_fields<R>(then: impl FnOnce(&[(&str, ArrayView<'_>)]) -> R) -> R {
    let (frames, signal) = (video(32, 84 * 84), walk(32, 6));
    then(&[
        ("obs", ArrayView::new(&frames, &[32, 84, 84]).unwrap()),
        ("imu", ArrayView::new(&signal, &[32, 6]).unwrap()),
        ("step", ArrayView::number(&1u32)),
    ])
}

#[test]
fn a_new_batch_is_one_allocation_and_a_reused_one_is_none() {
    let packets = vec![with_fields(|fields| pack(fields)).unwrap(); 16];
    for axis in [Axis::Rows, Axis::TimeMajor] {
        let mut batch = Batch::new().with_axis(axis);
        let first = measure(|| batch.concat(&packets).unwrap());
        assert_eq!(first.count_total, 1);
        assert!(first.bytes_total < batch.view().byte_len() as u64 * 11 / 10);
        let again = measure(|| {
            batch.concat(&packets[..3]).unwrap();
            batch.unpack(&packets[0]).unwrap();
            batch.concat(&packets).unwrap();
        });
        assert_eq!(again.count_total, 0);
    }
}

#[test]
fn a_reader_that_has_settled_allocates_nothing() {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    with_fields(|fields| (0..40).for_each(|_| writer.write(fields).unwrap()));
    let stream = writer.finish().unwrap();
    let (mut reader, mut batch) = (Reader::new(&stream[..]), Batch::new());
    reader.read_batch(&mut batch).unwrap();
    let rest = measure(|| while reader.read_batch(&mut batch).unwrap().is_some() {});
    assert_eq!((rest.count_total, reader.report().packets), (0, 40));
}

#[test]
fn heap_arrays_and_fields_start_on_the_boundary_that_was_asked_for() {
    let packet = with_fields(|fields| pack(fields)).unwrap();
    let mut batch = Batch::new();
    for boundary in [64, 4096, 1 << 21] {
        let align = Alignment::new(boundary).unwrap();
        batch = batch.with_alignment(align);
        batch.unpack(&packet).unwrap();
        let array = Array::zeros_in(HeapBlock::default(), DType::F16, &[3], align).unwrap();
        for array in batch.view().arrays().map(|(_, array)| array).chain([array.view()]) {
            assert_eq!(array.bytes().as_ptr().addr() % boundary, 0);
        }
    }
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    for len in [isize::MAX as usize - 4096, usize::MAX - 4096] {
        // The counter adds up even what is refused, and would overflow.
        allocation_counter::opt_out(|| {
            let error = Array::zeros(DType::U8, &[len]).unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::OutOfMemory(_)), "{error}");
        });
    }
    assert_eq!(Array::zeros(DType::U8, &[usize::MAX]).unwrap_err().kind(), ErrorKind::Overflow);
    let mut batch = Batch::new().with_alignment(Alignment::new(1 << (usize::BITS - 1)).unwrap());
    assert!(batch.unpack(&pack(&ArrayView::number(&1u8)).unwrap()).is_err());
}

#[test]
fn a_heap_block_keeps_its_bytes_when_it_is_extended_or_cannot_grow() {
    let mut block = HeapBlock::zeroed(3, Alignment::DEFAULT).unwrap();
    block.bytes_mut().fill(9);
    block.extend(5).unwrap();
    assert!(block.grow(usize::MAX - 4096, Alignment::DEFAULT).is_err());
    assert_eq!(block.bytes(), [9, 9, 9, 0, 0]);
}
