//! Turns bytes into numbered records of trimmed cells, whatever the encoding and the line ends.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use csv_core::ReadRecordResult;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::args::Delimiter;
use crate::input::Region;

const MOST_RECORD_BYTES: usize = 1 << 20;
/// The last comes with a table that was pasted from Markdown.
const COMMENT_MARKS: [&str; 3] = ["#", "//", "```"];

#[derive(Clone, Default)]
pub struct Record {
    /// Where it starts, counted from 1.
    pub line: u64,
    /// The cells, back to back, and where each ends.
    text: String,
    ends: Vec<usize>,
    /// It starts with a comment mark that is not in quotes.
    pub is_marked: bool,
    /// It has nothing on it but white space.
    pub is_bare: bool,
    /// A line end follows it.
    pub is_ended: bool,
    /// It ends in a quote, or in a space where spaces part the cells.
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
        let mut record = Self { text: String::new(), ends: Vec::new(), is_marked: false, ..*self };
        for (place, cell) in self.cells().enumerate() {
            let bare = if place == 0 { cell.trim_start_matches(['#', '/']) } else { cell };
            record.push(if bare.is_empty() { cell } else { bare });
        }
        record
    }

    pub fn without_first(&self) -> Self {
        let mut record = Self { text: String::new(), ends: Vec::new(), is_marked: false, ..*self };
        self.cells().skip(1).for_each(|cell| record.push(cell));
        record
    }

    fn push(&mut self, cell: &str) {
        let is_padding =
            |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\x1a');
        self.text += cell.trim_matches(is_padding);
        self.ends.push(self.text.len());
    }
}

pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    delimiter: Delimiter,
    parser: csv_core::Reader,
    lines_read: u64,
    /// In the file's own bytes, roughly.
    pub bytes_read: u64,
    unit: u64,
    line: Vec<u8>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl Lines {
    pub fn new(file: &Region, delimiter: Delimiter) -> Result<Self> {
        let mut start = Vec::new();
        file.part(0, 256).read_to_end(&mut start)?;
        let (encoding, bom) = Encoding::for_bom(&start).unwrap_or((unmarked_encoding(&start), 0));
        let text = file.part(bom as u64, u64::MAX);
        let (input, unit): (Box<dyn Read>, _) = match encoding == UTF_8 {
            true => (Box::new(text), 1),
            false => {
                (Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(text)), 2)
            }
        };
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, input),
            delimiter,
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter as u8).build(),
            lines_read: 0,
            bytes_read: 0,
            unit,
            line: Vec::new(),
            unquoted: Vec::new(),
            ends: Vec::new(),
        })
    }

    /// Reads the next record, or gives `false` at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        let Some(is_ended) = self.next_line()? else { return Ok(false) };
        let start = self.line.trim_ascii_start();
        record.is_marked = COMMENT_MARKS.iter().any(|mark| start.starts_with(mark.as_bytes()));
        (record.line, record.is_bare) = (self.lines_read, start.is_empty());
        (record.is_ended, record.is_open) = (is_ended, false);
        record.text.clear();
        record.ends.clear();
        if record.is_bare {
            return Ok(true);
        }
        let (mut len, mut cells) = (0, 0);
        loop {
            self.drop_spaces_before_quotes(len == 0);
            record.is_closed = self.line.ends_with(b"\"")
                || self.delimiter == Delimiter::Space && self.line.ends_with(b" ");
            self.line.push(b'\n');
            self.unquoted.resize(len + self.line.len(), 0);
            self.ends.resize(cells + self.line.len() + 1, 0);
            let (result, _, written, ended) = (self.parser).read_record(
                &self.line,
                &mut self.unquoted[len..],
                &mut self.ends[cells..],
            );
            (len, cells) = (len + written, cells + ended);
            if result == ReadRecordResult::Record {
                break;
            }
            ensure!(len < MOST_RECORD_BYTES, "line {}: a quote is never closed", record.line);
            // A quote in a comment means nothing.
            let Some(is_ended) = (if record.is_marked { None } else { self.next_line()? }) else {
                (self.ends[cells], record.is_open) = (len, !record.is_marked);
                cells += 1;
                self.parser.reset();
                break;
            };
            record.is_ended = is_ended;
        }
        let mut start = 0;
        for &end in &self.ends[..cells] {
            let cell = &self.unquoted[std::mem::replace(&mut start, end)..end];
            match str::from_utf8(cell) {
                Ok("") if self.delimiter == Delimiter::Space => {}
                Ok(text) => record.push(text),
                Err(_) => record.push(&WINDOWS_1252.decode_without_bom_handling(cell).0),
            }
        }
        Ok(true)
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

    /// Reads up to LF, CRLF or CR, and says whether there was one. `None` at the end.
    fn next_line(&mut self) -> Result<Option<bool>> {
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
            self.bytes_read += (len as u64 + 1) * self.unit;
            let (number, most) = (self.lines_read, MOST_RECORD_BYTES);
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

/// In UTF-16, digits and delimiters make every other byte 0.
fn unmarked_encoding(start: &[u8]) -> &'static Encoding {
    let zeros = |parity| start.iter().skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    match (zeros(0) * 4 > start.len(), zeros(1) * 4 > start.len()) {
        (false, true) => UTF_16LE,
        (true, false) => UTF_16BE,
        _ => UTF_8,
    }
}
