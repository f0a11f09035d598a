//! Packets: one batch, encoded. `docs/format.md` specifies the bytes.
//!
//! ```
//! use batchwire_core::packet::{Draft, Packet};
//! use batchwire_core::schema::{FieldSpec, Schema};
//! use batchwire_core::{AlignedBuffer, ArrayView, Batch, BatchView, DType, Limits, schema};
//!
//! const SCHEMA: Schema = schema![FieldSpec::new("accel", DType::I16, &[3])];
//! let arrays = [ArrayView::new(&[1i16, 2, 3, 4, 5, 6], &[2, 3])?];
//! let mut bytes = [0; 256];
//! let len = Draft::new(BatchView::new(SCHEMA, &arrays)?).write(&mut bytes)?;
//!
//! let packet = Packet::parse(&bytes[..len], &Limits::DEFAULT)?;
//! let mut batch = Batch::new(AlignedBuffer::<256>::new());
//! batch.unpack(packet)?;
//! assert_eq!(batch.view().slice::<i16>("accel")?, [1, 2, 3, 4, 5, 6]);
//! # Ok::<(), batchwire_core::Error>(())
//! ```

pub(crate) mod directory;
pub(crate) mod header;
mod position;
pub(crate) mod read;
pub(crate) mod settings;
pub(crate) mod write;

pub use header::{PacketKind, Stamp};
pub use position::Position;
pub use read::{EncodedField, Packet};
pub(crate) use read::{Framed, body_header};
pub use write::Draft;
