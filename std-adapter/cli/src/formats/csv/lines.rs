//! Parses bytes into numbered records of trimmed cells, whatever the encoding and the line ends.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use csv_core::ReadFieldResult;
use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{date, is_padding};
use crate::args::Delimiter;

const MAX_RECORD_BYTES: usize = 1 << 20;
/// The last of these comes with a table that was pasted from Markdown.
const COMMENT_MARKS: [&str; 3] = ["#", "//", "```"];

#[derive(Clone, Default)]
pub struct Record {
    /// Where it starts, counted from 1.
    pub line: u64,
    /// The time that a serial monitor put before the line. It is not among the cells.
    pub stamp: Option<String>,
    /// The cells, back to back, and where each ends.
    text: String,
    ends: Vec<usize>,
    /// The place and the whole text of each cell that has padding inside its quotes.
    padded: Vec<(usize, String)>,
    /// It starts with a comment mark that is not in quotes.
    pub is_marked: bool,
    /// It has nothing on it but white space.
    pub is_bare: bool,
    /// A line end follows it.
    pub is_ended: bool,
    /// Something shows where its last cell ends: a quote, a `;`, or a space that separates cells.
    pub is_closed: bool,
    /// The file ends inside its quotes.
    pub is_open: bool,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn cell(&self, place: usize) -> &str {
        let start = if place == 0 { Some(&0) } else { self.ends.get(place - 1) };
        start.zip(self.ends.get(place)).map_or("", |(&start, &end)| &self.text[start..end])
    }

    /// A cell as a label, which keeps any padding that is inside its quotes.
    pub fn label(&self, place: usize) -> &str {
        let padded = self.padded.binary_search_by_key(&place, |(place, _)| *place);
        padded.map_or_else(|_| self.cell(place), |at| &self.padded[at].1)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|place| self.cell(place))
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    /// The cells up to the last that is not empty.
    pub fn used(&self) -> usize {
        (0..self.len()).rfind(|&place| !self.cell(place).is_empty()).map_or(0, |place| place + 1)
    }

    /// The record without its comment mark.
    pub fn unmarked(&self) -> Self {
        let bare = self.cell(0).trim_start_matches(['#', '/', ';']);
        let first = if bare.is_empty() { self.cell(0) } else { bare };
        self.with_cells([first].into_iter().chain(self.cells().skip(1)))
    }

    pub fn with_cells<'a>(&self, cells: impl IntoIterator<Item = &'a str>) -> Self {
        let (text, ends, stamp) = (String::new(), Vec::new(), self.stamp.clone());
        let mut record = Self { text, ends, padded: Vec::new(), stamp, is_marked: false, ..*self };
        cells.into_iter().for_each(|cell| _ = record.push(cell));
        record
    }

    /// Makes the time from a serial monitor its first cell.
    pub fn insert_stamp(&mut self) {
        let Some(stamp) = self.stamp.take() else { return };
        let padded = self.padded.drain(..).map(|(place, text)| (place + 1, text)).collect();
        *self = Self { padded, ..self.with_cells([&*stamp].into_iter().chain(self.cells())) };
    }

    /// Returns whether the cell had padding.
    fn push(&mut self, cell: &str) -> bool {
        let trimmed = cell.trim_matches(is_padding);
        self.text += trimmed;
        self.ends.push(self.text.len());
        trimmed.len() < cell.len()
    }
}

pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    delimiter: Delimiter,
    parser: csv_core::Reader,
    lines_read: u64,
    pub bytes_read: u64,
    pub line: Vec<u8>,
    unquoted: Vec<u8>,
    /// Where each cell ends in `unquoted`, and where its quotes do if it has some.
    ends: Vec<(usize, Option<usize>)>,
}

impl Lines {
    pub fn new(mut file: impl Read + 'static, delimiter: Delimiter) -> Result<Self> {
        let mut start = Vec::new();
        file.by_ref().take(256).read_to_end(&mut start)?;
        // UTF-16 may come with no byte-order mark. Digits and delimiters make every other byte 0.
        let zeros = |first| start.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
        let [even, odd] = [0, 1].map(|first| zeros(first) * 4 > start.len());
        let utf16 = (even != odd).then_some(if even { UTF_16BE } else { UTF_16LE });
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(utf16).bom_override(true).strip_bom(true).utf8_passthru(true);
        let text = decoder.build(Cursor::new(start).chain(file));
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, Box::new(text)),
            delimiter,
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter as u8).build(),
            lines_read: 0,
            bytes_read: 0,
            line: Vec::new(),
            unquoted: Vec::new(),
            ends: Vec::new(),
        })
    }

    /// Reads the next record, or returns `false` at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        let Some(is_ended) = self.next_line()? else { return Ok(false) };
        if self.lines_read == 1 && self.declared_delimiter().is_some() {
            self.line.clear();
        }
        record.stamp = self.take_stamp();
        let is_terminated = self.drop_terminator();
        let start = self.line.trim_ascii_start();
        record.is_marked = COMMENT_MARKS.iter().any(|mark| start.starts_with(mark.as_bytes()))
            || self.delimiter != Delimiter::Semicolon && start.starts_with(b";");
        (record.line, record.is_bare) = (self.lines_read, start.is_empty());
        (record.is_ended, record.is_open) = (is_ended, false);
        record.text.clear();
        record.ends.clear();
        record.padded.clear();
        if record.is_bare {
            return Ok(true);
        }
        let (mut len, mut is_continued) = (0, false);
        self.ends.clear();
        let unclosed = || format!("line {}: a quote is never closed", record.line);
        loop {
            self.drop_spaces_before_quotes(!is_continued);
            record.is_closed = is_terminated
                || self.line.ends_with(b"\"")
                || self.delimiter == Delimiter::Space && self.line.ends_with(b" ");
            self.line.push(b'\n');
            if self.parse_line(&mut len, is_continued) {
                break;
            }
            // A quote in a comment means nothing, and a last line may have been cut inside one.
            if record.is_marked || !is_ended {
                self.ends.push((len, None));
                record.is_open = !record.is_marked;
                self.parser.reset();
                break;
            }
            let next = self.next_line()?.filter(|_| len < MAX_RECORD_BYTES);
            (record.is_ended, is_continued) = (next.with_context(unclosed)?, true);
            // The parser would let a later cell's opening quote, or another stray one, close it.
            let past_quotes = self.line.split(|&byte| byte == b'"').skip(1).step_by(2);
            ensure!(past_quotes.flatten().take(1).all(|it| b",;| \t".contains(it)), unclosed());
        }
        let mut start = 0;
        for &(end, quoted_end) in &self.ends {
            let start = std::mem::replace(&mut start, end);
            let (place, cell) = (record.len(), text_of(&self.unquoted[start..end]));
            if cell.is_empty() && self.delimiter == Delimiter::Space {
                continue;
            }
            if let (true, Some(end)) = (record.push(&cell), quoted_end) {
                record.padded.push((place, text_of(&self.unquoted[start..end]).into()));
            }
        }
        Ok(true)
    }

    /// Adds the line's cells after the `len` bytes so far. Returns whether it ends the record.
    fn parse_line(&mut self, len: &mut usize, is_continued: bool) -> bool {
        self.unquoted.resize(*len + self.line.len(), 0);
        let (mut rest, mut is_quoted) = (&self.line[..], is_continued);
        loop {
            let (result, read, written) = self.parser.read_field(rest, &mut self.unquoted[*len..]);
            *len += written;
            let ReadFieldResult::Field { record_end } = result else { return false };
            // The parser keeps whatever lies between a closing quote and the delimiter.
            let (cell, others) = rest.split_at(read);
            let is_closed = |after: &usize| cell[read - after..read - 1].trim_ascii().is_empty();
            let after = (is_quoted || cell.starts_with(b"\""))
                .then(|| cell.iter().rev().position(|&byte| byte == b'"').filter(is_closed));
            self.ends.push((*len, after.flatten().map(|after| *len + 1 - after)));
            if record_end {
                return true;
            }
            (rest, is_quoted) = (others, false);
        }
    }

    /// Spreadsheets treat a first line such as `sep=;` as naming the delimiter.
    pub fn declared_delimiter(&self) -> Option<Delimiter> {
        let line = str::from_utf8(&self.line).ok()?.trim_matches(['"', ' ']);
        Delimiter::from_str(line.strip_prefix("sep=")?, false).ok()
    }

    /// Removes the `14:02:11.120 ->` of Arduino's monitor, PlatformIO's `>`, or a terminal's `[..]`.
    fn take_stamp(&mut self) -> Option<String> {
        let end = self.line.iter().take(40).position(|byte| b">]".contains(byte))?;
        let time = str::from_utf8(&self.line[..end]).ok()?.trim_end_matches('-').trim();
        let is_cell = matches!(self.line[end..], [b']', next, ..] if next != b' ');
        let time = Some(time.trim_start_matches('[')).filter(|it| it.contains(':') && !is_cell)?;
        let time = date::read(time, None)[0].and(Some(time.into()))?;
        self.line.drain(..=end);
        Some(time)
    }

    /// Removes a `;` or `|` that ends the line and is not the delimiter.
    fn drop_terminator(&mut self) -> bool {
        let text = self.line.trim_ascii_end();
        let is_mark = |byte: &&u8| b";|".contains(byte) && **byte != self.delimiter as u8;
        let (len, marks) = (text.len(), text.iter().rev().take_while(is_mark).count());
        // Inside a cell that goes on in the next line, it is text.
        if marks > 0 && text.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
            return false;
        }
        self.line.truncate(if marks > 0 { len - marks } else { self.line.len() });
        marks > 0
    }

    /// The parser sees a quote only at the very start of a cell, and people type `1, "a, b"`.
    fn drop_spaces_before_quotes(&mut self, is_outside: bool) {
        if !is_outside || self.delimiter == Delimiter::Space || !self.line.contains(&b'"') {
            return;
        }
        let (delimiter, mut at_start, mut is_quoted) = (self.delimiter as u8, true, false);
        self.line.retain(|&byte| {
            if at_start && byte == b' ' {
                return false;
            }
            is_quoted ^= byte == b'"';
            at_start = !is_quoted && byte == delimiter;
            true
        });
    }

    /// Reads up to LF, CRLF or CR, and returns whether there was one. `None` at the end.
    pub fn next_line(&mut self) -> Result<Option<bool>> {
        self.line.clear();
        self.lines_read += 1;
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!self.line.is_empty()).then_some(false));
            }
            let len = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let end = len.map(|len| buffer[len]);
            let len = len.unwrap_or(buffer.len());
            self.line.extend_from_slice(&buffer[..len]);
            self.input.consume(len + usize::from(end.is_some()));
            self.bytes_read += len as u64 + 1;
            let (number, most) = (self.lines_read, MAX_RECORD_BYTES);
            ensure!(self.line.len() <= most, "line {number} is over the limit of {most} bytes");
            if end == Some(b'\r') && self.input.fill_buf()?.starts_with(b"\n") {
                self.input.consume(1);
            }
            if end.is_some() {
                return Ok(Some(true));
            }
        }
    }
}

/// Text that is not UTF-8 is decoded as Windows-1252.
fn text_of(cell: &[u8]) -> Cow<'_, str> {
    str::from_utf8(cell)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(cell).0, Cow::from)
}
