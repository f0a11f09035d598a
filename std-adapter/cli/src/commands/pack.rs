//! `batchwire pack`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use batchwire::adapter::flatten;
use batchwire::stream::Writer;
use batchwire::{ErrorKind, Limit, Packer};

use crate::args::Pack;
use crate::exit::Failure::Misuse;
use crate::formats::{Column, Content, Exclusions, csv, npy, npz, payload, safetensors};
use crate::input::{self, Input};
use crate::output::{self, Output};
use crate::packing::{self, Part};
use crate::terminal;

pub fn run(args: &Pack) -> Result<()> {
    let from_stdin = args.inputs.iter().filter(|path| *path == Path::new("-")).count();
    ensure!(from_stdin <= 1, Misuse("standard input can be read only once"));
    let packer = packer(args)?;
    output::check_binary(&args.output.path)?;
    let output = Output::create(&args.output.path, args.output.force)?;
    let mut writer = Writer::whole(output)?.with_packer(packer);
    let exclusions = Exclusions::new(&args.exclude);
    let mut is_first = true;
    let mut write = |mut parts: Vec<Part>| {
        // An array with no rows must still have the schema of those that follow it.
        let counts = |part: &&mut Part| args.concat || part.rows != Some(0);
        flatten(parts.iter_mut().filter(counts), args.limits.packet_bytes());
        if std::mem::take(&mut is_first) {
            note_flattened(&parts, args);
        }
        packing::write(parts, args.rows.map(Into::into), &args.limits, &mut writer)
    };
    if args.concat {
        concat(args, &exclusions, write)?;
    } else {
        write(side_by_side(args, &exclusions)?)?;
    }
    writer.finish()?.commit()
}

fn packer(args: &Pack) -> Result<Packer> {
    let mut packer = Packer::new().with_filter(args.filter).with_level(args.level);
    if let Some(release) = args.readable_by {
        packer = packer.with_readable_by(release);
    }
    if let Err(ErrorKind::InvalidArgument(why)) = packer.check().map_err(|error| error.kind()) {
        bail!(Misuse(why));
    }
    Ok(packer.with_limits(args.limits.all()))
}

fn note_flattened(parts: &[Part], args: &Pack) {
    let columns = parts.iter().filter(|part| part.is_flattened).flat_map(|part| &part.columns);
    let names: Vec<String> = columns.map(Column::name).collect();
    if !names.is_empty() {
        terminal::say(format_args!(
            "note: one row is over {}, so {names:?} is stored flattened. `batchwire unpack` gives \
             its shape back, and other readers get a dict; see --packet-limit",
            args.limits.on_a_packet()
        ));
    }
}

fn side_by_side(args: &Pack, exclusions: &Exclusions<'_>) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for path in &args.inputs {
        for mut part in load(path, open(path)?, args, exclusions)? {
            if let ([column], 2..) = (&mut part.columns[..], args.inputs.len())
                && column.path.is_empty()
            {
                let stem = path.file_stem().filter(|stem| *stem != "-");
                column.path.push(stem.map_or(column.name(), |stem| stem.to_string_lossy().into()));
            }
            for key in part.columns.iter().filter_map(|column| column.path.first()) {
                let has_key =
                    |other: &&Part| other.columns.iter().any(|c| c.path.first() == Some(key));
                if let Some(other) = parts.iter().find(has_key) {
                    let (first, second) = (&other.source.name, &part.source.name);
                    bail!(
                        "{first} and {second} both give a field {key:?}; --concat puts one file's rows after another's"
                    );
                }
            }
            parts.push(part);
            let checked = args.limits.all().check(Limit::Fields, parts.len() as u64);
            checked.map_err(batchwire::Error::from).context("side by side, with no --concat")?;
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
        let is_text = Content::of(&input.start) == Content::Other;
        let is_mixed = if is_text { first.is_some() } else { !tables_of_text.is_empty() };
        ensure!(!is_mixed, "--concat cannot mix tables of text with files of arrays");
        if is_text {
            tables_of_text.push((input::name(path), input.bytes.into_region()?));
            continue;
        }
        let mut parts = load(path, input, args, exclusions)?;
        exclusions.check_all_met()?;
        let key = |part: &Part| part.columns.first().map(|column| column.path.clone());
        if let Some(first) = &first {
            parts.sort_by_key(|part| {
                first.iter().position(|(c, _)| Some(&c.path) == key(part).as_ref())
            });
        }
        let columns = parts.iter().flat_map(|part| {
            part.columns.iter().map(|column| (column.clone(), part.rows.is_some()))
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
        // Read the files as one table, so that a column has the same type in all of them.
        let table = csv::read(tables_of_text, &args.csv, exclusions, &args.limits.all())?;
        exclusions.check_all_met()?;
        write(vec![packing::part("the input".into(), table)])?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<Input> {
    Input::open(path).with_context(|| input::name(path))
}

fn load(path: &Path, input: Input, args: &Pack, exclusions: &Exclusions<'_>) -> Result<Vec<Part>> {
    let name = input::name(path);
    let tables = || match Content::of(&input.start) {
        Content::Npy => Ok(vec![npy::read(input.bytes, Vec::new(), exclusions)?]),
        Content::Npz => npz::read(input.bytes.into_region()?, exclusions, &args.limits.all()),
        Content::Safetensors => safetensors::read(input.bytes.into_region()?, exclusions),
        Content::Payload => Ok(vec![payload::read(input.bytes)?]),
        Content::Stream | Content::TextStream => {
            bail!("it is a stream already; `batchwire unpack` reads it")
        }
        Content::Other => Ok(vec![csv::read(
            vec![(name.clone(), input.bytes.into_region()?)],
            &args.csv,
            exclusions,
            &args.limits.all(),
        )?]),
    };
    let tables = tables().context(name.clone())?;
    Ok(tables.into_iter().map(|table| packing::part(name.clone(), table)).collect())
}
