//! A collector's packets beside other codecs, and its costs on a Cortex-M4:
//! `sensors SENSORS_FOLDER MEASURE_ELF BASELINE_ELF`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Producer, Sender};
use batchwire::packet::Packet;
use batchwire::schema::{FieldSpec, Schema};
use batchwire::{Array, ArrayView, Batch, DType, Limits, schema};
use batchwire_benches::contest::{Codec, measure};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::{data, peers};

const ROWS: u16 = 256;
const IMU: Schema = schema![FieldSpec::new("imu", DType::I16, &[6])];
const ECG: Schema = schema![FieldSpec::new("ecg", DType::I16, &[])];

/// A collector's packets as they go on the link, the schema in every 16th, read on the desktop.
struct Collected {
    schema: Schema<'static>,
    producer: Producer<'static>,
    sender: Sender<'static>,
    batch: Batch,
}

impl Collected {
    fn new(schema: Schema<'static>) -> Self {
        let options = Box::leak(Box::new(CollectorOptions::new(schema, ROWS)));
        let collector =
            Box::leak(Box::new(Collector::with_memory(vec![0; options.memory_bytes(ROWS.into())])));
        let (producer, sender) = collector.start(options, 1).expect("sound settings");
        Self { schema, producer, sender, batch: Batch::new() }
    }
}

impl Codec for Collected {
    fn name(&self) -> &'static str {
        "batchwire"
    }

    fn encode(&mut self, part: ArrayView<'_>) -> &[u8] {
        self.sender.consume(usize::MAX);
        for row in part.bytes().chunks(part.bytes().len() / part.rows()) {
            self.producer.push_bytes(row).expect("room");
        }
        self.sender.poll(Duration::ZERO)
    }

    fn decode(&mut self, encoded: &[u8], _: ArrayView<'_>) -> &[u8] {
        let packet = Packet::parse_with_schema(encoded, self.schema, &Limits::DEFAULT);
        self.batch.unpack(packet.expect("a good packet")).expect("a good packet");
        self.batch.bytes()
    }
}

/// heatshrink with a window of 2^8 bytes and matches of up to 2^4.
fn heatshrink() -> Box<dyn Codec> {
    let options = heatshrink::Config::new(8, 4).expect("sound settings");
    let mut spare = vec![0; 1 << 16];
    peers::peer(
        "heatshrink",
        move |part, output| heatshrink::encode(part.bytes(), output, &options).expect("room").len(),
        // Its decoder wants room beyond what it writes.
        move |input, _, output| {
            output.copy_from_slice(heatshrink::decode(input, &mut spare, &options).expect("room"))
        },
    )
}

fn main() {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [folder, elf, baseline] = &arguments[..] else {
        panic!("usage: sensors FOLDER MEASURE_ELF BASELINE_ELF")
    };
    let load = |name: &str| data::load(&folder.join(format!("{name}.npy")));

    let (mut table, mut targets, mut over_pcodec) = (None, Table::of_targets(), f64::INFINITY);
    for (name, schema, target) in
        [("imu-walk", IMU, 2.3), ("imu-hand", IMU, 2.4), ("ecg", ECG, 2.5)]
    {
        let zstd = peers::zstd("zstd -19", 19);
        let mut codecs = [
            Box::new(Collected::new(schema)),
            peers::pcodec(),
            peers::liblz4(),
            heatshrink(),
            zstd,
        ];
        let scores = measure(&mut codecs, &data::parts(&load(name), ROWS.into()));
        let table = table.get_or_insert_with(|| {
            Table::new(["data"].into_iter().chain(codecs.iter().map(|c| c.name())))
        });
        table.row([name.to_owned()].into_iter().chain(scores.iter().map(ToString::to_string)));
        targets.target(&format!("ratio on {name}"), Target::AtLeast(target), scores[0].ratio);
        over_pcodec = over_pcodec.min(scores[0].decode / scores[1].decode);
    }
    targets.target("desktop decode over pcodec's, worst case", Target::AtLeast(1.0), over_pcodec);

    let [walk, hand] = ["imu-walk", "imu-hand"].map(|name| on_chip(elf, &load(name)));
    let instructions = walk.instructions_per_byte.max(hand.instructions_per_byte);
    targets.target(
        "Cortex-M4 instructions per byte, worse IMU",
        Target::AtMost(21.0),
        instructions,
    );
    targets.target("bytes of flash added", Target::AtMost(8192.0), flash(elf) - flash(baseline));
    targets.target(
        "bytes of RAM beyond the buffers",
        Target::AtMost(1024.0),
        walk.stack + walk.state,
    );
    targets.row(["of which stack", "", &figure(walk.stack), ""]);
    println!(
        "Each cell is the ratio / GB/s encoding / GB/s decoding.\n\n{}\n{targets}",
        table.expect("a table")
    );
}

struct Costs {
    instructions_per_byte: f64,
    stack: f64,
    state: f64,
}

/// Runs the measuring firmware on these rows.
fn on_chip(elf: &Path, rows: &Array) -> Costs {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::write(folder.path().join("rows.bin"), rows.view().bytes()).expect("the rows");
    let mut qemu = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/firmware/run"));
    let status =
        qemu.arg("thumbv7em-none-eabihf").arg(elf).arg("null").current_dir(&folder).status();
    assert!(status.expect("QEMU").success());
    let figures = std::fs::read_to_string(folder.path().join("figures.txt")).expect("the figures");
    let [plain, packed, ticks, per_100_000, stack, state] = numbers(&figures)[..] else {
        panic!("{figures}")
    };
    assert!(plain / packed > 2.0, "the firmware did the work");
    Costs { instructions_per_byte: ticks / per_100_000 * 1e5 / plain, stack, state }
}

/// Code, constants and the first values of variables.
fn flash(elf: &Path) -> f64 {
    let output = Command::new("arm-none-eabi-size").arg(elf).output().expect("arm-none-eabi-size");
    numbers(&String::from_utf8_lossy(&output.stdout))[..2].iter().sum()
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
