//! The buffer that threads share, and the ways to add to it.

use std::fmt;
use std::ops::Range;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::ReplayOptions;
use super::columns::{Columns, Given, OwnedSchema, schema_of};
use super::error::Result;
use super::random::Random;
use super::store::{Room, Store};
use crate::schema::Schema;
use crate::{BatchView, Limits, Packable};

/// The latest rows of any one schema, within a budget of memory, to be sampled at random.
///
/// Each row has an **id**: the number of rows that were added before it. The oldest leave first.
/// Threads share a buffer by reference. They sample side by side, and take turns to change it.
pub struct ReplayBuffer {
    pub(super) max_bytes: usize,
    pub(super) options: ReplayOptions,
    pub(super) random: Random,
    /// Set with the store, and outside the lock so that it can be lent.
    schema: OnceLock<OwnedSchema>,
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
    /// An empty buffer that never takes more than `max_bytes`, and takes them only as it fills.
    pub fn new(max_bytes: usize, options: ReplayOptions) -> Result<Self> {
        options.check()?;
        let seed = options.seed.map_or_else(getrandom::u64, Ok).map_err(std::io::Error::from)?;
        let state = RwLock::new(State { store: None, first_id: 0, top_priority: 1.0 });
        Ok(Self { max_bytes, options, random: Random::new(seed), schema: OnceLock::new(), state })
    }

    /// Adds one row, whose arrays have no axis of rows, and returns its id.
    pub fn add(&self, row: &(impl Packable + ?Sized)) -> Result<u64> {
        let ids = row.as_batch(&Limits::DEFAULT, |row| Ok(self.insert(row, Given::Row)))?;
        Ok(ids?.start)
    }

    /// Adds rows, and returns their ids. For a packet's rows, [`unpack`](crate::unpack) it first.
    ///
    /// The first rows fix the schema. Later ones must have its fields, in any order, or they are
    /// refused and nothing changes. If the system runs out of memory, the rows so far stay.
    pub fn extend(&self, rows: &(impl Packable + ?Sized)) -> Result<Range<u64>> {
        rows.as_batch(&Limits::DEFAULT, |rows| Ok(self.insert(rows, Given::Rows)))?
    }

    fn insert(&self, batch: BatchView<'_>, given: Given) -> Result<Range<u64>> {
        let state = &mut *self.write();
        let (store, columns) = match (&mut state.store, self.schema()) {
            (Some(store), Some(schema)) => (store, Columns::check(schema, batch, given)?),
            (vacant, _) => {
                let schema = schema_of(batch, given)?;
                let columns = Columns::check(schema.get(), batch, given)?;
                if columns.rows == 0 {
                    return Ok(state.first_id..state.first_id);
                }
                let store = Store::new(schema.get(), self.max_bytes, state.first_id)?;
                self.fix(schema);
                (vacant.insert(Box::new(store)), columns)
            }
        };
        let room = self.room(store.budget.when_adding);
        Ok(store.extend(&columns, |_| state.top_priority, room, &mut None)?)
    }

    /// Fixes the schema, once there is a store for its rows.
    pub(super) fn fix(&self, schema: OwnedSchema) {
        self.schema.get_or_init(|| schema);
    }

    pub(super) fn room(&self, bytes: usize) -> Room {
        Room { bytes, rows: self.options.max_rows.map_or(u64::MAX, |rows| rows as u64) }
    }

    /// The schema, once there have been rows.
    pub fn schema(&self) -> Option<Schema<'_>> {
        self.schema.get().map(OwnedSchema::get)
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

    /// The memory that it has taken: rows, index, scratch, and the allocator's headers.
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

impl fmt::Debug for ReplayBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ReplayBuffer").field("ids", &self.ids()).field("schema", &self.schema()))
            .field("nbytes", &self.nbytes())
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}
