//! Whole packets beside other codecs: `codec DATA_FOLDER LIBBLOSC2`.

mod scaling;

use std::path::{Path, PathBuf};

use batchwire::{Array, ArrayView, Batch, DType, Packer};
use batchwire_benches::contest::{Codec, Score, measure};
use batchwire_benches::table::{Table, Target};
use batchwire_benches::timing::geometric_mean;
use batchwire_benches::{data, peers};
use rand::{RngCore, SeedableRng, rngs::SmallRng};

const GAMES: [&str; 4] = ["Pong", "Breakout", "MsPacman", "Seaquest"];
/// Never used for tuning.
const OTHER_GAMES: [&str; 10] = [
    "SpaceInvaders",
    "Qbert",
    "Enduro",
    "BeamRider",
    "Amidar",
    "Centipede",
    "Gopher",
    "Jamesbond",
    "Phoenix",
    "UpNDown",
];
const LAYOUTS: [&str; 3] = ["84x84", "4x84x84", "84x84x4"];
const ROWS: usize = 32;

// Positions in the list of codecs.
const OURS: usize = 0;
const LIBLZ4: usize = 1;
const MEMCPY: usize = 5;

/// Standalone packets, with their schema, checksums and all.
#[derive(Default)]
struct Packets(Packer, Batch);

impl Codec for Packets {
    fn name(&self) -> &'static str {
        "batchwire"
    }

    fn encode(&mut self, part: ArrayView<'_>) -> &[u8] {
        self.0.pack(&part).expect("a packet")
    }

    fn decode(&mut self, encoded: &[u8], _: ArrayView<'_>) -> &[u8] {
        self.1.unpack(encoded).expect("a good packet");
        self.1.bytes()
    }
}

/// The table of every case, as it is filled in.
struct Results {
    codecs: Vec<Box<dyn Codec>>,
    table: Table,
}

impl Results {
    fn new(libblosc2: &Path) -> Self {
        let codecs = vec![
            Box::<Packets>::default(),
            peers::liblz4(),
            peers::lz4_flex(),
            peers::zstd("zstd -1", 1),
            peers::blosc2(libblosc2),
            peers::memcpy(),
        ];
        let table = Table::new(["case"].into_iter().chain(codecs.iter().map(|codec| codec.name())));
        Self { codecs, table }
    }

    fn add(&mut self, name: &str, array: &Array, rows: usize) -> Vec<Score> {
        let scores = measure(&mut self.codecs, &data::parts(array, rows));
        self.table.row([name.to_owned()].into_iter().chain(scores.iter().map(Score::to_string)));
        scores
    }
}

type Measure = fn(&Score) -> f64;

/// One measure of ours over liblz4's, for each case.
fn against_liblz4(cases: &[Vec<Score>], of: Measure) -> impl Iterator<Item = f64> {
    cases.iter().map(move |scores| of(&scores[OURS]) / of(&scores[LIBLZ4]))
}

fn main() {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [folder, libblosc2] = &arguments[..] else { panic!("usage: codec DATA_FOLDER LIBBLOSC2") };
    let load = |name: &str| data::load(&folder.join(format!("{name}.npy")));
    let names = |games: &[&str], layouts: &[&str]| -> Vec<String> {
        layouts
            .iter()
            .flat_map(|layout| games.iter().map(move |game| format!("{game}-{layout}")))
            .collect()
    };

    let mut results = Results::new(libblosc2);
    let mut run = |names: &[String]| -> Vec<_> {
        names.iter().map(|name| results.add(name, &load(name), ROWS)).collect()
    };
    let twelve = names(&GAMES, &LAYOUTS);
    let (atari, others) = (run(&twelve), run(&names(&OTHER_GAMES, &LAYOUTS)));
    let rgb = run(&names(&GAMES, &["210x160x3"]));
    for simulator in ["HalfCheetah", "Humanoid"] {
        results.add(simulator, &load(simulator), 256);
    }
    let mut noise = Array::zeros(DType::U8, &[16 * ROWS, 4, 84, 84]).expect("room");
    SmallRng::seed_from_u64(1).fill_bytes(noise.bytes_mut());
    let noise = results.add("noise 4x84x84", &noise, ROWS);
    let mut ones = Array::zeros(DType::F64, &[ROWS, 80, 80, 4]).expect("room");
    ones.as_mut_slice().expect("f64").fill(1.0);
    results.add("ones 80x80x4, f64", &ones, ROWS);
    println!("Each cell is the ratio / GB/s encoding / GB/s decoding.\n\n{}", results.table);

    let mut targets = Table::of_targets();
    let measures: [(&str, Measure, f64, f64); 3] = [
        ("encode", |s| s.encode, 2.5, 2.5),
        ("decode", |s| s.decode, 1.5, 1.5),
        ("ratio", |s| s.ratio, 1.4, 1.35),
    ];
    for (name, of, target, other_target) in measures {
        let mean = geometric_mean(against_liblz4(&atari, of));
        let worst = against_liblz4(&atari, of).fold(f64::INFINITY, f64::min);
        let carried_over = geometric_mean(against_liblz4(&others, of));
        targets.target(&format!("{name} over liblz4's, 12 cases"), Target::AtLeast(target), mean);
        targets.target("the same, worst case", Target::AtLeast(1.0), worst);
        targets.target("the same, ten other games", Target::AtLeast(other_target), carried_over);
    }
    let rgb = geometric_mean(against_liblz4(&rgb, |score| score.ratio));
    targets.target("ratio over liblz4's, raw RGB", Target::AtLeast(5.0), rgb);
    let stored = noise[OURS].encode / noise[MEMCPY].encode;
    targets.target("encode of noise over memcpy", Target::AtLeast(0.5), stored);
    scaling::measure(&twelve.iter().map(|name| load(name)).collect::<Vec<_>>(), &mut targets);
    println!("{targets}");
}
