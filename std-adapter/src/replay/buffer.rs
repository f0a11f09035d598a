//! The buffer that threads share, and the ways to change its rows.

use std::fmt;
use std::ops::Range;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::columns::{Columns, Given, check_meanings, schema_of};
use super::error::{ReplayError, Result};
use super::store::{Placing, Room, Store};
use super::streams::Tag;
use super::{AddOptions, NO_ROW, ReplayOptions};
use crate::meaning::described;
use crate::owned_schema::OwnedSchema;
use crate::random::Random;
use crate::schema::Schema;
use crate::{BatchView, FieldName, Limit, Limits, Meaning, Packable};

/// A replay buffer that keeps the latest rows, compressed, within a memory budget.
///
/// Each row has an **id**: the number of rows that were added before it. The oldest rows are
/// evicted first. Threads can share a buffer by reference. They sample concurrently, and change it
/// one at a time.
pub struct ReplayBuffer {
    pub(super) max_bytes: usize,
    pub(super) options: ReplayOptions,
    pub(super) random: Random,
    /// Whether arrays of other dtypes are cast to the schema's.
    pub(super) casts: bool,
    /// Set together with the store, but kept outside the lock so that it can be borrowed. The flag
    /// says whether any field has a meaning.
    schema: OnceLock<(OwnedSchema, bool)>,
    /// For the schema that the first rows will fix.
    meanings: Vec<(FieldName, Meaning)>,
    state: RwLock<State>,
}

pub(super) struct State {
    /// `None` until the first rows come.
    pub(super) store: Option<Box<Store>>,
    pub(super) first_id: u64,
    /// The largest scaled priority that any row has had, which each new row gets.
    pub(super) top_priority: f32,
}

impl State {
    pub(super) fn held(&self) -> Range<u64> {
        self.store.as_ref().map_or(self.first_id..self.first_id, |store| store.held.clone())
    }
}

impl ReplayBuffer {
    /// An empty buffer that never uses more than `max_bytes`. It allocates memory only as it fills.
    pub fn new(max_bytes: usize, options: ReplayOptions) -> Result<Self> {
        options.check()?;
        let seed = options.seed.map_or_else(getrandom::u64, Ok).map_err(std::io::Error::from)?;
        let state = RwLock::new(State { store: None, first_id: 0, top_priority: 1.0 });
        let (random, schema) = (Random::new(seed), OnceLock::new());
        Ok(Self { max_bytes, options, random, casts: false, schema, meanings: Vec::new(), state })
    }

    /// The same for rows with the fields, dtypes and shapes of `row`, which is not added.
    ///
    /// Arrays of other dtypes are then cast where NumPy's `same_kind` allows: from bool to unsigned,
    /// signed and float in that order, or within one of those. A value that does not fit is refused.
    pub fn like(
        row: &(impl Packable + ?Sized),
        max_bytes: usize,
        options: ReplayOptions,
    ) -> Result<Self> {
        let buffer = Self { casts: true, ..Self::new(max_bytes, options)? };
        let schema = row.as_batch(&Limits::DEFAULT, |row| Ok(schema_of(row, Given::Row)))??;
        buffer.write().store = Some(Box::new(Store::new(schema.get(), max_bytes, 0)?));
        buffer.fix(schema);
        Ok(buffer)
    }

    /// Says what a field's values stand for, as [`Writer::with_meaning`](crate::stream::Writer::with_meaning)
    /// does. Without it, a field has the meaning of the first rows, such as those of a packet.
    ///
    /// The meaning is part of the [`schema`](Self::schema), and is saved once that is fixed. Rows
    /// that have another are refused.
    pub fn with_meaning(mut self, field: impl Into<FieldName>, meaning: Meaning) -> Result<Self> {
        match self.schema.take() {
            Some((schema, _)) => self.fix(described(schema.get(), &[(field.into(), meaning)])?),
            None => self.meanings.push((field.into(), meaning)),
        }
        Ok(self)
    }

    /// Adds one row, whose arrays have no batch axis, and returns its id.
    pub fn add(&self, row: &(impl Packable + ?Sized)) -> Result<u64> {
        self.add_with(row, &AddOptions::new())
    }

    /// The same, with the row's stream, its priority, or whether it ends an episode.
    pub fn add_with(
        &self,
        row: &(impl Packable + ?Sized),
        options: &AddOptions<'_>,
    ) -> Result<u64> {
        let ids =
            row.as_batch(&Limits::DEFAULT, |row| Ok(self.insert(row, Given::Row, options)))?;
        Ok(ids?.start)
    }

    /// Adds rows, and returns their ids. For a packet's rows, [`unpack`](crate::unpack) it first.
    ///
    /// The first rows fix the schema. Later ones must have its fields, in any order, or they are
    /// refused and nothing changes. If the system runs out of memory, the rows so far stay.
    pub fn extend(&self, rows: &(impl Packable + ?Sized)) -> Result<Range<u64>> {
        self.extend_with(rows, &AddOptions::new())
    }

    /// The same, with the rows' streams, their priorities, or which of them end an episode.
    pub fn extend_with(
        &self,
        rows: &(impl Packable + ?Sized),
        options: &AddOptions<'_>,
    ) -> Result<Range<u64>> {
        rows.as_batch(&Limits::DEFAULT, |rows| Ok(self.insert(rows, Given::Rows, options)))?
    }

    fn insert(
        &self,
        batch: BatchView<'_>,
        given: Given<'_>,
        options: &AddOptions<'_>,
    ) -> Result<Range<u64>> {
        let state = &mut *self.write();
        let mut first = self.schema().is_none().then(|| schema_of(batch, given)).transpose()?;
        if let Some(first) = first.as_mut().filter(|_| !self.meanings.is_empty()) {
            *first = described(first.get(), &self.meanings)?;
            check_meanings(first.get(), batch.schema())?;
        }
        self.check_meanings(batch)?;
        let schema = self.schema().or(first.as_ref().map(OwnedSchema::get)).expect("one is there");
        let (columns, next) = (Columns::check(schema, batch, given, self.casts)?, state.held().end);
        options.check(columns.rows)?;
        let priority = options.priority.map(|priority| self.scale(next, priority)).transpose()?;
        let mut top = state.top_priority.max(priority.unwrap_or(0.0));
        for (id, &priority) in (next..).zip(options.priorities.unwrap_or_default()) {
            top = top.max(self.scale(id, priority)?);
        }
        top = options.tags.unwrap_or_default().iter().fold(top, |top, tag| top.max(tag.scaled));
        if columns.rows == 0 {
            return Ok(next..next);
        }
        let new_tag = |row: usize| Tag {
            stream: options.streams.map_or(options.stream, |streams| streams[row]),
            ends: options.ends.map_or(options.end, |ends| ends[row]),
            starts: None,
            scaled: match options.priorities {
                Some(all) => self.scale(0, all[row]).unwrap_or(top),
                None => priority.unwrap_or(top),
            },
        };
        let tags = |row: usize| options.tags.map_or_else(|| new_tag(row), |tags| tags[row]);
        if let Some(first) = first {
            let store = Store::new(first.get(), self.max_bytes, next)?;
            store.check_tags(first.get(), columns.rows, tags)?;
            state.store = Some(Box::new(store));
            self.fix(first);
        }
        let (store, schema) = state.store.as_mut().zip(self.schema()).expect("both have been set");
        store.check_tags(schema, columns.rows, tags)?;
        state.top_priority = top;
        let room = self.room(store.budget.when_adding);
        store.extend((schema, &columns), tags, room, &mut Placing::Appended(None))
    }

    /// Changes some fields of the rows `ids`. `fields` has those, with a row for each id.
    ///
    /// A field of under 64 bytes changes in place. Larger ones are stored again, which may evict
    /// the oldest rows. Evicted rows and [`NO_ROW`] are ignored, and if a row is updated twice, the
    /// later update wins. If the fields are refused, nothing changes.
    pub fn update(&self, ids: &[u64], fields: &(impl Packable + ?Sized)) -> Result<()> {
        update_shaped(self, (ids, &[ids.len()]), fields)
    }

    /// Evicts every row, frees their memory, and forgets the streams and the highest priority.
    ///
    /// The schema stays, and ids continue from where they were, so no id ever names two rows.
    pub fn clear(&self) {
        let mut state = self.write();
        state.top_priority = 1.0;
        state.store.iter_mut().for_each(|store| store.clear());
    }

    /// Fixes the schema, once there is a store for its rows.
    pub(super) fn fix(&self, schema: OwnedSchema) {
        let has_meaning = schema.get().fields().any(|it| Meaning::of(&it) != Meaning::default());
        self.schema.get_or_init(|| (schema, has_meaning));
    }

    fn check_meanings(&self, rows: BatchView<'_>) -> Result<()> {
        match self.schema.get() {
            Some((schema, true)) => check_meanings(schema.get(), rows.schema()),
            _ => Ok(()),
        }
    }

    pub(super) fn room(&self, bytes: usize) -> Room {
        Room { bytes, rows: self.options.max_rows.map_or(u64::MAX, |rows| rows as u64) }
    }

    /// The schema, once it is fixed.
    pub fn schema(&self) -> Option<Schema<'_>> {
        self.schema.get().map(|(schema, _)| schema.get())
    }

    /// The ids of the rows that it holds.
    pub fn ids(&self) -> Range<u64> {
        self.read().held()
    }

    /// How many rows it holds.
    pub fn len(&self) -> usize {
        let ids = self.ids();
        (ids.end - ids.start) as usize
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of memory in use, for rows, index, scratch space and the allocator's headers.
    pub fn nbytes(&self) -> usize {
        self.read().store.as_ref().map_or(0, |store| store.nbytes())
    }

    /// The budget.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// [`ReplayBuffer::update`], where the ids and each field's rows are an array of this `shape`.
pub fn update_shaped(
    buffer: &ReplayBuffer,
    (ids, shape): (&[u64], &[usize]),
    fields: &(impl Packable + ?Sized),
) -> Result<()> {
    let update = |batch: BatchView<'_>| {
        let mut state = buffer.write();
        let held = state.held();
        if let Some(&id) = ids.iter().find(|&&id| id >= held.end && id != NO_ROW) {
            return Err(ReplayError::NoSuchRow { id, held });
        }
        let Some((store, schema)) = state.store.as_mut().zip(buffer.schema()) else {
            return Ok(());
        };
        buffer.check_meanings(batch)?;
        let columns = Columns::check(schema, batch, Given::Changes(shape), buffer.casts)?;
        store.update((schema, &columns), ids, buffer.room(store.budget.when_adding))
    };
    fields.as_batch(&Limits::DEFAULT.with(Limit::Rank, usize::MAX), |batch| Ok(update(batch)))?
}

impl fmt::Debug for ReplayBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ReplayBuffer").field("ids", &self.ids()).field("schema", &self.schema()))
            .field("nbytes", &self.nbytes())
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}
