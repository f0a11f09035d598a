//! `batchwire unpack`.

use anyhow::{Result, ensure};
use batchwire::stream::Mode;
use clap::ValueEnum;

use crate::args::{Format, Unpack};
use crate::exit::Failure::Misuse;
use crate::formats::{csv, npy, npz, payload, safetensors};
use crate::output::{self, Output};
use crate::selection::Selection;
use crate::survey::Survey;

pub fn run(args: &Unpack) -> Result<()> {
    let path = &args.output.path;
    let by_extension = || Format::from_str(path.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(by_extension).ok_or(Misuse(
        "the output needs --format, or a name that ends in .npy, .npz, .safetensors, .csv, .tsv or .b64",
    ))?;
    let is_table = matches!(format, Format::Csv | Format::Tsv);
    ensure!(is_table || !args.scaled, Misuse("--scaled is for .csv and .tsv"));
    if matches!(format, Format::Npy | Format::Npz | Format::Safetensors) {
        output::check_binary(path)?;
    }
    let mut output = Output::create(path, args.output.force)?;
    let mode = if args.salvage { Mode::Salvage } else { Mode::Strict };
    let survey = Survey::of(&args.input, mode, args.reading, &args.limits)?;
    survey.report_losses();
    let mut selection = Selection::new(&survey.stream, &survey.index, &args.choice)?;
    selection.add_columns(args.stamps, &args.additions.add)?;
    if matches!(format, Format::Npy | Format::B64) {
        let names: Vec<String> = selection.fields.iter().map(|field| field.column.name()).collect();
        ensure!(
            names.len() == 1,
            "this format holds one field, and there are {names:?}; choose with --fields, or use .npz"
        );
    }
    match format {
        Format::Npy => npy::write(&selection, &mut output),
        Format::Npz => npz::write(&selection, &mut output),
        Format::Safetensors => safetensors::write(&selection, &mut output),
        Format::Csv => csv::write(&selection, b',', args.scaled, &mut output),
        Format::Tsv => csv::write(&selection, b'\t', args.scaled, &mut output),
        Format::B64 => payload::write(&selection, &mut output),
    }?;
    output.commit()
}
