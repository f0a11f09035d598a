//! The command line of `record`.

use clap::{Args, ValueHint::FilePath};

use super::Destination;
use crate::limits::Limits;

/// Records a serial port or standard input, until Ctrl-C
#[derive(Args)]
#[command(after_help = "\
Examples:
  batchwire record /dev/ttyUSB0 --baud 921600 -o run.bwire
  ./simulator | batchwire record - --append -o run.bwire")]
pub struct Record {
    /// A serial port, or - for standard input
    #[arg(value_hint = FilePath)]
    pub port: String,
    #[command(flatten)]
    pub output: Destination,
    /// The port's speed, with 8 data bits, no parity and 1 stop bit
    #[arg(long, value_name = "N", default_value_t = 115_200)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub baud: u32,
    /// Add to the end of the output if it exists
    #[arg(long, conflicts_with = "force")]
    pub append: bool,
    #[command(flatten)]
    pub limits: Limits,
}
