//! Training stats: windows, throughput, merging across workers, and checkpoints.
//!
//! ```
//! use batchwire::stats::{Kind, Logger, StatsOptions};
//!
//! let worker = Logger::worker();
//! worker.log(["episode", "return"], StatsOptions::new(Kind::Mean).with_window(100), 21.0)?;
//! worker.log("steps", Kind::LifetimeSum, 500)?;
//!
//! let trainer = Logger::root();
//! trainer.aggregate([worker.report()?])?;
//! assert_eq!(trainer.compile().to_string(), r#"{"episode":{"return":21.0},"steps":500.0}"#);
//! # Ok::<(), batchwire::stats::LoggerError>(())
//! ```
//!
//! A [`Logger`] keeps a [`Stat`] under each key. A stat also works alone.

mod json;
pub(crate) mod logger;
pub(crate) mod stat;
pub(crate) mod supplies;
mod value;

pub use batchwire_core::stats::{Kind, StatsError, StatsOptions, WindowedSum, nansum};
pub use logger::{Handle, Key, Logger, LoggerError, Timer};
pub use stat::{Stat, Summary};
pub use value::Value;
