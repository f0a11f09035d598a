//! How an array lies in a pickle, and the way from there to row-major order.

use std::ops::Range;

use super::turn::Turn;
use crate::{Array, DType, ErrorKind, Limit, Limits, Result};

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) dtype: DType,
    pub(super) is_big_endian: bool,
}

impl Element {
    pub(super) fn make_little_endian(self, elements: &mut [u8]) {
        if self.is_big_endian {
            elements.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
    }
}

/// An array as it lies in a pickle.
#[derive(Clone)]
pub(super) struct Stored {
    pub(super) element: Element,
    /// The shape in which `data` is row-major.
    pub(super) shape: Vec<usize>,
    /// For each axis of the array, its place in `shape`.
    pub(super) axes: Vec<usize>,
    /// Its place among the bytes that were set aside.
    pub(super) data: Range<u64>,
}

impl Stored {
    pub(super) fn in_order(
        element: Element,
        mut shape: Vec<usize>,
        is_fortran: bool,
        data: Range<u64>,
    ) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if is_fortran {
            shape.reverse();
            axes.reverse();
        }
        Self { element, shape, axes, data }
    }

    /// The methods below rely on this.
    pub(super) fn check(&self, limits: &Limits) -> Result<(), ErrorKind> {
        let (rank, found) = (self.shape.len(), self.data.end - self.data.start);
        limits.check(Limit::Rank, rank as u64)?;
        if self.axes.len() != rank || !(0..rank).all(|axis| self.axes.contains(&axis)) {
            return Err(ErrorKind::Corrupt("an array's order does not name each axis once"));
        }
        limits.check(Limit::DecodedBytes, found)?;
        match (super::byte_len(self.element.dtype, &self.shape)?, found as usize) {
            (expected, found) if expected == found => Ok(()),
            (expected, found) => Err(ErrorKind::LengthMismatch { expected, found }),
        }
    }

    pub(super) fn array_shape(&self) -> Vec<usize> {
        self.axes.iter().map(|&axis| self.shape[axis]).collect()
    }

    pub(super) fn turn(&self) -> Option<Turn> {
        Turn::new(&self.shape, &self.axes, self.element.dtype.size())
    }

    pub(super) fn to_array(&self, aside: &[u8]) -> Result<Array> {
        let (dtype, shape) = (self.element.dtype, self.array_shape());
        let bytes = &aside[self.data.start as usize..self.data.end as usize];
        let mut array = Array::copy_of(crate::ArrayView::from_bytes(dtype, &shape, bytes)?)?;
        if let Some(turn) = self.turn() {
            turn.in_memory(bytes, array.bytes_mut());
        }
        self.element.make_little_endian(array.bytes_mut());
        Ok(array)
    }
}
