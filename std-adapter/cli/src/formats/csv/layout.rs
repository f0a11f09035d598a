//! Finds, from the start of a file, its delimiter, its header and where its rows begin.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::cell::Cell;
use super::lines::{Lines, Record};
use super::needs_apostrophe;
use crate::args::{Csv, DateOrder, Decimal, Delimiter};
use crate::input::Region;

const SAMPLE_RECORDS: usize = 1000;
const SAMPLE_BYTES: u64 = 4 << 20;

/// Units that a row under the header may give without brackets.
const UNITS: &str = "s ms us µs ns min h hz khz m mm cm km g mg kg v mv a ma w kw pa hpa kpa bar \
    c k f n nm rad deg rpm ut µt lx db ppm unit units count counts - %";

pub struct Layout {
    pub delimiter: Delimiter,
    /// Empty where the header gives none.
    pub names: Vec<String>,
    pub first_line: u64,
    /// What was decided for the user, and should be said.
    pub notes: Vec<String>,
}

/// A record of the sample, and what its cells look like.
struct Row {
    record: Record,
    cells: Vec<Cell>,
}

impl Row {
    fn new(record: Record) -> Self {
        // Any order will do to know a date by.
        let of = |text| Cell::of(text, Some(DateOrder::Dmy));
        Self { cells: record.cells().map(of).collect(), record }
    }

    fn has_value(&self, place: usize) -> bool {
        matches!(self.cells.get(place), Some(Cell::Value(_)))
    }

    fn has_text(&self, place: usize) -> bool {
        self.cells.get(place) == Some(&Cell::Text)
    }

    fn filled(&self) -> usize {
        self.record.cells().filter(|cell| !cell.is_empty()).count()
    }

    fn looks_like_units(&self) -> bool {
        self.record.cells().filter(|cell| !cell.is_empty()).all(|cell| {
            cell.starts_with(['(', '[', '°'])
                || cell.contains(['/', '²', '^']) && !cell.contains(' ')
                || cell.chars().all(|c| matches!(c, '-' | '=' | ':'))
                || UNITS.split(' ').any(|unit| unit == cell.to_lowercase())
        })
    }
}

/// The start of a file, split at one delimiter.
struct Sample {
    delimiter: Delimiter,
    rows: Vec<Row>,
    /// The cells of a usual row of data, and how many of them are ever filled.
    width: usize,
    used: usize,
    /// The columns that hold values rather than words.
    valued: Vec<usize>,
    /// The bytes of the usual rows that read as values.
    score: usize,
}

impl Sample {
    fn new(file: &Region, delimiter: Delimiter, skip: u64) -> Result<Self> {
        let (mut lines, mut record, mut rows) =
            (Lines::new(file, delimiter)?, Record::default(), Vec::new());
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
        let value_bytes = |row: &&Row| -> usize {
            let values = (0..width).filter(|&place| row.has_value(place));
            values.map(|place| row.record.cell(place).replace(' ', "").len()).sum()
        };
        let score = data.iter().map(value_bytes).sum();
        let used = data.iter().map(|row| row.record.used()).max().unwrap_or(width);
        Ok(Self { delimiter, rows, width, used, valued, score })
    }

    fn best(file: &Region, options: &Csv) -> Result<Self> {
        let split = |delimiter| Self::new(file, delimiter, options.header_line.unwrap_or(0));
        if let Some(delimiter) = options.delimiter.or(declared_delimiter(file)?) {
            return split(delimiter);
        }
        // Until a delimiter splits the rows, they are one column, in which a comma is a decimal mark.
        let mut best = split(Delimiter::Semicolon).or_else(|_| split(Delimiter::Comma))?;
        for &delimiter in Delimiter::value_variants() {
            let Ok(other) = split(delimiter) else { continue };
            // `1,5` reads as a value whole, too, and `1 234` does.
            let wins_outright = best.width <= 1
                && match delimiter {
                    Delimiter::Comma => options.decimal != Some(Decimal::Comma),
                    Delimiter::Space => other.valued.len() == other.width && !best.has_dates(),
                    _ => true,
                }
                && (other.score > 0 || best.score == 0);
            if other.width > 1 && (wins_outright || other.score > best.score) {
                best = other;
            }
        }
        Ok(best)
    }

    fn has_dates(&self) -> bool {
        use super::cell::Value::Time;
        let is_date = |cell: &Cell| {
            matches!(cell, Cell::Value([Some(Time { .. }), _] | [_, Some(Time { .. })]))
        };
        self.rows.iter().any(|row| row.cells.iter().any(is_date))
    }

    fn values(&self, row: &Row) -> usize {
        self.valued.iter().filter(|&&place| row.has_value(place)).count()
    }

    fn has_words(&self, row: &Row) -> bool {
        self.valued.iter().any(|&place| row.has_text(place))
    }

    fn could_be_data(&self, row: &Row) -> bool {
        !row.record.is_marked && row.cells.len() >= self.used && !self.has_words(row)
    }

    /// Whether it has a name for most columns. A table's index may go without.
    fn spans(&self, row: &Row) -> bool {
        let lacks_only_first = row.record.cell(0).is_empty() && row.filled() + 1 >= self.used;
        row.cells.len() >= self.used && (row.filled() * 2 > self.used || lacks_only_first)
    }

    fn is_wordy(&self, row: &Row) -> bool {
        !row.record.is_marked && self.has_words(row) && self.values(row) == 0
    }

    /// The header, if there is one, and the place of the first row that is left to be read as data.
    fn find_header(&self) -> Result<(Option<Record>, usize)> {
        let rows = &self.rows;
        let with_values = |least: usize| {
            rows.iter().position(|row| self.could_be_data(row) && self.values(row) >= least)
        };
        let Some(data) = with_values(self.valued.len() / 2 + 1).or(with_values(1)) else {
            let place = rows.iter().position(|row| !row.record.is_marked && self.spans(row));
            let place = place.context("it has no header and no rows")?;
            return Ok((Some(rows[place].record.clone()), place + 1));
        };
        let is_names = |row: &Row| self.is_wordy(row) && self.spans(row);
        if let Some(mut place) = rows[..data].iter().rposition(is_names) {
            while let [.., upper, lower] = &rows[..=place]
                && is_names(upper)
                && upper.record.line + 1 == lower.record.line
                && upper.filled() >= lower.filled()
            {
                let (first, second) = (upper.record.line, lower.record.line);
                if lower.looks_like_units() {
                    place -= 1;
                } else if self.used > 1 {
                    bail!(
                        "line {first} and line {second} could each be the header; --header-line says which"
                    );
                } else {
                    break;
                }
            }
            return Ok((Some(rows[place].record.clone()), place + 1));
        }

        let Some(place) = rows[..data].iter().rposition(|row| !self.could_be_data(row)) else {
            return Ok((None, 0));
        };
        let (above, line) = (&rows[place], rows[place].record.line);
        if above.record.is_marked {
            let has_own_mark = self.delimiter == Delimiter::Space && above.record.cell(0) == "#";
            let names =
                if has_own_mark { above.record.without_first() } else { above.record.unmarked() };
            let names = Row::new(names);
            let fits = names.record.used() == self.used && self.is_wordy(&names);
            return Ok((fits.then_some(names.record), place + 1));
        }
        if self.spans(above) && self.has_words(above) {
            // Such as `time,400,410`, over a spectrum.
            return Ok((Some(above.record.clone()), place + 1));
        }
        let (found, used) = (above.record.used(), self.used);
        if found + 1 == used
            && self.is_wordy(above)
            && above.record.line + 1 == rows[data].record.line
        {
            bail!(
                "line {line} names {found} of the {used} columns below it; if it is a title, give \
                 --header-line 0, and if the commas are decimal marks, --decimal comma"
            );
        }
        Ok((None, place + 1))
    }
}

/// Spreadsheets take a first line such as `sep=;` for the delimiter.
fn declared_delimiter(file: &Region) -> Result<Option<Delimiter>> {
    let mut record = Record::default();
    Lines::new(file, Delimiter::Space)?.read(&mut record)?;
    let is_text = |byte: &u8| !byte.is_ascii_control() || b"\t\n\r\x0c\x1b".contains(byte);
    let is_text = record.cells().all(|cell| cell.as_bytes().iter().all(is_text));
    ensure!(is_text, "it is not .npy, .npz, .safetensors, an RLlib payload or a table of text");
    Ok(record.cell(0).strip_prefix("sep=").and_then(|mark| Delimiter::from_str(mark, false).ok()))
}

impl Layout {
    pub fn find(file: &Region, options: &Csv) -> Result<Self> {
        let sample = Sample::best(file, options)?;
        let rows = &sample.rows;
        ensure!(!rows.is_empty(), "it has no header and no rows");
        let (header, mut next) = match options.header_line {
            None => sample.find_header()?,
            Some(0) => {
                let is_title = |row: &&Row| sample.values(row) == 0 && sample.has_words(row);
                (None, rows.iter().take_while(|row| is_title(row) || row.record.is_marked).count())
            }
            Some(line) => {
                let record = &rows[0].record;
                ensure!(record.line == line, "line {line} is empty, so it cannot be the header");
                (Some(if record.is_marked { record.unmarked() } else { record.clone() }), 1)
            }
        };
        let mut notes = Vec::new();
        let mut note_skipped = |rows: &[Row], what: &str| {
            let mut lines =
                rows.iter().filter(|row| !row.record.is_marked).map(|row| row.record.line);
            match (lines.next(), lines.next_back()) {
                (Some(first), Some(last)) => {
                    notes.push(format!("lines {first} to {last} are left out, {what}"))
                }
                (Some(line), None) => notes.push(format!("line {line} is left out, {what}")),
                _ => {}
            }
        };
        note_skipped(&rows[..next - usize::from(header.is_some())], "above the table");
        // Units, or the header's second row. Where the user has named the header, any words are.
        let is_subheading = |row: &&Row| {
            sample.is_wordy(row) && (row.looks_like_units() || options.header_line.is_some())
        };
        let subheadings = rows[next..].iter().take_while(is_subheading).count();
        note_skipped(&rows[next..][..subheadings], "as part of the header");
        next += subheadings;
        let first_line = next.checked_sub(1).map_or(1, |last| rows[last].record.line + 1);

        let names = match header {
            Some(header) => {
                if options.header_line.is_none() && sample.values(&Row::new(header.clone())) > 0 {
                    let line = header.line;
                    notes
                        .push(format!("line {line} is taken for the header, though it has values"));
                }
                let width = header.used().max(sample.used.min(header.len()));
                (0..width).map(|place| name(header.cell(place))).collect()
            }
            None => {
                if options.header_line.is_none() {
                    notes.push("no line is taken for a header; --header-line names one".into());
                }
                vec![String::new(); sample.width]
            }
        };
        Ok(Self { delimiter: sample.delimiter, names, first_line, notes })
    }
}

fn name(cell: &str) -> String {
    cell.strip_prefix('\'').filter(|rest| needs_apostrophe(rest)).unwrap_or(cell).to_owned()
}
