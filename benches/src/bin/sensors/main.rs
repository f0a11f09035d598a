//! A collector's packets beside other codecs, and its costs on a Cortex-M4:
//! `sensors SENSORS_FOLDER VIDEO_NPY FIRMWARE_FOLDER`.

mod chip;
mod links;

use std::path::PathBuf;
use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Producer, Sender};
use batchwire::packet::Packet;
use batchwire::schema::{FieldSpec, Schema};
use batchwire::{ArrayView, Batch, DType, Limits, schema};
use batchwire_benches::contest::{Codec, measure};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::{data, peers};

const ROWS: u16 = 256;
/// The flash that the build `rows` added in release 0.1.0, which had none of the optional parts.
const RELEASED_FLASH: f64 = 7764.0;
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
    let [folder, video, firmware] = &arguments[..] else {
        panic!("usage: sensors SENSORS_FOLDER VIDEO_NPY FIRMWARE_FOLDER")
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

    let (imus, video) = (["imu-walk", "imu-hand"].map(load), data::load(video));
    for (timed, measure) in [
        (false, "ratio in datagrams of 244 bytes, worse IMU"),
        (true, "the same, with each row's time"),
    ] {
        let ratios = imus.iter().map(|imu| links::capped_ratio(imu.view(), timed));
        targets.target(measure, Target::AtLeast(1.6), ratios.fold(f64::INFINITY, f64::min));
    }
    let lost = links::percent_lost(imus[0].view());
    targets.target("% of rows lost, with 1% dropped and 5% swapped", Target::AtMost(1.2), lost);
    targets.target("ratio on real video", Target::AtLeast(1.4), links::camera_ratio(video.view()));

    let flash = |build: &str| chip::flash(&firmware.join(build));
    let worse_imu = |build: &str| {
        let costs = imus.iter().map(|imu| chip::run(&firmware.join(build), imu.view().bytes()));
        costs
            .max_by(|a, b| a.instructions_per_byte.total_cmp(&b.instructions_per_byte))
            .expect("two")
    };
    let (rows, blocks, added) =
        (worse_imu("rows"), worse_imu("blocks"), flash("rows") - flash("baseline"));
    for (measure, bound, measured) in [
        ("instructions per byte, row by row", 21.0, rows.instructions_per_byte),
        ("instructions per byte, from a block push", 14.0, blocks.instructions_per_byte),
        ("bytes of flash added, Rust", 8192.0, added),
        ("the same, over release 0.1.0's", 1.05, added / RELEASED_FLASH),
        ("bytes of flash added, C", 10240.0, flash("collect") - flash("without")),
        ("bytes of flash that the camera adds to Rust's", 6144.0, flash("camera") - flash("rows")),
        ("bytes of RAM beyond the buffers", 1024.0, rows.stack + rows.state),
    ] {
        targets.target(measure, Target::AtMost(bound), measured);
    }
    targets.row(["bytes of flash of the whole C example", "", &figure(flash("collect")), ""]);

    let mut parts = Table::new(["build", "flash added", "instructions per byte", "stack", "ratio"]);
    let counts = imus[0].view().as_slice::<i16>().expect("i16").chunks(6).flat_map(|row| &row[..3]);
    let floats: Vec<f32> = counts.map(|&count| f32::from(count) * (1.0 / 16.384)).collect();
    let grey = grey_frames(video.view());
    for build in ["rows", "blocks", "times", "datagrams", "clocks", "numeric", "camera"] {
        let costs = match build {
            "numeric" => chip::run(&firmware.join(build), bytemuck::cast_slice(&floats)),
            "camera" => chip::run(&firmware.join(build), &grey),
            _ => worse_imu(build),
        };
        let figures = [
            flash(build) - flash("baseline"),
            costs.instructions_per_byte,
            costs.stack,
            costs.ratio,
        ];
        parts.row([build.to_owned()].into_iter().chain(figures.map(figure)));
    }
    println!(
        "Each cell is the ratio / GB/s encoding / GB/s decoding.\n\n{}\n{targets}\n{parts}",
        table.expect("a table")
    );
}

/// The green of the middle 64 by 48 pixels of each frame of an RGB video.
fn grey_frames(video: ArrayView<'_>) -> Vec<u8> {
    let [_, height, width, 3] = *video.shape() else { panic!("the video is not RGB") };
    let frames = video.bytes().chunks(height * width * 3);
    let lines = frames.flat_map(|frame| frame.chunks(width * 3).skip((height - 48) / 2).take(48));
    lines
        .flat_map(|line| line.chunks(3).skip((width - 64) / 2).take(64).map(|pixel| pixel[1]))
        .collect()
}
