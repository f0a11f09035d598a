//! Joins inputs into memory that the caller finds for each field, once it knows their shapes.

use core::iter::Copied;
use core::{fmt, slice};

use super::contents::Contents;
use super::select::{Inputs, Joining};
use super::{Axis, Input, Purpose, Settings};
use crate::align::Alignment;
use crate::plan::{Executor, check_lengths};
use crate::schema::Schema;
use crate::write_only::Byte;
use crate::{Limits, Result, Storage};

/// Inputs that fit together, and the batch that they would make.
pub struct Join<'a, S> {
    /// Holds the schema, the slots and the scratch.
    storage: S,
    checked: Option<(Inputs<'a, Copied<slice::Iter<'a, Input<'a>>>>, Contents)>,
}

impl<'a, S: Storage + Default> Join<'a, S> {
    /// Checks `inputs` against each other, and decodes nothing. `axis` is for [`Purpose::Concat`].
    pub fn new(
        inputs: &'a [Input<'a>],
        purpose: Purpose,
        axis: Axis,
        limits: Limits,
    ) -> Result<Self> {
        let (settings, mut storage) =
            (Settings { align: Alignment::DEFAULT, axis, limits }, S::default());
        let Some(inputs) = Inputs::check(inputs.iter().copied(), settings, purpose)? else {
            return Ok(Self { storage, checked: None });
        };
        let contents = inputs.lay_out(&mut storage, false)?;
        Ok(Self { storage, checked: Some((inputs, contents)) })
    }

    /// The batch's schema, and the rows of each of its fields.
    pub fn outline(&self) -> (Schema<'_>, impl Iterator<Item = usize>) {
        let (schema, slots) = match &self.checked {
            Some((_, contents)) => contents.describe(self.storage.bytes()),
            None => (Schema::EMPTY, &[][..]),
        };
        (schema, slots.iter().map(|slot| slot.rows))
    }

    /// Refuses damaged inputs. Checksums are otherwise left until decoding, so a caller that cannot
    /// find memory for the outline asks this before it gives another cause.
    pub fn verify(&self) -> Result<()> {
        self.checked.as_ref().and_then(|(inputs, _)| inputs.damage(usize::MAX)).map_or(Ok(()), Err)
    }

    /// Fills `fields`, one for each of the schema's and of exactly its size.
    pub fn decode(
        mut self,
        fields: &mut [&mut [impl Byte]],
        executor: impl Executor,
    ) -> Result<()> {
        let (schema, rows) = self.outline();
        check_lengths(schema, rows, fields)?;
        let Some((inputs, contents)) = &self.checked else { return Ok(()) };
        let (block, scratch) = contents.split(self.storage.bytes_mut());
        executor.execute(Joining { inputs, slots: block.slots }, fields, &scratch)
    }
}

impl<S: Storage + Default> fmt::Debug for Join<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Join").field(&self.outline().0).finish()
    }
}
