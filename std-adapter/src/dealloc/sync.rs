//! What a lane takes from the system. The model check puts its own in this module's place.

pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::clock::{Clock, SystemClock};

pub(super) fn now() -> Duration {
    SystemClock.now()
}
