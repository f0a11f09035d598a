//! Brings an array from the layout that it was pickled in to row-major order.

use super::PayloadError;
use crate::{Array, ArrayView, DType, ErrorKind, Limit, Limits, heap};

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) dtype: DType,
    pub(super) is_big_endian: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Plain(&'a [u8]),
    /// Protocol 2 has no bytes, and spells each as the character of that number.
    Latin1(&'a str),
}

/// An array as it lies in a pickle.
#[derive(Clone)]
pub(super) struct Stored<'a> {
    pub(super) element: Element,
    /// The shape in which `data` is row-major.
    pub(super) shape: Vec<usize>,
    /// For each axis of the array, its place in `shape`.
    pub(super) axes: Vec<usize>,
    pub(super) data: Data<'a>,
}

impl<'a> Stored<'a> {
    pub(super) fn in_order(
        element: Element,
        mut shape: Vec<usize>,
        is_fortran: bool,
        data: Data<'a>,
    ) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if is_fortran {
            shape.reverse();
            axes.reverse();
        }
        Self { element, shape, axes, data }
    }

    pub(super) fn to_array(&self, limits: &Limits) -> Result<Array, PayloadError> {
        let (dtype, rank) = (self.element.dtype, self.shape.len());
        limits.check(Limit::Rank, rank as u64)?;
        if self.axes.len() != rank || !(0..rank).all(|axis| self.axes.contains(&axis)) {
            return Err(ErrorKind::Corrupt("an array's order does not name each axis once").into());
        }
        let narrowed;
        let bytes = match self.data {
            Data::Plain(bytes) => bytes,
            Data::Latin1(text) => {
                narrowed = from_latin1(text)?;
                &narrowed
            }
        };
        limits.check(Limit::DecodedBytes, bytes.len() as u64)?;
        let stored = ArrayView::from_bytes(dtype, &self.shape, bytes)?;
        let mut array =
            if self.axes.is_sorted() { Array::copy_of(stored)? } else { self.turn(stored)? };
        if self.element.is_big_endian {
            array.bytes_mut().chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(array)
    }

    fn turn(&self, stored: ArrayView<'_>) -> crate::Result<Array> {
        let shape: Vec<usize> = self.axes.iter().map(|&axis| self.shape[axis]).collect();
        let mut array = Array::zeros(stored.dtype(), &shape)?;
        if !stored.bytes().is_empty() {
            let size = stored.dtype().size();
            let stride = |axis: usize| size * self.shape[axis + 1..].iter().product::<usize>();
            let steps: Vec<_> = self.axes.iter().map(|&at| (self.shape[at], stride(at))).collect();
            gather(stored.bytes(), &steps, array.bytes_mut());
        }
        Ok(array)
    }
}

/// Fills `output` by walking `input` with each axis's length and stride, outermost first.
fn gather(input: &[u8], steps: &[(usize, usize)], output: &mut [u8]) {
    let [(len, stride), inner @ ..] = steps else {
        return output.copy_from_slice(&input[..output.len()]);
    };
    for (index, part) in output.chunks_exact_mut(output.len() / len).enumerate() {
        gather(&input[index * stride..], inner, part);
    }
}

fn from_latin1(text: &str) -> crate::Result<Box<[u8]>> {
    let mut bytes = heap::zeroed(text.chars().count())?;
    for (byte, letter) in bytes.iter_mut().zip(text.chars()) {
        *byte = u8::try_from(letter).map_err(|_| ErrorKind::Corrupt("bytes are not Latin-1"))?;
    }
    Ok(bytes)
}
