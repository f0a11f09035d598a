//! What is shown to a person: messages, tables and progress.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Whether `letter` could control a terminal or reorder a line, or has no place in XML.
fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `value` on one line, with an escape for each such character, which is more than JSON requires.
pub fn json(value: &serde_json::Value) -> String {
    let spell = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    value.to_string().chars().map(spell).collect()
}

/// `text` with each such character spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

/// Writes one line to standard error.
pub fn say(message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "batchwire: {}", printable(&message.to_string()));
}

/// Writes rows in columns: the first `left` aligned to the left, and the others to the right.
/// They may be too many to hold, so they are made twice.
pub fn table<R>(out: &mut impl Write, left: usize, rows: impl Fn() -> R) -> io::Result<()>
where
    R: Iterator<Item = Vec<String>>,
{
    let mut widths = Vec::new();
    for row in rows() {
        widths.resize(row.len(), 0);
        for (cell, width) in row.iter().zip(&mut widths) {
            *width = printable(cell).chars().count().clamp(*width, 60);
        }
    }
    for row in rows() {
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            match (printable(cell), column < left) {
                (cell, true) => write!(out, "  {cell:<width$}")?,
                (cell, false) => write!(out, "  {cell:>width$}")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

/// A bar that appears once the work has proved long, and only if standard error is a terminal.
pub struct Progress {
    bar: ProgressBar,
    hidden_since: Option<Instant>,
}

impl Progress {
    pub fn new(doing: &'static str, bytes: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::with_draw_target(Some(bytes), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is valid"))
            .with_message(doing);
        Self { bar, hidden_since: Some(Instant::now()) }
    }

    pub fn reach(&mut self, bytes: u64) {
        if self.hidden_since.take_if(|since| since.elapsed() > Duration::from_millis(500)).is_some()
        {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(bytes);
    }

    /// `input`, with what is read from it shown on this bar.
    pub fn watch<R>(self, input: R) -> Watched<R> {
        Watched { input, progress: self, bytes: 0 }
    }
}

pub struct Watched<R> {
    input: R,
    progress: Progress,
    bytes: u64,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.bytes += len as u64;
        self.progress.reach(self.bytes);
        Ok(len)
    }
}

impl<R: Seek> Seek for Watched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
