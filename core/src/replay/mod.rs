//! How a replay buffer's rows lie in its logs, and the plan that reads them.
//!
//! The std adapter supplies the logs' pages, and adds the budget, the encoder's tables and the locks.

#![allow(missing_debug_implementations, reason = "they would print megabytes")]

mod cut;
mod hint;
mod layout;
mod planes;
mod rows;
mod streamed;
mod sum_tree;

use core::ops::Deref;

pub use cut::Cut;
pub use hint::{Hint, PlaneKind};
pub use layout::{Class, Form, RowLayout};
pub use planes::{FARTHEST, HEADER, LINK, Links, Plane, Planes};
pub use rows::{NO_ROW, Rows, Take};
pub use streamed::Streamed;
pub use sum_tree::{LEVELS, SumTree};

pub use crate::codec::plane::{Codec, channels::split as split_channels, patch};
use crate::plan::Log;

/// The growable containers, which the core cannot allocate itself.
pub trait Heap {
    /// A log, whose pages are a power of two of 512 bytes or more.
    type Log: Log + Sync;
    /// A list.
    type List<T>: Default + Extend<T> + Deref<Target = [T]>;

    /// The position of the first byte that `log` still has.
    fn start(log: &Self::Log) -> u64;
}
