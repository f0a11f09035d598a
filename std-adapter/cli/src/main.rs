//! The `batchwire` CLI. `docs/cli.md` is its manual.

mod allocator;
mod args;
mod commands;
mod exit;
mod formats;
mod input;
mod limits;
mod output;
mod packing;
mod range;
mod selection;
mod signals;
mod spill;
mod stream;
mod survey;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use args::{Command, Program};

fn main() -> ExitCode {
    let Err(error) = run(Program::parse().command) else { return ExitCode::SUCCESS };
    if output::reader_has_left() {
        // A broken pipe, as after `| head`, means that the reader has all that it wants.
        return ExitCode::SUCCESS;
    }
    let remedy = limits::remedy(&error).map_or(String::new(), |remedy| format!("; {remedy}"));
    terminal::say(format_args!("error: {error:#}{remedy}"));
    ExitCode::from(exit::code_for(&error))
}

fn run(command: Command) -> Result<()> {
    if !matches!(command, Command::Record(_)) {
        signals::on_stop(|| output::abandon_and_exit(exit::INTERRUPTED, || ()))?;
    }
    match command {
        Command::Pack(args) => commands::pack::run(&args),
        Command::Unpack(args) => commands::unpack::run(&args),
        Command::Record(args) => commands::record::run(&args),
        Command::Inspect(args) => commands::inspect::run(&args),
        Command::Stats(args) => commands::stats::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Program::command(), "batchwire", &mut script);
            Ok(output::Stdout(io::stdout()).write_all(&script)?)
        }
    }
}
