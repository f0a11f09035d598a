//! A replay buffer that detects repeated frames by itself, and keeps each once, compressed.
//!
//! ```
//! use batchwire::replay::{AddOptions, ReplayBuffer, ReplayOptions, TransitionOptions};
//! use batchwire::{ArrayView, Batch};
//!
//! let buffer = ReplayBuffer::new(64 << 20, ReplayOptions::new().with_seed(1))?;
//! let frames = vec![0u8; 2 * 4 * 84 * 84];
//! for step in 0..10 {
//!     // One step of two environments.
//!     let frames = ArrayView::new(&frames, &[2, 4, 84, 84])?;
//!     let rewards = ArrayView::vector(&[1.0f32, 0.0]);
//!     let ends = [step == 4, false];
//!     buffer.extend_with(
//!         &[("obs", frames), ("reward", rewards), ("next_obs", frames)],
//!         &AddOptions::new().with_streams(&[0, 1]).with_ends(&ends),
//!     )?;
//! }
//!
//! let mut batch = Batch::new(); // keep it: its memory is used again
//! buffer.sample(256, &mut batch)?;
//! assert_eq!(batch.array("obs")?.shape(), [256, 4, 84, 84]);
//!
//! let options = TransitionOptions::new().with_n_step(3).with_from_last(["next_obs"]);
//! let transitions = buffer.sample_transitions(256, &options, &mut batch)?;
//! assert_eq!(transitions.discount.len(), 256);
//! # Ok::<(), batchwire::replay::ReplayError>(())
//! ```

mod budget;
mod buffer;
mod cast;
mod columns;
mod composing;
mod encoder;
mod error;
mod fields;
mod file;
mod hints;
mod keys;
mod options;
pub(crate) mod output;
mod pages;
mod rebuild;
mod sampling;
mod seen;
mod sequences;
mod settings;
mod store;
mod streams;
mod transitions;
mod usage;

pub use buffer::ReplayBuffer;
pub use error::ReplayError;
pub use options::{AddOptions, LoadOptions, ReplayOptions, SaveOptions};
pub use output::Output;
pub use sampling::{Sample, SampleOptions};
pub use sequences::{SequenceOptions, Sequences};
pub(crate) use settings::Settings as SavedSettings;
pub use transitions::{TransitionOptions, Transitions};
pub use usage::FieldUsage;

/// The id that pads a short sequence. No row has it.
pub const NO_ROW: u64 = batchwire_core::adapter::NO_ROW;

/// What the Python package needs besides the public API.
pub(crate) mod bindings {
    pub use super::buffer::update_shaped;
    pub use super::composing::{
        evict_before, extend_tagged, priority_totals, raise_top_priority, tags_of,
    };
    pub use super::fields::Projection;
    pub use super::file::open_saved;
    pub use super::sampling::{get_with, project_rows};
    pub use super::sequences::{project_sequences, whole_priority_total};
    pub use super::streams::Tag;
    pub use super::transitions::project_transitions;
}
