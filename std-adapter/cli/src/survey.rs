//! A first pass over a stream. It checks every packet and counts, and decodes nothing.

use std::collections::HashMap;
use std::fmt;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use batchwire::adapter::flattened;
use batchwire::stream::{Event, Incident, Mode, Notice, Reader, Report, StreamError, Writer};
use batchwire::{ErrorKind, Limit, Packer};

use crate::formats::{Content, payload};
use crate::group::Group;
use crate::input::{self, Input, Region};
use crate::limits::{self, Limits};
use crate::packing::{self, Part};
use crate::terminal::{self, Progress};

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
    pub limits: Limits,
    pub report: Report,
    pub sources: Vec<(u32, Report)>,
    /// In order of first appearance.
    pub groups: Vec<Group>,
    first_notices: Vec<Notice>,
    notices: u64,
}

/// Whether rows are, or may be, absent because of `incident`.
pub fn is_loss(incident: Incident) -> bool {
    !matches!(incident, Incident::Repeated | Incident::SchemaChange | Incident::BeforeSchema)
}

impl Survey {
    pub fn of(path: &Path, mode: Mode, limits: &Limits) -> Result<Self> {
        Self::make(path, mode, limits).with_context(|| input::name(path))
    }

    fn make(path: &Path, mode: Mode, limits: &Limits) -> Result<Self> {
        let input = Input::open(path)?;
        let content = Content::of(input.start());
        let stream = match content {
            Content::Payload => repack(input, limits)?,
            Content::TextStream => {
                let mut file = BufWriter::new(input::scratch_file()?);
                payload::decode_packets(input, &mut file)?;
                Region::whole(file.into_inner().context(input::NO_ROOM)?)?
            }
            Content::Npy | Content::Npz | Content::Safetensors => {
                bail!("it is {content}, not a stream; `batchwire pack` makes a stream of it")
            }
            Content::Stream | Content::Other => input.into_region()?,
        };
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        let (mut first_notices, mut notices) = (Vec::new(), 0);
        let reader = walk(&stream, mode, limits, "checking", |event| {
            match event {
                Event::Notice(notice) => {
                    check_skipped(notice, limits)?;
                    first_notices.extend((first_notices.len() < LISTED).then_some(notice));
                    notices += 1;
                }
                Event::Packet { packet, offset, .. } => {
                    let (source, schema) = (packet.stamp().source, packet.schema());
                    let place = *places.entry((source, schema.hash())).or_insert_with(|| {
                        groups.push(Group::new(source, schema));
                        groups.len() - 1
                    });
                    groups[place].count(&packet, offset)?;
                }
                _ => {}
            }
            Ok(())
        });
        if let (Err(error), Content::Other) = (&reader, content) {
            // Whether this is a stream at all shows only further on.
            let mut rest =
                Reader::new(stream.clone()).with_mode(Mode::Salvage).with_limits(limits.all());
            let is_stream = !error.is::<Damage>() || rest.next_packet()?.is_some();
            ensure!(is_stream || rest.sources().next().is_some(), NOT_A_STREAM);
        }
        let reader = reader?;
        let (report, sources) = (reader.report(), reader.sources().collect::<Vec<_>>());
        ensure!(
            content != Content::Other || stream.len() == 0 || !sources.is_empty(),
            NOT_A_STREAM
        );
        groups.iter_mut().for_each(Group::abandon_run);
        if let (Mode::Strict, Some(&offset)) =
            (mode, groups.iter().flat_map(|group| &group.left_out).min())
        {
            bail!(Damage(batchwire::Error::from(flattened::NOT_WHOLE).at(offset)));
        }
        Ok(Self {
            stream,
            mode,
            limits: limits.clone(),
            report,
            sources,
            groups,
            first_notices,
            notices,
        })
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
        let reader = walk(&self.stream, self.mode, &self.limits, doing, each)?;
        ensure!(reader.report() == self.report, "the input changed while it was being read");
        Ok(())
    }

    /// What to say of good packets that have only part of a row, if there are any.
    pub fn left_out(&self) -> Option<String> {
        let count: usize = self.groups.iter().map(|group| group.left_out.len()).sum();
        (count > 0).then(|| flattened::left_out(count))
    }

    /// Tells of gaps and damage on standard error.
    pub fn report_losses(&self) {
        self.left_out().inspect(|message| terminal::say(message));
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

/// A payload as a stream, in a scratch file.
fn repack(input: Input, limits: &Limits) -> Result<Region> {
    let mut parts = vec![Part::new("its array".into(), payload::read(input)?)];
    packing::flatten(parts.iter_mut(), limits);
    let packer = Packer::new().with_limits(limits.all());
    let mut writer = Writer::whole(input::scratch_file()?)?.with_packer(packer);
    let written = packing::write(parts, None, limits, &mut writer);
    let file = written.and_then(|()| Ok(writer.finish()?));
    let file = file.map_err(|error| match error.downcast_ref() {
        Some(StreamError::Io(_)) => error.context(input::NO_ROOM),
        _ => error,
    });
    Ok(Region::whole(file?)?)
}

/// A packet that is only over a limit is not damaged, and is not to be salvaged around.
fn check_limits(error: &batchwire::Error, limits: &Limits) -> Result<()> {
    match error.kind() {
        ErrorKind::LimitExceeded { limit: Limit::PacketBytes, found, .. } => {
            // Noise can pass a header's check, and then states any length. The damage that is
            // reported for a larger one names the limit too.
            let is_likely = found <= batchwire::Limits::DEFAULT.get(Limit::PacketBytes) as u64;
            let offset = error.offset().unwrap_or(0);
            ensure!(!is_likely, "the packet at byte {offset} {}", limits.refusal(found));
        }
        cause => ensure!(!limits::can_allow(cause), error.clone()),
    }
    Ok(())
}

fn check_skipped(notice: Notice, limits: &Limits) -> Result<()> {
    let (bytes, cause) = match notice.incident {
        Incident::Skipped { bytes, cause, .. } | Incident::Damaged { bytes, cause, .. } => {
            (bytes, cause)
        }
        Incident::Unreadable(cause) => (0, cause),
        _ => return Ok(()),
    };
    check_limits(&batchwire::Error::from(cause).at(notice.offset), limits)?;
    // A reader gives only the first cause for a run of bytes.
    if bytes > limits.packet_bytes_read() as u64 {
        terminal::say(format_args!(
            "note: the damage at byte {} may hide a packet that is over {}; see --packet-limit",
            notice.offset,
            limits.on_a_packet()
        ));
    }
    Ok(())
}

fn walk(
    stream: &Region,
    mode: Mode,
    limits: &Limits,
    doing: &'static str,
    mut each: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Reader<Region>> {
    let mut progress = Progress::new(doing, stream.len());
    let mut reader = Reader::new(stream.clone()).with_mode(mode).with_limits(limits.all());
    loop {
        match reader.next_event() {
            Ok(Some(event)) => {
                if let Event::Packet { offset, .. } = event {
                    progress.reach(offset);
                }
                each(event)?;
            }
            Ok(None) => return Ok(reader),
            Err(StreamError::Data(error)) if mode == Mode::Strict => {
                check_limits(&error, limits)?;
                bail!(Damage(error))
            }
            Err(other) => bail!(other),
        }
    }
}
