//! Training stats over fixed buffers: windows, throughput, and merging across workers.
//!
//! ```
//! use batchwire_core::stats::{Kind, Stat, StatsOptions};
//!
//! let options = StatsOptions::new(Kind::Mean).with_window(3);
//! let mut worker = Stat::<[f64; 3]>::new(options)?;
//! worker.push_slice(&[1e300, 1.0, f64::NAN, 2.0]);
//! assert_eq!(worker.peek(), Some(1.5));
//!
//! let mut parent = worker.empty_copy()?;
//! parent.push(6.0);
//! parent.merge(&[worker.ship()])?;
//! assert_eq!(parent.reduce(), Some(3.0));
//! # Ok::<(), batchwire_core::stats::StatsError>(())
//! ```
//!
//! [`Stat`] holds the kinds that reduce to one number, and [`Series`] those that keep their values.
//! [`WindowedSum`] is a sum alone, over any memory. With the `serde` feature, stats save and
//! restore, and `ReportWriter` ships them to a logger on the desktop.

mod buffer;
mod compensated;
mod error;
mod exact;
mod extreme;
#[cfg(feature = "serde")]
mod float;
#[cfg(feature = "serde")]
pub(crate) mod internal;
mod item;
mod kind;
mod nansum;
mod options;
mod percentiles;
mod pushed;
#[cfg(feature = "serde")]
mod report;
mod ring;
mod series;
mod stat;
#[cfg(feature = "serde")]
mod state;
mod tally;
mod throughput;
mod windowed_sum;

pub use buffer::Buffer;
pub use error::StatsError;
pub use item::{Item, Sample};
pub use kind::Kind;
pub use nansum::nansum;
pub use options::StatsOptions;
#[cfg(feature = "serde")]
pub use report::{ReportId, ReportWriter};
pub use series::Series;
pub use stat::{Stat, Summary};
pub use windowed_sum::WindowedSum;
