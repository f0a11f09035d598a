//! The host memory that a plan is executed in.

use core::cell::RefCell;
use core::ops::DerefMut;

use super::Place;
use crate::schema::Schema;
use crate::write_only::{Byte, WriteOnly};
use crate::{ErrorKind, Result};

/// The bytes of a batch's fields.
pub trait Memory {
    /// The bytes of the field at `position`.
    fn field(&mut self, position: usize) -> &mut WriteOnly;

    /// The bytes of each field, in order.
    fn fields(&mut self) -> impl Iterator<Item = &mut WriteOnly>;

    /// Fills `to` with the bytes of a `field` from its byte `start`.
    fn copy(&mut self, field: usize, start: usize, to: Place);
}

/// Each field in memory of its own.
impl<B: Byte> Memory for [&mut [B]] {
    #[inline]
    fn field(&mut self, position: usize) -> &mut WriteOnly {
        B::write_only(self[position])
    }

    fn fields(&mut self) -> impl Iterator<Item = &mut WriteOnly> {
        self.iter_mut().map(|bytes| B::write_only(bytes))
    }

    #[inline]
    fn copy(&mut self, field: usize, start: usize, to: Place) {
        let from = start..start + to.len;
        match self.get_disjoint_mut([field, to.field]) {
            Ok([earlier, later]) => later[to.start..][..to.len].copy_from_slice(&earlier[from]),
            Err(_) => self[field].copy_within(from, to.start),
        }
    }
}

/// Refuses `fields` unless there is one for each of the schema's, exactly as long as its `rows`.
pub fn check_lengths<B>(
    schema: Schema<'_>,
    rows: impl Iterator<Item = usize>,
    fields: &[&mut [B]],
) -> Result<()> {
    if fields.len() != schema.field_count() {
        return Err(ErrorKind::InvalidArgument("each field needs memory of its own").into());
    }
    schema.fields().zip(rows).zip(fields).try_for_each(|((field, rows), bytes)| {
        match (rows.saturating_mul(field.row_bytes()), bytes.len()) {
            (expected, found) if expected == found => Ok(()),
            (expected, found) => Err(field.error(ErrorKind::LengthMismatch { expected, found })),
        }
    })
}

/// Working memory. An executor borrows each part only while it needs it, so threads can share them.
#[derive(Debug, Default)]
pub struct Scratch<T> {
    /// Room for a strided place's bytes, or for all the channels of an image.
    pub staging: T,
    /// Room for a source that lies on several pages.
    pub spill: T,
}

/// Bytes that have one borrower at a time.
pub trait Lend {
    /// Borrows them.
    fn lend(&self) -> impl DerefMut<Target: AsMut<[u8]>>;
}

impl Lend for RefCell<&mut [u8]> {
    fn lend(&self) -> impl DerefMut<Target: AsMut<[u8]>> {
        self.borrow_mut()
    }
}
