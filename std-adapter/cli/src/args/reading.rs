//! The options of every command that reads a stream.

use batchwire::adapter::Added;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(Args, Clone, Copy)]
pub struct Reading {
    /// Put late packets back in order, waiting for up to N later ones of their source
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub reorder_window: usize,
    /// Treat runs of zeros around packets as padding, like runs of 0xFF in a recording
    #[arg(long)]
    pub zero_padding: bool,
    /// Read a dump of a ring buffer, from its oldest packet to its newest
    #[arg(long)]
    pub ring: bool,
}

#[derive(Args)]
pub struct Additions {
    /// Add these columns; an unknown value is -1, or NaT for the wall clock
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = added_names())]
    pub add: Vec<Added>,
}

fn added_names() -> impl TypedValueParser<Value = Added> {
    PossibleValuesParser::new(Added::ALL.map(Added::name))
        .try_map(|name| Added::named(&name).ok_or("no column has that name"))
}
