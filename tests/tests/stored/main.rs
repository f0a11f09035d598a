//! The files that release 0.1.0 wrote, which every later release must read.

mod images;
mod meaning;
mod numeric;
mod positions;
#[path = "../../firmware/src/sensor.rs"]
mod sensor;
mod signal;
mod small;
mod state;
mod stats;
mod streams;

use std::fs;
use std::path::{Path, PathBuf};

/// Each file's CRC-32. These never change.
const FILES: &[(&str, u32)] = &[
    ("blocks.bwire", 0x5679_72e6),
    ("filter-delta.bwire", 0x6d3b_98d6),
    ("filter-none.bwire", 0x36a3_58d6),
    ("filter-sensor.bwire", 0xf581_1bb0),
    ("firmware-c.uart", 0x135d_b703),
    ("firmware-rust.uart", 0x2213_c941),
    ("logger.json", 0xf72d_773b),
    ("lone.txt", 0x5bd6_1406),
    ("model-120.safetensors", 0xa842_abc4),
    ("nested.bwire", 0xe621_a469),
    ("objects.pickle", 0xb698_085e),
    ("payload.b64", 0xd632_1a5a),
    ("program-flattened.bwire", 0x6912_0d20),
    ("program-repeated.bwire", 0x608a_f1ac),
    ("recording.bwire", 0x1e06_48e5),
    ("replay-empty.bwire", 0xd479_6ab9),
    ("replay-full.bwire", 0x70d6_2a33),
    ("replay.bwire", 0x9b75_3be7),
    ("report.bin", 0xe43d_6ab5),
    ("stats.json", 0x154b_cee0),
    ("stats.postcard", 0x5771_b9f6),
    ("store/18f4877d97bfc6cb85c63db303e4b22c.bwire", 0x6fa0_3496),
    ("store/18f4877d97c0be54c723ab61c3111b40.bwire", 0x48f8_2edb),
    ("wide.bwire", 0x2ae8_2cc9),
];

/// The same for the folder `v2`.
const V2_FILES: &[(&str, u32)] = &[
    ("arrivals.bwire", 0x14fe_79ac),
    ("dataset.pickle", 0x2d54_1517),
    ("epoch-position.json", 0xec62_38df),
    ("filter-image.bwire", 0xe45c_1e42),
    ("filter-numeric.bwire", 0xf329_ec48),
    ("level-small-image.bwire", 0xa2bb_c4e1),
    ("level-small-numeric.bwire", 0x945b_d2be),
    ("level-small.bwire", 0xba42_f671),
    ("logger.json", 0xddb2_bac6),
    ("meaning.bwire", 0xe489_3e00),
    ("objects.pickle", 0xbc1c_20af),
    ("replay-compact.bwire", 0xc1b6_1b88),
    ("replay-images-compact.bwire", 0x3d80_c3b0),
    ("replay-images.bwire", 0x0a98_f088),
    ("replay-meaning.bwire", 0xb1a6_f072),
    ("replay-streams.bwire", 0x7226_5ee2),
    ("replay-updated.bwire", 0x3dc0_3da8),
    ("replay.pickle", 0x26e2_dae7),
    ("rllib-buffer-index.bwire", 0x402d_d53e),
    ("rllib-buffer-steps.bwire", 0x70f6_276b),
    ("rllib-episode-pickled.bwire", 0x7e31_bbc0),
    ("rllib-episode.bwire", 0x8fc5_4f8f),
    ("rllib-multi-agent.bwire", 0xff5e_4d8d),
    ("row-times.bwire", 0x77fb_78af),
    ("sb3-buffer.pickle", 0x93ea_4865),
    ("sharded/manifest", 0x59af_48f0),
    ("sharded/shard-0-bfb528243d330147.bwire", 0xbd72_cdae),
    ("sharded/shard-1-bfb528243d330147.bwire", 0xc1a4_603f),
    ("stats-kept.pickle", 0x179c_8338),
    ("stats-kept.postcard", 0x03ce_cf84),
    ("stats.json", 0x38a7_b7d6),
    ("stats.pickle", 0x7401_91c5),
    ("stats.postcard", 0xfe6f_2ca4),
    ("torchrl-storage.pickle", 0xdf34_4bb4),
    ("torchrl-storage.zip", 0xeca8_a285),
];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data/stored/v1").join(name)
}

fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

#[test]
fn no_file_has_been_changed_added_or_removed() {
    for (name, checksum) in FILES {
        assert_eq!(crc32fast::hash(&read(name)), *checksum, "{name} must never change");
    }
    for (name, checksum) in V2_FILES {
        let bytes = read(&format!("../v2/{name}"));
        assert_eq!(crc32fast::hash(&bytes), *checksum, "v2/{name} must never change");
    }
    let count = |folder| fs::read_dir(path(folder)).unwrap().count();
    let others = ["README.md", ".gitattributes", "the inner folder"];
    assert_eq!(count("") + count("store"), FILES.len() + others.len());
    assert_eq!(count("../v2") + count("../v2/sharded"), V2_FILES.len() + others.len());
}
