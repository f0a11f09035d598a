//! Writes each channel as a column.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::iter::zip;

use anyhow::{Result, anyhow, ensure};
use batchwire::adapter::SelectedPacket;
use batchwire::schema::{Epoch, Time, TimeUnit};
use batchwire::{DType, Meaning};
use chrono::DateTime;

use super::date::SECOND;
use super::{is_padding, needs_apostrophe};
use crate::formats::{Column, Element, check_distinct};
use crate::selection::Selection;
use crate::terminal::{self, printable};

const MAX_COLUMNS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct TableStyle {
    pub delimiter: u8,
    /// Whether scales and offsets are applied.
    pub scales: bool,
    /// Whether names and labels are left as they are, though a spreadsheet or a terminal may act on
    /// them.
    pub is_verbatim: bool,
}

pub struct TableWriter<'a, W> {
    selection: &'a Selection<'a>,
    style: TableStyle,
    /// For each field.
    labels: Vec<LabelCells>,
    out: W,
}

impl<'a, W: Write> TableWriter<'a, W> {
    /// Writes the header.
    pub fn start(selection: &'a Selection<'a>, style: TableStyle, mut out: W) -> Result<Self> {
        let fields = &selection.fields;
        let width =
            fields.iter().fold(0usize, |sum, field| sum.saturating_add(field.column.channels()));
        ensure!(width > 0, "the fields have no elements, so a table of them has no columns");
        ensure!(
            width <= MAX_COLUMNS,
            "{width} columns are over the limit of {MAX_COLUMNS}; use .npz"
        );
        selection.check_rows_fit()?;
        let names = || {
            let columns = fields.iter().map(|field| &field.column);
            columns.flat_map(|column| (0..column.channels()).map(|at| heading(column, at, style)))
        };
        check_distinct(names())?;
        selection
            .check_same_rows(|field| field.rows)
            .map_err(|why| anyhow!("{why}, or use .npz"))?;
        writeln!(
            out,
            "{}",
            names().collect::<Vec<_>>().join(&char::from(style.delimiter).to_string())
        )?;
        let mut labels = fields.iter().flat_map(|field| field.column.meaning.labels.values());
        if let Some(label) = labels.find(|it| !style.is_verbatim && guarded_label(it) != **it) {
            terminal::say(format_args!(
                "note: the label {label:?} is written as {}, so that no spreadsheet or terminal acts \
                 on it; --verbatim leaves labels as they are",
                guarded_label(label)
            ));
        }
        let labels = fields.iter().map(|it| LabelCells::new(&it.column.meaning, style)).collect();
        Ok(Self { selection, style, labels, out })
    }

    pub fn add(&mut self, packet: &mut SelectedPacket<'_>) -> Result<()> {
        let &mut Self { selection, style, ref labels, ref mut out } = self;
        selection.check_same_rows(|field| packet.rows(field) as u64)?;
        let rows = selection.leader().map_or(0, |leader| packet.rows(leader));
        if rows == 0 {
            return Ok(());
        }
        let fields = &selection.fields;
        let (mut line, mut decoded) = (Vec::new(), vec![Vec::new(); fields.len()]);
        zip(fields, &mut decoded).try_for_each(|(field, values)| packet.decode(field, values))?;
        for row in 0..rows {
            line.clear();
            for ((field, values), labels) in zip(fields, &decoded).zip(labels) {
                let (column, len) = (&field.column, field.column.row_bytes());
                // A 0-d value or a stamp is repeated on every row.
                let start = if values.len() == len { 0 } else { row * len };
                for bytes in values[start..][..len].chunks_exact(column.dtype.size()) {
                    let (element, start) = (Element::read(column.dtype, bytes), line.len());
                    if !labels.write(element, &mut line) {
                        write_value(column, element, style.scales, &mut line)?;
                        labels.set_apart(&mut line, start);
                    }
                    line.push(style.delimiter);
                }
            }
            line.pop();
            line.push(b'\n');
            out.write_all(&line)?;
        }
        Ok(())
    }
}

/// A field's labels, as they are written.
struct LabelCells {
    cells: BTreeMap<i128, String>,
    texts: BTreeSet<Vec<u8>>,
}

impl LabelCells {
    fn new(meaning: &Meaning, style: TableStyle) -> Self {
        let cell = |label: &String| match style.is_verbatim {
            true => quoted(label),
            false => quoted(&guarded_label(label)),
        };
        Self {
            cells: meaning.labels.iter().map(|(&value, it)| (value.into(), cell(it))).collect(),
            texts: meaning.labels.values().map(|label| label.clone().into()).collect(),
        }
    }

    /// Returns whether `element` has a label.
    fn write(&self, element: Element, line: &mut Vec<u8>) -> bool {
        let Element::Int(value) = element else { return false };
        self.cells.get(&value).map(|cell| line.extend(cell.bytes())).is_some()
    }

    /// Marks the value at the end of `line`, which has no label, if it reads as another's label.
    fn set_apart(&self, line: &mut Vec<u8>, start: usize) {
        while self.texts.contains(&line[start..]) {
            line.extend(b" (no label)");
        }
    }
}

fn heading(column: &Column, channel: usize, style: TableStyle) -> String {
    let unit = if style.scales { column.meaning.unit.clone() } else { column.unit_in_words() };
    let name = column.channel_name(channel) + &unit.map_or(String::new(), |it| format!(" ({it})"));
    // Control characters are escaped, since a table is as often printed to a terminal as opened.
    quoted(&if style.is_verbatim { name } else { as_text(printable(&name).into()) })
}

/// Unlike a name, it keeps its tabs and line ends.
fn guarded_label(label: &str) -> String {
    let spell = |part: &str| match part.strip_suffix(['\t', '\n', '\r']) {
        Some(start) => printable(start).into_owned() + &part[start.len()..],
        None => printable(part).into_owned(),
    };
    // A lone sign is no formula.
    match matches!(label, "+" | "-") {
        true => label.into(),
        false => as_text(label.split_inclusive(['\t', '\n', '\r']).map(spell).collect()),
    }
}

fn as_text(text: String) -> String {
    if needs_apostrophe(&text) { format!("'{text}") } else { text }
}

fn quoted(text: &str) -> String {
    let needs_quotes = text.contains([',', ';', '"', '|', '\t', '\n', '\r'])
        || text.starts_with(['#', '/'])
        || text.trim_matches(is_padding) != text;
    match needs_quotes || text.is_empty() {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.into(),
    }
}

fn write_value(
    column: &Column,
    element: Element,
    scales: bool,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let meaning = &column.meaning;
    if scales && meaning.has_scaling() {
        return write!(out, "{}", Element::F64(meaning.scaled(element.to_f64())));
    }
    match (element, column.time) {
        (Element::Int(value), _) if column.dtype == DType::Bool => write!(out, "{}", value != 0),
        // A device's own count of ticks, which is narrower, stays a number.
        (Element::Int(count), Some(time))
            if time.epoch() != Epoch::Elapsed || column.dtype == DType::I64 =>
        {
            out.write_all(time_text(count, time).unwrap_or_else(|| count.to_string()).as_bytes())
        }
        _ => write!(out, "{element}"),
    }
}

/// `None` for a date beyond the calendar.
pub fn time_text(count: i128, time: Time) -> Option<String> {
    if count == i64::MIN.into() {
        return Some("NaT".into());
    }
    let size = i128::from(time.unit().nanos());
    let total = count * size;
    let clock = |total: i128| {
        let (seconds, fraction) = (total / SECOND, total % SECOND / size);
        let digits = (SECOND / size).checked_ilog10().unwrap_or(0) as usize;
        let fraction = if digits == 0 { String::new() } else { format!(".{fraction:0digits$}") };
        format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    };
    if time.epoch() == Epoch::Elapsed {
        return Some(format!("{}{}", if total < 0 { "-" } else { "" }, clock(total.abs())));
    }
    let date = DateTime::from_timestamp(total.div_euclid(SECOND).try_into().ok()?, 0)?.date_naive();
    let zone = if time.epoch() == Epoch::Utc { "Z" } else { "" };
    Some(match time.unit() {
        TimeUnit::Days => date.to_string(),
        _ => format!("{date}T{}{zone}", clock(total.rem_euclid(86_400 * SECOND))),
    })
}
