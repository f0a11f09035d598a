//! Files as a dataset: random access, shuffled epochs, windows, episodes and time-based joins.
//!
//! ```
//! use batchwire::dataset::{DatasetOptions, EpochOptions, WindowOptions};
//! use batchwire::{ArrayView, Batch, Dataset};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("walk.bwire");
//! # let mut writer = batchwire::stream::Writer::create(&path)?;
//! # writer.write(&[("accel", ArrayView::new(&[0i16; 3000], &[1000, 3])?)])?;
//! # writer.commit()?;
//!
//! let data = Dataset::open([&path], &DatasetOptions::new())?;
//! let mut batch = Batch::new(); // keep it: its memory is used again
//! data.get(&[7, 999], &mut batch)?;
//! assert_eq!(batch.array("accel")?.shape(), [2, 3]);
//!
//! let windows = data.windows(200, &WindowOptions::new().with_stride(50))?;
//! let mut batches = windows.batches(8, &EpochOptions::new().with_seed(1).with_drop_last(true))?;
//! while batches.read(&mut batch)? {
//!     assert_eq!(batch.array("accel")?.shape(), [8, 200, 3]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Opening: `scan` finds a file's packets, and `table` numbers their rows.
mod columns;
mod found;
mod holes;
mod input;
mod scan;
mod table;
// Reading: `select` turns rows into a `plan`, from the `blocks` of packets or from a store.
mod blocks;
mod held;
mod plan;
mod select;
// Views of a table's rows.
mod clock;
mod episodes;
mod items;
mod join;
mod view;
mod wraps;
// Epochs.
mod batches;
mod frames;
mod order;
mod position;
mod shuffle_buffer;

mod error;
mod options;

pub use batches::Batches;
pub use episodes::Episodes;
pub use error::DatasetError;
pub use join::Join;
pub use options::{DatasetOptions, EpochOptions, WindowOptions};
pub use position::EpochPosition;
#[doc(hidden)]
pub use table::Identity;
pub use view::Dataset;
