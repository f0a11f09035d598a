//! Training stats.
//!
//! ```
//! let mut rewards = batchwire::stats::WindowedSum::new(vec![0.0; 100])?;
//! rewards.push_slice(&[1.0, 2.0]);
//! assert_eq!(rewards.peek(), 3.0);
//! # Ok::<(), batchwire::stats::StatsError>(())
//! ```

pub use batchwire_core::stats::{StatsError, WindowedSum, nansum};
