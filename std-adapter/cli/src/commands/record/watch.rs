//! Lays out the latest values of each channel in the room that a terminal has.

use std::collections::BTreeMap;
use std::time::Instant;

use batchwire::adapter::Column;
use batchwire::packet::{EncodedField, Packet};
use batchwire::schema::Schema;
use batchwire::{DType, Limits};
use console::{Alignment, measure_text_width as width, pad_str, truncate_str};

use crate::formats::Element;
use crate::terminal::printable;

const MAX_SOURCES: usize = 256;
/// The maximum number of bytes that are decoded from one packet.
const MAX_DECODED_BYTES: usize = 64 << 20;
/// A row of more channels is shown as its minimum, mean and maximum.
const MAX_CHANNELS: usize = 64;
/// For a larger row, those are computed from about this many elements.
const MAX_SAMPLES: usize = 1 << 16;
const MAX_NAME_COLUMNS: usize = 24;
const PICTURE_LINES: usize = 12;
/// From dark to bright.
const SHADES: &[u8] = b" .:-=+*#%@";

#[derive(Clone, Copy)]
pub struct Size {
    pub columns: usize,
    pub lines: usize,
}

/// A copy of each source's last packet, still encoded, which is the only cost to the recording.
#[derive(Default)]
pub struct Latest(BTreeMap<u32, Copied>);

#[derive(Default)]
struct Copied {
    packet: Vec<u8>,
    schema: Vec<u8>,
    /// The rows in all the packets since the last refresh.
    rows: u64,
}

impl Latest {
    pub fn put(&mut self, packet: &Packet<'_>) {
        let source = packet.stamp().source;
        if packet.decoded_len() > 0 && (self.0.len() < MAX_SOURCES || self.0.contains_key(&source))
        {
            let copy = self.0.entry(source).or_default();
            packet.bytes().clone_into(&mut copy.packet);
            packet.schema().bytes().clone_into(&mut copy.schema);
            copy.rows = copy.rows.saturating_add(packet.rows() as u64);
        }
    }
}

pub struct View {
    sources: BTreeMap<u32, Source>,
    limits: Limits,
}

struct Source {
    /// Its id and any name.
    title: String,
    rows: u64,
    heard: Instant,
    fields: Vec<Reading>,
}

/// What is shown of one field.
struct Reading {
    name: String,
    /// A cell is never split across lines.
    cells: Vec<String>,
    picture: Vec<String>,
}

/// How much is drawn. The first that fits is used.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Pictures,
    AllChannels,
    LineForField,
}

impl View {
    pub fn new(limits: Limits) -> Self {
        Self { sources: BTreeMap::new(), limits }
    }

    /// Returns whether anything is new.
    pub fn update(&mut self, latest: Latest) -> bool {
        let is_new = !latest.0.is_empty();
        for (id, copy) in latest.0 {
            let rows = self.sources.get(&id).map(|source| source.rows);
            let packet = Schema::parse(&copy.schema, &self.limits)
                .and_then(|schema| Packet::parse_with_schema(&copy.packet, schema, &self.limits));
            if let (Ok(packet), true) = (packet, rows.is_some() || self.sources.len() < MAX_SOURCES)
            {
                let mut budget = MAX_DECODED_BYTES;
                let fields = packet.fields().map(|field| read(&field, &mut budget)).collect();
                let rows = rows.unwrap_or(0).saturating_add(copy.rows);
                let name = packet.schema().source_name().map(|it| format!(" ({})", printable(it)));
                let title = format!("source {id}{}", name.unwrap_or_default());
                self.sources.insert(id, Source { title, rows, heard: Instant::now(), fields });
            }
        }
        is_new
    }

    pub fn draw(&self, size: Size) -> Vec<String> {
        let mut lines = Vec::new();
        for detail in [Detail::Pictures, Detail::AllChannels, Detail::LineForField] {
            lines = self.lines(size.columns, detail);
            if lines.len() <= size.lines {
                break;
            }
        }
        if lines.len() > size.lines {
            let left_out = lines.len() + 1 - size.lines;
            lines.truncate(size.lines);
            if let Some(last) = lines.last_mut() {
                *last = format!("... and {left_out} more lines");
            }
        }
        lines.iter().map(|line| shorten(line.trim_end(), size.columns)).collect()
    }

    fn lines(&self, columns: usize, detail: Detail) -> Vec<String> {
        let fields = self.sources.values().flat_map(|source| &source.fields);
        let longest = fields.map(|field| width(&field.name)).max().unwrap_or(0);
        let margin = longest.min(MAX_NAME_COLUMNS).min(columns.div_ceil(3));
        let mut lines = Vec::new();
        for Source { title, rows, heard, fields } in self.sources.values() {
            lines.push(match heard.elapsed().as_secs() {
                ..2 => format!("{title}: {rows} rows"),
                seconds => format!("{title}: {rows} rows, none for {seconds} s"),
            });
            fields.iter().for_each(|field| field.draw(margin, columns, detail, &mut lines));
        }
        lines
    }
}

impl Reading {
    fn draw(&self, margin: usize, columns: usize, detail: Detail, lines: &mut Vec<String>) {
        let (name, indent) = (shorten(&self.name, margin), margin + 2);
        let mut line = format!("  {}", pad_str(&name, margin, Alignment::Left, None));
        for (at, cell) in self.cells.iter().enumerate() {
            let left = self.cells.len() - at;
            let more = if detail == Detail::LineForField && left > 1 { " +00".len() } else { 0 };
            if at > 0 && width(&line) + 1 + width(cell) + more > columns {
                if detail == Detail::LineForField {
                    line += &format!(" +{left}");
                    break;
                }
                lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
            }
            line.extend([" ", cell]);
        }
        lines.push(line);
        if detail == Detail::Pictures && self.picture.iter().all(|it| indent + it.len() < columns) {
            lines.extend(self.picture.iter().map(|line| format!("{:indent$} {line}", "")));
        }
    }
}

fn read(encoded: &EncodedField<'_>, budget: &mut usize) -> Reading {
    let (field, len) = (encoded.field(), encoded.decoded_len());
    let column = Column::of(&field);
    let (name, meaning) = (column.name(), &column.meaning);
    let reading = |cells, picture| Reading { name: printable(&name).into(), cells, picture };
    let remark = |text: &str| reading(vec![text.into()], Vec::new());
    if len == 0 {
        return remark("(empty)");
    }
    let Some(left) = budget.checked_sub(len) else { return remark("(too large to show)") };
    *budget = left;
    let mut bytes = vec![0; len];
    if encoded.decode_into(&mut bytes).is_err() {
        return remark("(does not decode)");
    }
    let (dtype, shape, row) = (field.dtype(), field.row_shape(), &bytes[len - field.row_bytes()..]);
    let cell = |(channel, bytes): (usize, &[u8])| {
        let element = Element::read(dtype, bytes);
        let label = element.label(meaning).map(|label| printable(label).into());
        let value = label.unwrap_or_else(|| spell(dtype, element));
        let name = meaning.channel_names.get(channel).map(|name| format!(" {} ", printable(name)));
        format!("{0}{value:>1$}", name.unwrap_or_default(), cell_width(dtype))
    };
    let is_signal = field.time().is_none() && dtype != DType::Bool && meaning.labels.is_empty();
    let mut cells = match row.len() / dtype.size() {
        // One sample says little of a signal such as sound.
        1 if len > row.len() && is_signal => {
            let [least, _, greatest] = extremes(dtype, &bytes);
            vec![cell((0, row)), format!(" ({least} to {greatest})")]
        }
        ..=MAX_CHANNELS => row.chunks(dtype.size()).enumerate().map(cell).collect(),
        _ => {
            let [least, mean, greatest] = extremes(dtype, row);
            let kind = format!("{dtype}{shape:?}");
            vec![kind, format!(" min {least}"), format!(" mean {mean}"), format!(" max {greatest}")]
        }
    };
    cells.extend(column.unit_in_words().map(|unit| format!(" ({})", printable(&unit))));
    reading(cells, picture(dtype, &shape, row).unwrap_or_default())
}

/// Room for most values of `dtype`, so that columns stay still.
fn cell_width(dtype: DType) -> usize {
    match dtype.size() {
        _ if dtype == DType::Bool => 5,
        1 => 4,
        2 if dtype.is_integer() => 6,
        _ => 10,
    }
}

fn spell(dtype: DType, element: Element) -> String {
    match element {
        Element::Int(value) if dtype == DType::Bool => (value != 0).to_string(),
        Element::Int(value) => value.to_string(),
        _ => spell_float(element.to_f64()),
    }
}

fn spell_float(value: f64) -> String {
    match value.abs() {
        0.0 | 0.01..1e4 => format!("{value:.4}"),
        1e4..1e7 => format!("{value:.1}"),
        _ => format!("{value:.3e}"),
    }
}

/// The minimum, mean and maximum of the elements that are not NaN.
fn extremes(dtype: DType, bytes: &[u8]) -> [String; 3] {
    // Coprime to the usual counts of colours, so that each is sampled.
    let step = (bytes.len() / dtype.size() / MAX_SAMPLES).next_multiple_of(6) + 1;
    let all = bytes.chunks(dtype.size()).step_by(step).map(|it| Element::read(dtype, it));
    let all = all.filter(|element| !element.to_f64().is_nan());
    let order = |a: &Element, b: &Element| a.to_f64().total_cmp(&b.to_f64());
    let text = |element: Option<Element>| element.map_or("NaN".into(), |it| spell(dtype, it));
    let mean = all.clone().map(Element::to_f64).sum::<f64>() / all.clone().count() as f64;
    [text(all.clone().min_by(order)), spell_float(mean), text(all.max_by(order))]
}

/// A row that has the shape of an image, in characters, with its contrast stretched.
fn picture(dtype: DType, shape: &[usize], row: &[u8]) -> Option<Vec<String>> {
    // The last two are the steps in elements from one pixel, and from one colour, to the next.
    let (height, width, colours, pixel_step, colour_step) = match *shape {
        [height @ (8..), width @ (8..)] => (height, width, 1, 1, 0),
        [height @ (8..), width @ (8..), colours @ 1..=4] => {
            (height, width, colours.min(3), colours, 1)
        }
        [colours @ 1..=4, height @ (8..), width @ (8..)] => {
            (height, width, colours, 1, height * width)
        }
        _ => return None,
    };
    let brightness = |y: usize, x: usize| -> f64 {
        let places = (0..colours).map(|colour| (y * width + x) * pixel_step + colour * colour_step);
        places.map(|at| Element::read(dtype, &row[at * dtype.size()..]).to_f64()).sum()
    };
    // A character is about twice as high as it is wide.
    let lines = height.min(PICTURE_LINES);
    let columns = (width.saturating_mul(2 * lines) / height).clamp(1, 4 * PICTURE_LINES);
    let middle = |at: usize, count: usize, len: usize| (2 * at + 1) * len / (2 * count);
    let cells = (0..lines * columns).map(|at| {
        brightness(middle(at / columns, lines, height), middle(at % columns, columns, width))
    });
    let cells = Vec::from_iter(cells);
    let finite = cells.iter().copied().filter(|value| value.is_finite());
    let (dark, bright) = (finite.clone().reduce(f64::min)?, finite.reduce(f64::max)?);
    let shade = |value: &f64| {
        let level = (value - dark) / (bright - dark) * SHADES.len() as f64;
        char::from(SHADES[(level as usize).min(SHADES.len() - 1)])
    };
    Some(cells.chunks(columns).map(|line| line.iter().map(shade).collect()).collect())
}

/// `text`, with a `~` in place of what does not fit.
fn shorten(text: &str, columns: usize) -> String {
    if width(text) <= columns { text.into() } else { truncate_str(text, columns, "~").into() }
}
