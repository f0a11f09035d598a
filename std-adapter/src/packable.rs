//! What can be packed, and how each is seen as a batch.

use crate::schema::{FieldSpec, Schema, SchemaBuilder, Segment};
use crate::{ArrayView, Batch, BatchView, Limit, Limits, Nested, Result, Storage, heap};

/// What can be packed: an [`ArrayView`] or [`Array`](crate::Array), a list of names and
/// `ArrayView`s, a [`Nested`] value, a [`Batch`] or a [`BatchView`].
pub trait Packable: sealed::AsBatch {}

impl<T: sealed::AsBatch + ?Sized> Packable for T {}

pub(crate) mod sealed {
    use super::*;

    /// A closure that is lent a batch.
    pub trait OnBatch<R>: FnOnce(BatchView<'_>) -> Result<R> {}

    impl<R, F: FnOnce(BatchView<'_>) -> Result<R>> OnBatch<R> for F {}

    pub trait AsBatch {
        /// Calls `then` with this as a batch.
        fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R>;
    }
}
use sealed::{AsBatch, OnBatch};

/// Calls `then` with the batch whose leaves and arrays `declare` supplies.
fn build<'a, R>(
    limits: &Limits,
    declare: impl Fn(&mut SchemaBuilder<'_>, &mut Vec<ArrayView<'a>>) -> Result<()>,
    then: impl OnBatch<R>,
) -> Result<R> {
    // Most schemas fit here, and are declared once. The others are measured by that attempt.
    let (mut small, mut large, mut arrays) = ([0; 512], None, Vec::new());
    let room = small.len();
    let mut builder = SchemaBuilder::new(&mut small);
    declare(&mut builder, &mut arrays)?;
    if builder.size() > room {
        limits.check(Limit::SchemaBytes, builder.size() as u64)?;
        builder = SchemaBuilder::new(large.insert(heap::zeroed(builder.size())?));
        arrays.clear();
        declare(&mut builder, &mut arrays)?;
    }
    then(BatchView::new(builder.finish(limits)?, &arrays)?)
}

impl AsBatch for ArrayView<'_> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        Nested::Leaf(*self).as_batch(limits, then)
    }
}

impl<S: Storage> AsBatch for batchwire_core::Array<S> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        self.view().as_batch(limits, then)
    }
}

impl AsBatch for Nested<ArrayView<'_>> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        build(
            limits,
            |builder, arrays| self.flatten(&mut Vec::new(), limits, builder, arrays),
            then,
        )
    }
}

impl<K: AsRef<str>> AsBatch for [(K, ArrayView<'_>)] {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        if self.is_empty() {
            return then(BatchView::EMPTY);
        }
        let declare = |builder: &mut SchemaBuilder<'_>, arrays: &mut Vec<_>| {
            heap::reserve(arrays, self.len())?;
            for (name, array) in self {
                builder.push(FieldSpec::like(&[Segment::Key(name.as_ref())], array));
                arrays.push(*array);
            }
            Ok(())
        };
        build(limits, declare, then)
    }
}

impl<K: AsRef<str>, const N: usize> AsBatch for [(K, ArrayView<'_>); N] {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        self.as_slice().as_batch(limits, then)
    }
}

impl<K: AsRef<str>> AsBatch for Vec<(K, ArrayView<'_>)> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        self.as_slice().as_batch(limits, then)
    }
}

impl AsBatch for BatchView<'_> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        // Its schema was checked against other limits, which may have been higher.
        Schema::parse(self.schema().bytes(), limits)?;
        then(*self)
    }
}

impl<S: Storage> AsBatch for Batch<S> {
    fn as_batch<R>(&self, limits: &Limits, then: impl OnBatch<R>) -> Result<R> {
        self.view().as_batch(limits, then)
    }
}
