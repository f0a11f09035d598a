//! Joins inputs into memory that the caller finds for each field, once it knows their shapes.

use core::iter::Copied;
use core::ops::Range;
use core::{fmt, slice};

use super::fill::Inputs;
use super::{Axis, Contents, Input, Purpose, Settings};
use crate::align::Alignment;
use crate::packet::Block;
use crate::schema::Schema;
use crate::{Limits, Result, Storage};

/// Inputs that fit together, and the batch that they would make.
pub struct Plan<'a, S> {
    /// Holds the schema, the slots and the scratch.
    storage: S,
    checked: Option<(Inputs<'a, Copied<slice::Iter<'a, Input<'a>>>>, Contents)>,
}

impl<'a, S: Storage> Plan<'a, S> {
    /// Checks `inputs` against each other, and decodes nothing. `axis` is for [`Purpose::Concat`].
    pub fn new(
        inputs: &'a [Input<'a>],
        purpose: Purpose,
        axis: Axis,
        limits: Limits,
        mut storage: S,
    ) -> Result<Self> {
        let axis = if purpose == Purpose::Concat { axis } else { Axis::Rows };
        let settings = Settings { align: Alignment::DEFAULT, axis, limits };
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
        self.checked.as_ref().and_then(|(inputs, _)| inputs.damage()).map_or(Ok(()), Err)
    }

    /// Fills `fields`, one for each of the schema's and of exactly its size.
    ///
    /// `decode` gets each block, its place if the fields were laid end to end, and its output.
    pub fn decode(
        mut self,
        fields: &mut [&mut [u8]],
        mut decode: impl FnMut(Block<'a>, Range<usize>, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (schema, rows) = self.outline();
        schema.check_outputs(rows, fields)?;
        let Some((inputs, contents)) = &self.checked else { return Ok(()) };
        let (_, slots, scratch) = contents.split(self.storage.bytes_mut());
        inputs.decode((fields, slots, scratch), |block, (position, slot), place, fields| {
            let output = &mut fields[position][place.start - slot.start..][..place.len()];
            decode(block, place, output)
        })
    }
}

impl<S: Storage> fmt::Debug for Plan<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.outline().0).finish()
    }
}
