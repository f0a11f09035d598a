//! Timing that holds up on a noisy machine.

use std::time::{Duration, Instant};

const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_millis(4);

/// The median seconds per call of each contender.
///
/// They are interleaved, so that a change in the machine's speed affects them all. Each turn starts
/// with an untimed call, which warms the caches that the last contender has just used.
pub fn interleaved(contenders: &mut [&mut dyn FnMut()]) -> Vec<f64> {
    let calls: Vec<u32> = contenders.iter_mut().map(|run| calls_per_turn(*run)).collect();
    medians(contenders.len(), |which| {
        contenders[which]();
        time(contenders[which], calls[which]).as_secs_f64() / f64::from(calls[which])
    })
}

/// The same for `count` contenders that time themselves, so as to leave out their preparation.
pub fn interleaved_by(count: usize, mut run: impl FnMut(usize) -> Duration) -> Vec<f64> {
    medians(count, |which| {
        run(which);
        let (mut total, mut calls) = (Duration::ZERO, 0);
        while total < TURN {
            (total, calls) = (total + run(which), calls + 1);
        }
        total.as_secs_f64() / f64::from(calls)
    })
}

fn medians(count: usize, mut turn: impl FnMut(usize) -> f64) -> Vec<f64> {
    let mut samples = vec![Vec::new(); count];
    for _ in 0..ROUNDS {
        samples.iter_mut().enumerate().for_each(|(which, samples)| samples.push(turn(which)));
    }
    samples.iter_mut().map(|samples| percentile(samples, 50.0)).collect()
}

fn calls_per_turn(run: &mut dyn FnMut()) -> u32 {
    run();
    let mut calls = 1;
    while time(run, calls) < TURN {
        calls *= 2;
    }
    calls
}

fn time(run: &mut dyn FnMut(), calls: u32) -> Duration {
    let start = Instant::now();
    (0..calls).for_each(|_| run());
    start.elapsed()
}

/// The sample nearest to the given percentile. Sorts `samples`.
pub fn percentile(samples: &mut [f64], percent: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(percent / 100.0 * (samples.len() - 1) as f64).round() as usize]
}

/// The geometric mean.
pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}
