//! Writes each channel as a column.

use std::io::{self, Write};
use std::iter::zip;

use anyhow::{Result, anyhow, ensure};
use batchwire::DType;
use batchwire::adapter::SelectedPacket;
use batchwire::schema::{Epoch, Time, TimeUnit};
use chrono::DateTime;

use super::date::{SECOND, nanoseconds};
use super::needs_apostrophe;
use crate::formats::{Column, Element, check_distinct};
use crate::selection::Selection;
use crate::terminal::printable;

const MAX_COLUMNS: usize = 1 << 18;

pub struct TableWriter<'a, W> {
    selection: &'a Selection<'a>,
    delimiter: u8,
    scales: bool,
    out: W,
}

impl<'a, W: Write> TableWriter<'a, W> {
    /// Writes the header.
    pub fn start(
        selection: &'a Selection<'a>,
        delimiter: u8,
        scales: bool,
        mut out: W,
    ) -> Result<Self> {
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
            columns.flat_map(|column| (0..column.channels()).map(|at| heading(column, at, scales)))
        };
        check_distinct(names())?;
        selection
            .check_same_rows(|field| field.rows)
            .map_err(|why| anyhow!("{why}, or use .npz"))?;
        writeln!(out, "{}", names().collect::<Vec<_>>().join(&char::from(delimiter).to_string()))?;
        Ok(Self { selection, delimiter, scales, out })
    }

    pub fn add(&mut self, packet: &mut SelectedPacket<'_>) -> Result<()> {
        let &mut Self { selection, delimiter, scales, ref mut out } = self;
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
            for (field, values) in zip(fields, &decoded) {
                let (column, len) = (&field.column, field.column.row_bytes());
                // A 0-d value or a stamp stands beside every row.
                let start = if values.len() == len { 0 } else { row * len };
                for bytes in values[start..][..len].chunks_exact(column.dtype.size()) {
                    write_cell(column, Element::read(column.dtype, bytes), scales, &mut line)?;
                    line.push(delimiter);
                }
            }
            line.pop();
            line.push(b'\n');
            out.write_all(&line)?;
        }
        Ok(())
    }
}

fn heading(column: &Column, channel: usize, scales: bool) -> String {
    let unit = if scales { column.meaning.unit.clone() } else { column.unit_in_words() };
    let name = column.channel_name(channel) + &unit.map_or(String::new(), |it| format!(" ({it})"));
    // Spelled out, since a table is as often shown on a terminal as opened.
    quoted(&printable(&name))
}

/// Unlike a name, it keeps its tabs and line ends.
fn label_cell(label: &str) -> String {
    let spell = |part: &str| match part.strip_suffix(['\t', '\n', '\r']) {
        Some(start) => printable(start).into_owned() + &part[start.len()..],
        None => printable(part).into_owned(),
    };
    quoted(&String::from_iter(label.split_inclusive(['\t', '\n', '\r']).map(spell)))
}

fn quoted(name: &str) -> String {
    let name = if needs_apostrophe(name) { format!("'{name}") } else { name.to_owned() };
    let needs_quotes =
        name.contains([',', ';', '"', '|', '\t', '\n', '\r']) || name.starts_with(['#', '/']);
    match needs_quotes || name.is_empty() {
        true => format!("\"{}\"", name.replace('"', "\"\"")),
        false => name,
    }
}

fn write_cell(
    column: &Column,
    element: Element,
    scales: bool,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let meaning = &column.meaning;
    if let Some(label) = element.label(meaning) {
        return out.write_all(label_cell(label).as_bytes());
    }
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
    let size = nanoseconds(time.unit())?;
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
