//! Packets to the device, and sums there, beside what the bare driver does.
//!
//! `cuda RECORDINGS` takes the folder that `python/recordings.py` wrote. `--small` is a quick check that
//! the benchmark works, at sizes too small to mean anything.

mod decode;
mod games;
mod lz4;
mod nansum;
// By path, so that this needs none of the other benchmarks' peers, and they need no cust.
#[allow(dead_code, reason = "shared with the other benchmarks")]
#[path = "../../../benches/src/table.rs"]
mod table;
#[allow(dead_code, reason = "shared with the other benchmarks")]
#[path = "../../../benches/src/timing.rs"]
mod timing;
mod upload;

use std::error::Error;

use batchwire_cuda::Gpu;

use crate::games::Case;
use crate::table::Table;

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo bench` passes `--bench`.
    let arguments =
        Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let (recordings, small) = match &arguments[..] {
        [recordings] => (recordings, false),
        [recordings, flag] if flag == "--small" => (recordings, true),
        _ => return Err("usage: cuda RECORDINGS [--small]".into()),
    };
    let gpu = match Gpu::open(0) {
        Err(
            error @ (batchwire_cuda::Error::NoDriver(_) | batchwire_cuda::Error::NoDevice { .. }),
        ) => {
            println!("SKIPPED, as there is no GPU: {error}\n");
            return Ok(());
        }
        opened => opened?,
    };
    // For the peers, which call cust directly.
    let _context = cust::context::Context::new(cust::device::Device::get_device(0)?)?;
    println!("On {}.\n", batchwire_cuda::devices()?[0].name);

    let mut targets = Table::of_targets();
    let cases = Case::all(recordings.as_ref(), if small { 1 } else { 128 })?;
    if small {
        decode::run(&gpu, (&cases[..1], &[(1, 1.5)]), 1, &mut targets);
        lz4::run(&gpu, (&cases[..1], &[1]), 1, &mut targets);
    } else {
        decode::run(&gpu, (&cases, &[(16, 1.5), (128, 5.0)]), 32, &mut targets);
        lz4::run(&gpu, (&cases, &[16, 128]), 4, &mut targets);
    }
    upload::run(&gpu, if small { &[1] } else { &[16, 128] }, &mut targets);
    nansum::run(&gpu, if small { 1 << 16 } else { 1 << 30 }, &mut targets);
    if !small {
        println!("{targets}");
    }
    Ok(())
}
