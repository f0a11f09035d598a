//! Arrays, borrowed and owned.

use batchwire_core::align::Alignment;
use batchwire_core::{AlignedBuffer, Array, ArrayView, DType, ErrorKind, Limit, Storage};

#[test]
fn a_shape_that_does_not_fit_the_data_is_refused() {
    let refusal = |shape: &[usize]| ArrayView::new(&[1u16], shape).unwrap_err().kind();
    assert_eq!(refusal(&[2, 3]), ErrorKind::LengthMismatch { expected: 12, found: 2 });
    assert_eq!(refusal(&[usize::MAX, 0]), ErrorKind::LengthMismatch { expected: 0, found: 2 });
    assert_eq!(refusal(&[usize::MAX / 2 + 2]), ErrorKind::Overflow);
    let rank = ErrorKind::LimitExceeded { limit: Limit::Rank, found: 33, max: 32 };
    assert_eq!(refusal(&[1; 33]), rank);
}

#[test]
fn elements_are_never_lent_as_another_dtype() {
    let error = ArrayView::vector(&[1u32]).as_slice::<f32>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DTypeMismatch { expected: DType::F32, found: DType::U32 });
    let mut array = Array::<AlignedBuffer<8>>::zeros(DType::U32, &[1]).unwrap();
    assert_eq!(array.as_mut_slice::<f32>().unwrap_err(), error);
}

#[test]
fn bytes_that_are_misaligned_or_not_bools_are_lent_only_as_bytes() {
    let buffer = AlignedBuffer::<8>::new();
    let odd = ArrayView::from_bytes(DType::U16, &[2], &buffer.bytes()[1..5]).unwrap();
    assert!(odd.as_slice::<u16>().unwrap_err().to_string().contains("not aligned"));
    let two = ArrayView::from_bytes(DType::Bool, &[2], &[1, 2]).unwrap();
    assert!(two.as_slice::<bool>().unwrap_err().to_string().contains("neither 0 nor 1"));
}

#[test]
fn rows_are_sliced_only_where_there_are_some() {
    let array = ArrayView::new(&[1i16, 2, 3, 4, 5, 6], &[3, 2]).unwrap();
    assert_eq!(array.slice_rows(1..3), ArrayView::new(&[3i16, 4, 5, 6], &[2, 2]));
    assert_eq!(array.slice_rows(3..3), ArrayView::new::<i16>(&[], &[0, 2]));
    for (start, end) in [(2, 4), (2, 1)] {
        assert!(array.slice_rows(start..end).is_err());
    }
    assert!(ArrayView::number(&1u8).slice_rows(0..1).is_err());
}

#[test]
fn zeros_in_used_storage_are_aligned_and_zero() {
    let mut storage = [0xff; 600];
    for &dtype in DType::ALL {
        for boundary in [1, 256] {
            storage.fill(0xff);
            let align = Alignment::new(boundary).unwrap();
            let array = Array::zeros_in(&mut storage[1..], dtype, &[3, 5], align).unwrap();
            assert_eq!(array.view().bytes(), vec![0; 15 * dtype.size()]);
            assert_eq!(array.view().bytes().as_ptr().addr() % boundary.max(dtype.size()), 0);
        }
    }
}

#[test]
fn a_copy_equals_its_original_and_needs_room() {
    let original = ArrayView::new(&[f32::NAN, -0.0], &[1, 2]).unwrap();
    assert_eq!(Array::<AlignedBuffer<8>>::copy_of(original).unwrap().view(), original);
    let error = Array::<AlignedBuffer<7>>::copy_of(original).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed: 8, available: 7 });
}

#[test]
fn an_array_takes_any_shape_of_as_many_elements_and_no_other() {
    let view = ArrayView::new(&[1u16, 2, 3, 4, 5, 6], &[1, 6]).unwrap();
    let mut array = Array::<AlignedBuffer<64>>::copy_of(view).unwrap();
    array.reshape(&[3, 2]).unwrap();
    let refusal = array.reshape(&[7]).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::LengthMismatch { expected: 14, found: 12 });
    assert_eq!((array.dtype(), array.shape()), (DType::U16, &[3, 2][..]));
    assert_eq!(array.as_slice::<u16>().unwrap(), [1, 2, 3, 4, 5, 6]);
}
