//! Learns CartPole through the whole path, and fails unless the stored policy has learned it.
//!
//! `cargo run --release --example cartpole --features candle -- --seed N`
//!
//! Read this file, then `collector.rs` and `agent.rs`. A seed fixes the whole run.

mod agent;
mod collector;
mod game;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use batchwire::executor::{Call, Candle, Executor};
use batchwire::pool::Pool;
use batchwire::stats::{Logger, Value};
use batchwire::{Array, Batch, BoxError, pack};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::collector::Harvest;
use crate::game::{CartPole, MAX_STEPS};

const COLLECTORS: usize = 2;
/// The updates on each batch.
const EPOCHS: usize = 8;
const ROUNDS_PER_LINE: usize = 8;
const MAX_ROUNDS: usize = 800;
/// Training stops when the greedy policy lasts to the end of this many episodes. The return of
/// training is no guide, since its random actions can hide a drift that the greedy policy has.
const VALIDATION_EPISODES: usize = 300;
const TEST_EPISODES: usize = 100;
const PASS_MARK: f64 = 475.0;

/// The trainer's ends of its channels to one collector.
type Link = (Sender<Vec<u8>>, Receiver<Harvest>);

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let seed = match &arguments[..] {
        [] => Some(0),
        [flag, seed] if flag == "--seed" => seed.parse().ok(),
        _ => None,
    };
    let mut seeds = SmallRng::seed_from_u64(seed.ok_or("usage: cartpole [--seed N]")?);
    // Before any thread is started, so that its thread count holds for all of candle.
    let mut trainer = agent::build(seeds.random())?;

    let (mut links, mut collectors) = (Vec::new(), Vec::new());
    for seed in [(); COLLECTORS].map(|()| seeds.random()) {
        let ((weights_out, weights_in), (harvests_out, harvests_in)) = (channel(), channel());
        collectors.push(thread::spawn(move || collector::run(seed, weights_in, harvests_out)));
        links.push((weights_out, harvests_in));
    }
    let trained = train(&mut trainer, links, &mut seeds);
    // A collector's own error says more than the trainer's closed channel.
    for collector in collectors {
        collector.join().map_err(|_| "a collector panicked")??;
    }
    trained?;

    let folder = tempfile::tempdir()?;
    let checkpoint = folder.path().join("cartpole.safetensors");
    trainer.save_with_step(&checkpoint)?;
    trainer.terminate(Duration::from_secs(60))?;
    let mut reloaded = agent::build(seeds.random())?;
    reloaded.load_latest(&checkpoint)?;
    let average = greedy_return(&mut reloaded, TEST_EPISODES, &mut seeds)?;
    println!(
        "the reloaded greedy policy averages {average:.1} over {TEST_EPISODES} fresh episodes"
    );
    if average >= PASS_MARK { Ok(()) } else { Err(format!("that is under {PASS_MARK}").into()) }
}

fn train(
    trainer: &mut Executor<Candle>,
    links: Vec<Link>,
    rng: &mut SmallRng,
) -> Result<(), BoxError> {
    let (pool, logger) = (Pool::default(), Logger::root());
    for round in 1..=MAX_ROUNDS {
        let weights = trainer.variable_map(trainer.variable_names()?)?;
        let weights = pack(&weights.map(Array::view))?;
        links.iter().try_for_each(|(to_collector, _)| to_collector.send(weights.clone()))?;
        let harvests = links.iter().map(|(_, from_collector)| from_collector.recv());
        let (packets, reports): (Vec<_>, Vec<_>) = harvests.collect::<Result<_, _>>()?;

        let mut batch = Batch::with_storage(pool.empty_block());
        batch.concat(&packets)?;
        trainer.execute((0..EPOCHS).map(|_| Call::new("learn").arg(&batch)))?;
        trainer.set_step(trainer.step() + batch.rows() as u64);

        logger.aggregate(reports)?;
        if round % ROUNDS_PER_LINE == 0 {
            let results = logger.compile();
            let number = |key| results.get(key).and_then(Value::as_f64).unwrap_or(f64::NAN);
            let (step, mean, rate) = (trainer.step(), number("return"), number("steps_throughput"));
            let greedy = greedy_return(trainer, VALIDATION_EPISODES, rng)?;
            println!(
                "step {step:7}: return {mean:5.1}, greedy {greedy:5.1}, {rate:.0} steps a second"
            );
            if greedy == f64::from(MAX_STEPS) {
                break;
            }
        }
    }
    Ok(())
}

/// The mean return over new episodes in which `agent` always takes its best action.
fn greedy_return(
    agent: &mut Executor<Candle>,
    episodes: usize,
    rng: &mut SmallRng,
) -> Result<f64, BoxError> {
    let mut games: Vec<_> = (0..episodes).map(|_| CartPole::new(rng)).collect();
    while !games.iter().all(CartPole::is_over) {
        let predictions = collector::predict(agent, &games)?;
        for (game, ([left, right], _)) in games.iter_mut().zip(predictions) {
            if !game.is_over() {
                game.step(u32::from(right > left));
            }
        }
    }
    Ok(games.iter().map(|game| f64::from(game.steps)).sum::<f64>() / games.len() as f64)
}
