//! Opens any input that can stand for a stream, indexes it, and reports its losses.

use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, bail};
use batchwire::Packer;
use batchwire::adapter::{Index, flatten};
use batchwire::stream::{Incident, Mode, Notice, Reader, StreamError, Writer};

use crate::args::Reading;
use crate::exit::Failure;
use crate::formats::{Content, foreign, payload};
use crate::input::{self, Input, Region};
use crate::limits::Limits;
use crate::stream::Stream;
use crate::{packing, terminal};

/// How many incidents are listed beside a result.
const LISTED: usize = 20;
const NOT_A_STREAM: &str = "it holds no packet: it is neither a stream nor an RLlib payload";

pub struct Survey {
    pub stream: Stream,
    pub index: Index,
    first_notices: Vec<Notice>,
    notices: u64,
}

impl Survey {
    pub fn of(path: &Path, mode: Mode, reading: Reading, limits: &Limits) -> Result<Self> {
        Self::make(path, mode, reading, limits).with_context(|| input::name(path))
    }

    fn make(path: &Path, mode: Mode, reading: Reading, limits: &Limits) -> Result<Self> {
        let input = Input::open(path)?;
        // A ring may start with any bytes at all.
        let content = if reading.ring { Content::Other } else { Content::of(&input.start) };
        let refuse = |it| bail!("it is {it}, not a stream; `batchwire pack` makes a stream of it");
        let file = match content {
            Content::Stream | Content::Other => input.bytes.into_region()?,
            Content::Payload => repack(input, limits)?,
            Content::TextStream => {
                let mut file = BufWriter::new(input::scratch_file()?);
                payload::decode_packets(input.bytes, &mut file)?;
                Region::whole(file.into_inner().context(input::NO_ROOM)?)?
            }
            Content::Npy => return refuse("an .npy file"),
            Content::Npz => return refuse("a zip file"),
            Content::Safetensors => return refuse("a .safetensors file"),
        };
        let stream = Stream::new(file, mode, reading, limits)?;
        let (mut first_notices, mut notices) = (Vec::new(), 0);
        let on_notice = |notice| {
            first_notices.extend((first_notices.len() < LISTED).then_some(notice));
            notices += 1;
            check_skipped(notice, limits)
        };
        let index = stream.read("checking", |reader| Index::read(reader, mode, on_notice));
        let is_stream = match &index {
            _ if content != Content::Other || stream.file.len() == 0 => true,
            Ok(index) => !index.sources.is_empty(),
            Err(error) if error.is::<Failure>() => {
                // Only the rest of the file can show whether this is a stream at all.
                let rest = Reader::new(stream.file.clone()).with_mode(Mode::Salvage);
                let mut rest = rest.with_limits(limits.all());
                rest.next_packet()?.is_some() || rest.sources().next().is_some()
            }
            Err(_) => true,
        };
        if !is_stream {
            foreign::refuse(&stream.file)?;
            bail!(NOT_A_STREAM);
        }
        Ok(Self { stream, index: index?, first_notices, notices })
    }

    /// Reports gaps and damage on standard error.
    pub fn report_losses(&self) {
        let Index { report, left_out, .. } = &self.index;
        left_out.iter().for_each(terminal::say);
        if report.is_lossless() && report.reboots + report.late == 0 {
            return;
        }
        self.ring_note().iter().for_each(terminal::say);
        self.first_notices.iter().for_each(terminal::say);
        if let more @ 1.. = self.notices - self.first_notices.len() as u64 {
            terminal::say(format_args!("and {more} more, which `batchwire inspect` lists"));
        }
        terminal::say(report);
        if report.late > 0 {
            terminal::say("rows are out of order; a larger --reorder-window puts them back");
        }
    }

    /// Says what offsets count from, if that is not the start of the file.
    pub fn ring_note(&self) -> Option<String> {
        let start = self.stream.ring.as_ref()?.start();
        Some(format!("the ring's oldest packet is at byte {start}, and offsets count from there"))
    }
}

/// A payload as a stream, in a scratch file.
fn repack(input: Input, limits: &Limits) -> Result<Region> {
    let mut parts = vec![packing::part("its array".into(), payload::read(input.bytes)?)];
    flatten(parts.iter_mut(), limits.packet_bytes());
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

fn check_skipped(notice: Notice, limits: &Limits) -> Result<()> {
    let (bytes, cause) = match notice.incident {
        Incident::Skipped { bytes, cause, .. } | Incident::Damaged { bytes, cause, .. } => {
            (bytes, cause)
        }
        Incident::Unreadable(cause) => (0, cause),
        _ => return Ok(()),
    };
    limits.check_not_to_blame(&batchwire::Error::from(cause).at(notice.offset))?;
    // A reader reports only the first cause for a run of bytes.
    if bytes > limits.packet_bytes_read() as u64 {
        terminal::say(format_args!(
            "note: the damage at byte {} may hide a packet that is over {}; see --packet-limit",
            notice.offset,
            limits.on_a_packet()
        ));
    }
    Ok(())
}
