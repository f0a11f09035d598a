//! The peak memory of packing and unpacking a large array: `footprint FILE.npy`.
//!
//! It is a program of its own because the others count allocations, and their counting allocator
//! touches pages that the system's would not.

use batchwire::{pack, unpack, unpack_concat};
use batchwire_benches::data;
use batchwire_benches::resident::peak_growth;
use batchwire_benches::table::{Table, Target};

fn main() {
    let path = std::env::args_os().nth(1).expect("usage: footprint FILE.npy");
    let part = pack(&data::load(path.as_ref())).expect("a packet");
    let large = unpack_concat([&part; 40]).expect("room");
    let (packet, packing) = peak_growth(|| pack(&large).expect("a packet"));
    let (batch, unpacking) = peak_growth(|| unpack(&packet).expect("a good packet"));
    assert!(batch.bytes() == large.bytes());

    let (plain, packed) = (large.bytes().len() as f64, packet.len() as f64);
    let mut targets = Table::of_targets();
    for (name, peak) in [("pack", plain + packing), ("unpack", packed + unpacking)] {
        let measure =
            format!("peak memory to {name} {:.0} MB, over input plus output", plain / 1e6);
        // To a hundredth, which leaves room for the stack and for whole pages.
        targets.target(
            &measure,
            Target::AtMost(1.0),
            (100.0 * peak / (plain + packed)).round() / 100.0,
        );
    }
    println!("{targets}");
}
