//! `batchwire stats`.

mod plot;
mod summary;

use std::io::Write;
use std::iter::once;
use std::path::Path;

use anyhow::{Result, ensure};
use batchwire::adapter::{IndexedField, Step};
use batchwire::stream::Mode;
use serde_json::{Value, json};

use super::inspect;
use crate::args::Stats;
use crate::exit::Failure::Misuse;
use crate::output::Output;
use crate::range::Range;
use crate::selection::Selection;
use crate::survey::Survey;
use crate::terminal;
use plot::Plot;
use summary::Summary;

/// A field with more channels than this, such as an image, is summarised only as a whole.
const MAX_CHANNELS: usize = 1024;
const CACHED_BYTES: usize = 128 << 10;

/// One field's figures.
struct Figures<'a> {
    field: &'a IndexedField,
    /// The bytes before the window.
    skipped: u64,
    /// The bytes that have come so far.
    seen: u64,
    /// For each channel, or one for them all.
    parts: Vec<Summary>,
}

pub fn run(args: &Stats) -> Result<()> {
    let only_plots = args.plot.as_deref() == Some(Path::new("-"));
    ensure!(!(only_plots && args.json), Misuse("--json and the plot cannot share standard output"));
    let range = Range::new(&args.bounds)?;
    let picture = args.plot.as_ref().map(|path| Output::create(path, args.force)).transpose()?;
    let survey = Survey::of(&args.input, Mode::Salvage, args.reading, &args.limits)?;
    survey.report_losses();
    let mut selection = Selection::new(&survey.stream, &survey.index, &args.choice)?;
    selection.add_columns(false, &args.additions.add)?;
    range.apply(std::slice::from_mut(&mut selection))?;
    let window = args.window.map_or(u64::MAX, Into::into);
    let mut figures: Vec<_> =
        selection.fields.iter().map(|field| Figures::new(field, window)).collect();
    let mut plot = picture.as_ref().map(|_| Plot::new(&selection, window));
    selection.read(|step| {
        match step {
            Step::Notice(notice) => plot.iter_mut().for_each(|plot| plot.mark(notice)),
            Step::Packet(mut packet) => {
                for (place, figures) in figures.iter_mut().enumerate() {
                    packet.blocks(figures.field, |block| {
                        let (before, bytes) = figures.add(block);
                        plot.iter_mut().for_each(|plot| plot.add(place, before, bytes));
                        anyhow::Ok(())
                    })?;
                }
            }
        }
        Ok(())
    })?;
    if let Some((plot, mut picture)) = plot.zip(picture) {
        plot.write(&mut picture)?;
        picture.commit()?;
    }
    if only_plots {
        return Ok(());
    }
    let mut out = Output::stdout();
    if args.json {
        // A field at a time, since all their channels may be a million.
        write!(out, "{{\"fields\":[")?;
        for (place, field) in figures.iter().enumerate() {
            write!(
                out,
                "{}{}",
                if place > 0 { "," } else { "" },
                terminal::json(&field.to_json())
            )?;
        }
        let rest = json!({"window": args.window, "report": inspect::counts(&survey.index.report)});
        writeln!(out, "],{}", &terminal::json(&rest)[1..])?;
    } else {
        let headings = ["field", "count", "NaNs", "sum", "mean", "min", "max"];
        let row = |(name, summary): (_, Summary)| once(name).chain(summary.to_cells()).collect();
        let rows = || figures.iter().flat_map(Figures::named).map(row);
        terminal::table(&mut out, 1, || once(headings.map(String::from).to_vec()).chain(rows()))?;
    }
    out.commit()
}

impl<'a> Figures<'a> {
    fn new(field: &'a IndexedField, window: u64) -> Self {
        let parts =
            Some(field.column.channels()).filter(|count| (1..=MAX_CHANNELS).contains(count));
        let parts = vec![Summary::new(&field.column); parts.unwrap_or(1)];
        let skipped = field.rows.saturating_sub(window);
        Self {
            field,
            skipped: skipped.saturating_mul(field.column.row_bytes() as u64),
            seen: 0,
            parts,
        }
    }

    /// Returns the part of the next `block` that is in the window, and the number of bytes before
    /// that part.
    fn add<'b>(&mut self, block: &'b [u8]) -> (u64, &'b [u8]) {
        let early = self.skipped.saturating_sub(self.seen).min(block.len() as u64);
        let (before, bytes) = (self.seen + early, &block[early as usize..]);
        self.seen += block.len() as u64;
        let (size, channels) = (self.field.column.dtype.size(), self.parts.len());
        let first = (before / size as u64 % channels as u64) as usize;
        // Each channel makes a pass over these rows, so they are few enough to stay in the cache.
        for rows in bytes.chunks(CACHED_BYTES.next_multiple_of(channels * size)) {
            for place in 0..channels.min(rows.len() / size) {
                self.parts[(first + place) % channels].add(&rows[place * size..], channels);
            }
        }
        (before, bytes)
    }

    /// The whole field, and then each channel if there are several.
    fn named(&self) -> impl Iterator<Item = (String, Summary)> {
        let column = &self.field.column;
        let whole = self.parts.iter().fold(Summary::new(column), Summary::merged);
        let channels = self.parts.iter().enumerate().filter(|_| self.parts.len() > 1);
        let channels = channels.map(|(channel, part)| (column.channel_name(channel), *part));
        [(column.name(), whole)].into_iter().chain(channels)
    }

    fn to_json(&self) -> Value {
        let mut all: Vec<Value> =
            self.named().map(|(name, summary)| summary.to_json(&name)).collect();
        let mut whole = all.remove(0);
        whole["channels"] = all.into();
        whole
    }
}
