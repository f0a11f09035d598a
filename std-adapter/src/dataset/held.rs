//! In-memory datasets, whose rows are held in a replay buffer.

use batchwire_core::adapter::{Finder, Lend, Plan, Scratch};

use super::columns::Columns;
use super::error::{DatasetError, Result};
use super::plan::Selection;
use super::select::Span;
use super::table::Table;
use crate::adapter::{Fields, get_with};
use crate::replay::{Output, ReplayBuffer, ReplayOptions};
use crate::schema::{Field, Schema};
use crate::{ArrayView, Batch, BatchView, ErrorKind, heap};

impl Table {
    /// Copies the rows to a store.
    pub(super) fn hold(&mut self) -> Result<()> {
        let row_bytes = self.columns.row_bytes();
        if self.store().is_some() || self.len() == 0 || row_bytes == 0 {
            return Ok(());
        }
        // The buffer allocates only as it fills. This budget is large enough that no row is
        // evicted.
        let raw = (self.len() + 128).saturating_mul(row_bytes as u64 + 64);
        let budget = usize::try_from(raw.saturating_mul(2).saturating_add(256 << 20));
        let budget = budget.unwrap_or(usize::MAX).min(isize::MAX as usize);
        let store = ReplayBuffer::new(budget, ReplayOptions::new().with_seed(0))?;
        let schema = self.columns.schema.get();
        self.pass(&self.columns, 0..self.len(), |rows, fields| {
            let rows = std::iter::repeat((rows.end - rows.start) as usize);
            store.extend(&BatchView::new(schema, &arrays(schema, rows, fields)?)?)?;
            Ok(())
        })?;
        if store.ids() != (0..self.len()) {
            return Err(DatasetError::Unsuitable("the rows do not all fit in memory".into()));
        }
        self.held = Some(store);
        Ok(())
    }

    /// The store that has every row, if there is one.
    pub(super) fn store(&self) -> Option<&ReplayBuffer> {
        match &self.files[..] {
            [only] if self.held.is_none() => only.loaded.as_ref(),
            _ => self.held.as_ref(),
        }
    }
}

/// The bytes of each field of `schema`, as an array with these `rows`.
pub(super) fn arrays<'a>(
    schema: Schema<'_>,
    rows: impl Iterator<Item = usize>,
    fields: &'a [Vec<u8>],
) -> crate::Result<Vec<ArrayView<'a>>> {
    let view = |((field, rows), bytes): ((Field<'_>, usize), &'a Vec<u8>)| {
        let array = ArrayView::from_bytes(field.dtype(), &field.shape(rows), bytes)?;
        field.time().map_or(Ok(array), |time| array.with_time(time))
    };
    schema.fields().zip(rows).zip(fields).map(view).collect()
}

/// The ids in `spans`, each with `first` added.
fn ids(spans: &[Span], first: u64) -> Result<Vec<u64>> {
    let count =
        spans.iter().map(|span| span.rows.end - span.rows.start).fold(0, u64::saturating_add);
    let mut ids = Vec::new();
    heap::reserve(&mut ids, usize::try_from(count).map_err(|_| ErrorKind::Overflow)?)?;
    ids.extend(spans.iter().flat_map(|span| first + span.rows.start..first + span.rows.end));
    Ok(ids)
}

/// Adds `spans` of ids from `store` to `selection`, for a batch that also has other rows or fields.
pub(super) fn select(
    store: &ReplayBuffer,
    columns: &Columns,
    spans: &[Span],
    first_field: usize,
    selection: &mut Selection,
) -> Result<()> {
    let mut batch = Batch::new();
    get_with(store, &ids(spans, 0)?, &columns.options, &mut batch)?;
    // A saved buffer may have the fields in another order than the first file.
    let mut finder = Finder::new(columns.schema.get());
    for (field, array) in batch.view().arrays() {
        let Some((position, _)) = finder.find(field.path()) else { continue };
        let (size, mut rest) = (field.row_bytes(), array.bytes());
        for Span { rows, to } in spans {
            let own;
            (own, rest) = rest.split_at((rows.end - rows.start) as usize * size);
            selection.push_plain(own, 1, (first_field + position, to * size))?;
        }
    }
    Ok(())
}

/// Fills `out` with `spans`, straight from a store that holds the whole table. `outline` is the
/// batch's schema and row count.
pub(super) fn fill(
    (store, columns): (&ReplayBuffer, &Columns),
    spans: &[Span],
    outline: (Schema<'_>, usize),
    out: &mut (impl Output + ?Sized),
) -> Result<()> {
    let ids = ids(spans, store.ids().start)?;
    Ok(get_with(store, &ids, &columns.options, &mut Reshaped { outline, out })?)
}

/// Reshapes a store's rows into windows: fewer rows with more axes, and the same bytes.
struct Reshaped<'a, O: ?Sized> {
    outline: (Schema<'a>, usize),
    out: &'a mut O,
}

impl<O: Output + ?Sized> Fields for Reshaped<'_, O> {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        _: (Schema<'_>, usize),
        scratch: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> crate::Result<()> {
        self.out.fill(self.outline, scratch, select)
    }
}
