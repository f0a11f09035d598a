//! `batchwire pack`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use batchwire::stream::Writer;
use batchwire::{ArrayView, Filter, Limit, Limits, Nested, Packer};

use crate::args::{self, Pack};
use crate::formats::{
    self, Column, Content, Exclusions, Table, csv, npy, npz, payload, safetensors,
};
use crate::input::{self, Input};
use crate::output::{self, Output};
use crate::survey::SCALARS_REPEAT;
use crate::terminal::Progress;

const PACKET_BYTES: usize = 4 << 20;

/// A table that is being packed.
struct Part {
    /// The input, for messages.
    origin: String,
    table: Table,
    rows_left: usize,
    /// The rows that the buffers hold.
    rows: usize,
    buffers: Vec<Vec<u8>>,
}

pub fn run(args: &Pack) -> Result<()> {
    let from_stdin = args.inputs.iter().filter(|path| *path == Path::new("-")).count();
    ensure!(from_stdin <= 1, "standard input can be read only once");
    output::check_binary(&args.output.path)?;
    let filter = match args.filter {
        args::Filter::Auto => Filter::Auto,
        args::Filter::None => Filter::None,
        args::Filter::Delta => Filter::Delta,
        args::Filter::Sensor => Filter::Sensor,
    };
    let output = Output::create(&args.output.path, args.output.force)?;
    let mut writer = Writer::whole(output)?.with_packer(Packer::new().with_filter(filter));
    let exclusions = Exclusions::new(&args.exclude);
    let rows = args.rows.map(Into::into);
    if args.concat {
        concat(args, &exclusions, |parts| write(parts, rows, &mut writer))?;
    } else {
        write(side_by_side(args, &exclusions)?, rows, &mut writer)?;
    }
    writer.finish()?.commit()
}

fn side_by_side(args: &Pack, exclusions: &Exclusions<'_>) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for path in &args.inputs {
        for mut part in load(path, open(path)?, args, exclusions)? {
            if let ([column], 2..) = (&mut part.table.columns[..], args.inputs.len())
                && column.path.is_empty()
            {
                let stem = path.file_stem().filter(|stem| *stem != "-");
                column.path.push(stem.map_or(column.name(), |stem| stem.to_string_lossy().into()));
            }
            for key in part.table.columns.iter().filter_map(|column| column.path.first()) {
                let has_key =
                    |other: &&Part| other.table.columns.iter().any(|c| c.path.first() == Some(key));
                if let Some(other) = parts.iter().find(has_key) {
                    let (first, second) = (&other.origin, &part.origin);
                    bail!(
                        "{first} and {second} both give a field {key:?}; --concat puts one file's rows after another's"
                    );
                }
            }
            parts.push(part);
            let (found, most) = (parts.len(), Limits::DEFAULT.get(Limit::Fields));
            ensure!(found <= most, "the inputs are over the limit of {most} fields; see --concat");
        }
    }
    exclusions.check_all_met()?;
    Ok(parts)
}

fn concat(
    args: &Pack,
    exclusions: &Exclusions<'_>,
    mut write: impl FnMut(Vec<Part>) -> Result<()>,
) -> Result<()> {
    let mut first: Option<Vec<(Column, bool)>> = None;
    let mut tables_of_text = Vec::new();
    for path in &args.inputs {
        let input = open(path)?;
        let is_text = Content::of(input.start()) == Content::Other;
        let is_mixed = if is_text { first.is_some() } else { !tables_of_text.is_empty() };
        ensure!(!is_mixed, "--concat cannot mix tables of text with files of arrays");
        if is_text {
            tables_of_text.push((input::name(path), input.into_region()?));
            continue;
        }
        let mut parts = load(path, input, args, exclusions)?;
        exclusions.check_all_met()?;
        let key = |part: &Part| part.table.columns.first().map(|column| column.path.clone());
        if let Some(first) = &first {
            parts.sort_by_key(|part| {
                first.iter().position(|(c, _)| Some(&c.path) == key(part).as_ref())
            });
        }
        let columns = parts.iter().flat_map(|part| {
            part.table.columns.iter().map(|column| (column.clone(), part.table.rows.is_some()))
        });
        let columns: Vec<_> = columns.collect();
        let first = first.get_or_insert_with(|| columns.clone());
        let describe = |columns: &[(Column, bool)]| {
            let each = columns.iter().map(|(column, has_rows)| {
                format!(
                    "{:?} {}{}",
                    column.name(),
                    column.type_in_words(),
                    if *has_rows { "" } else { " (0-d)" }
                )
            });
            each.collect::<Vec<_>>().join(", ")
        };
        let name = input::name(path);
        ensure!(
            *first == columns,
            "{name} has {}, and the first input {}",
            describe(&columns),
            describe(first)
        );
        write(parts)?;
    }
    if !tables_of_text.is_empty() {
        // Read as one, so that a column has one type in them all.
        let table = csv::read(tables_of_text, &args.csv, exclusions)?;
        exclusions.check_all_met()?;
        write(vec![Part::new("the input".into(), table)])?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<Input> {
    Input::open(path).with_context(|| input::name(path))
}

fn load(path: &Path, input: Input, args: &Pack, exclusions: &Exclusions<'_>) -> Result<Vec<Part>> {
    let name = input::name(path);
    let tables = || match Content::of(input.start()) {
        Content::Npy => Ok(vec![npy::read(input.into_sequence(), Vec::new(), exclusions)?]),
        Content::Npz => npz::read(input.into_region()?, exclusions),
        Content::Safetensors => safetensors::read(input.into_region()?, exclusions),
        Content::Payload => Ok(vec![payload::read(input)?]),
        Content::Stream | Content::TextStream => {
            bail!("it is a stream already; `batchwire unpack` reads it")
        }
        Content::Other => {
            Ok(vec![csv::read(vec![(name.clone(), input.into_region()?)], &args.csv, exclusions)?])
        }
    };
    let tables = tables().context(name.clone())?;
    Ok(tables.into_iter().map(|table| Part::new(name.clone(), table)).collect())
}

fn write(mut parts: Vec<Part>, rows: Option<usize>, writer: &mut Writer<Output>) -> Result<()> {
    ensure!(parts.iter().any(|part| !part.buffers.is_empty()), "the input has no field to pack");
    let bytes_left = |parts: &[Part], rows: usize| {
        let each =
            parts.iter().map(|part| part.row_bytes().saturating_mul(part.rows_left.min(rows)));
        each.fold(0usize, usize::saturating_add)
    };
    let total = bytes_left(&parts, usize::MAX);
    let mut progress = Progress::new("packing", total as u64);
    let has_scalars = parts.iter().any(|part| part.table.rows.is_none());
    for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
        let rows = match bytes_left(&parts, 1) {
            0 => usize::MAX,
            row_bytes => rows.unwrap_or((PACKET_BYTES / row_bytes).max(1)),
        };
        let (bytes, most) = (bytes_left(&parts, rows), Limits::DEFAULT.get(Limit::DecodedBytes));
        ensure!(
            bytes <= most,
            "a packet of {rows} rows has {bytes} bytes, over the limit of {most}"
        );
        for part in &mut parts {
            part.advance(rows).with_context(|| part.origin.clone())?;
        }
        let mut batch = Nested::None;
        for part in &parts {
            for (column, bytes) in part.table.columns.iter().zip(&part.buffers) {
                let array = part.view(column, bytes).with_context(|| part.origin.clone())?;
                insert(&mut batch, &column.path, array);
            }
        }
        match has_scalars && !is_first {
            true => writer.write_with_metadata(&batch, SCALARS_REPEAT)?,
            false => writer.write(&batch)?,
        }
        progress.reach(total.saturating_sub(bytes_left(&parts, usize::MAX)) as u64);
        if parts.iter().all(|part| part.rows_left == 0) {
            break;
        }
    }
    parts.iter_mut().try_for_each(|part| part.table.source.finish().context(part.origin.clone()))
}

/// Columns under one key come together, so only the last key can be met again.
fn insert<'a>(tree: &mut Nested<ArrayView<'a>>, path: &[String], array: ArrayView<'a>) {
    let Some((key, rest)) = path.split_first() else { return *tree = Nested::Leaf(array) };
    let mut items = match std::mem::replace(tree, Nested::None) {
        Nested::Dict(items) => items,
        _ => Vec::new(),
    };
    let is_open = |(last, child): &mut (String, _)| {
        last == key && !rest.is_empty() && matches!(child, Nested::Dict(_))
    };
    let mut item = items.pop_if(is_open).unwrap_or_else(|| (key.clone(), Nested::None));
    insert(&mut item.1, rest, array);
    items.push(item);
    *tree = Nested::Dict(items);
}

impl Part {
    fn new(origin: String, table: Table) -> Self {
        let buffers = vec![Vec::new(); table.columns.len()];
        Self { origin, rows_left: table.rows.unwrap_or(1), rows: 0, buffers, table }
    }

    fn row_bytes(&self) -> usize {
        self.table.columns.iter().map(Column::row_bytes).fold(0, usize::saturating_add)
    }

    /// Reads up to `rows` more. A 0-d array stays in its buffer.
    fn advance(&mut self, rows: usize) -> Result<()> {
        self.rows = rows.min(self.rows_left);
        self.rows_left -= self.rows;
        if self.rows == 0 && self.table.rows.is_none() {
            return Ok(());
        }
        for (column, buffer) in self.table.columns.iter().zip(&mut self.buffers) {
            formats::resize(buffer, column.row_bytes() * self.rows)?;
            if self.rows == 0 {
                buffer.shrink_to_fit();
            }
        }
        self.table.source.read(self.rows, &mut self.buffers)
    }

    fn view<'a>(&self, column: &Column, bytes: &'a [u8]) -> Result<ArrayView<'a>> {
        let rows = self.table.rows.map(|_| self.rows);
        let shape: Vec<usize> = rows.into_iter().chain(column.row_shape.iter().copied()).collect();
        let mut array = ArrayView::from_bytes(column.dtype, &shape, bytes)?;
        if rows.is_none() && self.rows == 0 && !shape.is_empty() {
            // An array within a 0-d record has rows of its own, which have all gone out.
            array = array.slice_rows(0..0)?;
        }
        Ok(column.time.map_or(Ok(array), |time| array.with_time(time))?)
    }
}
