//! What every format is written from: the packets and fields that the command line names.

use std::io::Write;
use std::iter::zip;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use batchwire::adapter::{self, Added, FileError, Group, Index, IndexedField, Kept, Step};

use crate::args::Choice;
use crate::spill::Spill;
use crate::stream::Stream;
use crate::terminal;

pub struct Selection<'a> {
    stream: &'a Stream,
    packets: adapter::Selection<'a>,
    pub fields: Vec<IndexedField>,
    /// The number of leading fields that are computed rather than stored. The `added` ones come
    /// first.
    made: usize,
    added: Vec<Added>,
    /// The spill file that has its fields, once they have been decoded along with other
    /// selections', and the index of its first field there.
    decoded: Option<(Rc<Spill>, usize)>,
}

impl<'a> Selection<'a> {
    pub fn new(stream: &'a Stream, index: &'a Index, choice: &Choice) -> Result<Self> {
        let packets = adapter::Selection::new(index, &choice.source, choice.schema);
        let packets = packets.map_err(|error| explain(error, stream, index))?;
        let fields = packets.fields(&names(choice, &packets.groups[..1]))?;
        Ok(Self::of(stream, packets, fields))
    }

    /// One for each chosen source and schema that has any of the chosen fields, in order of source.
    pub fn of_each_source(
        stream: &'a Stream,
        index: &'a Index,
        choice: &Choice,
    ) -> Result<Vec<Self>> {
        let mut groups = match adapter::Selection::new(index, &choice.source, choice.schema) {
            Ok(packets) => packets.groups,
            Err(FileError::Ambiguous { groups, .. }) if !has_compact_save(index, &groups) => {
                groups.into_iter().map(|at| &index.groups[at]).collect()
            }
            Err(error) => return Err(explain(error, stream, index)),
        };
        groups.sort_by_key(|group| group.source);
        let (wanted, mut selections) = (names(choice, &groups), Vec::new());
        let mut unmet = wanted.clone();
        for group in &groups {
            let packets = adapter::Selection::new(index, &[group.source], Some(group.hash))?;
            let has = |name: &&str| packets.fields(&[name]).is_ok();
            let own = Vec::from_iter(wanted.iter().copied().filter(has));
            unmet.retain(|name| !own.contains(name));
            if wanted.is_empty() || !own.is_empty() {
                let fields = packets.fields(&own)?;
                selections.push(Self::of(stream, packets, fields));
            }
        }
        let Some(&name) = unmet.first() else { return Ok(selections) };
        let names = groups.iter().flat_map(|it| &it.fields).map(|it| it.column.name()).collect();
        Err(FileError::NoSuchField { name: name.into(), names }.into())
    }

    fn of(stream: &'a Stream, packets: adapter::Selection<'a>, fields: Vec<IndexedField>) -> Self {
        Self { stream, packets, fields, made: 0, added: Vec::new(), decoded: None }
    }

    /// The group of its first source.
    pub fn group(&self) -> &'a Group {
        self.packets.groups[0]
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        let ids = Vec::from_iter(self.packets.groups.iter().map(|it| it.source.to_string()));
        format!("source {}", ids.join(","))
    }

    pub fn rows(&self) -> u64 {
        self.leader().map_or(0, |leader| leader.rows)
    }

    /// The fields with these names, chosen or not. With no names, all.
    pub fn stored_fields(&self, names: &[&str]) -> Result<Vec<IndexedField>> {
        Ok(self.packets.fields(names)?)
    }

    /// Restricts it to these rows. Any extra columns must be added first.
    pub fn narrow(&mut self, kept: Kept) {
        self.fields.iter_mut().for_each(|field| kept.narrow(field));
        self.packets.kept = Some(kept);
    }

    /// The number that a row of `field` had before any narrowing.
    pub fn row_number(&self, field: &IndexedField, row: u64) -> u64 {
        self.packets.kept.as_ref().and_then(|kept| kept.number(field, row)).unwrap_or(row)
    }

    /// Refuses to make `what` for more rows than packets could hold. Rows with no elements cost a
    /// packet nothing, so it may have any number.
    pub fn check_rows_are_bounded(&self, what: &str) -> Result<()> {
        let packets: u64 = self.packets.groups.iter().map(|group| group.packets).sum();
        let max = packets.saturating_mul(self.stream.limits.packet_bytes() as u64);
        ensure!(self.rows() <= max, "{} rows are over the limit of {max} for {what}", self.rows());
        Ok(())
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
        self.check_rows_are_bounded("their stamps")?;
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

    pub fn read(&self, mut each: impl FnMut(Step<'_>) -> Result<()>) -> Result<()> {
        Self::read_all(&[self], |_, step| each(step))
    }

    /// Goes once through the packets of `selections`, and the notices that concern them.
    pub fn search(
        selections: &[&Self],
        doing: &'static str,
        each: impl FnMut(usize, Step<'_>) -> Result<()>,
    ) -> Result<()> {
        let packets = Vec::from_iter(selections.iter().map(|selection| &selection.packets));
        let Some(first) = selections.first() else { return Ok(()) };
        first.stream.read(doing, |reader| adapter::Selection::read_all(&packets, reader, each))
    }

    /// The same, for their rows. Then it reports any added values that were unknown.
    pub fn read_all(
        selections: &[&Self],
        mut each: impl FnMut(usize, Step<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut unknown = Vec::from_iter(selections.iter().map(|it| vec![0u64; it.added.len()]));
        Self::search(selections, "decoding", |at, step| {
            let own = selections[at];
            if let (Step::Packet(packet), 1..) = (&step, own.made) {
                own.check_same_rows(|field| packet.rows(field) as u64)?;
                let lacking = zip(&mut unknown[at], &own.fields).filter(|it| packet.lacks(it.1));
                lacking.for_each(|(rows, field)| *rows += packet.rows(field) as u64);
            }
            each(at, step)
        })?;
        for (own, unknown) in zip(selections, unknown) {
            let whose = if selections.len() > 1 { own.name() + ": " } else { String::new() };
            for (added, rows) in zip(&own.added, unknown).filter(|&(_, rows)| rows > 0) {
                terminal::say(format_args!("note: {whose}{}", added.lack(rows)));
            }
        }
        Ok(())
    }

    /// Decodes all the fields of `selections` in one pass, for `write_by_field` to find.
    pub fn decode_all(selections: &mut [Self]) -> Result<()> {
        let fields = selections.iter().flat_map(|selection| &selection.fields);
        let mut spill = Spill::new(fields.map(IndexedField::byte_len))?;
        let mut firsts = vec![0];
        for (at, selection) in selections.iter().enumerate() {
            firsts.push(firsts[at] + selection.fields.len());
        }
        Self::read_all(&Vec::from_iter(&*selections), |at, step| {
            let Step::Packet(mut packet) = step else { return Ok(()) };
            zip(&selections[at].fields, firsts[at]..)
                .try_for_each(|(field, place)| packet.blocks(field, |it| spill.add(place, it)))
        })?;
        let spill = Rc::new(spill);
        zip(selections, firsts).for_each(|(it, first)| it.decoded = Some((spill.clone(), first)));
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
        if let Some((spill, first)) = &self.decoded {
            return order.iter().try_for_each(|&place| {
                start(out, &self.fields[place])?;
                Ok(spill.copy(first + place, out)?)
            });
        }
        let fields = Vec::from_iter(order.iter().map(|&place| &self.fields[place]));
        let Some((first, waiting)) = fields.split_first() else { return Ok(()) };
        let lengths = waiting.iter().map(|field| field.byte_len());
        let mut spill = (!waiting.is_empty()).then(|| Spill::new(lengths)).transpose()?;
        start(out, first)?;
        self.read(|step| {
            let Step::Packet(mut packet) = step else { return Ok(()) };
            packet.blocks(first, |bytes| anyhow::Ok(out.write_all(bytes)?))?;
            let Some(spill) = &mut spill else { return Ok(()) };
            zip(waiting, 0..)
                .try_for_each(|(field, place)| packet.blocks(field, |it| spill.add(place, it)))
        })?;
        let Some(spill) = spill else { return Ok(()) };
        zip(waiting, 0..).try_for_each(|(field, place)| {
            start(out, field)?;
            Ok(spill.copy(place, out)?)
        })
    }
}

/// Why no packets could be chosen, and what to do about it.
fn explain(error: FileError, stream: &Stream, index: &Index) -> anyhow::Error {
    match &error {
        FileError::NoPacket if stream.file.len() == 0 => anyhow!("the input has no bytes"),
        FileError::NoPacket if index.report.is_lossless() => {
            anyhow!("the stream is sound and empty: it has no rows and no fields")
        }
        FileError::NoSuchGroup => anyhow!("{error}; it has {}", list(index.groups.iter())),
        FileError::Ambiguous { groups, .. } if has_compact_save(index, groups) => anyhow!(
            "it is a compact save of a replay buffer, whose frames the CLI cannot read; load the \
             buffer, and save it again without `compact`"
        ),
        FileError::Ambiguous { groups, .. } => anyhow!(
            "{error}; choose from {}; `unpack --all-sources` writes them all",
            list(groups.iter().map(|&at| &index.groups[at]))
        ),
        _ => error.into(),
    }
}

/// Such a save has a second schema, in which its frames have no elements.
fn has_compact_save(index: &Index, groups: &[usize]) -> bool {
    groups.iter().any(|&at| index.groups[at].starts_compact_save)
}

/// The names in `--fields`. One may hold commas, so each list is tried whole before it is split.
fn names<'c>(choice: &'c Choice, groups: &[&Group]) -> Vec<&'c str> {
    let fields = || groups.iter().flat_map(|group| &group.fields);
    let split = |list: &'c String| match fields().any(|field| field.column.name() == *list) {
        true => vec![&list[..]],
        false => list.split(',').collect(),
    };
    choice.fields.iter().flat_map(split).collect()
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
