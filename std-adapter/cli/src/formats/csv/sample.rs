//! Splits the start of a file at each delimiter, to find the one that makes a table of it.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::HEADER_LINE;
use super::cell::{Cell, Value};
use super::lines::{Lines, Record};
use crate::args::{Csv, DateOrder, Decimal, Delimiter};
use crate::formats::foreign;
use crate::input::Region;

const SAMPLE_RECORDS: usize = 1000;
const SAMPLE_BYTES: u64 = 4 << 20;

/// Units that a row under the header may give without brackets.
const UNITS: &str = "s ms us µs ns min h hz khz m mm cm km g mg kg v mv a ma w kw pa hpa kpa bar \
    c k f n nm rad deg rpm ut µt lx db ppm unit units count counts - %";
/// Units that are seldom a column's name. A row with these may also have unknown units.
const SURE_UNITS: &str = "s ms us µs ns sec seconds hz khz mm cm km mg kg mv ma volts kw pa hpa kpa \
    mbar degc rad deg dps ut µt gauss ohm kohms percent no_units unitless - %";

const SPREADSHEET_ERRORS: [&str; 6] = ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Missing,
    Number,
    Date,
    Text,
}

/// A record of the sample, and what its cells look like.
pub struct Row {
    pub record: Record,
    cells: Vec<Look>,
}

impl Row {
    pub fn new(record: Record) -> Self {
        // Either date order is enough to recognise a date.
        let of = |text| match Cell::of(text, Some(DateOrder::Dmy)) {
            Cell::Missing => Look::Missing,
            Cell::Value([a, b]) if matches!(a.or(b), Some(Value::Time { .. })) => Look::Date,
            Cell::Value(_) => Look::Number,
            Cell::Text => Look::Text,
        };
        Self { cells: record.cells().map(of).collect(), record }
    }

    fn has_value(&self, place: usize) -> bool {
        matches!(self.cells.get(place), Some(Look::Number | Look::Date))
    }

    fn has_text(&self, place: usize) -> bool {
        self.cells.get(place) == Some(&Look::Text)
    }

    pub fn is_all_values(&self) -> bool {
        !self.record.is_marked && !self.cells.contains(&Look::Text)
    }

    pub fn filled(&self) -> usize {
        self.record.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn looks_like_units(&self) -> bool {
        let count = |units: &str| {
            let is_unit = |cell: &&str| {
                cell.starts_with(['(', '[', '°'])
                    || cell.contains(['/', '²', '^']) && !cell.contains(' ')
                    || cell.chars().all(|c| matches!(c, '-' | '=' | ':'))
                    || units.split(' ').any(|unit| unit == cell.to_lowercase())
            };
            self.record.cells().filter(|cell| !cell.is_empty()).filter(is_unit).count()
        };
        count(UNITS) == self.filled() || self.filled() > 1 && count(SURE_UNITS) * 2 >= self.filled()
    }
}

/// The start of a file, split at one delimiter.
pub struct Sample {
    pub delimiter: Delimiter,
    pub rows: Vec<Row>,
    /// The cells of a usual row of data, and how many of them are ever filled.
    pub width: usize,
    pub used: usize,
    /// The most cells that any such row fills.
    filled: usize,
    /// The columns that hold values rather than words.
    pub valued: Vec<usize>,
    /// The letters and digits of the usual rows that read as values. Marks do not count, or the
    /// comma in `1, 2` would count for splitting at spaces.
    score: usize,
}

impl Sample {
    fn new(file: &Region, delimiter: Delimiter, skip: u64) -> Result<Self> {
        let (mut lines, mut record, mut rows) =
            (Lines::new(file.clone(), delimiter)?, Record::default(), Vec::new());
        let mut start = 0;
        while rows.len() < SAMPLE_RECORDS
            && lines.bytes_read - start < SAMPLE_BYTES
            && lines.read(&mut record)?
        {
            // A long block of comments must not use the sample up.
            if record.is_marked
                && rows.len() > SAMPLE_RECORDS / 2
                && rows.iter().all(|row: &Row| row.record.is_marked)
            {
                rows.clear();
            }
            if record.line < skip {
                start = lines.bytes_read;
            } else if !record.is_blank() {
                rows.push(Row::new(record.clone()));
            }
        }
        let plain: Vec<&Row> = rows.iter().filter(|row| !row.record.is_marked).collect();
        let has_values = |row: &&Row| (0..row.cells.len()).any(|place| row.has_value(place));
        let mut data: Vec<&Row> = plain.iter().copied().filter(has_values).collect();
        if data.len() > 1 {
            data.retain(|row| row.record.is_ended);
        }
        // Titles and settings come early, so the later rows say what is usual.
        let voters = if data.is_empty() { &plain[..] } else { &data[(data.len() - 1) / 2..] };
        let mut votes = BTreeMap::new();
        voters.iter().for_each(|row| *votes.entry(row.cells.len()).or_insert(0) += 1);
        let width = votes.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        data.retain(|row| row.cells.len() == width);
        let count = |has: &dyn Fn(&Row) -> bool| data.iter().filter(|row| has(row)).count();
        let is_valued = |&place: &usize| {
            count(&|row| row.has_value(place)) >= count(&|row| row.has_text(place)).max(1)
        };
        let valued = (0..width).filter(is_valued).collect();
        let in_values = |row: &&Row| -> usize {
            let values = (0..width).filter(|&place| row.has_value(place));
            values.map(|place| row.record.cell(place).matches(char::is_alphanumeric).count()).sum()
        };
        let score = data.iter().map(in_values).sum();
        let used = data.iter().map(|row| row.record.used()).max().unwrap_or(width);
        let filled = data.iter().map(|row| row.filled()).max().unwrap_or(width);
        Ok(Self { delimiter, rows, width, used, filled, valued, score })
    }

    pub fn best(file: &Region, options: &Csv) -> Result<Self> {
        foreign::refuse(file)?;
        let split = |delimiter| Self::new(file, delimiter, options.header_line.unwrap_or(0));
        let mut first = Lines::new(file.clone(), Delimiter::Space)?;
        first.next_line()?;
        if options.header_line.is_none() && foreign::is_binary(&first.line) {
            bail!("{}; if it is a log that starts with noise, {HEADER_LINE}", foreign::UNKNOWN);
        }
        if let Some(delimiter) = options.delimiter.or(first.declared_delimiter()) {
            return split(delimiter);
        }
        // A wrong delimiter may not parse, but a read that fails says nothing about one.
        let mut failure = None;
        let mut try_split = |delimiter| match split(delimiter) {
            Err(error) if error.is::<io::Error>() => Err(error),
            other => Ok(other.map_err(|error| failure = Some(error)).ok()),
        };
        // Until a delimiter splits the rows, they are one column, in which a comma is a decimal mark.
        let mut best =
            try_split(Delimiter::Semicolon)?.map_or_else(|| split(Delimiter::Comma), Ok)?;
        for &delimiter in Delimiter::value_variants() {
            let Some(other) = try_split(delimiter)? else { continue };
            // Text contains spaces, so a space counts as the delimiter only if the rows are all
            // values.
            if delimiter == Delimiter::Space && other.valued.len() < other.width && best.score > 0 {
                continue;
            }
            let has_dates = best.rows.iter().any(|row| row.cells.contains(&Look::Date));
            // `1,5` and `1 234` also parse as single values, without splitting.
            let wins_outright = (best.width <= 1 || best.only_pads(&other))
                && match delimiter {
                    Delimiter::Comma => options.decimal != Some(Decimal::Comma),
                    Delimiter::Space => other.valued.len() == other.width && !has_dates,
                    _ => true,
                }
                && (other.score > 0 || best.score == 0);
            if other.width > 1 && (wins_outright || other.score > best.score) {
                best = other;
            }
        }
        // An unclosed quote must not make the unsplit rows look like the better reading.
        let is_fallback = best.filled <= 1 || best.delimiter == Delimiter::Space;
        failure.filter(|_| is_fallback).map_or(Ok(best), Err)
    }

    /// Whether this delimiter only ends or indents the rows that `other` splits, as in `31,29;`.
    /// A header such as `price;` shows that they are one column after all.
    fn only_pads(&self, other: &Self) -> bool {
        let header = self.rows.iter().take_while(|row| self.values(row) == 0).last();
        let mark = char::from(other.delimiter as u8);
        let is_split = |row: &Row| row.record.cells().any(|cell| cell.contains(mark));
        let is_one_name =
            |row: &Row| row.cells.len() == self.width && self.has_words(row) && !is_split(row);
        self.filled <= 1 && other.score >= self.score && !header.is_some_and(is_one_name)
    }

    pub fn values(&self, row: &Row) -> usize {
        self.valued.iter().filter(|&&place| row.has_value(place)).count()
    }

    /// Whether `row`, which has text where values belong, is a row of data all the same: it has a
    /// spreadsheet's error, or a label that sets some rows of data apart from others.
    pub fn is_faulty_data(&self, row: &Row) -> bool {
        let data = Vec::from_iter(
            self.rows.iter().filter(|it| self.values(it) > 0 && !self.has_words(it)),
        );
        let is_label = |place: usize| {
            let same = data.iter().map(|other| other.record.cell(place) == row.record.cell(place));
            same.clone().any(|is_same| is_same) && !same.clone().all(|is_same| is_same)
        };
        let mut texts = (0..self.width).filter(|&place| row.has_text(place));
        texts.any(|place| match self.valued.contains(&place) {
            true => SPREADSHEET_ERRORS.contains(&row.record.cell(place)),
            false => is_label(place),
        })
    }

    pub fn has_words(&self, row: &Row) -> bool {
        self.valued.iter().any(|&place| row.has_text(place))
    }
}
