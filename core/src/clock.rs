//! The core's source of time.
//!
//! Anything that needs time is handed a [`Clock`], so firmware can supply a timer and a test can
//! supply a variable. A closure is a clock:
//!
//! ```
//! use batchwire_core::clock::Clock;
//! use core::{cell::Cell, time::Duration};
//!
//! let millis = Cell::new(0);
//! let clock = || Duration::from_millis(millis.get());
//! millis.set(1500);
//! assert_eq!(clock.now().as_secs_f64(), 1.5);
//! ```

use core::time::Duration;

/// A source of monotonic time.
pub trait Clock {
    /// The time since a fixed moment of the clock's choosing, such as boot. It never goes back.
    fn now(&self) -> Duration;
}

impl<F: Fn() -> Duration> Clock for F {
    fn now(&self) -> Duration {
        self()
    }
}
