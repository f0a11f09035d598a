//! Validates arrays for concatenation, and describes the result.

use crate::write_only::WriteOnly;
use crate::{ArrayView, Axis, Error, ErrorKind, Result};

/// Arrays that can be joined, as [`concat::arrays`](crate::concat::arrays) joins them.
#[derive(Debug)]
pub struct Concatenation<'i, 'a> {
    inputs: &'i [ArrayView<'a>],
    /// The number of runs that each input is split into. The inputs' runs are interleaved, so axis
    /// 0 is the case of one run.
    runs: usize,
    pub(crate) len: usize,
    /// The result's dtype and shape, with the first input's bytes.
    pub outline: ArrayView<'a>,
}

impl<'i, 'a> Concatenation<'i, 'a> {
    /// Refuses inputs that do not fit together.
    pub fn new(inputs: &'i [ArrayView<'a>], axis: Axis) -> Result<Self> {
        let Some(first) = inputs.first() else {
            return Ok(Self { inputs, runs: 1, len: 0, outline: ArrayView::vector::<u8>(&[]) });
        };
        let is_0_d = first.shape().is_empty();
        let along = if is_0_d { 0 } else { axis as usize };
        let (mut len, mut joined_len) = (0usize, 0usize);
        for (number, input) in inputs.iter().enumerate() {
            let mut add = || -> Result<(), ErrorKind> {
                axis.check(first, input)?;
                let length = input.shape().get(along).copied().unwrap_or(1);
                joined_len = joined_len.checked_add(length).ok_or(ErrorKind::Overflow)?;
                len = len.checked_add(input.bytes().len()).ok_or(ErrorKind::Overflow)?;
                Ok(())
            };
            add().map_err(|kind| Error::from(kind).in_input(number))?;
        }
        let mut joined = ArrayView { is_number: false, ..*first };
        if is_0_d {
            joined.shape.push(joined_len)
        } else {
            joined.shape.set(along, joined_len)
        }
        Ok(Self { inputs, runs: if along == 0 { 1 } else { first.rows() }, len, outline: joined })
    }

    /// Fills `output`, which is as long as the inputs together.
    pub fn write(&self, output: &mut WriteOnly) {
        let mut column = 0;
        for bytes in self.inputs.iter().map(ArrayView::bytes).filter(|bytes| !bytes.is_empty()) {
            output.scatter(column, bytes, bytes.len() / self.runs, self.len / self.runs);
            column += bytes.len() / self.runs;
        }
    }
}
