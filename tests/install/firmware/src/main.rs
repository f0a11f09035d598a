//! Collects the numbers below 1000, and sends their packets to the debugger's standard output.

#![no_std]
#![no_main]

use core::time::Duration;

use batchwire_core::collector::{Collector, CollectorOptions};
use batchwire_core::schema::{FieldSpec, Schema};
use batchwire_core::{DType, Filter, schema};
use semihosting::io::Write;

const SCHEMA: Schema = schema![FieldSpec::new("count", DType::U16, &[])];
/// With no filter, the `lz4` program gives the numbers back.
const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 100).with_filter(Filter::None);

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut link = semihosting::io::stdout().unwrap();
    let mut collector = Collector::<[u8; OPTIONS.memory_bytes(100)]>::new();
    let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
    for count in 0..1000u16 {
        assert!(producer.push(&count).is_ok());
        let packet = sender.poll(Duration::ZERO);
        link.write_all(packet).unwrap();
        let sent = packet.len();
        sender.consume(sent);
    }
    semihosting::process::exit(0)
}
