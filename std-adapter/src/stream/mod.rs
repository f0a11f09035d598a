//! Streams of packets, and `.bwire` files, over `Read` and `Write`.
//!
//! ```
//! use batchwire::stream::{Reader, Writer};
//! use batchwire::{ArrayView, Batch};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.bwire");
//!
//! let mut writer = Writer::create(&path)?;
//! writer.write(&[("reward", ArrayView::vector(&[1.0f32, 0.0]))])?;
//! writer.commit()?;
//!
//! let (mut reader, mut batch) = (Reader::open(&path)?, Batch::new());
//! while reader.read_batch(&mut batch)?.is_some() {
//!     assert_eq!(batch.slice::<f32>("reward")?, [1.0, 0.0]);
//! }
//! # Ok::<(), batchwire::stream::StreamError>(())
//! ```

pub(crate) mod added;
mod clocks;
mod error;
mod new_file;
pub(crate) mod reader;
mod ring;
pub(crate) mod sync;
pub(crate) mod writer;

pub use batchwire_core::stream::{
    Arrival, Hole, Incident, Mode, Notice, Placement, Report, arrival_note,
};
pub use clocks::{Clocks, FittedClock};
pub use error::StreamError;
pub use new_file::NewFile;
pub use reader::{Event, Reader};
pub use ring::RingInput;
pub use writer::Writer;
