//! Concatenation into aligned memory, with no copy where none is needed.
//!
//! ```
//! use batchwire_core::align::Alignment;
//! use batchwire_core::{AlignedBuffer, ArrayView, Axis, concat};
//!
//! let parts = [ArrayView::new(&[1u8, 2, 5, 6], &[2, 2])?, ArrayView::new(&[3u8, 7], &[2, 1])?];
//! let mut storage = AlignedBuffer::<64>::new();
//! let joined = concat::arrays(&parts, Axis::TimeMajor, Alignment::DEFAULT, &mut storage)?;
//! assert_eq!(joined.shape(), [2, 3]);
//! assert_eq!(joined.as_slice::<u8>()?, [1, 2, 3, 5, 6, 7]);
//! # Ok::<(), batchwire_core::Error>(())
//! ```

use crate::align::Alignment;
use crate::batch::joining::interleave;
use crate::storage::reserve;
use crate::{ArrayView, Axis, Batch, BatchView, Error, ErrorKind, Result, Storage};

/// Joins arrays into one in `storage`, or gives the only input if that is aligned already.
///
/// 0-d arrays are stacked. No inputs give an array of no `u8`s.
pub fn arrays<'a>(
    inputs: &[ArrayView<'a>],
    axis: Axis,
    align: Alignment,
    storage: &'a mut (impl Storage + ?Sized),
) -> Result<ArrayView<'a>> {
    let Some(first) = inputs.first() else { return Ok(ArrayView::vector::<u8>(&[])) };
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

    let align = align.at_least(first.dtype().size());
    if inputs.len() == 1 && align.is_aligned(first.bytes()) {
        return Ok(joined);
    }
    let start = reserve(storage, len, align)?;
    let output = &mut storage.bytes_mut()[start..][..len];
    // Joining on axis 0 is interleaving one long row.
    let rows = if along == 0 { 1 } else { first.rows() };
    let mut column = 0;
    for input in inputs.iter().filter(|input| !input.bytes().is_empty()) {
        interleave(input.bytes(), rows, column, output);
        column += input.bytes().len() / rows;
    }
    Ok(ArrayView { bytes: output, ..joined })
}

/// Joins batches as [`Batch::concat`] does, and gives a view of `output`. If there is one input, all
/// of its fields are aligned and none needs stacking, it gives that input and leaves `output` alone.
pub fn batches<'a, S: Storage + 'a>(
    inputs: &[BatchView<'a>],
    output: &'a mut impl AsMut<Batch<S>>,
) -> Result<BatchView<'a>> {
    let output = output.as_mut();
    match *inputs {
        [only] if output.would_only_copy(only) => Ok(only),
        _ => output.concat(inputs).map(|()| output.view()),
    }
}
