//! A collector: it plays with the weights that it is sent, and sends back a packet and a report.

use std::sync::mpsc::{Receiver, Sender};

use batchwire::executor::{Call, Candle, Executor};
use batchwire::stats::{Kind, Logger, StatsOptions};
use batchwire::{ArrayView, BoxError, pack, unpack};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::agent;
use crate::game::CartPole;

const GAMES: usize = 16;
const STEPS: usize = 64;
const DISCOUNT: f32 = 0.99;
/// The lambda of generalised advantage estimation.
const TRACE: f32 = 0.95;
/// A step's reward, scaled so that a game which never ends is worth 1.
const REWARD: f32 = 1.0 - DISCOUNT;
const RETURN: StatsOptions = StatsOptions::new(Kind::Mean).with_window(100);
const STEP_RATE: StatsOptions = StatsOptions::new(Kind::Sum).with_throughput();

/// A packet of steps, and a report of stats.
pub type Harvest = (Vec<u8>, Vec<u8>);

/// For each game, the chance of each action, and the value.
pub fn predict(
    agent: &mut Executor<Candle>,
    games: &[CartPole],
) -> Result<Vec<([f32; 2], f32)>, BoxError> {
    let obs: Vec<f32> = games.iter().flat_map(CartPole::obs).collect();
    let call = Call::new("predict").arg(ArrayView::new(&obs, &[games.len(), 4])?);
    let results = agent.execute([call])?;
    let [chances, values] = [0, 1].map(|at| results[at].leaf().ok_or("a result is no array"));
    let (chances, values) = (chances?.as_slice()?.as_chunks().0, values?.as_slice()?);
    Ok(chances.iter().copied().zip(values.iter().copied()).collect())
}

/// Plays until the trainer hangs up.
pub fn run(
    seed: u64,
    weights: Receiver<Vec<u8>>,
    harvests: Sender<Harvest>,
) -> Result<(), BoxError> {
    let (mut agent, mut rng) = (agent::build(seed)?, SmallRng::seed_from_u64(seed));
    let mut games: Vec<_> = (0..GAMES).map(|_| CartPole::new(&mut rng)).collect();
    let logger = Logger::worker();
    for packet in weights {
        agent.set_variables(&unpack(&packet)?.nested())?;
        // Row `step * GAMES + game`. An episode's last step has what its future is taken to be worth.
        let (mut obs, mut actions, mut chances) = (Vec::new(), Vec::new(), Vec::new());
        let (mut values, mut ends) = (Vec::new(), Vec::new());
        for _ in 0..STEPS {
            for (game, (chance, value)) in predict(&mut agent, &games)?.into_iter().enumerate() {
                let (game, action) = (&mut games[game], u32::from(rng.random::<f32>() < chance[1]));
                obs.extend(game.obs());
                game.step(action);
                actions.push(action);
                chances.push(chance[action as usize]);
                values.push(value);
                ends.push(game.is_over().then_some(if game.has_fallen() { 0.0 } else { value }));
                if game.is_over() {
                    logger.log("return", RETURN, game.steps)?;
                    *game = CartPole::new(&mut rng);
                }
            }
        }
        values.extend(predict(&mut agent, &games)?.iter().map(|(_, value)| value));
        let advantages = advantages(&values, &ends);
        let targets: Vec<_> = advantages.iter().zip(&values).map(|(a, value)| a + value).collect();
        let packet = pack(&[
            ("obs", ArrayView::new(&obs, &[STEPS * GAMES, 4])?),
            ("action", ArrayView::vector(&actions)),
            ("chance", ArrayView::vector(&chances)),
            ("advantage", ArrayView::vector(&advantages)),
            ("target", ArrayView::vector(&targets)),
        ])?;
        logger.log("steps", STEP_RATE, STEPS * GAMES)?;
        harvests.send((packet, logger.report()?))?;
    }
    Ok(())
}

/// `values` goes on for one step after `ends`.
fn advantages(values: &[f32], ends: &[Option<f32>]) -> Vec<f32> {
    let mut advantages = vec![0.0; values.len()];
    for row in (0..ends.len()).rev() {
        let future = ends[row].unwrap_or(values[row + GAMES] + TRACE * advantages[row + GAMES]);
        advantages[row] = REWARD + DISCOUNT * future - values[row];
    }
    advantages.truncate(ends.len());
    advantages
}
