//! Saved state. Its layout is spelled out apart from the stats' fields, which are free to change.
//!
//! Binary formats store fields by position, so any change to a layout needs a new [`Version`].

mod options;
mod series;
mod stat;
mod values;
mod version;
mod versioned;

pub use self::series::Shipped;
pub use self::version::{Checksum, Version};
pub use self::versioned::Versioned;

/// A summary as a report holds it: with no checksum, since the report's own covers it.
pub(super) struct InReport<S>(pub(super) S);
