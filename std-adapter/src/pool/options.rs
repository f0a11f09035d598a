//! A pool's settings.

use std::time::Duration;

/// The settings of a [`Pool`](super::Pool).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolOptions {
    pub(super) max_bytes: usize,
    pub(super) max_idle: Duration,
    pub(super) background_wipe_bytes: usize,
}

impl PoolOptions {
    /// Up to 1 GiB kept, each block for 10 s, and blocks of 32 MiB or more wiped by a service.
    pub const fn new() -> Self {
        Self {
            max_bytes: 1 << 30,
            max_idle: Duration::from_secs(10),
            background_wipe_bytes: 32 << 20,
        }
    }

    /// Sets the maximum bytes kept for reuse. Blocks in use do not count.
    #[must_use]
    pub const fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Sets how long a block may lie unused before a trim frees it.
    #[must_use]
    pub const fn with_max_idle(self, max_idle: Duration) -> Self {
        Self { max_idle, ..self }
    }

    /// Sets the size from which blocks are wiped by the pool's service. A block that fits in the
    /// CPU's cache is best wiped by the thread that fills it.
    #[must_use]
    pub const fn with_background_wipe_bytes(self, background_wipe_bytes: usize) -> Self {
        Self { background_wipe_bytes, ..self }
    }
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self::new()
    }
}
