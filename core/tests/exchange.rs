//! Packets that are written on one kind of machine and read on the others.
//!
//! Where `BATCHWIRE_EXCHANGE` names a folder, this machine leaves its packets there and reads all
//! that it finds. Otherwise it reads only its own.

use std::time::Duration;

use batchwire_core::collector::{Collector, CollectorOptions};
use batchwire_core::packet::Draft;
use batchwire_core::schema::{FieldSpec, SchemaBuilder};
use batchwire_core::stream::{Buffers, Reader};
use batchwire_core::{ArrayView, Batch, BatchView, DType, Filter, Limits};

const SHAPE: [usize; 3] = [40, 7, 9];
const FILTERS: [Filter; 5] =
    [Filter::Auto, Filter::None, Filter::Delta, Filter::Sensor, Filter::Image];

/// Numbers that suit each of the encoders in turn, with a different value in each of their bytes.
const PATTERNS: [fn(u64) -> u64; 4] = [
    |at| 0x0102_0304_0506_0708 * (at % 63 / 5) + u64::from(at % 311 == 0),
    |at| 0x1122_3344_5566_7788 + at / 63 * (at % 5) + at * at % 3,
    |at| (at % 101).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17),
    |at| (at * at).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29),
];

/// Every dtype with every pattern, in this machine's byte order.
fn arrays() -> impl Iterator<Item = (DType, Vec<u8>)> {
    DType::ALL.iter().flat_map(|&dtype| {
        let low_bytes =
            if cfg!(target_endian = "big") { 8 - dtype.size()..8 } else { 0..dtype.size() };
        PATTERNS.map(|pattern| {
            let elements = (0..SHAPE.iter().product::<usize>() as u64).map(pattern);
            (
                dtype,
                elements
                    .flat_map(|value| value.to_ne_bytes()[low_bytes.clone()].to_vec())
                    .collect(),
            )
        })
    })
}

/// Each array as a packet with each filter, and then as a collector's.
fn write() -> Vec<u8> {
    let (mut stream, mut output) = (Vec::new(), vec![0; 1 << 16]);
    for (boot, (dtype, bytes)) in (0..).zip(arrays()) {
        let mut buffer = [0; 32];
        let mut builder = SchemaBuilder::new(&mut buffer);
        builder.push(FieldSpec::new("x", dtype, &SHAPE[1..]));
        let schema = builder.finish(&Limits::DEFAULT).unwrap();
        let array = [ArrayView::from_bytes(dtype, &SHAPE, &bytes).unwrap()];
        for filter in FILTERS {
            let draft = Draft::new(BatchView::new(schema, &array).unwrap());
            let len = draft.with_filters(&|_| filter).write(&mut output).unwrap();
            stream.extend(&output[..len]);
        }
        let (options, mut collector) =
            (CollectorOptions::new(schema, SHAPE[0] as u16), Collector::with_memory(&mut output));
        let (mut producer, mut sender) = collector.start(&options, boot).unwrap();
        bytes.chunks(options.row_bytes()).for_each(|row| producer.push_bytes(row).unwrap());
        stream.extend(sender.poll(Duration::ZERO));
    }
    stream
}

fn check(mut stream: &[u8], writer: &str) {
    let (mut memory, mut storage) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut reader = Reader::new(Buffers::split(&mut memory, 1 << 15, 1, 32).unwrap());
    let mut batch = Batch::new(&mut storage[..]);
    for (dtype, bytes) in arrays() {
        for _ in 0..=FILTERS.len() {
            batch.unpack(reader.read(&mut stream).unwrap().unwrap()).unwrap();
            let expected = ArrayView::from_bytes(dtype, &SHAPE, &bytes).unwrap();
            assert_eq!(batch.view().array("x").unwrap(), expected, "from {writer}");
        }
    }
    assert!(reader.read(&mut stream).unwrap().is_none());
}

#[test]
fn packets_from_every_machine_hold_the_same_values() {
    let own = write();
    let Some(folder) = std::env::var_os("BATCHWIRE_EXCHANGE") else {
        return check(&own, "this machine");
    };
    std::fs::write(std::path::Path::new(&folder).join(std::env::consts::ARCH), own).unwrap();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let writer = entry.file_name().into_string().unwrap();
        check(&std::fs::read(entry.path()).unwrap(), &writer);
        println!("{} read the packets of {writer}", std::env::consts::ARCH);
    }
}
