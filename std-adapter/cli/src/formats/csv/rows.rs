//! The records of a file that are data, each checked to be whole.

use anyhow::{Result, bail, ensure};

use super::cell::Cell;
use super::last_line::{LastColumn, Verdict};
use super::layout::Layout;
use super::lines::{Lines, Record};
use crate::args::LastLine;
use crate::input::Region;

pub struct Rows {
    pub lines: Lines,
    pub record: Record,
    width: usize,
    names: Vec<String>,
    first_line: u64,
    last_line: Option<LastLine>,
    /// `None` if that column is left out, so that a cut in it changes nothing.
    last_column: Option<LastColumn>,
    seen: usize,
    /// An empty line, if there has been one among the rows of a lone column.
    gap: Option<u64>,
    has_noted_gap: bool,
    has_noted_comment: bool,
    pub notes: Vec<String>,
}

impl Rows {
    pub fn new(
        file: &Region,
        layout: &Layout,
        last_line: Option<LastLine>,
        wants_last_column: bool,
    ) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(file, layout.delimiter)?,
            record: Record::default(),
            width: layout.names.len(),
            names: layout.names.clone(),
            first_line: layout.first_line,
            last_line,
            last_column: wants_last_column.then(LastColumn::default),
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
            if let Some(column) = &mut self.last_column {
                column.add(record.cell(width - 1), line);
            }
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

    /// For a last line that has no line end.
    fn keeps_last_line(&mut self) -> Result<bool> {
        let (record, line) = (&self.record, self.record.line);
        if let Some(action) = self.last_line {
            return Ok(action == LastLine::Keep);
        }
        let is_in_quotes = record.is_open && !record.cell(record.len() - 1).contains('\n');
        let verdict = match &self.last_column {
            _ if record.len() < self.width || is_in_quotes => Verdict::Cut,
            Some(column) if !record.is_open => column.judge(record, self.width)?,
            _ => Verdict::Whole,
        };
        let last = record.cell(self.width - 1);
        self.notes.extend(match verdict {
            Verdict::Whole => None,
            Verdict::LooksWhole => Some(format!(
                "line {line} has no line end, and is kept: no cell above {last:?} is longer; \
                 --last-line drop leaves it out"
            )),
            Verdict::Cut => Some(format!("line {line} is cut short, and is left out")),
        });
        Ok(!matches!(verdict, Verdict::Cut))
    }
}
