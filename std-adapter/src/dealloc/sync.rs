//! The system primitives that lanes and pools use. The loom tests substitute their own.

pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::clock::{Clock, SystemClock};

pub(super) fn now() -> Duration {
    SystemClock.now()
}
