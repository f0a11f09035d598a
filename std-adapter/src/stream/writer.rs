//! Writes batches as a stream of packets.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use batchwire_core::packet::{Draft, PacketKind, Stamp};

use super::error::about;
use super::{NewFile, StreamError};
use crate::meaning::{Description, Meaning};
use crate::{BatchView, FieldName, Packable, Packer, heap};

/// Writes each batch as one packet, with one `write_all`.
///
/// A stream is one of two kinds. One that is written whole must be ended with
/// [`finish`](Self::finish) or [`commit`](Self::commit), and readers treat any missing part as an
/// error. A recording may stop anywhere, and readers report its gaps.
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
    packer: Packer,
    pub(crate) description: Description,
    /// The stamp of the next packet.
    stamp: Stamp,
    started: Instant,
    schema_interval: u32,
    /// The latest schema that was packed, and the packets sent since, that one included.
    schema: Vec<u8>,
    since_schema: u32,
    /// The rows of the packets that have been sent, and of the latest that was packed.
    rows_sent: u64,
    rows_packed: u64,
    /// Whether part of a packet may have been written.
    torn: bool,
}

/// Identifies the batch that a packet was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    stamp: Stamp,
    carries_schema: bool,
    rows_before: u64,
    /// The packet's start, which includes the checksum of all of it.
    start: [u8; MAX_HEADER_LEN],
}

/// The length of a wide header.
const MAX_HEADER_LEN: usize = 71;

impl Receipt {
    fn of(packet: &[u8], stamp: Stamp, carries_schema: bool, rows_before: u64) -> Self {
        let (mut start, len) = ([0; MAX_HEADER_LEN], packet.len().min(MAX_HEADER_LEN));
        start[..len].copy_from_slice(&packet[..len]);
        Self { stamp, carries_schema, rows_before, start }
    }
}

impl Writer<NewFile> {
    /// Starts a file that is written whole. It takes the place of `path` on [`commit`](Self::commit).
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::whole(NewFile::create(path)?)
    }

    /// Marks the end, and gives the file its name.
    pub fn commit(self) -> Result<(), StreamError> {
        Ok(self.finish()?.commit()?)
    }
}

impl Writer<File> {
    /// Starts a recording at the end of a file, which is created if need be.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let file = File::options().append(true).create(true).open(path);
        Self::recording(file.map_err(|error| about("append to", path, error))?)
    }
}

impl<W: Write> Writer<W> {
    /// Starts a stream that is written whole.
    pub fn whole(output: W) -> io::Result<Self> {
        Self::new(output, PacketKind::File)
    }

    /// Starts a recording.
    pub fn recording(output: W) -> io::Result<Self> {
        Self::new(output, PacketKind::Recording)
    }

    fn new(output: W, kind: PacketKind) -> io::Result<Self> {
        let mut stamp = Stamp::default();
        // 32 bits keep the header narrow, and a repeat must match in its checksum too.
        (stamp.kind, stamp.boot) = (kind, getrandom::u32()?.into());
        Ok(Self {
            output,
            packer: Packer::new(),
            description: Description::default(),
            stamp,
            started: Instant::now(),
            // Damage to the first packet of a short file would otherwise cost all the others.
            schema_interval: if kind == PacketKind::Recording { 16 } else { 1 },
            schema: Vec::new(),
            since_schema: 0,
            rows_sent: 0,
            rows_packed: 0,
            torn: false,
        })
    }

    /// Sets the source id, which is 0 by default. Writers whose packets are interleaved each need
    /// their own.
    #[must_use]
    pub fn with_source(mut self, source: u32) -> Self {
        self.stamp.source = source;
        self
    }

    /// Gives the source a name, which readers show beside its id.
    #[must_use]
    pub fn with_source_name(mut self, name: impl Into<String>) -> Self {
        self.description.set_source_name(name.into());
        self
    }

    /// Says what a field's values stand for. A batch is refused if it lacks the field, or the
    /// meaning does not fit it.
    #[must_use]
    pub fn with_meaning(mut self, field: impl Into<FieldName>, meaning: Meaning) -> Self {
        self.description.set_meaning(field.into(), meaning);
        self
    }

    /// Sets the filters, threads and limits.
    #[must_use]
    pub fn with_packer(self, packer: Packer) -> Self {
        Self { packer, ..self }
    }

    /// Sends the schema with every `packets`th packet, and whenever it changes. With 0 it is sent
    /// only when it changes. The default is 1 for a stream that is written whole, and else 16.
    #[must_use]
    pub fn with_schema_interval(self, packets: u32) -> Self {
        Self { schema_interval: packets, ..self }
    }

    /// Counts rows that you had to drop. Later packets carry the total. They no longer state their
    /// rows' index, since the writer cannot tell where the hole is.
    pub fn count_dropped(&mut self, rows: u64) {
        self.stamp.dropped = self.stamp.dropped.saturating_add(rows);
    }

    /// Writes one packet.
    ///
    /// After an I/O error, part of it may have been written. A recording can go on: write the batch
    /// again, and a reader that salvages skips the part. A whole stream refuses further calls.
    pub fn write(&mut self, value: &(impl Packable + ?Sized)) -> Result<(), StreamError> {
        self.write_packet(value, None)
    }

    /// The same, with bytes of your own that readers get from
    /// [`Packet::metadata`](crate::packet::Packet::metadata).
    pub fn write_with_metadata(
        &mut self,
        value: &(impl Packable + ?Sized),
        metadata: &[u8],
    ) -> Result<(), StreamError> {
        self.write_packet(value, Some(metadata))
    }

    fn write_packet(
        &mut self,
        value: &(impl Packable + ?Sized),
        metadata: Option<&[u8]>,
    ) -> Result<(), StreamError> {
        let (len, _) = self.pack_next(value, metadata)?;
        let written = self.output.write_all(&self.packer.buffer[..len]);
        written.inspect_err(|_| count_torn(self))?;
        count_sent(self);
        Ok(())
    }

    /// Leaves the next packet in the packer's buffer. Returns its length, and whether it carries
    /// the schema.
    fn pack_next(
        &mut self,
        value: &(impl Packable + ?Sized),
        metadata: Option<&[u8]>,
    ) -> Result<(usize, bool), StreamError> {
        if self.torn && self.stamp.kind != PacketKind::Recording {
            return Err(
                io::Error::other("an earlier write failed, so the stream cannot be whole").into()
            );
        }
        self.stamp.time_us = self.started.elapsed().as_micros() as u64;
        let limits = self.packer.limits;
        Ok(value.as_batch(&limits, |batch| {
            let batch = self.description.apply(batch, &limits)?;
            let schema = batch.schema().bytes();
            let is_due =
                self.since_schema == 0 || (1..=self.since_schema).contains(&self.schema_interval);
            let carried = self.stamp.kind != PacketKind::End && (is_due || schema != self.schema);
            let mut item = [0; _];
            let draft =
                draft(batch, self.stamp, self.rows_sent, &mut item).with_schema_carried(carried);
            let draft = metadata.map_or(draft, |metadata| draft.with_metadata(metadata));
            let len = self.packer.write(batch, draft)?;
            self.rows_packed = batch.rows() as u64;
            if carried {
                self.schema.clear();
                heap::reserve(&mut self.schema, schema.len())?;
                self.schema.extend_from_slice(schema);
                self.since_schema = 0;
            }
            Ok((len, carried))
        })?)
    }

    /// Flushes the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Marks the end of a stream that is written whole, flushes, and returns the output.
    pub fn finish(mut self) -> Result<W, StreamError> {
        if self.stamp.kind == PacketKind::File {
            // The end marker has no fields, so settings that name one must not be applied to it.
            (self.stamp.kind, self.packer) = (PacketKind::End, Packer::new());
            self.write(&BatchView::EMPTY)?;
        }
        self.flush()?;
        Ok(self.output)
    }
}

/// A recording's packet states its first row's index, so that a reader knows it after a loss too.
fn draft<'a>(
    batch: BatchView<'a>,
    stamp: Stamp,
    rows_before: u64,
    item: &'a mut [u8; 10],
) -> Draft<'a> {
    let draft = Draft::new(batch).with_stamp(stamp);
    let fits = rows_before.checked_add(batch.rows() as u64).is_some();
    if stamp.kind != PacketKind::Recording || stamp.dropped > 0 || !fits {
        return draft;
    }
    // The item is one varint.
    let len = rows_before.checked_ilog2().map_or(1, |bit| bit as usize / 7 + 1);
    *item = std::array::from_fn(|at| (rows_before >> (7 * at)) as u8 | 0x80);
    item[len - 1] &= 0x7f;
    draft.with_position_item(&item[..len])
}

/// Packs the next packet and writes nothing, for a binding that sends packets itself. The same
/// sequence number is used again until [`count_sent`].
pub fn prepare_packet<'w>(
    writer: &'w mut Writer<impl Write>,
    value: &(impl Packable + ?Sized),
) -> Result<(&'w [u8], Receipt), StreamError> {
    let (len, carries_schema) = writer.pack_next(value, None)?;
    let packet = &writer.packer.buffer[..len];
    Ok((packet, Receipt::of(packet, writer.stamp, carries_schema, writer.rows_sent)))
}

/// Moves on to the next sequence number.
pub fn count_sent<W>(writer: &mut Writer<W>) {
    writer.stamp.sequence += 1;
    writer.rows_sent = writer.rows_sent.saturating_add(writer.rows_packed);
    writer.since_schema = writer.since_schema.saturating_add(1);
}

/// Notes that the latest packet may have been written only in part.
pub fn count_torn<W>(writer: &mut Writer<W>) {
    writer.schema.clear();
    writer.torn = true;
}

/// Whether `value` is the batch that `receipt` is for. It costs as much as packing it.
pub fn is_same_batch<W>(
    writer: &mut Writer<W>,
    value: &(impl Packable + ?Sized),
    receipt: &Receipt,
) -> Result<bool, StreamError> {
    let (Receipt { stamp, carries_schema, rows_before, .. }, limits) =
        (*receipt, writer.packer.limits);
    let len = value.as_batch(&limits, |batch| {
        let batch = writer.description.apply(batch, &limits)?;
        let mut item = [0; _];
        let draft = draft(batch, stamp, rows_before, &mut item).with_schema_carried(carries_schema);
        writer.packer.write(batch, draft)
    })?;
    Ok(Receipt::of(&writer.packer.buffer[..len], stamp, carries_schema, rows_before) == *receipt)
}
