//! Rates, on a clock that the test moves.

use std::time::Duration;

use batchwire::stats::{Kind, Logger, Stat, StatsOptions};

use crate::{clock::ManualClock, kinds::shipped, state::through_json};

const SUM: StatsOptions = StatsOptions::new(Kind::Sum).with_throughput();
const LIFETIME: StatsOptions = StatsOptions::new(Kind::LifetimeSum).with_throughput();

fn root_at(seconds: u64, options: StatsOptions) -> (Stat, ManualClock) {
    let clock = ManualClock::default();
    clock.set(seconds);
    (Stat::new(options).unwrap().into_root().with_clock(clock.clone()), clock)
}

#[test]
fn a_sum_gives_its_value_over_the_time_since_the_last_reduce() {
    let (mut sum, clock) = root_at(100, SUM);
    sum.push(10).unwrap();
    clock.set(102);
    assert_eq!(sum.throughput(), Some(5.0));
    sum.reduce();
    sum.merge(&shipped(SUM, &[vec![4.0], vec![8.0]])).unwrap();
    clock.set(106);
    assert_eq!((sum.throughput(), sum.throughput_since_restore()), (Some(3.0), None));
}

#[test]
fn a_zero_interval_or_an_untracked_stat_gives_no_value() {
    let (mut steps, _) = root_at(5, LIFETIME);
    steps.push(10).unwrap();
    assert_eq!((steps.throughput(), steps.throughput_since_restore()), (None, None));

    for kind in crate::kinds::KINDS {
        let (mut untracked, clock) = root_at(5, kind.into());
        untracked.push(10).unwrap();
        clock.set(6);
        assert_eq!((untracked.throughput(), untracked.throughput_since_restore()), (None, None));
    }
}

#[test]
fn the_reference_time_can_be_set_and_one_in_the_future_gives_no_value() {
    let (mut sum, _) = root_at(100, SUM);
    sum.push(30).unwrap();
    sum.set_reference_time(Duration::from_secs(90));
    assert_eq!(sum.throughput(), Some(3.0));
    sum.set_reference_time(Duration::MAX);
    assert_eq!(sum.throughput(), None);
}

#[test]
fn a_lifetime_sum_gives_its_growth_since_the_last_reduce_and_the_last_restore() {
    let (mut steps, clock) = root_at(0, LIFETIME);
    steps.push(1e20).unwrap();
    clock.set(50);
    steps.reduce();

    clock.set(1000);
    let mut steps = through_json(&steps).with_clock(clock.clone());
    steps.push(30).unwrap();
    clock.set(1003);
    steps.reduce();
    steps.merge(&shipped(LIFETIME, &[vec![2.0]])).unwrap();
    clock.set(1004);
    assert_eq!((steps.throughput(), steps.throughput_since_restore()), (Some(2.0), Some(8.0)));
}

#[test]
fn values_that_were_saved_bring_their_time_with_them() {
    let (mut sum, clock) = root_at(0, SUM);
    sum.push(90).unwrap();
    clock.set(9);
    let after_restart = ManualClock::default();
    let mut sum = through_json(&sum).with_clock(after_restart.clone());
    sum.push(10).unwrap();
    after_restart.set(1);
    assert_eq!(sum.throughput(), Some(10.0));
}

#[test]
fn compile_gives_throughputs_beside_their_keys() {
    let clock = ManualClock::default();
    let trainer = Logger::root().with_clock(clock.clone());
    let worker = Logger::worker();
    let round = |seconds, steps| {
        worker.log(["env", "steps"], LIFETIME, steps).unwrap();
        worker.log("bytes", SUM, 8).unwrap();
        clock.set(seconds);
        trainer.aggregate([worker.report().unwrap()]).unwrap();
        serde_json::to_value(trainer.compile()).unwrap()
    };
    let expected = |byte_rate: f64, steps: f64, since_reduce: f64, since_restore: f64| {
        let rates = serde_json::json!({
            "since_last_reduce": since_reduce,
            "since_last_restore": since_restore,
        });
        let env = serde_json::json!({"steps": steps, "steps_throughput": rates});
        serde_json::json!({"bytes": 8.0, "bytes_throughput": byte_rate, "env": env})
    };
    assert_eq!(round(4, 100), expected(2.0, 100.0, 25.0, 25.0));
    assert_eq!(round(5, 50), expected(8.0, 150.0, 50.0, 30.0));
}

#[test]
fn a_new_key_counts_from_the_loggers_last_compile_or_reference_time() {
    let clock = ManualClock::default();
    let logger = Logger::root().with_clock(clock.clone());
    clock.set(10);
    logger.compile();
    clock.set(12);
    let first = logger.handle("first", SUM).unwrap();
    first.push(8).unwrap();
    assert_eq!(first.throughput(), Some(4.0));

    logger.set_reference_time(Duration::from_secs(4));
    let second = logger.handle("second", SUM).unwrap();
    second.push(16).unwrap();
    assert_eq!([first.throughput(), second.throughput()], [Some(1.0), Some(2.0)]);
}

#[test]
fn the_system_clock_is_the_default() {
    let mut sum = Stat::new(SUM).unwrap();
    sum.push(1).unwrap();
    std::thread::sleep(Duration::from_millis(2));
    assert!(sum.throughput().is_some_and(|rate| rate > 0.0 && rate <= 500.0));
}
