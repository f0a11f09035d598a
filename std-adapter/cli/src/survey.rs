//! A first pass over a stream. It checks every packet and counts, and decodes nothing.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use batchwire::packet::{EncodedField, Packet};
use batchwire::schema::{FieldKind, Schema};
use batchwire::stream::{Event, Incident, Mode, Notice, Reader, Report, StreamError};

use crate::formats::{Column, Content, payload};
use crate::input::{self, Input, Region};
use crate::terminal::{self, Progress};

/// The metadata of a packet whose 0-d values are only those of the packet before, carried along
/// because every packet has every field.
pub const SCALARS_REPEAT: &[u8] = b"0-d values repeat";

/// How many incidents are listed beside a result.
const LISTED: usize = 20;

/// A stream that was to be read strictly, and cannot be.
#[derive(Debug)]
pub struct Damage(batchwire::Error);

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the stream is damaged: {}; --salvage writes the rows that are good", self.0)
    }
}

impl std::error::Error for Damage {}

pub struct Survey {
    stream: Region,
    mode: Mode,
    pub report: Report,
    pub sources: Vec<(u32, Report)>,
    /// In order of first appearance.
    pub groups: Vec<Group>,
    first_notices: Vec<Notice>,
    notices: u64,
}

/// The packets of one source that have one schema.
pub struct Group {
    pub source: u32,
    pub hash: u32,
    pub schema: Vec<u8>,
    pub packets: u64,
    pub rows: u64,
    pub fields: Vec<FieldTotals>,
}

pub struct FieldTotals {
    pub column: Column,
    pub has_rows: bool,
    pub rows: u64,
    pub decoded: u64,
    pub encoded: u64,
    pub filters: BTreeSet<String>,
}

/// The rows that `field` adds, after `so_far` from earlier packets. A 0-d value is one row.
pub fn new_rows(packet: &Packet<'_>, field: &EncodedField<'_>, so_far: u64) -> usize {
    let repeats =
        field.field().kind() != FieldKind::Rows && packet.metadata() == Some(SCALARS_REPEAT);
    if repeats && so_far > 0 { 0 } else { field.rows() }
}

/// Whether rows are, or may be, absent because of `incident`.
pub fn is_loss(incident: Incident) -> bool {
    !matches!(incident, Incident::Repeated | Incident::SchemaChange | Incident::BeforeSchema)
}

impl Survey {
    pub fn of(path: &Path, mode: Mode) -> Result<Self> {
        Self::make(path, mode).with_context(|| input::name(path))
    }

    fn make(path: &Path, mode: Mode) -> Result<Self> {
        let input = Input::open(path)?;
        let content = Content::of(input.start());
        let stream = match content {
            Content::Payload => in_scratch_file(&batchwire::pack(&payload::load(input)?)?)?,
            Content::TextStream => {
                let mut file = BufWriter::new(input::scratch_file()?);
                payload::decode_packets(input, &mut file)?;
                Region::whole(file.into_inner().context("cannot write a scratch file")?)?
            }
            Content::Npy | Content::Npz | Content::Safetensors => {
                bail!("it is {content}, not a stream; `batchwire pack` makes a stream of it")
            }
            Content::Stream | Content::Other => input.into_region()?,
        };
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        let (mut first_notices, mut notices) = (Vec::new(), 0);
        let reader = walk(&stream, mode, "checking", |event| {
            match event {
                Event::Notice(notice) => {
                    first_notices.extend((first_notices.len() < LISTED).then_some(notice));
                    notices += 1;
                }
                Event::Packet(packet, _) => {
                    let (source, schema) = (packet.stamp().source, packet.schema());
                    let place = *places.entry((source, schema.hash())).or_insert_with(|| {
                        groups.push(Group::new(source, schema));
                        groups.len() - 1
                    });
                    groups[place].count(&packet)?;
                }
            }
            Ok(())
        });
        if let (Err(error), Content::Other) = (&reader, content) {
            // Whether this is a stream at all shows only further on.
            let mut rest = Reader::new(stream.clone()).with_mode(Mode::Salvage);
            let is_stream = !error.is::<Damage>() || rest.next_packet()?.is_some();
            ensure!(is_stream || rest.sources().next().is_some(), NOT_A_STREAM);
        }
        let reader = reader?;
        let (report, sources) = (reader.report(), reader.sources().collect::<Vec<_>>());
        ensure!(
            content != Content::Other || stream.len() == 0 || !sources.is_empty(),
            NOT_A_STREAM
        );
        Ok(Self { stream, mode, report, sources, groups, first_notices, notices })
    }

    pub fn bytes(&self) -> u64 {
        self.stream.len()
    }

    /// Goes through the stream again.
    pub fn walk(
        &self,
        doing: &'static str,
        each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let reader = walk(&self.stream, self.mode, doing, each)?;
        ensure!(reader.report() == self.report, "the input changed while it was being read");
        Ok(())
    }

    /// Tells of gaps and damage on standard error.
    pub fn report_losses(&self) {
        if self.report.is_lossless() && self.report.reboots == 0 {
            return;
        }
        self.first_notices.iter().for_each(terminal::say);
        if let more @ 1.. = self.notices - self.first_notices.len() as u64 {
            terminal::say(format_args!("and {more} more, which `batchwire inspect` lists"));
        }
        terminal::say(self.report);
    }
}

const NOT_A_STREAM: &str = "it holds no packet: it is neither a stream nor an RLlib payload";

fn in_scratch_file(bytes: &[u8]) -> Result<Region> {
    let mut file = input::scratch_file()?;
    file.write_all(bytes).context("cannot write a scratch file")?;
    Ok(Region::whole(file)?)
}

fn walk(
    stream: &Region,
    mode: Mode,
    doing: &'static str,
    mut each: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Reader<Region>> {
    let mut progress = Progress::new(doing, stream.len());
    let mut reader = Reader::new(stream.clone()).with_mode(mode);
    loop {
        match reader.next_event() {
            Ok(Some(event)) => {
                if let Event::Packet(_, offset) = event {
                    progress.reach(offset);
                }
                each(event)?;
            }
            Ok(None) => return Ok(reader),
            Err(StreamError::Data(error)) if mode == Mode::Strict => bail!(Damage(error)),
            Err(other) => bail!(other),
        }
    }
}

impl Group {
    fn new(source: u32, schema: Schema<'_>) -> Self {
        let totals = schema.fields().map(|field| FieldTotals {
            column: Column::of(&field),
            has_rows: field.kind() == FieldKind::Rows,
            rows: 0,
            decoded: 0,
            encoded: 0,
            filters: BTreeSet::new(),
        });
        let (hash, fields) = (schema.hash(), totals.collect());
        Self { source, hash, schema: schema.bytes().to_vec(), packets: 0, rows: 0, fields }
    }

    fn count(&mut self, packet: &Packet<'_>) -> Result<()> {
        let hash = self.hash;
        ensure!(packet.schema().bytes() == self.schema, "two schemas have the hash {hash:08x}");
        self.packets += 1;
        self.rows = self.rows.saturating_add(packet.rows() as u64);
        for (totals, field) in self.fields.iter_mut().zip(packet.fields()) {
            totals.rows = totals.rows.saturating_add(new_rows(packet, &field, totals.rows) as u64);
            totals.decoded += field.decoded_len() as u64;
            totals.encoded += field.encoded_len() as u64;
            if field.decoded_len() > 0 {
                totals.filters.insert(field.filter().to_string());
            }
        }
        Ok(())
    }
}
