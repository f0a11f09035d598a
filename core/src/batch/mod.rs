//! Batches: rows of named fields, each aligned, in one block of memory.

mod contents;
mod input;
mod joining;
mod select;
mod view;

use core::fmt;

pub use input::{Input, input_of};
pub use joining::Axis;
pub use select::Join;
pub use view::BatchView;
pub(crate) use view::Columns;

use self::contents::Contents;
use self::select::{Inputs, Joining};
use self::view::Data;
use crate::align::{Alignment, Layout};
use crate::plan::{Executor, Memory, OneThread};
use crate::schema::{FieldKey, Schema};
use crate::{Element, Error, ErrorKind, Limits, Result, Storage, array};

/// A batch in storage that you choose. Keep it and refill it, to avoid allocating.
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

/// Why inputs are being decoded, which decides what happens to their 0-d values.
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
    /// The number of an input, if errors should name it.
    fn numbered(self, input: usize) -> Option<usize> {
        (self != Self::Unpack).then_some(input)
    }

    fn place(self, error: Error, input: usize) -> Error {
        self.numbered(input).into_iter().fold(error, Error::in_input)
    }
}

/// Joins `inputs` in `batch`, and has `executor` decode them.
pub fn fill<'a>(
    batch: &mut Batch<impl Storage>,
    inputs: impl Iterator<Item = Input<'a>> + Clone,
    purpose: Purpose,
    executor: impl Executor,
) -> Result<()> {
    batch.contents = None;
    let Some(inputs) = Inputs::check(inputs, batch.settings, purpose)? else { return Ok(()) };
    let contents = inputs.lay_out(&mut batch.storage, true)?;
    let (mut block, scratch) = contents.split(batch.storage.bytes_mut());
    executor.execute(Joining { inputs: &inputs, slots: block.slots }, &mut block, &scratch)?;
    batch.contents = Some(contents);
    Ok(())
}

/// The axis and the limits that `batch` joins inputs with.
pub fn join_settings<S>(batch: &Batch<S>) -> (Axis, Limits) {
    (batch.settings.axis, batch.settings.limits)
}

/// Resizes `batch` to `rows` rows of `schema`, and lends its fields for a plan to fill. They hold
/// whatever the storage held. If the schema has 0-d values, only the batch's schema may be read.
pub fn blank<'s, S: Storage>(
    batch: &'s mut Batch<S>,
    schema: Schema<'_>,
    rows: usize,
) -> Result<impl Memory + use<'s, S>> {
    batch.contents = None;
    let align = batch.settings.align.at_least(8);
    let mut layout = Layout::new(align);
    for field in schema.fields() {
        layout.push(field.row_bytes().checked_mul(rows).ok_or(ErrorKind::Overflow)?)?;
    }
    let sizes = [layout.size(), schema.field_count(), schema.bytes().len(), 0];
    let mut contents = Contents::reserve(&mut batch.storage, align, sizes)?;
    let (table, text) = contents.table_and_schema(batch.storage.bytes_mut());
    text.copy_from_slice(schema.bytes());
    for (slot, field) in table.iter_mut().zip(schema.fields()) {
        (slot.rows, slot.len) = (rows, rows * field.row_bytes());
    }
    contents.place_fields(table, text.len(), schema.hash())?;
    Ok(batch.contents.insert(contents).split(batch.storage.bytes_mut()).0)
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

    /// Sets the axis that [`concat`](Self::concat) concatenates along.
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

    /// Fills the batch with exactly what one packet holds, or with a copy of another batch.
    pub fn unpack<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<()> {
        fill(self, [input.into()].into_iter(), Purpose::Unpack, OneThread)
    }

    /// Fills the batch with the concatenation of packets or batches.
    ///
    /// Each array is concatenated along its rows, 0-d values are stacked, and `None` stays `None`.
    /// Fields are matched by path. A packet with no schema of its own uses that of the previous
    /// input.
    ///
    /// The inputs are iterated several times, so collect them first if the iterator is random.
    pub fn concat<'a, I>(&mut self, inputs: I) -> Result<()>
    where
        I: IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    {
        fill(self, inputs.into_iter().map(Into::into), Purpose::Concat, OneThread)
    }

    /// Its schema and its fields.
    pub fn view(&self) -> BatchView<'_> {
        let Some(contents) = &self.contents else { return BatchView::EMPTY };
        let (schema, slots) = contents.describe(self.storage.bytes());
        BatchView { schema, data: Data::Block(slots, self.bytes()) }
    }

    /// The elements of one field, mutably. `T` must be its dtype.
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
        self.contents.as_ref().map_or(&[], |contents| contents.data(self.storage.bytes()))
    }

    /// The storage.
    pub fn storage(&self) -> &S {
        &self.storage
    }

    /// Returns the storage.
    pub fn into_storage(self) -> S {
        self.storage
    }

    /// Whether `batch` already is what joining it alone would produce.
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
