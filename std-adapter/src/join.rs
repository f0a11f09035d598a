//! Joins packets into memory that the caller finds for each field, once it knows their shapes.

use batchwire_core::adapter::{self, Purpose};

use crate::schema::Schema;
use crate::threads::SharedDecoder;
use crate::{Axis, HeapBlock, Input, Limits, Result};

/// Inputs that fit together, to be decoded into memory that the caller finds for each field.
#[derive(Debug)]
pub struct Join<'a>(adapter::Plan<'a, HeapBlock>);

impl<'a> Join<'a> {
    /// Checks `inputs` against each other, and decodes nothing.
    pub fn new(
        inputs: &'a [Input<'a>],
        purpose: Purpose,
        axis: Axis,
        limits: Limits,
    ) -> Result<Self> {
        adapter::Plan::new(inputs, purpose, axis, limits, HeapBlock::default()).map(Self)
    }

    /// The batch's schema, and the rows of each of its fields.
    pub fn outline(&self) -> (Schema<'_>, impl Iterator<Item = usize>) {
        self.0.outline()
    }

    /// Refuses damaged inputs, whose outline may be nonsense. Decoding does so too.
    pub fn verify(&self) -> Result<()> {
        self.0.verify()
    }

    /// Fills `fields`, which have the outline's sizes, on up to `threads` threads.
    pub fn decode(self, fields: &mut [&mut [u8]], threads: usize) -> Result<()> {
        let total = fields.iter().map(|field| field.len()).sum();
        let mut decoder = SharedDecoder::new(threads);
        self.0.decode(fields, |block, place, output| decoder.take(block, place, output, total))?;
        decoder.finish_in(fields)
    }
}
