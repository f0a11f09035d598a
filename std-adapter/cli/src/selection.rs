//! What every format is written from: the packets and fields that the command line names.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::iter::zip;

use anyhow::{Context, Result, anyhow, ensure};
use batchwire::adapter::{self, Added, FileError, Group, Index, IndexedField, Step};

use crate::args::Choice;
use crate::stream::Stream;
use crate::{input, terminal};

pub struct Selection<'a> {
    stream: &'a Stream,
    packets: adapter::Selection<'a>,
    pub fields: Vec<IndexedField>,
    /// How many of the fields, at the front, are not stored. The `added` ones come first.
    made: usize,
    added: Vec<Added>,
}

impl<'a> Selection<'a> {
    pub fn new(stream: &'a Stream, index: &'a Index, choice: &Choice) -> Result<Self> {
        let packets = adapter::Selection::new(index, &choice.source, choice.schema);
        let packets = packets.map_err(|error| match &error {
            FileError::NoPacket if stream.file.len() == 0 => anyhow!("the input has no bytes"),
            FileError::NoPacket if index.report.is_lossless() => {
                anyhow!("the stream is sound and empty: it has no rows and no fields")
            }
            FileError::NoSuchGroup => anyhow!("{error}; it has {}", list(index.groups.iter())),
            FileError::Ambiguous { groups, .. } => {
                anyhow!("{error}; choose from {}", list(groups.iter().map(|&at| &index.groups[at])))
            }
            _ => error.into(),
        })?;
        // A name may hold commas, so each list is tried whole before it is split.
        let is_name =
            |list: &str| packets.groups[0].fields.iter().any(|it| it.column.name() == list);
        let names = choice.fields.iter().flat_map(|list| match is_name(list) {
            true => vec![&list[..]],
            false => list.split(',').collect(),
        });
        let fields = packets.fields(&Vec::from_iter(names))?;
        Ok(Self { stream, packets, fields, made: 0, added: Vec::new() })
    }

    /// Gives each row its stamp and the `added` columns, or each 0-d value if no field has rows.
    pub fn add_columns(&mut self, stamps: bool, added: &[Added]) -> Result<()> {
        let option = match (stamps, added) {
            (false, []) => return Ok(()),
            (false, _) => "--add",
            (true, _) => "--stamps",
        };
        let same_rows = self.check_same_rows(|field| field.rows);
        same_rows.with_context(|| format!("{option} needs one count of rows"))?;
        let leader = self.leader().context("the stream has no field")?;
        // Rows with no elements cost a packet nothing, so it may have any number.
        let packets: u64 = self.packets.groups.iter().map(|group| group.packets).sum();
        let max = packets.saturating_mul(self.stream.limits.packet_bytes() as u64);
        ensure!(
            leader.rows <= max,
            "{} rows are over the limit of {max} for their stamps",
            leader.rows
        );
        let parts = [
            leader.beside("packet_source", |stamp| stamp.source.into()),
            leader.beside("packet_boot", |stamp| stamp.boot),
            leader.beside("packet_sequence", |stamp| stamp.sequence),
            leader.beside("packet_time_us", |stamp| stamp.time_us),
        ];
        let wanted = Vec::from_iter(Added::ALL.into_iter().filter(|it| added.contains(it)));
        let columns = wanted.iter().map(|&added| leader.adding(added));
        let columns = Vec::from_iter(columns.chain(parts.into_iter().filter(|_| stamps)));
        (self.made, self.added) = (columns.len(), wanted);
        self.fields.splice(..0, columns);
        Ok(())
    }

    /// The field whose rows the others stand beside.
    pub fn leader(&self) -> Option<&IndexedField> {
        self.fields.iter().find(|field| field.has_rows).or(self.fields.first())
    }

    /// Refuses fields that cannot stand side by side.
    pub fn check_same_rows(&self, rows: impl Fn(&IndexedField) -> u64) -> Result<()> {
        let with_rows = self.fields.iter().filter(|field| field.has_rows);
        for (first, second) in with_rows.clone().zip(with_rows.skip(1)) {
            let names = || (first.column.name(), second.column.name());
            ensure!(
                rows(first) == rows(second),
                "{:?} differ in rows; choose with --fields",
                names()
            );
        }
        Ok(())
    }

    /// Refuses fields whose rows in one packet cannot be held side by side.
    pub fn check_rows_fit(&self) -> Result<()> {
        let stored = &self.fields[self.made..];
        for field in stored {
            ensure!(!field.is_flattened, "{:?} is stored flattened; use .npz", field.column.name());
        }
        let largest = self.packets.groups.iter().map(|group| group.largest).max().unwrap_or(0);
        let bytes = stored.iter().map(IndexedField::byte_len).fold(0, u64::saturating_add);
        let (bytes, limits) = (bytes.min(largest), &self.stream.limits);
        let fits = bytes <= limits.packet_bytes_read() as u64;
        ensure!(fits, "once decoded, a packet {}", limits.refusal(bytes));
        Ok(())
    }

    /// Goes through the packets, and the notices that concern them. Then tells of added values
    /// that could not be known.
    pub fn read(&self, mut each: impl FnMut(Step<'_>) -> Result<()>) -> Result<()> {
        let mut unknown = vec![0u64; self.added.len()];
        self.stream.read("decoding", |reader| {
            self.packets.read(reader, |step| {
                if let (Step::Packet(packet), 1..) = (&step, self.made) {
                    self.check_same_rows(|field| packet.rows(field) as u64)?;
                    let lacking = zip(&mut unknown, &self.fields).filter(|it| packet.lacks(it.1));
                    lacking.for_each(|(rows, field)| *rows += packet.rows(field) as u64);
                }
                each(step)
            })
        })?;
        for (added, rows) in zip(&self.added, unknown).filter(|&(_, rows)| rows > 0) {
            terminal::say(format_args!("note: {}", added.lack(rows)));
        }
        Ok(())
    }

    /// Writes all the rows of each field in turn, after calling `start` for it.
    ///
    /// The first field goes straight out. The others wait in one scratch file, so that the stream
    /// is read once however many there are.
    pub fn write_by_field<W: Write>(
        &self,
        order: &[usize],
        out: &mut W,
        mut start: impl FnMut(&mut W, &IndexedField) -> Result<()>,
    ) -> Result<()> {
        let mut fields = order.iter().map(|&place| &self.fields[place]);
        let Some(first) = fields.next() else { return Ok(()) };
        let scratch = (order.len() > 1).then(input::scratch_file).transpose()?;
        let (mut waiting, mut end, share) = (Vec::new(), 0u64, (32 << 20) / order.len());
        for (field, scratch) in fields.zip(scratch.iter().cycle()) {
            waiting.push((field, Spill { scratch, offset: end, bytes: Vec::new() }));
            end = end.saturating_add(field.byte_len());
        }
        start(out, first)?;
        self.read(|step| {
            let Step::Packet(mut packet) = step else { return Ok(()) };
            packet.blocks(first, |bytes| anyhow::Ok(out.write_all(bytes)?))?;
            waiting.iter_mut().try_for_each(|(field, spill)| {
                packet.blocks(field, |bytes| spill.add(bytes, share).context(input::NO_ROOM))
            })
        })?;
        for (field, Spill { mut scratch, offset, bytes }) in waiting {
            start(out, field)?;
            let spilled = field.byte_len() - bytes.len() as u64;
            scratch.seek(SeekFrom::Start(offset - spilled))?;
            io::copy(&mut scratch.take(spilled), out)?;
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

/// The flags that choose each of the first few `groups`.
fn list<'a>(mut groups: impl Iterator<Item = &'a Group>) -> String {
    let describe = |group: &Group| {
        format!("--source {} --schema {:08x} ({} rows)", group.source, group.hash, group.rows)
    };
    let mut listed: Vec<_> = groups.by_ref().take(10).map(describe).collect();
    listed.extend(groups.next().map(|_| "or another that `batchwire inspect` lists".into()));
    listed.join(", ")
}

/// The latest bytes of a field that waits for its turn, and where they belong in the scratch file.
struct Spill<'a> {
    scratch: &'a File,
    offset: u64,
    bytes: Vec<u8>,
}

impl Spill<'_> {
    fn add(&mut self, new: &[u8], max: usize) -> io::Result<()> {
        if self.bytes.len() + new.len() <= max {
            self.bytes.extend_from_slice(new);
            return Ok(());
        }
        self.scratch.seek(SeekFrom::Start(self.offset))?;
        self.scratch.write_all(&self.bytes)?;
        self.scratch.write_all(new)?;
        self.offset += (self.bytes.len() + new.len()) as u64;
        self.bytes.clear();
        Ok(())
    }
}
