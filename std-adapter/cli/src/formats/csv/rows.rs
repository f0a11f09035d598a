//! The records of a file that are data, each checked to be whole.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Result, ensure};

use super::cell::Cell;
use super::layout::CsvLayout;
use super::lines::{Lines, Record};
use super::{STRAY_LINE, labels};
use crate::args::{DateOrder, Delimiter, LastLine};

/// What decides whether a last line that has no line end is kept.
#[derive(Clone, Copy)]
pub struct Ending {
    pub action: Option<LastLine>,
    pub order: Option<DateOrder>,
    /// If the last column is left out, a cut in it changes nothing.
    pub wants_last_column: bool,
}

pub struct Rows {
    lines: Lines,
    pub record: Record,
    layout: CsvLayout,
    ending: Ending,
    pub count: usize,
    /// An empty line, if there has been one among the rows of a lone column.
    gap: Option<u64>,
    /// The last cell of the row before.
    above: String,
    /// The first of each kind.
    pub notes: BTreeMap<&'static str, String>,
}

impl Rows {
    pub fn new(file: impl Read + 'static, layout: CsvLayout, ending: Ending) -> Result<Self> {
        let (lines, record) = (Lines::new(file, layout.delimiter)?, Record::default());
        Ok(Self {
            lines,
            record,
            layout,
            ending,
            count: 0,
            gap: None,
            above: String::new(),
            notes: BTreeMap::new(),
        })
    }

    /// Reads the next row into `record`, or returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        while self.lines.read(&mut self.record)? {
            let names = &self.layout.names[usize::from(self.layout.is_stamped)..];
            let (record, width, line) = (&self.record, names.len(), self.record.line);
            if line < self.layout.first_line {
                continue;
            }
            if self.is_comment(width) {
                let is_value = |cell| matches!(Cell::of(cell, None), Cell::Value(_));
                if record.len() == width && record.cells().any(is_value) {
                    let note = || format!("line {line}, and any like it, is left out as a comment");
                    self.notes.entry("comment").or_insert_with(note);
                }
                continue;
            }
            // A lone column's empty cell can be told from an empty row only by its quotes.
            if record.is_bare || record.is_blank() && width > 1 {
                self.gap = self.gap.or((width == 1 && self.count > 0).then_some(line));
                continue;
            }
            // A logger that restarts writes its header again.
            if !record.is_blank()
                && record.cells().take(width).eq(names)
                && record.used() <= width
                && record.cells().any(|cell| Cell::of(cell, None) == Cell::Text)
            {
                continue;
            }
            if let Some(gap) = self.gap {
                let note = || format!("empty lines, the first at line {gap}, are not rows");
                self.notes.entry("gap").or_insert_with(note);
            }
            if self.layout.is_labelled {
                let split = labels::split(record, self.layout.delimiter);
                let values = split.filter(|(labels, _)| labels == names).map(|(_, values)| values);
                let may_be_cut = !record.is_ended && self.ending.action != Some(LastLine::Keep);
                let fits = values.is_some() || may_be_cut;
                ensure!(fits, "line {line} does not have the labels {names:?}; {STRAY_LINE}");
                self.record = values.unwrap_or_else(|| record.with_cells([]));
            }
            self.record.insert_stamp();
            if !self.record.is_ended && !self.keeps_last_line() {
                return Ok(false);
            }
            let (record, len, width) = (&self.record, self.record.len(), self.layout.names.len());
            ensure!(!record.is_open, "line {line}: a quote is never closed");
            ensure!(
                len == width || len > width && record.used() <= width,
                "line {line} has {len} cells, but the table has {width} columns; {STRAY_LINE}"
            );
            record.cell(width.saturating_sub(1)).clone_into(&mut self.above);
            self.count += 1;
            return Ok(true);
        }
        Ok(false)
    }

    /// A row may start with a comment mark too: with `#N/A`, say, or `#12`, or an empty cell's `;`.
    fn is_comment(&self, width: usize) -> bool {
        let (record, first) = (&self.record, self.record.cell(0));
        let is_value = |cell| Cell::of(cell, None) != Cell::Text;
        if self.layout.delimiter == Delimiter::Semicolon && first.is_empty() {
            let fits = record.len() >= width && record.used() <= width;
            return !fits && !is_value(record.cell(1));
        }
        let is_row = || {
            is_value(first)
                || first.starts_with('#')
                    && !first.starts_with("# ")
                    && record.len() == width
                    && (record.cells().any(is_value) || first.ends_with(['!', '?']))
        };
        record.is_marked && !is_row()
    }

    /// For a last line that has no line end.
    fn keeps_last_line(&mut self) -> bool {
        let Ending { action: None, order, wants_last_column } = self.ending else {
            return self.ending.action == Some(LastLine::Keep);
        };
        let (record, width, line) = (&self.record, self.layout.names.len(), self.record.line);
        let last = record.cell(width.saturating_sub(1));
        let could_go_on = wants_last_column && record.len() == width && !record.is_closed;
        // A label may look like the start of a value.
        let is_below_value = self.count > 0 && Cell::of(&self.above, order) != Cell::Text;
        let ends_in_stub = could_go_on && is_below_value && is_stub(last, order);
        if record.len() < width || record.is_open || ends_in_stub {
            self.notes.insert("last", format!("line {line} is cut short, and is left out"));
            return false;
        }
        if could_go_on {
            let note = format!("line {line} has no line end, and is kept: it ends in {last:?}");
            self.notes.insert("last", note + "; if that is cut, give --last-line drop");
        }
        true
    }
}

/// Whether `text` is only the start of a value, as `1e` or `10:00:2` is, or a power cut's zeros.
fn is_stub(text: &str, order: Option<DateOrder>) -> bool {
    if Cell::of(text, order) != Cell::Text {
        return text.rsplit_once(':').is_some_and(|(_, seconds)| seconds.len() < 2);
    }
    let word = text.trim_start_matches(|c: char| !c.is_alphanumeric()).to_ascii_lowercase();
    ["true", "false", "nan", "null", "infinity", "ovf"].iter().any(|whole| whole.starts_with(&word))
        || word.contains(char::is_numeric)
}
