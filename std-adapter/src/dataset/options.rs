//! The settings of a dataset, of its windows and of an epoch.

use super::{EpochPosition, Identity};
use crate::Limits;
use crate::replay::FieldName;
use crate::stream::Mode;

/// What to take of some files, and how to hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct DatasetOptions {
    pub(super) source: Option<u32>,
    pub(super) fields: Option<Vec<FieldName>>,
    pub(super) time: Option<FieldName>,
    pub(super) wall_clock: bool,
    pub(super) mode: Mode,
    pub(super) zero_padding: bool,
    pub(super) ring: bool,
    pub(super) in_memory: bool,
    pub(super) limits: Limits,
    pub(super) threads: usize,
    pub(super) identities: Option<Vec<Identity>>,
}

impl Default for DatasetOptions {
    fn default() -> Self {
        Self {
            source: None,
            fields: None,
            time: None,
            wall_clock: false,
            mode: Mode::Strict,
            zero_padding: false,
            ring: false,
            in_memory: false,
            limits: Limits::DEFAULT,
            threads: 1,
            identities: None,
        }
    }
}

impl DatasetOptions {
    /// Every field of each file's one source, read from the files. Damage is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the source, which must be chosen if a file has several.
    #[must_use]
    pub fn with_source(self, source: u32) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Sets the only fields that are decoded. A batch has them in the first file's order.
    #[must_use]
    pub fn with_fields(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { fields: Some(fields.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the field that has each row's time. A float counts seconds.
    ///
    /// By default it is the first field that is marked as time, or else the packets give the times.
    #[must_use]
    pub fn with_time(self, field: impl Into<FieldName>) -> Self {
        Self { time: Some(field.into()), ..self }
    }

    /// Sets whether times are those that the packets give, moved to the wall clock by the
    /// recording's notes of when they arrived. Boards with their own clocks can then be joined.
    #[must_use]
    pub fn with_wall_clock(self, wall_clock: bool) -> Self {
        Self { wall_clock, ..self }
    }

    /// Sets what is done about damage. To salvage, opening reads and checks every packet.
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets whether zeros between packets are padding, as erased flash always is.
    #[must_use]
    pub fn with_zero_padding(self, zero_padding: bool) -> Self {
        Self { zero_padding, ..self }
    }

    /// Sets whether each file is a dump of a [ring](crate::stream::RingInput), whose rows are
    /// numbered from its oldest packet.
    #[must_use]
    pub fn with_ring(self, ring: bool) -> Self {
        Self { ring, ..self }
    }

    /// Sets whether opening copies the rows to a replay buffer's store, where they stay compressed
    /// and any one is as quick to read as any other.
    #[must_use]
    pub fn with_in_memory(self, in_memory: bool) -> Self {
        Self { in_memory, ..self }
    }

    /// Sets the limits on each packet.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the most threads that decode an epoch: 1 by default, and 0 for one per core.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Has the files opened as another dataset found them, or refused.
    #[doc(hidden)]
    #[must_use]
    pub fn with_identities(self, identities: Vec<Identity>) -> Self {
        Self { identities: Some(identities), ..self }
    }
}

/// Where windows start, and what ends a window or an episode.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowOptions {
    pub(super) stride: usize,
    pub(super) ends: Vec<FieldName>,
    pub(super) queue_rows: Option<usize>,
}

impl Default for WindowOptions {
    fn default() -> Self {
        Self { stride: 1, ends: Vec::new(), queue_rows: None }
    }
}

impl WindowOptions {
    /// A window starts at every row that it can, and no field marks ends.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the rows from the start of one window to that of the next.
    #[must_use]
    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the fields that mark an episode's last row: it is one where any of them is not 0.
    #[must_use]
    pub fn with_ends(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { ends: fields.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the length of the queue of a collector whose packets have no row index, as those of
    /// release 0.1.0 have not. A hole is at most this many rows after the packet that reports it.
    ///
    /// By default it may be anywhere up to the end of a later packet that is not full.
    #[must_use]
    pub fn with_queue_rows(self, rows: usize) -> Self {
        Self { queue_rows: Some(rows), ..self }
    }
}

/// The order of one pass over a dataset, and which part of it to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EpochOptions {
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) epoch: u64,
    pub(super) rank: usize,
    pub(super) world_size: usize,
    /// Its number, and how many there are.
    pub(super) worker: Option<(usize, usize)>,
    pub(super) start: Option<EpochPosition>,
    pub(super) drop_last: bool,
    pub(super) buffer_bytes: Option<usize>,
}

impl Default for EpochOptions {
    fn default() -> Self {
        Self {
            shuffle: true,
            seed: 0,
            epoch: 0,
            rank: 0,
            world_size: 1,
            worker: None,
            start: None,
            drop_last: false,
            buffer_bytes: None,
        }
    }
}

impl EpochOptions {
    /// Every row, shuffled, with a seed of 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether rows are shuffled.
    #[must_use]
    pub fn with_shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Sets the seed, which must be the same for all ranks.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the epoch's number. Each has another order.
    #[must_use]
    pub fn with_epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Takes the share of one of `world_size` ranks. Each gets the same number of batches.
    #[must_use]
    pub fn with_rank(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// Takes the share of one of a rank's `workers`, whose batches are used in turns, from worker
    /// 0. The rank has the same batches with any number of workers, though maybe in another order.
    #[must_use]
    pub fn with_worker(self, worker: usize, workers: usize) -> Self {
        Self { worker: Some((worker, workers)), ..self }
    }

    /// Resumes the epoch of `position` from there. The number of workers may differ from what it
    /// was, and any other setting that differs is refused by name.
    #[must_use]
    pub fn with_start(self, position: EpochPosition) -> Self {
        Self { epoch: position.epoch(), start: Some(position), ..self }
    }

    /// Sets whether the rows that would not fill a batch on every rank are left out.
    #[must_use]
    pub fn with_drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Sets the memory in which decoded rows are shuffled. It always holds at least one batch.
    ///
    /// By default it is room for 256 blocks of each field, but from 32 to 256 MiB.
    #[must_use]
    pub fn with_buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }
}
