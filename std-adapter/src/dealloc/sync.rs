//! What lanes and pools take from the system. The model checks put their own in its place.

pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::clock::{Clock, SystemClock};

pub(super) fn now() -> Duration {
    SystemClock.now()
}
