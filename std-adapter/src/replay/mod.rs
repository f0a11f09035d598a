//! A replay buffer that keeps each frame once, compressed, and is told nothing about them.
//!
//! ```
//! use batchwire::replay::{ReplayOptions, ReplayBuffer};
//! use batchwire::{ArrayView, Batch};
//!
//! let buffer = ReplayBuffer::new(64 << 20, ReplayOptions::new().with_seed(1))?;
//! let (frames, rewards) = (vec![0u8; 32 * 4 * 84 * 84], vec![1.0f32; 32]);
//! buffer.extend(&[
//!     ("obs", ArrayView::new(&frames, &[32, 4, 84, 84])?),
//!     ("reward", ArrayView::vector(&rewards)),
//! ])?;
//!
//! let mut batch = Batch::new(); // keep it: its memory is used again
//! buffer.sample(256, &mut batch)?;
//! assert_eq!(batch.array("obs")?.shape(), [256, 4, 84, 84]);
//! # Ok::<(), batchwire::replay::ReplayError>(())
//! ```

mod budget;
mod buffer;
mod columns;
mod encoder;
mod error;
mod file;
mod hints;
mod options;
pub(crate) mod output;
mod pages;
mod random;
mod resident;
mod sampling;
mod store;

pub use buffer::ReplayBuffer;
pub use error::ReplayError;
pub use options::{LoadOptions, ReplayOptions};
pub use output::Output;
