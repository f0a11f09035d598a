//! Reads packets out of a stream of bytes that may start anywhere and may be damaged.
//!
//! ```
//! use batchwire_core::stream::{Buffers, Mode, Reader};
//! # use batchwire_core::{ArrayView, BatchView, DType, packet::Draft, schema, schema::FieldSpec};
//! # let arrays = [ArrayView::vector(&[1u8, 2, 3])];
//! # let batch = BatchView::new(schema![FieldSpec::new("x", DType::U8, &[])], &arrays)?;
//! # let mut link = [b'?'; 300];
//! # Draft::new(batch).write(&mut link[20..])?;
//!
//! let mut memory = [0; 2048];
//! let mut reader = Reader::new(Buffers::split(&mut memory, 512, 1, 128)?).with_mode(Mode::Salvage);
//! for mut piece in link.chunks(7) {
//!     while let Some(packet) = reader.read(&mut piece)? {
//!         assert_eq!(packet.rows(), 3);
//!     }
//! }
//! reader.end_input();
//! while let Some(_packet) = reader.read(&mut &[][..])? {}
//! assert_eq!(reader.report().rows, 3);
//! # Ok::<(), batchwire_core::Error>(())
//! ```

mod arrival;
mod buffers;
mod cutter;
pub(crate) mod headers;
mod index;
mod numbering;
pub(crate) mod placement;
mod reader;
mod report;
mod ring;
mod scanner;
mod sequence;
mod shelf;
mod sources;
mod window;

pub use arrival::{Arrival, arrival_note};
pub use buffers::Buffers;
#[doc(hidden)]
pub use cutter::{Cutter, LinkPart};
pub use placement::{Hole, Placement};
pub use reader::{Mode, Reader, Step};
pub use report::{Incident, Notice, Report};
pub use ring::Ring;
pub use window::reorder_window_bytes;
