//! The system's monotonic clock.
//!
//! ```
//! use batchwire::clock::{Clock, SystemClock};
//!
//! let start = SystemClock.now();
//! assert!(SystemClock.now() >= start);
//! ```

use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use batchwire_core::clock::Clock;

/// Monotonic time since this process first asked for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        static START: OnceLock<Instant> = OnceLock::new();
        START.get_or_init(Instant::now).elapsed()
    }
}
