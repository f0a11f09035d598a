//! The settings of a buffer: new, added to, saved or loaded.

use super::ReplayError;
use super::pages::vec_for;
use super::streams::Tag;
use crate::{ErrorKind, Result};

/// The settings of a [`ReplayBuffer`](super::ReplayBuffer) besides its budget.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplayOptions {
    pub(super) max_rows: Option<usize>,
    pub(super) seed: Option<u64>,
    pub(super) alpha: f64,
}

impl ReplayOptions {
    /// As many rows as fit, a seed from the system, and an alpha of 0.6.
    pub fn new() -> Self {
        Self { max_rows: None, seed: None, alpha: 0.6 }
    }

    /// Sets the maximum number of rows, however little memory they take. It must be at least 1.
    #[must_use]
    pub fn with_max_rows(self, max_rows: usize) -> Self {
        Self { max_rows: Some(max_rows), ..self }
    }

    /// Sets the seed, so that the same calls sample the same rows.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Sets the power, 0 or more, that priorities are raised to.
    #[must_use]
    pub fn with_alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.max_rows == Some(0) {
            return Err(ErrorKind::InvalidArgument("max_rows must be at least 1").into());
        }
        if !(0.0..f64::INFINITY).contains(&self.alpha) {
            return Err(ErrorKind::InvalidArgument("alpha must be finite, and 0 or more").into());
        }
        Ok(())
    }
}

impl Default for ReplayOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Each new row's stream, priority and episode end. Each slice has a value for each row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AddOptions<'a> {
    pub(super) stream: u64,
    pub(super) streams: Option<&'a [u64]>,
    pub(super) end: bool,
    pub(super) ends: Option<&'a [bool]>,
    pub(super) priority: Option<f64>,
    pub(super) priorities: Option<&'a [f64]>,
    /// For rows that come from another buffer. They replace all of the above.
    pub(super) tags: Option<&'a [Tag]>,
}

impl<'a> AddOptions<'a> {
    /// Rows of stream 0 that end no episode, with the highest priority that any row has had.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the stream of all the rows: any number that stands for one environment or actor.
    #[must_use]
    pub fn with_stream(self, stream: u64) -> Self {
        Self { stream, streams: None, ..self }
    }

    /// Sets the stream of each row.
    #[must_use]
    pub fn with_streams(self, streams: &'a [u64]) -> Self {
        Self { streams: Some(streams), ..self }
    }

    /// Sets whether every row is the last of an episode, as for one step of one or many environments.
    ///
    /// `true` is refused if a stream has several of the rows, since only its last may be meant.
    #[must_use]
    pub fn with_end(self, end: bool) -> Self {
        Self { end, ends: None, ..self }
    }

    /// Sets which rows are the last of an episode, whether it terminated or was truncated.
    #[must_use]
    pub fn with_ends(self, ends: &'a [bool]) -> Self {
        Self { end: false, ends: Some(ends), ..self }
    }

    /// Sets the priority of all the rows.
    #[must_use]
    pub fn with_priority(self, priority: f64) -> Self {
        Self { priority: Some(priority), priorities: None, ..self }
    }

    /// Sets the priority of each row.
    #[must_use]
    pub fn with_priorities(self, priorities: &'a [f64]) -> Self {
        Self { priority: None, priorities: Some(priorities), ..self }
    }

    pub(super) fn check(&self, rows: usize) -> Result<(), ReplayError> {
        let lengths = [
            ("streams", self.streams.map(<[_]>::len)),
            ("ends", self.ends.map(<[_]>::len)),
            ("priorities", self.priorities.map(<[_]>::len)),
            ("tags", self.tags.map(<[_]>::len)),
        ];
        lengths.into_iter().try_for_each(|(argument, len)| match len {
            Some(found) if found != rows => Err(ReplayError::WrongLength { argument, found, rows }),
            _ => Ok(()),
        })?;
        if self.end && self.repeats_a_stream(rows)? {
            return Err(ErrorKind::InvalidArgument(
                "ends: a stream has several of the rows, so give a value for each row, \
                 to say whether all of them end an episode or only the last",
            )
            .into());
        }
        Ok(())
    }

    fn repeats_a_stream(&self, rows: usize) -> Result<bool> {
        let Some(streams) = self.streams else { return Ok(rows > 1) };
        let mut sorted = vec_for(rows)?;
        sorted.extend_from_slice(streams);
        sorted.sort_unstable();
        Ok(sorted.windows(2).any(|pair| pair[0] == pair[1]))
    }
}

/// How a buffer is saved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SaveOptions {
    pub(super) compact: bool,
}

impl SaveOptions {
    /// As plain rows, which any reader of `.bwire` files can read.
    pub fn new() -> Self {
        Self { compact: false }
    }

    /// Sets whether frames are saved only as they are kept in memory. The file is then about the
    /// size of [`nbytes`](super::ReplayBuffer::nbytes), and only a replay buffer can read them.
    #[must_use]
    pub fn with_compact(self, compact: bool) -> Self {
        Self { compact }
    }
}

/// How a saved buffer is loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    pub(super) max_bytes: Option<usize>,
    pub(super) evict: bool,
}

impl LoadOptions {
    /// The budget that was saved, and an error unless every row fits it.
    pub fn new() -> Self {
        Self { max_bytes: None, evict: false }
    }

    /// Sets a budget in place of the one that was saved.
    #[must_use]
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Sets whether the oldest rows may be evicted if not all fit.
    #[must_use]
    pub fn with_evict(self, evict: bool) -> Self {
        Self { evict, ..self }
    }
}
