//! The command line of `record`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use clap::{Args, ValueHint::FilePath};

use super::Destination;
use crate::limits::Limits;

/// Records serial ports, UDP, TCP, a FIFO or standard input, until Ctrl-C
#[derive(Args)]
#[command(after_help = "\
Examples:
  batchwire record /dev/ttyUSB0 --baud 921600 --watch -o run.bwire
  batchwire record udp://:9000 -o run.bwire                    # from this machine only
  batchwire record tcp://0.0.0.0:9000 -o run.bwire             # from the network
  batchwire record /dev/ttyACM0 /dev/ttyACM1 --arrivals -o run.bwire
  ./simulator | batchwire record - --append -o run.bwire")]
pub struct Record {
    /// A serial port, a FIFO, - for standard input, or udp://[HOST]:PORT or tcp://[HOST]:PORT to
    /// listen on. HOST defaults to loopback
    #[arg(value_name = "PORT", required = true, value_hint = FilePath, value_parser = parse_link)]
    pub links: Vec<LinkName>,
    #[command(flatten)]
    pub output: Destination,
    /// A serial port's speed, with 8 data bits, no parity and 1 stop bit
    #[arg(long, value_name = "N", default_value_t = 115_200)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub baud: u32,
    /// Add to the end of the output if it exists
    #[arg(long, conflicts_with = "force")]
    pub append: bool,
    /// Record when each packet arrived, so that boards' clocks can be lined up
    #[arg(long)]
    pub arrivals: bool,
    /// Show the latest values of each channel
    #[arg(long)]
    pub watch: bool,
    /// When a FIFO's writer closes it, wait for the next one
    #[arg(long)]
    pub reopen: bool,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LinkName {
    Stdin,
    /// A serial port or a FIFO.
    Path(String),
    Udp(SocketAddr),
    Tcp(SocketAddr),
}

impl fmt::Display for LinkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::Path(path) => write!(f, "{path:?}"),
            Self::Udp(address) => write!(f, "udp://{address}"),
            Self::Tcp(address) => write!(f, "tcp://{address}"),
        }
    }
}

fn parse_link(text: &str) -> Result<LinkName, String> {
    let Some((scheme, address)) = text.split_once("://") else {
        return Ok(if text == "-" { LinkName::Stdin } else { LinkName::Path(text.into()) });
    };
    match &*scheme.to_ascii_lowercase() {
        "udp" => parse_address(address).map(LinkName::Udp),
        "tcp" => parse_address(address).map(LinkName::Tcp),
        _ => Err("record listens on udp:// and tcp://; pipe anything else to `record -`".into()),
    }
}

/// Host names are not resolved, since one might resolve to an address that the user did not mean to
/// expose.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.strip_suffix('/').unwrap_or(text);
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port = port.parse().map_err(|_| "it must end in a port from 0 to 65535, as in :9000")?;
    if matches!(host, "" | "localhost") {
        return Ok(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    }
    match text.parse::<SocketAddr>() {
        Ok(address) if !address.ip().is_multicast() => Ok(address),
        Ok(_) => Err("record does not join multicast groups".into()),
        Err(_) => Err(format!(
            "record listens, so {host:?} must be an IP address of this machine, \
             or 0.0.0.0 or [::] for all of them"
        )),
    }
}
