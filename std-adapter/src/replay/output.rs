//! What rows can be sampled into.

use super::pages::vec_for;
use crate::schema::Schema;
use crate::{Batch, Result, Storage};

/// What rows can be sampled into: a [`Batch`], which takes their shape, or memory of your own.
///
/// That is a slice with one `&mut [u8]` for each field of the buffer's schema, in order, each
/// exactly as long as the field's rows.
pub trait Output: sealed::Fields {}

impl<T: sealed::Fields + ?Sized> Output for T {}

pub(super) mod sealed {
    use super::*;

    pub trait Fields {
        /// The bytes for `rows` rows of each field of `schema`.
        fn fields(&mut self, schema: Schema<'_>, rows: usize) -> Result<Vec<&mut [u8]>>;
    }
}

impl<S: Storage> sealed::Fields for Batch<S> {
    fn fields(&mut self, schema: Schema<'_>, rows: usize) -> Result<Vec<&mut [u8]>> {
        let mut fields = vec_for(schema.field_count())?;
        fields.extend(self.as_mut().blank(schema, rows)?);
        Ok(fields)
    }
}

impl sealed::Fields for [&mut [u8]] {
    fn fields(&mut self, schema: Schema<'_>, rows: usize) -> Result<Vec<&mut [u8]>> {
        schema.check_outputs(std::iter::repeat(rows), self)?;
        let mut fields = vec_for(self.len())?;
        fields.extend(self.iter_mut().map(|bytes| &mut **bytes));
        Ok(fields)
    }
}
