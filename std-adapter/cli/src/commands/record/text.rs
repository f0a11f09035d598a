//! Finds the lines that a board prints among the bytes between its packets.

use std::fmt::Write;

/// A longer line is shown in parts.
const MAX_LINE_BYTES: usize = 1024;
/// How much of such a line is kept if it is noise, since a message may have begun in it.
const KEPT_BYTES: usize = 256;
/// The number of unusual bytes that a line of text may have. A packet's header has more.
const MAX_ODD_BYTES: usize = 3;

/// The lines of one sender.
#[derive(Default)]
pub struct Text {
    line: Vec<u8>,
    /// Whether the last line was binary, as the rest of a damaged packet is.
    follows_noise: bool,
}

impl Text {
    /// Calls `show` for each line that `bytes` complete. It has yet to be made printable.
    pub fn push(&mut self, bytes: &[u8], show: &mut impl FnMut(String)) {
        for &byte in bytes {
            if byte == b'\n' {
                self.end_line(show);
                continue;
            }
            // A line is cut between characters, if it has any.
            let is_continuation = byte & 0xc0 == 0x80 && self.line.len() < MAX_LINE_BYTES + 3;
            if self.line.len() >= MAX_LINE_BYTES && !is_continuation {
                self.follows_noise |= !is_mostly_printable(&self.line);
                match self.follows_noise {
                    true => drop(self.line.drain(..MAX_LINE_BYTES - KEPT_BYTES)),
                    false => self.end_line(show),
                }
            }
            self.line.push(byte);
        }
    }

    /// Ends the line at a packet, or when the sender falls silent.
    pub fn flush(&mut self, show: &mut impl FnMut(String)) {
        self.end_line(show);
        self.follows_noise = false;
    }

    fn end_line(&mut self, show: &mut impl FnMut(String)) {
        if !self.line.trim_ascii().is_empty() {
            let text = match !self.follows_noise && is_mostly_printable(&self.line) {
                true => Some(&self.line[..]),
                false => message_at_end(&self.line),
            };
            self.follows_noise = text.is_none();
            if let Some(text) = text {
                show(spell(text.trim_ascii_end()));
            }
        }
        self.line.clear();
    }
}

fn is_odd(letter: char) -> bool {
    letter.is_control() && !matches!(letter, '\t' | '\r' | '\x07' | '\x08' | '\x1b')
}

fn is_mostly_printable(line: &[u8]) -> bool {
    let chunks = line.utf8_chunks();
    let odd: usize = chunks.map(|it| it.valid().matches(is_odd).count() + it.invalid().len()).sum();
    odd <= MAX_ODD_BYTES.min(line.len() / 4)
}

/// The printable end of a line of noise: a board that panics in the middle of a packet leaves no
/// line end before its message. Pixels are often printable too, so it must also have a word and
/// then a space or a carriage return.
fn message_at_end(line: &[u8]) -> Option<&[u8]> {
    let last = line.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty())?;
    let end = last.valid().rsplit(is_odd).next()?.as_bytes();
    let ends_word = |bytes: &[u8]| {
        let is_word = bytes[..3].iter().all(u8::is_ascii_alphabetic);
        is_word && matches!(bytes[3..], [b'a'..=b'z' | b'A'..=b'Z' | b':', b' ' | b'\r'])
    };
    (end.len() >= 8 && end.windows(5).any(ends_word)).then_some(end)
}

/// `bytes`, with those that are not UTF-8 spelled out.
fn spell(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}
