//! The CLI's modules, compiled as they are, and the ways in which the targets call them.

#![allow(clippy::len_without_is_empty, reason = "they were not written to be exported")]

#[path = "../../../std-adapter/cli/src/args/mod.rs"]
pub mod args;
#[path = "../../../std-adapter/cli/src/exit.rs"]
pub mod exit;
#[path = "../../../std-adapter/cli/src/formats/mod.rs"]
pub mod formats;
#[path = "../../../std-adapter/cli/src/input.rs"]
pub mod input;
#[path = "../../../std-adapter/cli/src/commands/inspect.rs"]
pub mod inspect;
#[path = "../../../std-adapter/cli/src/limits.rs"]
pub mod limits;
#[path = "../../../std-adapter/cli/src/output.rs"]
pub mod output;
#[path = "../../../std-adapter/cli/src/commands/pack.rs"]
pub mod pack;
#[path = "../../../std-adapter/cli/src/packing.rs"]
pub mod packing;
#[path = "../../../std-adapter/cli/src/range.rs"]
pub mod range;
#[path = "../../../std-adapter/cli/src/selection.rs"]
pub mod selection;
#[path = "../../../std-adapter/cli/src/commands/record/senders.rs"]
pub mod senders;
#[path = "../../../std-adapter/cli/src/spill.rs"]
pub mod spill;
#[path = "../../../std-adapter/cli/src/stream.rs"]
pub mod stream;
#[path = "../../../std-adapter/cli/src/survey.rs"]
pub mod survey;
#[path = "../../../std-adapter/cli/src/terminal.rs"]
pub mod terminal;
#[path = "../../../std-adapter/cli/src/commands/record/text.rs"]
pub mod text;
#[path = "../../../std-adapter/cli/src/commands/unpack.rs"]
pub mod unpack;
#[path = "../../../std-adapter/cli/src/commands/record/watch.rs"]
pub mod watch;

/// Stands for the ports and sockets of `record`.
pub mod link {
    pub type SenderId = u8;
}

use std::fs;
use std::io::Write;

pub use anyhow::Result;
use clap::Parser;
pub use clap::ValueEnum;

use args::{Command, Program};
use formats::{Column, Table};
use input::Region;

/// More would make an input slow.
pub const MAX_BYTES: usize = 1 << 16;

/// Every column with its bytes.
pub type Contents = Vec<(Column, Vec<u8>)>;

/// A scratch file of these bytes.
pub fn region(bytes: &[u8]) -> Region {
    let mut file = input::scratch_file().unwrap();
    file.write_all(bytes).unwrap();
    Region::whole(file).unwrap()
}

/// Reads `tables` to their ends, or returns `None` if one has over [`MAX_BYTES`].
pub fn contents(tables: impl IntoIterator<Item = Table>) -> Result<Option<Contents>> {
    let mut all = Vec::new();
    for mut table in tables {
        let rows = table.rows.unwrap_or(1);
        let records = rows.saturating_mul(table.records_in_row);
        if records.saturating_mul(table.record_bytes.max(1)) > MAX_BYTES {
            return Ok(None);
        }
        let columns = table.columns.iter();
        let mut buffers = Vec::from_iter(columns.map(|column| vec![0; rows * column.row_bytes()]));
        table.source.read(records, &mut buffers)?;
        table.source.finish()?;
        all.extend(table.columns.into_iter().zip(buffers));
    }
    Ok(Some(all))
}

/// Parses a command line, without the CLI's name.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Command {
    Program::try_parse_from([""].into_iter().chain(words)).unwrap().command
}

/// Runs `pack`, `unpack` or `inspect` on `file`, and returns the file that it writes, if any.
pub fn run(line: &str, file: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    fs::write(&input, file).unwrap();
    let paths = [input.to_str().unwrap(), "-o", output.to_str().unwrap()];
    let paths = if line.starts_with("inspect") { &paths[..1] } else { &paths };
    match command(line.split_whitespace().chain(paths.iter().copied())) {
        Command::Pack(args) => pack::run(&args),
        Command::Unpack(args) => unpack::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        _ => unreachable!(),
    }?;
    Ok(fs::read(output).unwrap_or_default())
}

/// Unless `pack` or `unpack` refuses `file`, the file that they make of it has the same arrays.
pub fn check_round_trip(file: &[u8], format: &str, read: fn(&[u8]) -> Option<Contents>) {
    let arrays = |file| {
        let arrays = read(file).unwrap().into_iter();
        let mut arrays = Vec::from_iter(arrays.map(|(column, bytes)| (column.dtype.name(), bytes)));
        arrays.sort();
        arrays
    };
    let unpack = |stream: Vec<u8>| run(&format!("unpack --format {format}"), &stream);
    if let Ok(written) = run("pack", file).and_then(unpack) {
        assert_eq!(arrays(&written), arrays(file));
    }
}
