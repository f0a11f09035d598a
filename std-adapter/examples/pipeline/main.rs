//! Compares batchwire with plain LZ4, and then runs a pipeline: collector threads pack rows, and a
//! trainer decodes them into aligned batches and checks them.
//!
//! `cargo run --release --example pipeline` plays a small game. Add `-- FILE.npy` to use the rows of
//! your own array.

mod compare;
mod game;
mod liblz4;
mod npy;
mod table;

use std::process::ExitCode;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;

use batchwire::pool::{Pool, PoolOptions, PooledBlock};
use batchwire::stats::{Kind, Logger, StatsOptions};
use batchwire::{ArrayView, Batch, pack};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const COLLECTORS: usize = 2;
const PACKETS_PER_BATCH: usize = 16;
const REWARD_WINDOW: usize = 1000;

/// Where a collector's rows come from. A clone gives the same rows, for the trainer to check by.
trait Source: Clone + Send {
    /// The fields of the next packet, or `None` at the end.
    fn next_rows(&mut self) -> Result<Option<Vec<(&'static str, ArrayView<'_>)>>>;
}

fn main() -> ExitCode {
    let outcome = match std::env::args_os().nth(1) {
        None => run(std::array::from_fn(game::Game::new)),
        Some(path) => (npy::load(path.as_ref())
            .map_err(|error| format!("{path:?}: {error}").into()))
        .and_then(|array| run(std::array::from_fn(|index| table::Share::new(array.view(), index)))),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(sources: [impl Source; COLLECTORS]) -> Result<()> {
    compare::print(&sources[0])?;

    let (logger, started) = (Logger::root(), Instant::now());
    std::thread::scope(|scope| {
        let (links, collectors): (Vec<_>, Vec<_>) = (sources.into_iter())
            .map(|source| {
                let ((sender, receiver), twin) = (sync_channel(PACKETS_PER_BATCH), source.clone());
                ((receiver, twin), scope.spawn(move || collect(source, sender)))
            })
            .unzip();
        train(links, &logger)?;
        for collector in collectors {
            logger.aggregate([collector.join().expect("a collector does not panic")?])?;
        }
        Result::Ok(())
    })?;

    let seconds = started.elapsed().as_secs_f64();
    let figure = |key| logger.peek(key).and_then(|value| value.as_f64());
    let [rows, plain, packed] =
        ["rows", "plain bytes", "packed bytes"].map(|key| figure(key).unwrap_or(0.0));
    let (plain, packed) = (plain / 1e6, packed / 1e6);
    println!(
        "{COLLECTORS} collector threads sent {plain:.1} MB as {packed:.2} MB in {seconds:.2} s"
    );
    println!("the trainer checked every byte of {rows} rows");
    if let Some(sum) = figure("reward") {
        println!("the reward was {sum} over the last {REWARD_WINDOW} rows");
    }
    Ok(())
}

/// Packs all of a source's rows, and returns a report of that for the trainer's logger.
fn collect(mut source: impl Source, link: SyncSender<Vec<u8>>) -> Result<Vec<u8>> {
    let logger = Logger::worker();
    while let Some(fields) = source.next_rows()? {
        let packet = pack(&fields)?;
        logger.log("packed bytes", Kind::Sum, packet.len() as f64)?;
        link.send(packet)?;
    }
    Ok(logger.report()?)
}

/// Makes a batch from each link in turn, until all have ended.
fn train(mut links: Vec<(Receiver<Vec<u8>>, impl Source)>, logger: &Logger) -> Result<()> {
    let pool = Pool::new(PoolOptions::default());
    while let Some((link, mut twin)) = links.pop() {
        let packets: Vec<_> = link.iter().take(PACKETS_PER_BATCH).collect();
        if packets.is_empty() {
            continue;
        }
        let mut batch = Batch::with_storage(pool.empty_block());
        batch.concat(&packets)?;

        check(&batch, &mut twin, packets.len())?;
        logger.log("rows", Kind::Sum, batch.rows() as f64)?;
        logger.log("plain bytes", Kind::Sum, batch.view().byte_len() as f64)?;
        if let Ok(rewards) = batch.slice::<f32>("reward") {
            logger
                .handle("reward", StatsOptions::new(Kind::Sum).with_window(REWARD_WINDOW))?
                .push_slice(rewards)?;
        }
        links.insert(0, (link, twin));
    }
    Ok(())
}

/// Checks that `batch` is aligned, and is exactly the next `packets` packets' rows of `twin`.
fn check(batch: &Batch<PooledBlock>, twin: &mut impl Source, packets: usize) -> Result<()> {
    let mut row = 0;
    for _ in 0..packets {
        let fields = twin.next_rows()?.ok_or("a packet came that was never sent")?;
        let rows = row..row + fields[0].1.rows();
        for (name, expected) in fields {
            let found = batch.array(name)?;
            if found.slice_rows(rows.clone())? != expected
                || found.bytes().as_ptr().addr() % 64 != 0
            {
                return Err(
                    format!("{name} is wrong or unaligned in rows {rows:?} of a batch").into()
                );
            }
        }
        row = rows.end;
    }
    if row == batch.rows() { Ok(()) } else { Err("a batch has rows that were never sent".into()) }
}
