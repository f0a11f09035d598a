//! An aligned batch that grows as it needs to, and decodes on several threads.

use std::fmt;

use batchwire_core::adapter::{Purpose, fill};

use crate::align::Alignment;
use crate::schema::{FieldKey, Schema};
use crate::threads::Threads;
use crate::{
    ArrayView, Axis, BatchView, Element, HeapBlock, Input, Limit, Limits, Nested, Packable, Result,
    Storage,
};

/// Rows of named fields in one block of memory, each field on a 64-byte boundary.
///
/// Packets decode straight into their places. Keep a batch and fill it again: once it is large
/// enough, that allocates nothing. After an error it is empty.
///
/// ```
/// use batchwire::{ArrayView, Batch, pack};
///
/// let first = pack(&[("reward", ArrayView::vector(&[1.0f32, 0.0]))])?;
/// let second = pack(&[("reward", ArrayView::vector(&[0.5f32]))])?;
/// let mut batch = Batch::new();
/// batch.concat([&first, &second])?;
/// assert_eq!(batch.slice::<f32>("reward")?, [1.0, 0.0, 0.5]);
/// # Ok::<(), batchwire::Error>(())
/// ```
pub struct Batch<S = HeapBlock> {
    inner: batchwire_core::Batch<S>,
    threads: usize,
}

/// Decodes one packet into a new batch.
pub fn unpack<'a>(packet: impl Into<Input<'a>>) -> Result<Batch> {
    let mut batch = Batch::new();
    batch.unpack(packet).map(|()| batch)
}

/// Decodes packets into one new batch, as [`Batch::concat`] does.
pub fn unpack_concat<'a>(
    packets: impl IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
) -> Result<Batch> {
    let mut batch = Batch::new();
    batch.concat(packets).map(|()| batch)
}

impl Batch {
    /// An empty batch on the heap.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<S: Storage + Default> Default for Batch<S> {
    fn default() -> Self {
        Self::with_storage(S::default())
    }
}

impl<S: Storage> Batch<S> {
    /// An empty batch in other storage, such as a pool's.
    pub fn with_storage(storage: S) -> Self {
        Self { inner: batchwire_core::Batch::new(storage), threads: 1 }
    }

    /// Sets the boundary that each field starts on, from the next fill. It is at least 8.
    #[must_use]
    pub fn with_alignment(self, align: Alignment) -> Self {
        Self { inner: self.inner.with_alignment(align), ..self }
    }

    /// Sets the axis that [`concat`](Self::concat) concatenates along.
    #[must_use]
    pub fn with_axis(self, axis: Axis) -> Self {
        Self { inner: self.inner.with_axis(axis), ..self }
    }

    /// Sets the limits on each packet.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { inner: self.inner.with_limits(limits), ..self }
    }

    /// Sets the maximum number of threads that decode: 1 by default, and 0 for one per core. One
    /// thread is started for each 4 MiB of work. Time-major fields are decoded on the caller's
    /// thread.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Fills the batch with exactly what one packet holds, or with a copy of another batch.
    pub fn unpack<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<()> {
        fill(&mut self.inner, [input.into()].into_iter(), Purpose::Unpack, Threads(self.threads))
    }

    /// Fills the batch with a copy of arrays, named or nested, as if they had been packed and
    /// unpacked.
    pub fn copy_from(&mut self, value: &(impl Packable + ?Sized)) -> Result<()> {
        // The limits are on what comes from outside, and these arrays are in memory already.
        let lifted = [Limit::SchemaBytes, Limit::Fields, Limit::Rank];
        let limits = lifted.iter().fold(Limits::DEFAULT, |all, &one| all.with(one, usize::MAX));
        let copied = value.as_batch(&limits, |batch| self.unpack(batch));
        copied.or_else(|error| self.unpack(BatchView::EMPTY).and(Err(error)))
    }

    /// Fills the batch with the concatenation of packets or batches.
    ///
    /// Each array is concatenated along its rows, 0-d values are stacked, and `None` stays `None`.
    /// Fields are matched by path. A packet with no schema of its own uses that of the previous
    /// input.
    ///
    /// The inputs are iterated several times, so collect them first if the iterator is random.
    pub fn concat<'a>(
        &mut self,
        inputs: impl IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    ) -> Result<()> {
        let inputs = inputs.into_iter().map(Into::into);
        fill(&mut self.inner, inputs, Purpose::Concat, Threads(self.threads))
    }

    /// Its schema and its fields.
    pub fn view(&self) -> BatchView<'_> {
        self.inner.view()
    }

    /// Its fields.
    pub fn schema(&self) -> Schema<'_> {
        self.view().schema()
    }

    /// The rows of its first field that has rows.
    pub fn rows(&self) -> usize {
        self.view().rows()
    }

    /// One field. A lone array is field `0`.
    pub fn array(&self, key: impl FieldKey) -> Result<ArrayView<'_>> {
        self.view().array(key)
    }

    /// The elements of one field. `T` must match its dtype.
    pub fn slice<T: Element>(&self, key: impl FieldKey) -> Result<&[T]> {
        self.view().slice(key)
    }

    /// The same, to change.
    pub fn slice_mut<T: Element>(&mut self, key: impl FieldKey) -> Result<&mut [T]> {
        self.inner.slice_mut(key)
    }

    /// Its arrays, in the dicts and tuples that they were packed in.
    pub fn nested(&self) -> Nested<ArrayView<'_>> {
        self.view().into()
    }

    /// Every field and the padding between them, as one run of bytes.
    pub fn bytes(&self) -> &[u8] {
        self.inner.bytes()
    }

    /// The storage.
    pub fn storage(&self) -> &S {
        self.inner.storage()
    }

    /// Returns the storage.
    pub fn into_storage(self) -> S {
        self.inner.into_storage()
    }
}

/// For [`concat::batches`](crate::concat::batches).
impl<S> AsMut<batchwire_core::Batch<S>> for Batch<S> {
    fn as_mut(&mut self) -> &mut batchwire_core::Batch<S> {
        &mut self.inner
    }
}

impl<'a, S: Storage> From<&'a Batch<S>> for Input<'a> {
    fn from(batch: &'a Batch<S>) -> Self {
        batch.view().into()
    }
}

impl<S: Storage> fmt::Debug for Batch<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
