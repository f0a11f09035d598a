//! The settings of a new buffer, and of one that is loaded.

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

    /// Sets the most rows that are held, however little memory they take. It is at least 1.
    #[must_use]
    pub fn with_max_rows(self, max_rows: usize) -> Self {
        Self { max_rows: Some(max_rows), ..self }
    }

    /// Sets the seed, so that the same calls draw the same rows.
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
