//! A file as a whole: its index, selections from it, and writing tables to it.
//!
//! [`Index`] counts a file's rows in one pass, and a [`Selection`] decodes some in another.
//! A [`RangeFinder`] narrows that to a range of rows or times.
//! [`Gathered`] is for input that can be read only once. The [`conventions`] are known only here.

#![allow(missing_docs, reason = "not public yet, and some names say it all")]

mod column;
mod conventions;
mod error;
mod gathered;
mod index;
mod range;
mod selection;
mod ticks;
mod write;

pub use column::Column;
pub use conventions::reshapes;
pub(crate) use conventions::{Runs, flattened, left_out};
pub use error::FileError;
pub use gathered::Gathered;
pub use index::{Group, Index, IndexedField};
pub use range::{Kept, RangeFinder, RowClock, Wanted};
pub use selection::{SelectedPacket, Selection, Step};
pub(crate) use ticks::{Ticks, Wraps, saturated};
pub use write::{Part, flatten, write_parts};
