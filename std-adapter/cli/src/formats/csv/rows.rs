//! The records of a file that are data, each checked to be whole.

use anyhow::{Result, bail, ensure};

use super::cell::Cell;
use super::layout::Layout;
use super::lines::{Lines, Record};
use crate::args::{DateOrder, LastLine};
use crate::input::Region;

/// How many rows before the last say what its last cell should look like.
const REMEMBERED: usize = 16;

pub struct Rows {
    pub lines: Lines,
    pub record: Record,
    width: usize,
    names: Vec<String>,
    first_line: u64,
    last_line: Option<LastLine>,
    /// The lengths of the latest rows' last cells, and whether each was text.
    recent: [(usize, bool); REMEMBERED],
    seen: usize,
    /// An empty line, if there has been one among the rows of a lone column.
    gap: Option<u64>,
    has_noted_gap: bool,
    has_noted_comment: bool,
    pub notes: Vec<String>,
}

impl Rows {
    pub fn new(file: &Region, layout: &Layout, last_line: Option<LastLine>) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(file, layout.delimiter)?,
            record: Record::default(),
            width: layout.names.len(),
            names: layout.names.clone(),
            first_line: layout.first_line,
            last_line,
            recent: [(0, false); REMEMBERED],
            seen: 0,
            gap: None,
            has_noted_gap: false,
            has_noted_comment: false,
            notes: Vec::new(),
        })
    }

    /// Reads the next row into `record`, or gives `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        while self.lines.read(&mut self.record)? {
            let (record, width, line) = (&self.record, self.width, self.record.line);
            if line < self.first_line {
                continue;
            }
            if self.is_comment() {
                let has_values =
                    || record.cells().any(|cell| matches!(Cell::of(cell, None), Cell::Value(_)));
                if !self.has_noted_comment && record.len() == width && has_values() {
                    self.has_noted_comment = true;
                    self.notes
                        .push(format!("line {line}, and any like it, is left out as a comment"));
                }
                continue;
            }
            // A lone column's empty cell can be told from an empty row only by its quotes.
            if record.is_bare || record.is_blank() && width > 1 {
                self.gap = self.gap.or((width == 1 && self.seen > 0).then_some(line));
                continue;
            }
            // A logger that restarts writes its header again.
            if !record.is_blank()
                && record.cells().take(width).eq(&self.names)
                && record.used() <= width
                && record.cells().any(|cell| Cell::of(cell, None) == Cell::Text)
            {
                continue;
            }
            if let (Some(gap), false) = (self.gap, self.has_noted_gap) {
                self.has_noted_gap = true;
                self.notes.push(format!("empty lines, the first at line {gap}, are not rows"));
            }
            if !record.is_ended && !self.keeps_last_line()? {
                return Ok(false);
            }
            let record = &self.record;
            ensure!(!record.is_open, "line {line}: a quote is never closed");
            if record.len() < width || record.len() > width && record.used() > width {
                bail!("line {line} has {} cells, but the table has {width} columns", record.len());
            }
            let last = record.cell(width - 1);
            let is_text = last.starts_with(char::is_alphabetic);
            self.recent[self.seen % REMEMBERED] = (unsigned_len(last), is_text);
            self.seen += 1;
            return Ok(true);
        }
        Ok(false)
    }

    /// A row may start with `#` too: with `#N/A`, say, or `#12`.
    fn is_comment(&self) -> bool {
        let (record, first) = (&self.record, self.record.cell(0));
        let is_value = |cell| Cell::of(cell, None) != Cell::Text;
        let is_row = || {
            is_value(first)
                || first.starts_with('#')
                    && !first.starts_with("# ")
                    && record.len() == self.width
                    && (record.cells().any(is_value) || first.ends_with(['!', '?']))
        };
        record.is_marked && !is_row()
    }

    /// Judges a last line that has no line end. A log that stopped short ends so, but so do many
    /// whole files.
    fn keeps_last_line(&mut self) -> Result<bool> {
        let (record, line) = (&self.record, self.record.line);
        if let Some(action) = self.last_line {
            return Ok(action == LastLine::Keep);
        }
        let last = record.cell(self.width - 1);
        let recent = &self.recent[..self.seen.min(REMEMBERED)];
        let is_broken = Cell::of(last, Some(DateOrder::Dmy)) == Cell::Text
            && !last.starts_with(char::is_alphabetic);
        let follows_values = !recent.is_empty() && !recent.iter().any(|&(_, is_text)| is_text);
        let is_cut = record.len() < self.width || is_broken && follows_values && is_stub(last);
        if is_cut || record.is_open && !record.cell(record.len() - 1).contains('\n') {
            self.notes.push(format!("line {line} is cut short, and is left out"));
            return Ok(false);
        }
        if record.len() > self.width || last.starts_with(char::is_alphabetic) {
            return Ok(true);
        }
        let is_short = recent.len() > 1 && recent.iter().all(|&(len, _)| unsigned_len(last) < len);
        ensure!(
            !is_short && !last.ends_with(['.', ',']),
            "line {line} has no line end, and its last cell, {last:?}, may be cut short; give \
             --last-line keep or --last-line drop"
        );
        self.notes.push(format!(
            "line {line} has no line end; if {last:?} is cut short, --last-line drop leaves it out"
        ));
        Ok(true)
    }
}

fn unsigned_len(cell: &str) -> usize {
    cell.trim_start_matches('-').len()
}

/// Whether `cell` could be the start of a number or a date, or the zeros that a power cut leaves.
fn is_stub(cell: &str) -> bool {
    cell.chars().all(|c| c.is_ascii_digit() || "+-.,:/ eET\0".contains(c))
}
