//! Draws each field as a panel of SVG, with its rows along the bottom and its losses marked.

use std::collections::BTreeMap;
use std::io::{self, Write};

use batchwire::adapter::IndexedField;
use batchwire::stream::{Incident, Notice};

use crate::formats::Element;
use crate::selection::Selection;
use crate::terminal::{self, printable};

/// Rows are gathered into at most this many slots, one for each pixel across.
const SLOTS: u64 = 800;
const LEFT: u64 = 90;
const HEIGHT: f64 = 140.0;
const PANEL: usize = 200;
const MAX_PANELS: usize = 64;
/// One for each channel. A field with more is drawn as the range of them all.
const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c564b", "#555555", "#999933"];

/// The minimum and the maximum. Keeping both makes every spike visible.
type Span = Option<(f64, f64)>;

pub struct Plot<'a>(Vec<Panel<'a>>);

struct Panel<'a> {
    field: &'a IndexedField,
    first_row: u64,
    /// The numbers that the first row and the last have in the stream.
    ends: [u64; 2],
    rows_seen: u64,
    lines: Vec<Vec<Span>>,
    /// By position: the first loss there, and how many there are.
    losses: BTreeMap<u64, (Notice, u64)>,
}

impl<'a> Plot<'a> {
    pub fn new(selection: &'a Selection<'_>, window: u64) -> Self {
        let fields = &selection.fields;
        if fields.len() > MAX_PANELS {
            terminal::say(format_args!(
                "note: only {MAX_PANELS} fields are drawn; choose with --fields"
            ));
        }
        let panel = |field: &'a IndexedField| {
            let lines = Some(field.column.channels()).filter(|&count| count <= COLOURS.len());
            let lines = vec![vec![None; SLOTS as usize + 1]; lines.unwrap_or(1)];
            let first_row = field.rows.saturating_sub(window);
            let ends = [first_row, field.rows.saturating_sub(1)]
                .map(|row| selection.row_number(field, row));
            Panel { field, first_row, ends, rows_seen: 0, lines, losses: BTreeMap::new() }
        };
        Self(fields.iter().take(MAX_PANELS).map(panel).collect())
    }

    /// Takes elements within the window, which come after `before` bytes of their field.
    pub fn add(&mut self, field: usize, before: u64, bytes: &[u8]) {
        if let Some(panel) = self.0.get_mut(field) {
            panel.add(before, bytes);
        }
    }

    /// Marks `notice` if rows are, or may be, absent because of it.
    pub fn mark(&mut self, notice: Notice) {
        if let Incident::Repeated | Incident::SchemaChange | Incident::BeforeSchema =
            notice.incident
        {
            return;
        }
        for panel in self.0.iter_mut().filter(|panel| panel.rows_seen >= panel.first_row) {
            panel.losses.entry(panel.slot(panel.rows_seen)).or_insert((notice, 0)).1 += 1;
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (width, height) = (LEFT + SLOTS + 210, self.0.len().max(1) * PANEL);
        writeln!(
            out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
             viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12'>\n\
             <rect width='100%' height='100%' fill='white'/>"
        )?;
        for (place, panel) in self.0.iter().enumerate() {
            writeln!(out, "<g transform='translate({LEFT} {})'>", place * PANEL + 30)?;
            panel.write(out)?;
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }
}

impl Panel<'_> {
    fn slot(&self, row: u64) -> u64 {
        let last = (self.field.rows - self.first_row).saturating_sub(1).max(1);
        ((u128::from(row - self.first_row) * u128::from(SLOTS) / u128::from(last)) as u64)
            .min(SLOTS)
    }

    fn add(&mut self, before: u64, mut bytes: &[u8]) {
        let column = &self.field.column;
        let (size, row_bytes) = (column.dtype.size(), column.row_bytes() as u64);
        self.rows_seen = (before + bytes.len() as u64) / row_bytes;
        let mut start = before % row_bytes;
        for row in before / row_bytes.. {
            let len = (row_bytes - start).min(bytes.len() as u64) as usize;
            let Some(part) = bytes.split_off(..len).filter(|part| !part.is_empty()) else { break };
            let (slot, last) = (self.slot(row) as usize, self.lines.len() - 1);
            let first = std::mem::take(&mut start) as usize / size;
            for (channel, bytes) in (first..).zip(part.chunks_exact(size)) {
                let value = Element::read(column.dtype, bytes).to_f64();
                if value.is_finite() && !(column.time.is_some() && value == i64::MIN as f64) {
                    let span = &mut self.lines[channel.min(last)][slot];
                    *span = join(*span, (value, value));
                }
            }
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let column = &self.field.column;
        let rate = column.meaning.rate_hz.map_or(String::new(), |rate| format!("  {rate} Hz"));
        let title = escaped(&format!("{}  {}{rate}", column.name(), column.type_in_words()));
        if let Some(unit) = column.unit_in_words() {
            let (unit, x) = (escaped(&unit), -HEIGHT / 2.0);
            let start = "<text class='unit' transform='rotate(-90)' y='-74' text-anchor='middle'";
            writeln!(out, "{start} x='{x}'>{unit}</text>")?;
        }
        writeln!(out, "<text y='-8' font-weight='bold'>{title}</text>")?;
        writeln!(out, "<rect width='{SLOTS}' height='{HEIGHT}' fill='none' stroke='#bbb'/>")?;
        let ([first, last], below) = (self.ends, HEIGHT + 16.0);
        writeln!(out, "<text y='{below}'>row {first}</text>")?;
        writeln!(out, "<text x='{SLOTS}' y='{below}' text-anchor='end'>row {last}</text>")?;
        if let Some((low, high)) = self.lines.iter().flatten().flatten().copied().fold(None, join) {
            let names = column.meaning.labels.iter().map(|(&value, name)| (value as f64, name));
            let names = Vec::from_iter(names.filter(|(value, _)| (low..=high).contains(value)));
            for (value, y) in [(high, 10.0), (low, HEIGHT)] {
                if names.iter().any(|name| name.0 == value) {
                    continue;
                }
                let label = if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
                    format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
                } else {
                    format!("{value:.4e}")
                };
                writeln!(out, "<text x='-6' y='{y}' text-anchor='end'>{label}</text>")?;
            }
            // Halved, since the full range of an f64 would overflow.
            let range = high / 2.0 - low / 2.0;
            let y = |value: f64| {
                HEIGHT * if range > 0.0 { (high / 2.0 - value / 2.0) / range } else { 0.5 }
            };
            // From the bottom up, leaving out those that would overlap.
            let mut free = f64::INFINITY;
            for (value, name) in names {
                if y(value) <= free {
                    let (name, y) = (escaped(name), y(value));
                    let start = "<text class='label' x='-6' dy='4' text-anchor='end'";
                    writeln!(out, "{start} y='{y:.1}'>{name}</text>")?;
                    free = y - 12.0;
                }
            }
            for (channel, (line, colour)) in self.lines.iter().zip(COLOURS).enumerate() {
                self.write_line(line, colour, y, out)?;
                let name = match self.lines.len() == column.channels() {
                    true => escaped(&column.channel_name(channel)),
                    false => format!("range of {} channels", column.channels()),
                };
                let (x, y) = (SLOTS + 10, 12 + 15 * channel);
                writeln!(out, "<text x='{x}' y='{y}' fill='{colour}'>{name}</text>")?;
            }
        }
        for (x, (notice, count)) in &self.losses {
            let more = if *count > 1 { format!(", and {} more", count - 1) } else { String::new() };
            let tip = escaped(&format!("{notice}{more}"));
            writeln!(
                out,
                "<path class='loss' d='M{x} 0v{HEIGHT}' stroke='red' stroke-width='2' \
                 stroke-dasharray='4 3'><title>{tip}</title></path>"
            )?;
        }
        if !self.losses.is_empty() {
            writeln!(
                out,
                "<text x='{}' y='{HEIGHT}' fill='red'>loss or reboot</text>",
                SLOTS + 10
            )?;
        }
        Ok(())
    }

    fn write_line(
        &self,
        line: &[Span],
        colour: &str,
        y: impl Fn(f64) -> f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write!(
            out,
            "<path fill='none' stroke='{colour}' stroke-linecap='round' stroke-linejoin='round' d='"
        )?;
        let mut previous = None;
        for (x, (low, high)) in (0..).zip(line).filter_map(|(x, span)| Some((x, (*span)?))) {
            let is_joined =
                previous.is_some_and(|from: u64| self.losses.range(from + 1..=x).next().is_none());
            write!(out, "{}{x} {:.1}V{:.1}", if is_joined { 'L' } else { 'M' }, y(low), y(high))?;
            previous = Some(x);
        }
        writeln!(out, "'/>")
    }
}

fn join(span: Span, (low, high): (f64, f64)) -> Span {
    Some(span.map_or((low, high), |span| (span.0.min(low), span.1.max(high))))
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
