//! Concatenation of lone arrays.

use batchwire_core::align::Alignment;
use batchwire_core::schema::{Time, TimeUnit};
use batchwire_core::{AlignedBuffer, ArrayView, Axis, DType, ErrorKind, Result, Storage, concat};

use crate::samples::noise;

/// Parts of shape `[outer, n, ...]`, joined on their second axis.
pub fn woven(parts: &[Vec<u8>], outer: usize) -> Vec<u8> {
    let row = |row| {
        parts.iter().flat_map(move |part| part.chunks_exact((part.len() / outer).max(1)).nth(row))
    };
    (0..outer).flat_map(row).flatten().copied().collect()
}

fn joined_shape(inputs: &[ArrayView<'_>], axis: Axis) -> Result<Vec<usize>> {
    let mut storage = AlignedBuffer::<64>::new();
    concat::arrays(inputs, axis, Alignment::DEFAULT, &mut storage).map(|all| all.shape().to_vec())
}

fn empty(shape: &[usize]) -> ArrayView<'static> {
    ArrayView::new::<u8>(&[], shape).unwrap()
}

#[test]
fn every_dtype_joins_on_either_axis_into_aligned_bytes() {
    for (&dtype, axis) in DType::ALL.iter().flat_map(|d| [(d, Axis::Rows), (d, Axis::TimeMajor)]) {
        let shape = |len| if axis == Axis::Rows { [len, 3, 2] } else { [3, len, 2] };
        let lens = [0, 2, 0, 1, 4];
        let parts = lens.map(|len| noise(6 * len * dtype.size(), len as u64));
        let inputs: Vec<_> = (parts.iter().zip(lens))
            .map(|(part, len)| ArrayView::from_bytes(dtype, &shape(len), part).unwrap())
            .collect();
        let mut storage = [0; 600];
        let all = concat::arrays(&inputs, axis, Alignment::new(128).unwrap(), &mut storage[1..]);
        let expected = if axis == Axis::Rows { parts.concat() } else { woven(&parts, 3) };
        assert_eq!(all, ArrayView::from_bytes(dtype, &shape(7), &expected));
        assert_eq!(all.unwrap().bytes().as_ptr().addr() % 128, 0);
    }
}

#[test]
fn one_input_is_copied_only_if_it_is_not_aligned() {
    let (source, mut storage) = (AlignedBuffer::<16>::new(), AlignedBuffer::<16>::new());
    let places = [source.bytes().as_ptr(), storage.bytes().as_ptr()];
    for (skip, expected) in [0, 8].into_iter().zip(places) {
        let input = ArrayView::from_bytes(DType::U32, &[2], &source.bytes()[skip..][..8]).unwrap();
        let all = concat::arrays(&[input], Axis::Rows, Alignment::DEFAULT, &mut storage).unwrap();
        assert_eq!((all, all.bytes().as_ptr()), (input, expected));
    }
}

#[test]
fn no_arrays_give_an_empty_one() {
    assert_eq!(joined_shape(&[], Axis::Rows).unwrap(), [0]);
    assert_eq!(joined_shape(&[], Axis::TimeMajor).unwrap(), [0]);
}

#[test]
fn zero_d_arrays_are_stacked() {
    let inputs = [ArrayView::number(&1i32), ArrayView::new(&[2i32], &[]).unwrap()];
    for axis in [Axis::Rows, Axis::TimeMajor] {
        let mut storage = AlignedBuffer::<8>::new();
        let all = concat::arrays(&inputs, axis, Alignment::DEFAULT, &mut storage);
        assert_eq!(all, Ok(ArrayView::vector(&[1i32, 2])));
    }
}

#[test]
fn arrays_that_differ_are_refused_with_the_cause_and_the_input() {
    let first = ArrayView::new(&[1u8, 2], &[1, 2]).unwrap();
    let message = |other, axis| joined_shape(&[first, first, other], axis).unwrap_err().to_string();
    let signed = ArrayView::new(&[1i8, 2], &[1, 2]).unwrap();
    assert_eq!(message(signed, Axis::Rows), "input 2: the dtype is i8, expected u8");
    let tall = ArrayView::new(&[1u8, 2], &[2, 1]).unwrap();
    assert_eq!(message(tall, Axis::Rows), "input 2: axis 1 of the shape is 1, expected 2");
    assert_eq!(message(tall, Axis::TimeMajor), "input 2: axis 0 of the shape is 2, expected 1");
    let flat = ArrayView::vector(&[1u8, 2]);
    assert_eq!(message(flat, Axis::Rows), "input 2: the shape has 1 dimensions, expected 2");
    assert!(message(flat, Axis::TimeMajor).contains("needs two dimensions"));
    let timed = first.with_time(Time::elapsed(TimeUnit::Days)).unwrap();
    assert!(message(timed, Axis::Rows).contains("time unit"));
}

#[test]
fn huge_dimensions_of_empty_arrays_add_up_until_they_overflow() {
    const HALF: usize = usize::MAX / 2;
    assert_eq!(joined_shape(&[empty(&[HALF, 0]); 2], Axis::Rows).unwrap(), [2 * HALF, 0]);
    assert_eq!(joined_shape(&[empty(&[HALF, 0]); 2], Axis::TimeMajor).unwrap(), [HALF, 0]);
    let error = joined_shape(&[empty(&[0, HALF]); 3], Axis::TimeMajor).unwrap_err();
    assert_eq!((error.kind(), error.input()), (ErrorKind::Overflow, Some(2)));
}

#[test]
fn storage_too_small_for_the_arrays_is_refused() {
    let error = joined_shape(&[ArrayView::vector(&[0u8; 33]); 2], Axis::Rows).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed: 66, available: 64 });
}
