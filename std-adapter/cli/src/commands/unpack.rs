//! `batchwire unpack`.

use std::iter::zip;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use batchwire::adapter::{Group, Step};
use batchwire::stream::Mode;
use clap::ValueEnum;

use crate::args::{Format, Unpack};
use crate::exit::Failure::Misuse;
use crate::formats::{csv, npy, npz, payload, safetensors};
use crate::output::{self, Output};
use crate::range::Range;
use crate::selection::Selection;
use crate::survey::Survey;
use crate::terminal;

/// The output files are all open at once, and macOS allows a process 256.
const MAX_FILES: usize = 200;

pub fn run(args: &Unpack) -> Result<()> {
    let path = &args.output.path;
    let by_extension = || Format::from_str(path.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(by_extension).ok_or(Misuse(
        "the output needs --format, or a name that ends in .npy, .npz, .safetensors, .csv, .tsv or .b64",
    ))?;
    let is_table = matches!(format, Format::Csv | Format::Tsv);
    ensure!(is_table || !args.scaled, Misuse("--scaled is for .csv and .tsv"));
    ensure!(is_table || !args.verbatim, Misuse("--verbatim is for .csv and .tsv"));
    let is_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    ensure!(
        !args.all_sources || path != Path::new("-") && path.file_stem().is_some() && !is_folder,
        Misuse("--all-sources writes a file for each source, so -o must be a file's name")
    );
    if matches!(format, Format::Npy | Format::Npz | Format::Safetensors) {
        output::check_binary(path)?;
    }
    let range = Range::new(&args.bounds)?;
    let create = |path: &PathBuf| Output::create(path, args.output.force);
    // Open a single output first, so that it can fail before the slow work.
    let mut outputs = Vec::from_iter((!args.all_sources).then(|| create(path)).transpose()?);
    let mode = if args.salvage { Mode::Salvage } else { Mode::Strict };
    let survey = Survey::of(&args.input, mode, args.reading, &args.limits)?;
    survey.report_losses();
    let Survey { stream, index, .. } = &survey;
    let (mut selections, mut paths) = (Vec::new(), Vec::new());
    if args.all_sources {
        selections = Selection::of_each_source(stream, index, &args.choice)?;
        let count = selections.len();
        ensure!(count <= MAX_FILES, "{count} files are over {MAX_FILES}; choose with --source");
        paths.extend(selections.iter().map(|it| path_for(it.group(), &index.groups, path)));
        outputs = paths.iter().map(create).collect::<Result<_>>()?;
    } else {
        selections.push(Selection::new(stream, index, &args.choice)?);
    }
    // With several selections, an error names the one that failed.
    let about = |selection: &Selection<'_>, result: Result<()>| match args.all_sources {
        true => result.with_context(|| selection.name()),
        false => result,
    };
    for selection in &mut selections {
        let added = selection.add_columns(args.stamps, &args.additions.add);
        about(selection, added.and_then(|()| check_field_count(selection, format)))?;
    }
    range.apply(&mut selections)?;
    if is_table {
        let delimiter = if matches!(format, Format::Csv) { b',' } else { b'\t' };
        let style = csv::TableStyle { delimiter, scales: args.scaled, is_verbatim: args.verbatim };
        let mut tables = Vec::new();
        for (selection, output) in zip(&selections, &mut outputs) {
            let table = csv::TableWriter::start(selection, style, output);
            about(selection, table.map(|table| tables.push(table)))?;
        }
        Selection::read_all(&Vec::from_iter(&selections), |at, step| match step {
            Step::Packet(mut packet) => tables[at].add(&mut packet),
            Step::Notice(_) => Ok(()),
        })?;
    } else {
        if selections.len() > 1 {
            Selection::decode_all(&mut selections)?;
        }
        for (selection, output) in zip(&selections, &mut outputs) {
            let written = match format {
                Format::Npy => npy::write(selection, output),
                Format::Npz => npz::write(selection, output),
                Format::Safetensors => safetensors::write(selection, output),
                _ => payload::write(selection, output),
            };
            about(selection, written)?;
        }
    }
    Output::commit_all(outputs)?;
    for (selection, path) in zip(&selections, paths) {
        terminal::say(format_args!("{path:?}: {} rows of {}", selection.rows(), selection.name()));
    }
    Ok(())
}

fn check_field_count(selection: &Selection<'_>, format: Format) -> Result<()> {
    let names: Vec<String> = selection.fields.iter().map(|field| field.column.name()).collect();
    ensure!(
        names.len() == 1 || !matches!(format, Format::Npy | Format::B64),
        "this format holds one field, and there are {names:?}; choose with --fields, or use .npz"
    );
    Ok(())
}

/// `run.csv` becomes `run.imu.csv`, or `run.7.csv` if the source has no name that is both safe and
/// unique.
///
/// It depends on `all` the file's groups, and so not on which are chosen.
fn path_for(group: &Group, all: &[Group], given: &Path) -> PathBuf {
    let is_safe = |name: &&str| {
        name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    // Some file systems ignore case.
    let is_own = |name: &&str| {
        let others = all.iter().filter(|other| other.source != group.source);
        !others.flat_map(|other| &other.source_name).any(|it| it.eq_ignore_ascii_case(name))
    };
    let name = group.source_name.as_deref().filter(is_safe).filter(is_own);
    let mut file = given.file_stem().unwrap_or_default().to_owned();
    file.push(format!(".{}", name.map_or(group.source.to_string(), Into::into)));
    if all.iter().any(|other| other.source == group.source && other.hash != group.hash) {
        file.push(format!(".{:08x}", group.hash));
    }
    if let Some(extension) = given.extension() {
        file.extend([".".as_ref(), extension]);
    }
    given.with_file_name(file)
}
