//! A service's settings.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use super::worker::Reporter;
use super::{Amount, Failure};
use crate::{BoxError, Device};

type Hook = dyn Fn(Device) -> Result<(), BoxError> + Send + Sync;

/// The settings of a [`Service`](super::Service).
#[derive(Clone)]
pub struct ServiceOptions {
    pub(super) devices: BTreeSet<Device>,
    pub(super) threads_per_device: usize,
    pub(super) bound: Amount,
    pub(super) timeout: Duration,
    pub(super) hook: Arc<Hook>,
    pub(super) reporter: Arc<Reporter>,
}

impl ServiceOptions {
    /// Two threads for the host, with 4,096 items or 1 GiB pending at most.
    pub fn new() -> Self {
        Self {
            devices: BTreeSet::new(),
            threads_per_device: 2,
            bound: Amount { items: 4096, bytes: 1 << 30 },
            timeout: Duration::from_secs(30),
            hook: Arc::new(|_| Ok(())),
            // If standard error is closed, the counters still show the failure.
            reporter: Arc::new(|failure| drop(writeln!(io::stderr(), "batchwire: {failure}"))),
        }
    }

    /// The devices to serve. The default is only the host. To serve the host as well as others,
    /// list it.
    #[must_use]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.devices = devices.into_iter().collect();
        self
    }

    /// From 1 to 256; 2 by default. A service has at least two threads in all.
    #[must_use]
    pub fn with_threads_per_device(mut self, threads: usize) -> Self {
        self.threads_per_device = threads;
        self
    }

    /// The pending items on one device past which `track` waits; 4,096 by default.
    #[must_use]
    pub fn with_max_pending_items(mut self, items: u64) -> Self {
        self.bound.items = items;
        self
    }

    /// The pending bytes on one device past which `track` waits; 1 GiB by default.
    #[must_use]
    pub fn with_max_pending_bytes(mut self, bytes: u64) -> Self {
        self.bound.bytes = bytes;
        self
    }

    /// How long `track` or an allocation waits for room before it fails; 30 s by default.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs once on each thread before it frees anything, to bind it to its device.
    #[must_use]
    pub fn with_start_hook(
        mut self,
        hook: impl Fn(Device) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.hook = Arc::new(hook);
        self
    }

    /// Is called with each failure, on the thread where it happened. By default, a line goes to
    /// standard error.
    #[must_use]
    pub fn with_failure_hook(mut self, report: impl Fn(&Failure) + Send + Sync + 'static) -> Self {
        self.reporter = Arc::new(report);
        self
    }
}

impl Default for ServiceOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ServiceOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceOptions")
            .field("devices", &self.devices)
            .field("threads_per_device", &self.threads_per_device)
            .field("bound", &self.bound)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
