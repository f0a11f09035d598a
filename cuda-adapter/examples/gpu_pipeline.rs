//! Collectors pack samples, and a trainer takes them to the GPU and sums their rewards there.
//!
//! `cargo run --release --package batchwire-cuda --example gpu_pipeline`

use std::error::Error;
use std::process::ExitCode;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use batchwire::{ArrayView, pack};
use batchwire_cuda::{Gpu, Stream, Uploader, WindowedSum};

const COLLECTORS: usize = 2;
const ROWS: usize = 32;
const PACKETS_PER_BATCH: usize = 4;
const BATCHES: usize = 50;
const FRAME: usize = 84 * 84;

fn main() -> ExitCode {
    let gpu = match Gpu::open(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            eprintln!("This example needs a GPU, and cannot open one: {error}");
            return ExitCode::FAILURE;
        }
    };
    train(&gpu).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Plays a game in which a dot crosses the screen, and gives all the reward that it earned.
fn collect(link: SyncSender<Vec<u8>>) -> batchwire::Result<f64> {
    let mut earned = 0.0;
    for packet in 0..BATCHES * PACKETS_PER_BATCH / COLLECTORS {
        let (mut frames, mut rewards) = (vec![0u8; ROWS * FRAME], [0.0f32; ROWS]);
        for row in 0..ROWS {
            let step = packet * ROWS + row;
            frames[row * FRAME + step % FRAME] = 255;
            rewards[row] = f32::from(step.is_multiple_of(84));
            earned += f64::from(rewards[row]);
        }
        let obs = ArrayView::new(&frames, &[ROWS, 84, 84])?;
        if link.send(pack(&[("obs", obs), ("reward", ArrayView::vector(&rewards))])?).is_err() {
            break;
        }
    }
    Ok(earned)
}

fn train(gpu: &Gpu) -> Result<(), Box<dyn Error>> {
    let (link, packets) = mpsc::sync_channel(2 * PACKETS_PER_BATCH);
    let start = |link| thread::spawn(move || collect(link));
    let collectors: Vec<_> = vec![link; COLLECTORS].into_iter().map(start).collect();

    let (mut uploader, stream) = (Uploader::new(gpu)?, Stream::new(gpu)?);
    let mut reward = WindowedSum::new(&stream, BATCHES)?;
    let mut rows = 0;
    for _ in 0..BATCHES {
        let packets: Vec<Vec<u8>> = packets.iter().take(PACKETS_PER_BATCH).collect();
        let batch = uploader.concat(&packets)?;
        stream.wait_for(&batch)?;
        // A model's kernels go here: on `stream.as_raw()`, reading `batch.array("obs")?.address()`.
        reward.push_nansum(&batch.array("reward")?)?;
        rows += batch.rows();
    } // Each batch is dropped with its work still queued.

    let (summed, mut earned) = (reward.peek()?, 0.0);
    for collector in collectors {
        earned += collector.join().map_err(|_| "a collector panicked")??;
    }
    println!("{rows} rows went to {}", batchwire_cuda::devices()?[0].name);
    println!("reward: {summed} summed there, {earned} earned by the collectors");
    println!("{} blocks of device memory served {BATCHES} batches", gpu.pool_counters().allocated);
    if summed == earned { Ok(()) } else { Err("the sums differ".into()) }
}
