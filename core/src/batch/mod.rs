//! Batches: rows of named fields, each aligned, in one block of memory.

mod blank;
mod fill;
mod input;
pub(crate) mod joining;
mod plan;
mod view;

use core::fmt;
use core::ops::Range;

pub use input::{Input, without_0_d_values};
pub use joining::Axis;
pub use plan::Plan;
pub use view::BatchView;
pub(crate) use view::Columns;

use self::fill::Inputs;
use self::view::{Data, Slot};
use crate::align::Alignment;
use crate::packet::Block;
use crate::schema::{FieldKey, Schema};
use crate::{Element, Limits, Result, Storage, array};

/// A batch in storage of your choosing, to be filled again and again.
///
/// Packets decode straight into their places. The storage needs the fields' bytes and the schema,
/// and for each field four words and one alignment. After an error the batch is empty.
pub struct Batch<S> {
    storage: S,
    settings: Settings,
    contents: Option<Contents>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    align: Alignment,
    axis: Axis,
    limits: Limits,
}

/// What inputs are gone through for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To get back exactly what the only input holds.
    Unpack,
    /// To join them, and stack their 0-d values.
    Concat,
    /// To join the packets of a stream. 0-d values are stacked if more than one input has them.
    Load,
}

impl Purpose {
    /// The number of an input, if errors should give it.
    fn numbered(self, input: usize) -> Option<usize> {
        (self != Self::Unpack).then_some(input)
    }
}

/// Where the parts of a batch are, counted from `start`, the first aligned byte of its storage.
#[derive(Clone, Debug)]
struct Contents {
    start: usize,
    data_len: usize,
    slots: Range<usize>,
    schema: Range<usize>,
    scratch: Range<usize>,
    hash: u32,
}

impl Contents {
    /// The fields' bytes, the slots and the scratch.
    fn split<'s>(&self, storage: &'s mut [u8]) -> (&'s mut [u8], &'s mut [Slot], &'s mut [u8]) {
        let (front, scratch) = storage[self.start..].split_at_mut(self.scratch.start);
        let (data, rest) = front.split_at_mut(self.slots.start);
        (data, bytemuck::cast_slice_mut(&mut rest[..self.slots.len()]), scratch)
    }

    fn describe<'s>(&self, storage: &'s [u8]) -> (Schema<'s>, &'s [Slot]) {
        let bytes = &storage[self.start..];
        let slots: &[Slot] = bytemuck::cast_slice(&bytes[self.slots.clone()]);
        (Schema::from_parts(&bytes[self.schema.clone()], self.hash, slots.len()), slots)
    }
}

/// Decides when and where the blocks of a batch are decoded, such as on several threads.
pub trait Decoder<'a> {
    /// Takes a block that belongs at `place` in `fields`. No two places overlap.
    fn block(&mut self, block: Block<'a>, place: Range<usize>, fields: &mut [u8]) -> Result<()>;

    /// Decodes the blocks that were put off.
    fn finish(self, fields: &mut [u8]) -> Result<()>;
}

/// Decodes each block as it comes.
struct AtOnce;

impl Decoder<'_> for AtOnce {
    fn block(&mut self, block: Block<'_>, place: Range<usize>, fields: &mut [u8]) -> Result<()> {
        block.decode_into(&mut fields[place])
    }

    fn finish(self, _: &mut [u8]) -> Result<()> {
        Ok(())
    }
}

impl<S: Storage> Batch<S> {
    /// An empty batch that aligns its fields to 64 bytes and joins inputs by rows.
    pub const fn new(storage: S) -> Self {
        let settings =
            Settings { align: Alignment::DEFAULT, axis: Axis::Rows, limits: Limits::DEFAULT };
        Self { storage, settings, contents: None }
    }

    /// Sets the boundary that each field starts on, from the next fill. It is at least 8.
    #[must_use]
    pub const fn with_alignment(mut self, align: Alignment) -> Self {
        self.settings.align = align;
        self
    }

    /// Sets the axis that [`concat`](Self::concat) joins along.
    ///
    /// Time-major decoding needs room in the storage for one more field of one packet.
    #[must_use]
    pub const fn with_axis(mut self, axis: Axis) -> Self {
        self.settings.axis = axis;
        self
    }

    /// Sets the limits on each packet.
    #[must_use]
    pub const fn with_limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Becomes exactly what one packet holds, or a copy of another batch.
    pub fn unpack<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<()> {
        self.unpack_with(input, AtOnce)
    }

    /// Becomes the concatenation of packets or batches.
    ///
    /// Each array is joined on its own rows, 0-d values are stacked, and `None` stays. Fields are
    /// matched by path. A packet with no schema of its own takes that of the input before it.
    ///
    /// The inputs are gone through several times, so collect any that are drawn at random.
    pub fn concat<'a, I>(&mut self, inputs: I) -> Result<()>
    where
        I: IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    {
        self.concat_with(inputs, AtOnce)
    }

    /// [`unpack`](Self::unpack), with the blocks handed to `decoder`.
    #[doc(hidden)]
    pub fn unpack_with<'a>(
        &mut self,
        input: impl Into<Input<'a>>,
        decoder: impl Decoder<'a>,
    ) -> Result<()> {
        let settings = Settings { axis: Axis::Rows, ..self.settings };
        self.fill([input.into()].into_iter(), settings, Purpose::Unpack, decoder)
    }

    /// [`concat`](Self::concat), with the blocks handed to `decoder`. Time-major fields are not.
    #[doc(hidden)]
    pub fn concat_with<'a, I>(&mut self, inputs: I, decoder: impl Decoder<'a>) -> Result<()>
    where
        I: IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    {
        self.fill(inputs.into_iter().map(Into::into), self.settings, Purpose::Concat, decoder)
    }

    fn fill<'a>(
        &mut self,
        inputs: impl Iterator<Item = Input<'a>> + Clone,
        settings: Settings,
        purpose: Purpose,
        mut decoder: impl Decoder<'a>,
    ) -> Result<()> {
        self.contents = None;
        let Some(inputs) = Inputs::check(inputs, settings, purpose)? else { return Ok(()) };
        let contents = inputs.lay_out(&mut self.storage, true)?;
        let bytes = self.storage.bytes_mut();
        inputs.decode(contents.split(bytes), |block, _, place, fields| {
            decoder.block(block, place, fields)
        })?;
        decoder.finish(&mut bytes[contents.start..][..contents.data_len])?;
        self.contents = Some(contents);
        Ok(())
    }

    /// Its schema and its fields.
    pub fn view(&self) -> BatchView<'_> {
        let Some(contents) = &self.contents else { return BatchView::EMPTY };
        let (schema, slots) = contents.describe(self.storage.bytes());
        BatchView { schema, data: Data::Block(slots, self.bytes()) }
    }

    /// The elements of one field, to change. `T` must be its dtype.
    pub fn slice_mut<T: Element>(&mut self, key: impl FieldKey) -> Result<&mut [T]> {
        let place = match self.view().slice::<T>(key)? {
            [] => 0..0,
            elements => {
                let start = elements.as_ptr().addr() - self.storage.bytes().as_ptr().addr();
                start..start + size_of_val(elements)
            }
        };
        array::elements_mut(&mut self.storage.bytes_mut()[place])
    }

    /// Every field and the padding between them, as one run of bytes.
    pub fn bytes(&self) -> &[u8] {
        let contents = self.contents.as_ref();
        contents
            .map_or(&[], |contents| &self.storage.bytes()[contents.start..][..contents.data_len])
    }

    /// The storage.
    pub fn storage(&self) -> &S {
        &self.storage
    }

    /// Gives the storage back.
    pub fn into_storage(self) -> S {
        self.storage
    }

    /// Whether `batch` already is what joining it alone would give.
    pub(crate) fn would_only_copy(&self, batch: BatchView<'_>) -> bool {
        let Settings { align, axis, .. } = self.settings;
        batch.columns().all(|(field, _, bytes)| {
            let align = align.at_least(field.dtype().size());
            field.rank() > axis as usize && (bytes.is_empty() || align.is_aligned(bytes))
        })
    }
}

impl<S> AsMut<Self> for Batch<S> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl<'a, S: Storage> From<&'a Batch<S>> for Input<'a> {
    fn from(batch: &'a Batch<S>) -> Self {
        batch.view().into()
    }
}

impl<S: Storage> fmt::Debug for Batch<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
