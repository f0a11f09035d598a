//! Cameras, simulators and signals beside the peers that suit each: `workloads [KIND=]FILE.npy...`.
//!
//! The kind says which targets an array counts towards: `camera`, `rendered`, `signal` or `other`.

use std::path::Path;

use batchwire::replay::{ReplayBuffer, ReplayOptions};
use batchwire::{Array, ArrayView, DType, Level, Packer};
use batchwire_benches::contest::{Score, measure};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::geometric_mean;
use batchwire_benches::{data, peers};

/// The rows of a packet.
const FRAMES: usize = 32;
const SAMPLES: usize = 1024;
/// A row of more bytes than this is a frame, whatever its shape.
const WIDEST_SAMPLE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Camera,
    Rendered,
    Signal,
    Other,
}

/// How each codec did on one array.
struct Case {
    name: String,
    kind: Kind,
    fast: Score,
    small: Score,
    liblz4: Score,
    zstd: Score,
    pcodec: Option<Score>,
    png_ratio: Option<f64>,
    replay_bytes: Option<[f64; 2]>,
}

impl Case {
    fn measure(argument: &str) -> Self {
        let (kind, path) = match argument.split_once('=') {
            Some(("camera", path)) => (Kind::Camera, path),
            Some(("rendered", path)) => (Kind::Rendered, path),
            Some(("signal", path)) => (Kind::Signal, path),
            Some(("other", path)) => (Kind::Other, path),
            _ => (Kind::Other, argument),
        };
        let array = data::load(Path::new(path));
        let parts = data::parts(&array, packet_rows(&array));
        let mut codecs = vec![
            peers::batchwire("default", Packer::new()),
            peers::batchwire("small", Packer::new().with_level(Level::Small)),
            peers::liblz4(),
            peers::zstd("zstd -1", 1),
        ];
        codecs.extend((kind == Kind::Signal).then(peers::pcodec));
        let mut scores = measure(&mut codecs, &parts).into_iter();
        let [fast, small, liblz4, zstd] = std::array::from_fn(|_| scores.next().expect("a score"));
        let is_image = matches!(kind, Kind::Camera | Kind::Rendered);
        let png_ratio = is_image.then(|| png_ratio(&parts)).flatten();
        let name = Path::new(path).file_stem().expect("a file").to_string_lossy().into_owned();
        let replay_bytes = is_image.then(|| replay_bytes(&array));
        Self {
            name,
            kind,
            fast,
            small,
            liblz4,
            zstd,
            pcodec: scores.next(),
            png_ratio,
            replay_bytes,
        }
    }
}

/// The bytes of planes that a replay buffer keeps for each row of a frame and the next: over all the
/// rows, and over the later half, which does not pay for the first key frame.
fn replay_bytes(frames: &Array) -> [f64; 2] {
    let buffer = ReplayBuffer::new(4 << 30, ReplayOptions::new()).expect("a buffer");
    let frames = data::parts(frames, 1);
    let pairs = Vec::from_iter(frames.windows(2));
    let (earlier, later) = pairs.split_at(pairs.len() / 2);
    let [half, all] = [earlier, later].map(|pairs| {
        for pair in pairs {
            buffer.extend(&[("obs", pair[0]), ("next_obs", pair[1])]).expect("a row");
        }
        let usage = buffer.usage().expect("the buffer's usage");
        usage.iter().map(|field| field.bytes).sum::<f64>() * buffer.len() as f64
    });
    [all / pairs.len() as f64, (all - half) / later.len() as f64]
}

fn packet_rows(array: &Array) -> usize {
    let view = array.view();
    assert!(!view.bytes().is_empty(), "an array has no bytes");
    let is_frame = view.shape().len() > 2 || view.bytes().len() / view.rows() > WIDEST_SAMPLE;
    view.rows().min(if is_frame { FRAMES } else { SAMPLES })
}

/// With each frame a file of its own, at zlib's default level and with the best filter for each
/// line. `None` if PNG cannot hold such frames.
fn png_ratio(parts: &[ArrayView<'_>]) -> Option<f64> {
    use png::{BitDepth, ColorType};
    let (height, width, colour) = match *parts[0].shape() {
        [_, height, width] | [_, height, width, 1] => (height, width, ColorType::Grayscale),
        [_, height, width, 3] => (height, width, ColorType::Rgb),
        [_, height, width, 4] => (height, width, ColorType::Rgba),
        _ => return None,
    };
    let (depth, size) = match parts[0].dtype() {
        DType::U8 => (BitDepth::Eight, 1),
        DType::U16 => (BitDepth::Sixteen, 2),
        _ => return None,
    };
    let (mut plain, mut files) = (0, Vec::new());
    for frame in parts.iter().flat_map(|part| part.bytes().chunks(part.bytes().len() / part.rows()))
    {
        let big_endian = Vec::from_iter(frame.chunks(size).flat_map(|it| it.iter().rev().copied()));
        let mut encoder = png::Encoder::new(&mut files, width as u32, height as u32);
        encoder.set_color(colour);
        encoder.set_depth(depth);
        encoder.set_compression(png::Compression::Balanced);
        let mut writer = encoder.write_header().expect("a PNG header");
        writer.write_image_data(&big_endian).and_then(|()| writer.finish()).expect("a PNG file");
        plain += frame.len();
    }
    Some(plain as f64 / files.len() as f64)
}

/// The table of targets, as it is filled in. A target that no case counts towards is left out.
struct Targets<'a> {
    cases: &'a [Case],
    table: Table,
}

impl Targets<'_> {
    /// Adds a row for each case that has this measurement.
    fn each(&mut self, measure: &str, bound: f64, of: impl Fn(&Case) -> Option<f64>) {
        for (case, value) in self.cases.iter().filter_map(|case| Some((case, of(case)?))) {
            self.table.target(&format!("{}: {measure}", case.name), Target::AtLeast(bound), value);
        }
    }

    /// A row for the geometric mean of those cases, and one for the worst, which may have a bound.
    fn mean(
        &mut self,
        measure: &str,
        (mean, least): (f64, Option<f64>),
        of: impl Fn(&Case) -> Option<f64>,
    ) {
        let values = Vec::from_iter(self.cases.iter().filter_map(|case| Some((case, of(case)?))));
        let Some(&(case, worst)) = values.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else { return };
        let measure = format!("{measure}, mean of {}", values.len());
        let measured = geometric_mean(values.iter().map(|&(_, value)| value));
        self.table.target(&measure, Target::AtLeast(mean), measured);
        let measure = format!("the same, worst case: {}", case.name);
        match least {
            Some(least) => self.table.target(&measure, Target::AtLeast(least), worst),
            None => self.table.row([&measure, "", &figure(worst), ""]),
        }
    }
}

fn main() {
    let cases = Vec::from_iter(std::env::args().skip(1).map(|argument| Case::measure(&argument)));
    assert!(!cases.is_empty(), "usage: workloads [camera=|rendered=|signal=]FILE.npy...");

    let mut table = Table::new(["case", "default", "small", "liblz4", "zstd -1", "PNG or pcodec"]);
    for case in &cases {
        let other = case.pcodec.map(|score| score.to_string()).or(case.png_ratio.map(figure));
        let scores = [case.fast, case.small, case.liblz4, case.zstd].map(|score| score.to_string());
        table.row([case.name.clone()].into_iter().chain(scores).chain([other.unwrap_or_default()]));
    }
    println!("Each cell is the ratio / GB/s encoding / GB/s decoding.\n\n{table}");

    let mut table = Table::new(["replay buffer, bytes a row", "all rows", "the later half"]);
    for (case, bytes) in cases.iter().filter_map(|case| Some((case, case.replay_bytes?))) {
        table.row([case.name.clone()].into_iter().chain(bytes.map(|bytes| format!("{bytes:.0}"))));
    }
    println!("{table}");

    let mut targets = Targets { cases: &cases, table: Table::of_targets() };
    let only = |kind, case: &Case, value: f64| (case.kind == kind).then_some(value);
    targets.each("ratio over PNG's", 1.4, |c| only(Kind::Camera, c, c.fast.ratio / c.png_ratio?));
    targets.each("encode over liblz4's", 2.0, |c| {
        only(Kind::Camera, c, c.fast.encode / c.liblz4.encode)
    });
    targets.each("decode over liblz4's", 0.7, |c| {
        only(Kind::Camera, c, c.fast.decode / c.liblz4.decode)
    });
    targets.each("ratio over liblz4's", 1.05, |c| {
        only(Kind::Rendered, c, c.fast.ratio / c.liblz4.ratio)
    });
    targets.mean("signals: ratio over pcodec's", (0.85, None), |c| {
        Some(c.fast.ratio / c.pcodec?.ratio)
    });
    targets.mean("signals: encode over pcodec's", (10.0, None), |c| {
        Some(c.fast.encode / c.pcodec?.encode)
    });
    targets.mean("small: ratio over zstd -1's", (1.2, Some(0.8)), |c| {
        Some(c.small.ratio / c.zstd.ratio)
    });
    targets.mean("small: encode over zstd -1's", (1.0, None), |c| {
        Some(c.small.encode / c.zstd.encode)
    });
    targets.mean("small: decode over zstd -1's", (1.0, None), |c| {
        Some(c.small.decode / c.zstd.decode)
    });
    println!("Means are geometric.\n\n{}", targets.table);
}
