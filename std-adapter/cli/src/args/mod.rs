//! The command line.

mod range;
mod reading;
mod record;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use batchwire::adapter::FILTER_NAMES;
use batchwire::{Filter, Level, Release};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint::FilePath};

use crate::limits::Limits;
pub use range::Bounds;
pub use reading::{Additions, Reading};
pub use record::{LinkName, Record};

/// Packs, records, inspects and converts streams of training samples.
#[derive(Parser)]
#[command(
    name = "batchwire",
    version,
    after_help = "\
Examples:
  batchwire pack log.csv -o log.bwire
  batchwire record /dev/ttyACM0 -o run.bwire
  batchwire unpack run.bwire --salvage -o run.npz

A file named - is standard input or output.

Exit codes:
  0    done; any losses are reported on standard error
  1    failed
  2    the command line is wrong
  3    the stream is damaged, and --salvage was not given
  130  interrupted"
)]
pub struct Program {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Packs .npy, .npz, .safetensors, CSV, TSV or an RLlib payload into a stream
    #[command(after_help = "\
Examples:
  batchwire pack obs.npy action.npy -o run.bwire      # two fields, obs and action
  batchwire pack --concat day*.csv -o month.bwire     # one file after another
  batchwire pack log.csv --exclude comment --date-order dmy -o log.bwire")]
    Pack(Pack),
    /// Writes a stream or an RLlib payload as .npy, .npz, .safetensors, .csv, .tsv or .b64
    #[command(after_help = "\
Examples:
  batchwire unpack run.bwire -o run.npz
  batchwire unpack run.bwire --fields obs -o obs.npy
  batchwire unpack run.bwire --rows 100:200 -o part.npz
  batchwire unpack robot.bwire --all-sources --start 1.5s --stop 2min -o robot.csv
  batchwire unpack link.bwire --salvage --source 7 --stamps --format csv -o -
  batchwire unpack udp.bwire --reorder-window 8 --add row_index,row_time_us -o imu.csv
  batchwire unpack flash.bin --ring -o run.npz")]
    Unpack(Unpack),
    Record(Record),
    /// Shows a stream's sources, schemas, rows, ratios, gaps and damage
    #[command(after_help = "\
Examples:
  batchwire inspect run.bwire
  batchwire inspect run.bwire --json | jq .incidents")]
    Inspect(Inspect),
    /// Prints the count, NaNs, sum, mean, min and max of each field and channel
    #[command(after_help = "\
Examples:
  batchwire stats run.bwire --plot run.svg
  batchwire stats run.bwire --fields reward --window 100 --json
  batchwire stats log.bwire --start 2024-03-14 --stop 2024-03-15")]
    Stats(Stats),
    /// Prints a shell's completion script
    #[command(after_help = "Examples:\n  source <(batchwire completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Pack {
    /// The input files; each one's format is detected from its content
    #[arg(value_name = "IN", required = true, value_hint = FilePath)]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub output: Destination,
    /// Rows in each packet [default: as many as make 4 MiB]
    #[arg(long, value_name = "N")]
    pub rows: Option<NonZeroUsize>,
    /// The compression filter for every field
    #[arg(long, default_value = "auto", value_parser = one_of(FILTER_NAMES))]
    pub filter: Filter,
    /// The compression level: small is for disks and slow links, and firmware cannot read it
    #[arg(long, default_value = "fast", value_parser = one_of(Level::NAMES))]
    pub level: Level,
    /// Write only what this earlier release can read
    #[arg(long, value_name = "RELEASE", value_parser = one_of(Release::NAMES))]
    pub readable_by: Option<Release>,
    /// Concatenate the files' rows, instead of making each file a separate field
    #[arg(long)]
    pub concat: bool,
    /// Leave out this column or array; may be repeated
    #[arg(long, value_name = "NAME")]
    pub exclude: Vec<String>,
    #[command(flatten, next_help_heading = "CSV, if the file is ambiguous")]
    pub csv: Csv,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
pub struct Csv {
    /// The character between cells
    #[arg(long)]
    pub delimiter: Option<Delimiter>,
    /// The decimal separator; the other one is taken as the thousands separator
    #[arg(long)]
    pub decimal: Option<Decimal>,
    /// The order of day, month and year in dates such as 01/02/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The line that names the columns, counted from 1; 0 if none does
    #[arg(long, value_name = "N")]
    pub header_line: Option<u64>,
    /// What to do with a last line that has no newline, and may be truncated
    #[arg(long, value_name = "ACTION")]
    pub last_line: Option<LastLine>,
    /// Allow numbers with more digits than an f64 holds to be rounded
    #[arg(long)]
    pub round: bool,
    /// Keep each cell of this column as a label, even if it looks like a number; may be repeated
    #[arg(long, value_name = "NAME")]
    pub labels: Vec<String>,
}

#[derive(Args)]
pub struct Unpack {
    /// A stream or an RLlib payload
    #[arg(value_name = "IN", value_hint = FilePath)]
    pub input: PathBuf,
    #[command(flatten)]
    pub output: Destination,
    /// The output format [default: from the output's extension]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write every good row of a damaged stream, and report the losses
    #[arg(long)]
    pub salvage: bool,
    #[command(flatten)]
    pub choice: Choice,
    /// Write a file for each source, all in one pass: run.csv becomes run.imu.csv, run.7.csv and so on
    #[arg(long)]
    pub all_sources: bool,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Add each row's source, boot id, sequence number and device time as columns
    #[arg(long)]
    pub stamps: bool,
    /// Apply each field's scale and offset, in CSV or TSV
    #[arg(long)]
    pub scaled: bool,
    /// In a table, write names and labels as they are, even those that a spreadsheet would run as formulas
    #[arg(long)]
    pub verbatim: bool,
    #[command(flatten)]
    pub additions: Additions,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
pub struct Inspect {
    /// A stream or an RLlib payload
    #[arg(value_name = "IN", value_hint = FilePath)]
    pub input: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
pub struct Stats {
    /// A stream or an RLlib payload
    #[arg(value_name = "IN", value_hint = FilePath)]
    pub input: PathBuf,
    /// Use only the last N rows of each field
    #[arg(long, value_name = "N")]
    pub window: Option<NonZeroU64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Plot the channels over time, with losses marked
    #[arg(long, value_name = "OUT.svg", value_hint = FilePath)]
    pub plot: Option<PathBuf>,
    /// Replace the plot if it exists
    #[arg(long, requires = "plot")]
    pub force: bool,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub bounds: Bounds,
    #[command(flatten)]
    pub additions: Additions,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
pub struct Destination {
    /// The file to write, or - for standard output
    #[arg(short = 'o', long = "output", value_name = "OUT", value_hint = FilePath)]
    pub path: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Choice {
    /// Only these fields, in this order
    #[arg(long, value_name = "A,B")]
    pub fields: Vec<String>,
    /// Only the packets of these sources
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    pub source: Vec<u32>,
    /// Only the packets of this schema, by the hash that inspect shows
    #[arg(long, value_name = "HASH", value_parser = |text: &str| u32::from_str_radix(text, 16))]
    pub schema: Option<u32>,
}

/// Parses a name to the value that it has in `table`.
fn one_of<T: Copy + Send + Sync>(table: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(table.iter().map(|&(name, _)| name)).try_map(|name| {
        let found = table.iter().find(|(known, _)| *known == name);
        found.map(|&(_, value)| value).ok_or("nothing has that name")
    })
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Csv,
    Tsv,
    B64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[repr(u8)]
pub enum Delimiter {
    #[value(alias = "\t")]
    Tab = b'\t',
    #[value(alias = ";")]
    Semicolon = b';',
    #[value(alias = "|")]
    Bar = b'|',
    #[value(alias = ",")]
    Comma = b',',
    #[value(alias = " ")]
    Space = b' ',
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LastLine {
    Keep,
    Drop,
}
