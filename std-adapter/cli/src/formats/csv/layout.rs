//! Finds, from the start of a file, its header and where its rows begin.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::lines::Record;
use super::sample::{Row, Sample};
use super::{HEADER_LINE, labels, without_apostrophe};
use crate::args::{Csv, Delimiter};
use crate::input::Region;

#[derive(Clone)]
pub struct CsvLayout {
    pub delimiter: Delimiter,
    /// Empty where the header gives none.
    pub names: Vec<String>,
    /// The first column is the time from a serial monitor.
    pub is_stamped: bool,
    /// Each row has the names as [`labels`].
    pub is_labelled: bool,
    pub first_line: u64,
}

impl Sample {
    fn could_be_data(&self, row: &Row) -> bool {
        !row.record.is_marked && row.record.len() >= self.used && !self.has_words(row)
    }

    /// Whether it has a name for most columns. A table's index may go without.
    fn spans(&self, row: &Row) -> bool {
        let lacks_only_first = row.record.cell(0).is_empty() && row.filled() + 1 >= self.used;
        row.record.len() >= self.used && (row.filled() * 2 > self.used || lacks_only_first)
    }

    fn is_wordy(&self, row: &Row) -> bool {
        !row.record.is_marked && self.has_words(row) && self.values(row) == 0
    }

    pub fn is_names(&self, row: &Row) -> bool {
        self.is_wordy(row) && self.spans(row)
    }

    /// Fails if the lines `above` the table, which would be skipped as a title, look like data.
    fn check_title(&self, above: &[Row], has_header: bool) -> Result<()> {
        if let ([.., name, value], 2, false) = (above, self.used, has_header)
            && self.is_wordy(name)
            && value.is_all_values()
        {
            bail!(
                "line {} has one cell, and later lines two; if the commas are decimal marks, give \
                 --decimal comma",
                value.record.line
            );
        }
        // A header may have a lone date or number above it, and a log that was joined late starts
        // with the end of one row.
        let is_data = |row: &&Row| row.is_all_values() && (row.filled() > 1 || !has_header);
        let mut lines = above.iter().filter(is_data).map(|row| row.record.line);
        if let (Some(first), Some(second)) = (lines.next(), lines.next()) {
            bail!(
                "lines {first} and {second} look like rows, but the table below them differs; \
                 --header-line names the header, and leaves out all above it"
            );
        }
        Ok(())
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
        // The first rows may have text in place of all their values.
        let first_names = rows[..data].iter().position(|row| self.is_names(row));
        let is_header = |&at: &usize| {
            self.is_names(&rows[at]) && (first_names == Some(at) || !self.is_faulty_data(&rows[at]))
        };
        if let Some(mut place) = (0..data).rfind(is_header) {
            let doubt = |upper: &Row, lower: &Row| {
                let (first, second) = (upper.record.line, lower.record.line);
                anyhow!("line {first} and line {second} could each be the header; {HEADER_LINE}")
            };
            // Sparse rows may lie between the header and a row of words.
            let sparse = rows[..place]
                .iter()
                .rposition(|row| self.could_be_data(row) && self.values(row) > 0);
            if let Some(upper) = rows[..sparse.unwrap_or(0)].iter().rfind(|row| self.is_names(row))
            {
                return Err(doubt(upper, &rows[place]));
            }
            while let [.., upper, lower] = &rows[..=place]
                && self.is_names(upper)
                && upper.record.line + 1 == lower.record.line
                && upper.filled() >= lower.filled()
            {
                if lower.looks_like_units() {
                    place -= 1;
                } else if self.used > 1 {
                    return Err(doubt(upper, lower));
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
            let rest = above.record.with_cells(above.record.cells().skip(1));
            let names = Row::new(if has_own_mark { rest } else { above.record.unmarked() });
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

impl CsvLayout {
    /// Reports each guess that it makes to `note`.
    pub fn find(file: &Region, options: &Csv, note: impl Fn(&str)) -> Result<Self> {
        let sample = Sample::best(file, options)?;
        let rows = &sample.rows;
        ensure!(!rows.is_empty(), "it has no header and no rows");
        let labels = labels::find(&sample).filter(|_| options.header_line.unwrap_or(0) == 0);
        let (header, mut next) = match options.header_line {
            _ if labels.is_some() => (None, labels.as_ref().map_or(0, |(_, first)| *first)),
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
        if options.header_line.is_none() {
            sample.check_title(&rows[..next], header.is_some())?;
        }
        let note_skipped = |rows: &[Row], what: &str| {
            let lines = rows.iter().filter(|row| !row.record.is_marked).map(|row| row.record.line);
            match Vec::from_iter(lines)[..] {
                [] => {}
                [line] => note(&format!("line {line} is left out, {what}")),
                [first, .., last] => note(&format!("lines {first} to {last} are left out, {what}")),
            }
        };
        note_skipped(&rows[..next - usize::from(header.is_some())], "above the table");
        // Units, or more rows of the header.
        let is_subheading =
            |row: &&Row| header.is_some() && sample.is_wordy(row) && !sample.is_faulty_data(row);
        let subheadings = rows[next..].iter().take_while(is_subheading).count();
        note_skipped(&rows[next..][..subheadings], "as part of the header");
        next += subheadings;
        let first_line = next.checked_sub(1).map_or(1, |last| rows[last].record.line + 1);

        let is_labelled = labels.is_some();
        let mut names = match (header, labels) {
            (_, Some((labels, _))) => labels,
            (Some(header), _) => {
                if options.header_line.is_none() && sample.values(&Row::new(header.clone())) > 0 {
                    let line = header.line;
                    note(&format!("line {line} is taken for the header, though it has values"));
                }
                let width = header.used().max(sample.used.min(header.len()));
                (0..width).map(|place| name(header.cell(place))).collect()
            }
            (None, _) => {
                if options.header_line.is_none() {
                    let is_pair = sample.width == 2 && sample.delimiter == Delimiter::Comma;
                    let or = if is_pair { "; see also --decimal comma" } else { "" };
                    note(&format!("no line is taken for a header; --header-line names one{or}"));
                }
                vec![String::new(); sample.width]
            }
        };
        let is_stamped = rows[next..].iter().any(|row| row.record.stamp.is_some());
        if is_stamped {
            let is_taken = names.iter().any(|name| name == "time");
            names.insert(0, if is_taken { "monitor_time" } else { "time" }.into());
        }
        Ok(Self { delimiter: sample.delimiter, names, is_stamped, is_labelled, first_line })
    }
}

fn name(cell: &str) -> String {
    without_apostrophe(cell).to_owned()
}
