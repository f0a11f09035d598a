//! What rows can be sampled into.

use std::mem::MaybeUninit;

use batchwire_core::adapter::{Executor, Lend, Plan, Scratch, Streamed, blank, check_lengths};

use crate::schema::Schema;
use crate::{Batch, Result, Storage};

/// What rows can be sampled into: a [`Batch`], which takes their shape, or memory of your own.
///
/// That is a slice with one `&mut [u8]` for each field of the buffer's schema, in order, each
/// exactly as long as the field's rows.
pub trait Output: sealed::Fields {}

impl<T: sealed::Fields + ?Sized> Output for T {}

/// An [`Output`] like a slice of `&mut [u8]`, for memory that may be uninitialised.
#[derive(Debug)]
pub struct Uninit<'s, 'm>(pub &'s mut [&'m mut [MaybeUninit<u8>]]);

pub(crate) mod sealed {
    use super::*;

    /// An output knows its memory, and so which executor fills it.
    pub trait Fields {
        /// Makes room for `rows` rows of `schema`, and then executes the plan that `select` makes.
        /// In that order, a refused output does not advance the random generator.
        fn fill<'a, P: Plan<'a>>(
            &mut self,
            outline: (Schema<'_>, usize),
            scratch: &Scratch<impl Lend>,
            select: impl FnOnce() -> P,
        ) -> Result<()>;
    }
}

impl<S: Storage> sealed::Fields for Batch<S> {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        (schema, rows): (Schema<'_>, usize),
        scratch: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> Result<()> {
        let mut memory = blank(self.as_mut(), schema, rows)?;
        Streamed.execute(select(), &mut memory, scratch)
    }
}

impl sealed::Fields for [&mut [u8]] {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        (schema, rows): (Schema<'_>, usize),
        scratch: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> Result<()> {
        check_lengths(schema, std::iter::repeat(rows), self)?;
        Streamed.execute(select(), self, scratch)
    }
}

impl sealed::Fields for Uninit<'_, '_> {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        (schema, rows): (Schema<'_>, usize),
        scratch: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> Result<()> {
        check_lengths(schema, std::iter::repeat(rows), self.0)?;
        Streamed.execute(select(), self.0, scratch)
    }
}
