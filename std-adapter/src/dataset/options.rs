//! The settings of a dataset, of its windows and of an epoch.

use super::{EpochPosition, Identity};
use crate::stream::Mode;
use crate::{FieldName, Limits};

/// Which source and fields a dataset reads from its files, and how.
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
    /// The defaults: all fields of the only source, read from disk on demand. Damage is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the source, which must be chosen if a file has several.
    #[must_use]
    pub fn with_source(self, source: u32) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Sets the fields to decode. A batch has them in the first file's order.
    #[must_use]
    pub fn with_fields(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { fields: Some(fields.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the field that has each row's time. A float field is in seconds.
    ///
    /// The default is the first field that is marked as time, or else the packets' own times.
    #[must_use]
    pub fn with_time(self, field: impl Into<FieldName>) -> Self {
        Self { time: Some(field.into()), ..self }
    }

    /// Sets whether to use wall-clock times: the packets' times, converted using the recording's
    /// arrival notes. Boards with separate clocks can then be joined.
    #[must_use]
    pub fn with_wall_clock(self, wall_clock: bool) -> Self {
        Self { wall_clock, ..self }
    }

    /// Sets how damage is handled. In salvage mode, opening reads and verifies every packet.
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

    /// Sets whether opening loads the rows into an in-memory replay buffer. They stay compressed
    /// there, and every row is equally fast to read.
    #[must_use]
    pub fn with_in_memory(self, in_memory: bool) -> Self {
        Self { in_memory, ..self }
    }

    /// Sets the limits on each packet.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the maximum number of threads that decode an epoch: 1 by default, or 0 for one per
    /// core.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Opens the files as they were when another dataset indexed them, or fails if they have
    /// changed.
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
    /// The defaults: a stride of 1, and no field that marks episode ends.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of rows between the starts of consecutive windows.
    #[must_use]
    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the fields that mark the end of an episode. A row is an episode's last if any of them
    /// is nonzero.
    #[must_use]
    pub fn with_ends(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { ends: fields.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the collector's queue length, for packets that have no row index, such as those of
    /// release 0.1.0. A hole lies at most this many rows after the packet that reports it.
    ///
    /// By default, the hole may lie anywhere up to the end of a later packet that is not full.
    #[must_use]
    pub fn with_queue_rows(self, rows: usize) -> Self {
        Self { queue_rows: Some(rows), ..self }
    }
}

/// The order of one pass over a dataset, and which part of it to read.
#[derive(Clone, Debug, PartialEq)]
pub struct EpochOptions {
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) epoch: u64,
    pub(super) rank: usize,
    pub(super) world_size: usize,
    /// The worker's index, and the number of workers.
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
    /// The defaults: every row, shuffled with a seed of 0.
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

    /// Sets the epoch's number. Each epoch has a different order.
    #[must_use]
    pub fn with_epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Reads only the share of one of `world_size` ranks. Every rank gets the same number of
    /// batches.
    #[must_use]
    pub fn with_rank(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// Reads only the share of one of a rank's `workers`. Their batches are consumed round-robin,
    /// starting with worker 0. The rank gets the same batches with any number of workers, though
    /// their order may differ.
    /// 0. The rank has the same batches with any number of workers, though maybe in another order.
    #[must_use]
    pub fn with_worker(self, worker: usize, workers: usize) -> Self {
        Self { worker: Some((worker, workers)), ..self }
    }

    /// Resumes an epoch from `position`. The number of workers may have changed. A change to any
    /// other setting is an error that names the setting.
    #[must_use]
    pub fn with_start(self, position: EpochPosition) -> Self {
        Self { epoch: position.epoch(), start: Some(position), ..self }
    }

    /// Sets whether the rows that would not fill a batch on every rank are left out.
    #[must_use]
    pub fn with_drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Sets the size of the shuffle buffer, which holds decoded rows. It always holds at least one
    /// batch.
    ///
    /// The default is room for 256 blocks of each field, clamped to between 32 and 256 MiB.
    #[must_use]
    pub fn with_buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }
}
