//! What a push and a peek cost.

use std::hint::black_box;

use batchwire::stats::{Kind, Logger, Stat, StatsOptions};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::interleaved;
use rand::{Rng, SeedableRng, rngs::SmallRng};

const WINDOWS: [usize; 2] = [100, 100_000];
/// Values per timed call: enough to fill the larger window twice.
const VALUES: usize = 1 << 18;

/// Noise about zero, and the ramps that are the worst case for a queue of candidate extremes.
fn inputs() -> [Vec<f64>; 3] {
    let mut rng = SmallRng::seed_from_u64(1);
    let noise = (0..VALUES).map(|_| rng.random_range(-1.0..1.0)).collect();
    let ramp = |slope: f64| (0..VALUES).map(|i| slope * i as f64).collect();
    [noise, ramp(0.1), ramp(-0.1)]
}

fn push(stat: &mut Stat, values: &[f64]) {
    values.iter().for_each(|&value| black_box(&mut *stat).push(value).expect("it is a number"));
}

fn push_and_peek(stat: &mut Stat, values: &[f64]) {
    for &value in values {
        stat.push(value).expect("it is a number");
        black_box(black_box(&*stat).peek());
    }
}

pub fn windows(targets: &mut Table) -> Table {
    let mut table = Table::new([
        "ns on noise",
        "push, window 100",
        "push, window 100,000",
        "push and peek, window 100",
        "push and peek, window 100,000",
    ]);
    let (mut worst, mut allocations) = (0f64, 0);
    for kind in [Kind::Sum, Kind::Mean, Kind::Min, Kind::Max] {
        let stat =
            |window| Stat::new(StatsOptions::new(kind).with_window(window)).expect("it is valid");
        let times = inputs().map(|values| {
            let [[mut a, mut b], [mut c, mut d]] = [WINDOWS.map(stat), WINDOWS.map(stat)];
            let first_fill =
                || [&mut c, &mut d].into_iter().for_each(|stat| push_and_peek(stat, &values));
            allocations += allocation_counter::measure(first_fill).count_total;
            interleaved(&mut [
                &mut || push(&mut a, &values),
                &mut || push(&mut b, &values),
                &mut || push_and_peek(&mut c, &values),
                &mut || push_and_peek(&mut d, &values),
            ])
        });
        let ratios = times.iter().flat_map(|times| times.chunks(2).map(|pair| pair[1] / pair[0]));
        worst = ratios.fold(worst, |worst, ratio| worst.max(ratio).max(1.0 / ratio));
        let cells = times[0].iter().map(|seconds| figure(seconds * 1e9 / VALUES as f64));
        table.row([kind.to_string()].into_iter().chain(cells));
    }
    targets.target("cost at window 100 and 100,000, worst ratio", Target::AtMost(2.0), worst);
    targets.target("allocations in push and peek", Target::AtMost(0.0), allocations as f64);
    table
}

pub fn logger() -> Table {
    let logger = Logger::root();
    let options = StatsOptions::new(Kind::Mean).with_window(100);
    let others = (0..99).map(|i| (format!("other {i}"), 0.0));
    logger.log_map("episode", options, others).expect("the keys are new");
    let handle = logger.handle(["episode", "return"], options).expect("the key is new");
    let mut percentiles = Stat::new(Kind::Percentiles).expect("the defaults are valid");
    percentiles.push_slice(&inputs()[0][..10_000]).expect("they are numbers");

    let times = interleaved(&mut [
        &mut || logger.log(["episode", "return"], options, black_box(1.5)).expect("it matches"),
        &mut || handle.push(black_box(1.5)).expect("it is a number"),
        &mut || drop(black_box(percentiles.peek())),
    ]);
    let calls = [
        "`Logger::log`, among 100 keys",
        "`Handle::push`",
        "peek at 7 percentiles of 10,000 values",
    ];
    let mut table = Table::new(["call", "ns"]);
    calls.iter().zip(times).for_each(|(call, time)| table.row([*call, &figure(time * 1e9)]));
    table
}
