//! The packets and fields of a stream that the user has chosen, and their rows.

use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, bail, ensure};
use batchwire::packet::{Packet, Stamp};
use batchwire::stream::{Event, Notice};
use batchwire::{DType, Limit, Limits};

use crate::args::Choice;
use crate::formats::{Column, resize};
use crate::input;
use crate::survey::{self, Group, Survey};

type StampPart = fn(&Stamp) -> u64;

const STAMP_COLUMNS: [(&str, StampPart); 4] = [
    ("packet_source", |stamp| stamp.source.into()),
    ("packet_boot", |stamp| stamp.boot),
    ("packet_sequence", |stamp| stamp.sequence),
    ("packet_time_us", |stamp| stamp.time),
];

pub struct Selection<'a> {
    survey: &'a Survey,
    sources: Vec<u32>,
    hash: u32,
    pub fields: Vec<Chosen>,
}

pub struct Chosen {
    pub column: Column,
    pub has_rows: bool,
    /// In the whole stream.
    pub rows: u64,
    origin: Origin,
}

enum Origin {
    Field(usize),
    Stamp(StampPart),
}

/// One packet's rows of one field.
#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// 0 for a 0-d value that only repeats, which `bytes` holds all the same.
    pub rows: usize,
    /// The rows of the field that came before.
    pub before: u64,
}

pub enum Step<'a> {
    Rows(&'a [Piece]),
    Notice(Notice),
}

impl Chosen {
    /// 0-d values are stacked, unless there is only one.
    pub fn shape(&self) -> Vec<u64> {
        let rows = (self.has_rows || self.rows != 1).then_some(self.rows);
        rows.into_iter().chain(self.column.row_shape.iter().map(|&dim| dim as u64)).collect()
    }

    pub fn byte_len(&self) -> u64 {
        self.rows.saturating_mul(self.column.row_bytes() as u64)
    }
}

impl<'a> Selection<'a> {
    pub fn new(survey: &'a Survey, choice: &Choice, stamps: bool) -> Result<Self> {
        let groups = choose_groups(survey, choice)?;
        let total = |rows: &dyn Fn(&Group) -> u64| {
            groups.iter().fold(0, |total: u64, group| total.saturating_add(rows(group)))
        };
        let first = groups[0];
        let mut fields = Vec::new();
        if stamps {
            fields.extend(STAMP_COLUMNS.map(|(name, part)| Chosen {
                column: Column::new(vec![name.into()], DType::U64, Vec::new()),
                has_rows: true,
                rows: total(&|group| group.rows),
                origin: Origin::Stamp(part),
            }));
        }
        fields.extend(choose_fields(first, &choice.fields)?.into_iter().map(|place| Chosen {
            column: first.fields[place].column.clone(),
            has_rows: first.fields[place].has_rows,
            rows: total(&|group| group.fields[place].rows),
            origin: Origin::Field(place),
        }));
        let sources = groups.iter().map(|group| group.source).collect();
        Ok(Self { survey, sources, hash: first.hash, fields })
    }

    /// Decodes the fields, a packet at a time. Other sources' notices are left out.
    pub fn walk(&self, mut each: impl FnMut(Step<'_>) -> Result<()>) -> Result<()> {
        let fields = &self.fields;
        let mut pieces: Vec<Piece> = fields.iter().map(|_| Piece::default()).collect();
        self.survey.walk("decoding", |event| match event {
            Event::Notice(notice) if notice.source.is_none_or(|id| self.sources.contains(&id)) => {
                each(Step::Notice(notice))
            }
            Event::Packet(packet, offset)
                if packet.schema().hash() == self.hash
                    && self.sources.contains(&packet.stamp().source) =>
            {
                decode(&packet, fields, &mut pieces)
                    .with_context(|| format!("the packet at byte {offset}"))?;
                each(Step::Rows(&pieces))
            }
            _ => Ok(()),
        })
    }

    /// Writes all the rows of each field in turn, after calling `start` for it.
    ///
    /// The first field goes straight out. The others wait in one scratch file, so that the stream
    /// is read once however many there are.
    pub fn write_by_field<W: Write>(
        &self,
        order: &[usize],
        out: &mut W,
        mut start: impl FnMut(&mut W, &Chosen) -> Result<()>,
    ) -> Result<()> {
        let Some((&first, later)) = order.split_first() else { return Ok(()) };
        let mut scratch = if later.is_empty() { None } else { Some(input::scratch_file()?) };
        let mut waiting: Vec<Waiting> = Vec::new();
        let (mut end, share) = (0u64, (32 << 20) / order.len());
        for &field in later {
            waiting.push(Waiting { field, offset: end, bytes: Vec::new() });
            end = end.saturating_add(self.fields[field].byte_len());
        }
        start(out, &self.fields[first])?;
        self.walk(|step| {
            let Step::Rows(pieces) = step else { return Ok(()) };
            out.write_all(pieces[first].new_bytes())?;
            let Some(scratch) = &mut scratch else { return Ok(()) };
            (waiting.iter_mut())
                .try_for_each(|place| place.add(pieces[place.field].new_bytes(), share, scratch))
                .context("cannot write a scratch file; set TMPDIR to a folder with more room")
        })?;
        let Some(mut scratch) = scratch else { return Ok(()) };
        for place in waiting {
            let field = &self.fields[place.field];
            start(out, field)?;
            let spilled = field.byte_len() - place.bytes.len() as u64;
            scratch.seek(SeekFrom::Start(place.offset - spilled))?;
            io::copy(&mut (&mut scratch).take(spilled), out)?;
            out.write_all(&place.bytes)?;
        }
        Ok(())
    }
}

/// A field that waits for its turn: its latest bytes, and where they belong in the scratch file.
struct Waiting {
    field: usize,
    offset: u64,
    bytes: Vec<u8>,
}

impl Waiting {
    fn add(&mut self, new: &[u8], most: usize, scratch: &mut std::fs::File) -> io::Result<()> {
        if self.bytes.len() + new.len() <= most {
            self.bytes.extend_from_slice(new);
            return Ok(());
        }
        scratch.seek(SeekFrom::Start(self.offset))?;
        scratch.write_all(&self.bytes)?;
        scratch.write_all(new)?;
        self.offset += (self.bytes.len() + new.len()) as u64;
        self.bytes.clear();
        Ok(())
    }
}

impl Piece {
    /// The rows from number `first` of the whole field on, and the number of the first of them.
    pub fn rows_from(&self, first: u64, column: &Column) -> (u64, &[u8]) {
        let skipped = first.saturating_sub(self.before).min(self.rows as u64) as usize;
        (self.before.max(first), &self.new_bytes()[skipped * column.row_bytes()..])
    }

    fn new_bytes(&self) -> &[u8] {
        if self.rows == 0 { &[] } else { &self.bytes }
    }
}

fn decode(packet: &Packet<'_>, fields: &[Chosen], pieces: &mut [Piece]) -> Result<()> {
    let encoded: Vec<_> = packet.fields().collect();
    for (field, piece) in fields.iter().zip(pieces) {
        piece.before = piece.before.saturating_add(piece.rows as u64);
        match field.origin {
            Origin::Field(place) => {
                let encoded = encoded.get(place).context("the input changed")?;
                piece.rows = survey::new_rows(packet, encoded, piece.before);
                resize(&mut piece.bytes, encoded.decoded_len())?;
                encoded.decode_into(&mut piece.bytes)?;
            }
            Origin::Stamp(part) => {
                piece.rows = packet.rows();
                // Rows with no elements cost a packet nothing, so it may have any number.
                let (len, most) =
                    (piece.rows.saturating_mul(8), Limits::DEFAULT.get(Limit::DecodedBytes));
                ensure!(
                    len <= most / STAMP_COLUMNS.len(),
                    "the stamps of its {} rows are over the limit of {most} bytes",
                    piece.rows
                );
                resize(&mut piece.bytes, len)?;
                piece.bytes.as_chunks_mut().0.fill(part(&packet.stamp()).to_le_bytes());
            }
        }
    }
    Ok(())
}

fn choose_groups<'a>(survey: &'a Survey, choice: &Choice) -> Result<Vec<&'a Group>> {
    let list = |groups: &mut dyn Iterator<Item = &Group>| {
        let describe = |group: &Group| {
            format!("--source {} --schema {:08x} ({} rows)", group.source, group.hash, group.rows)
        };
        let mut listed: Vec<_> = groups.take(10).map(describe).collect();
        listed.extend(groups.next().map(|_| "or another that `batchwire inspect` lists".into()));
        listed.join(", ")
    };
    ensure!(!survey.groups.is_empty(), "the stream has no packet that can be read");
    let is_wanted = |group: &&Group| {
        (choice.source.is_empty() || choice.source.contains(&group.source))
            && choice.schema.is_none_or(|hash| hash == group.hash)
    };
    let groups: Vec<&Group> = survey.groups.iter().filter(is_wanted).collect();
    let is_found = |id: &u32| groups.iter().any(|group| group.source == *id);
    if groups.is_empty() || !choice.source.iter().all(is_found) {
        bail!("the stream lacks that source or schema; it has {}", list(&mut survey.groups.iter()));
    }
    let several = if groups.iter().any(|group| group.schema != groups[0].schema) {
        "schemas"
    } else if groups.len() > 1 && choice.source.is_empty() {
        "sources"
    } else {
        return Ok(groups);
    };
    bail!("the stream has several {several}; choose from {}", list(&mut groups.into_iter()))
}

/// A name may hold commas, so each list is tried whole before it is split.
fn choose_fields(group: &Group, lists: &[String]) -> Result<Vec<usize>> {
    let names: Vec<String> = group.fields.iter().map(|field| field.column.name()).collect();
    if lists.is_empty() {
        return Ok((0..names.len()).collect());
    }
    let mut places = Vec::new();
    for list in lists {
        let wanted = if names.contains(list) { vec![&list[..]] } else { list.split(',').collect() };
        for name in wanted {
            let is_within =
                |path: &[String]| (1..path.len()).any(|end| path[..end].join("/") == name);
            let matches = |&place: &usize| {
                names[place] == name || is_within(&group.fields[place].column.path)
            };
            let found: Vec<usize> = (0..names.len()).filter(matches).collect();
            ensure!(!found.is_empty(), "the stream has no field {name:?}; it has {names:?}");
            for place in found {
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
    }
    Ok(places)
}
