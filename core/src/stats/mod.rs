//! Training stats over fixed buffers.
//!
//! ```
//! use batchwire_core::stats::WindowedSum;
//!
//! let mut rewards = WindowedSum::new([0.0; 3])?;
//! rewards.push_slice(&[1e300, 1.0, f64::NAN, 2.0]);
//! assert_eq!(rewards.peek(), 3.0);
//! # Ok::<(), batchwire_core::stats::StatsError>(())
//! ```

mod compensated;
mod error;
mod exact;
mod nansum;
mod ring;
mod windowed_sum;

pub use error::StatsError;
pub use nansum::nansum;
pub use windowed_sum::WindowedSum;
