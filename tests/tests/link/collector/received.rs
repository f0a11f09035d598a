//! A collector on the heap, and what a reader finds in its packets.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Producer, Sender};
use batchwire::packet::{Packet, Stamp};
use batchwire::schema::Schema;
use batchwire::{Batch, Filter, Limits};

pub fn start(
    options: CollectorOptions<'static>,
    queue_rows: usize,
) -> (Producer<'static>, Sender<'static>) {
    let collector = Collector::with_memory(vec![0; options.memory_bytes(queue_rows)]);
    Box::leak(Box::new(collector)).start(Box::leak(Box::new(options)), 1).unwrap()
}

pub const fn us(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

pub struct Received {
    pub len: usize,
    pub stamp: Stamp,
    pub has_schema: bool,
    pub indices: std::ops::Range<u64>,
    pub times: Vec<u64>,
    pub filters: Vec<Filter>,
    pub batch: Batch,
}

impl Received {
    pub fn parse(bytes: &[u8], schema: Schema<'_>) -> Self {
        let packet = Packet::parse_with_schema(bytes, schema, &Limits::DEFAULT).unwrap();
        let position = packet.position().unwrap();
        Self {
            len: bytes.len(),
            stamp: packet.stamp(),
            has_schema: Packet::parse(bytes, &Limits::DEFAULT).is_ok(),
            indices: position.first_index()..position.first_index() + packet.rows() as u64,
            times: position.times_us().into_iter().flatten().collect(),
            filters: packet.fields().map(|field| field.filter()).collect(),
            batch: batchwire::unpack(packet).unwrap(),
        }
    }
}

/// The next packet, if one is due.
pub fn next(sender: &mut Sender<'_>, schema: Schema<'_>, now_us: u64) -> Option<Received> {
    let bytes = sender.poll(us(now_us));
    let received = (!bytes.is_empty()).then(|| Received::parse(bytes, schema));
    sender.consume(usize::MAX);
    received
}

pub fn flushed(sender: &mut Sender<'_>, schema: Schema<'_>) -> Vec<Received> {
    sender.flush();
    let packets = std::iter::from_fn(|| next(sender, schema, 0)).take(10_000).collect();
    assert!(sender.is_idle());
    packets
}
