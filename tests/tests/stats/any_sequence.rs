//! Random sequences of calls, against the model.

use batchwire::stats::{Kind, Stat, StatsOptions};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::kinds::{KINDS, shipped};
use crate::model::{Model, close};

#[derive(Clone, Debug)]
enum Call {
    Push(f64),
    PushSlice(Vec<f64>),
    Merge(Vec<Vec<f64>>),
    /// Through an intermediate stat, which merges and ships.
    MergeTwoLevels(Vec<Vec<f64>>),
    Reduce,
    RestoreFromJson,
    RestoreFromBytes,
}

fn options() -> impl Strategy<Value = StatsOptions> {
    let choices = (prop::sample::select(&KINDS), prop::option::weighted(0.7, 1..12usize), 1..=4);
    choices.prop_map(|(kind, window, quarters)| match (kind, window) {
        (Kind::Ema, _) => StatsOptions::new(kind).with_coefficient(f64::from(quarters) / 4.0),
        (Kind::LifetimeSum | Kind::Item, _) | (_, None) => StatsOptions::new(kind),
        (_, Some(window)) if quarters > 2 => StatsOptions::new(kind).with_kept_window(window),
        (_, Some(window)) => StatsOptions::new(kind).with_window(window),
    })
}

fn calls(nan: f64) -> impl Strategy<Value = Vec<Call>> {
    // Eighths add without rounding, so the model's order of addition does not matter.
    let value = prop_oneof![
        60 => (-400..400).prop_map(|eighths| f64::from(eighths) / 8.0),
        8 => Just(nan),
        1 => Just(f64::INFINITY),
        1 => Just(f64::NEG_INFINITY),
    ];
    let workers = vec(vec(value.clone(), 0..6), 0..4);
    let call = prop_oneof![
        12 => value.clone().prop_map(Call::Push),
        2 => vec(value, 0..16).prop_map(Call::PushSlice),
        2 => workers.clone().prop_map(Call::Merge),
        1 => workers.prop_map(Call::MergeTwoLevels),
        2 => Just(Call::Reduce),
        1 => Just(Call::RestoreFromJson),
        1 => Just(Call::RestoreFromBytes),
    ];
    vec(call, 0..50)
}

fn options_and_calls() -> impl Strategy<Value = (StatsOptions, Vec<Call>)> {
    options().prop_flat_map(|options| {
        (Just(options), calls(if options.kind() == Kind::Percentiles { 0.0 } else { f64::NAN }))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_kind_agrees_with_the_model_after_every_call(
        (options, calls) in options_and_calls(),
        root: bool,
    ) {
        let mut stat = Stat::new(options).unwrap();
        if root {
            stat = stat.into_root();
        }
        let mut model = Model::new(options, root);
        for call in calls {
            apply(call, &mut stat, &mut model);
            for (found, latest) in [(stat.peek(), false), (stat.peek_latest(), true)] {
                let expected = model.peek(latest);
                prop_assert!(close(&found, &expected), "{found}, not {expected}; latest: {latest}");
            }
        }
    }
}

fn apply(call: Call, stat: &mut Stat, model: &mut Model) {
    let options = stat.options();
    match call {
        Call::Push(value) => {
            stat.push(value).unwrap();
            model.push(value);
        }
        Call::PushSlice(values) => {
            stat.push_slice(&values).unwrap();
            values.into_iter().for_each(|value| model.push(value));
        }
        Call::Merge(workers) => {
            stat.merge(&shipped(options, &workers)).unwrap();
            model.merge(&workers);
        }
        Call::MergeTwoLevels(workers) => {
            let mut intermediate = Stat::new(options).unwrap();
            intermediate.merge(&shipped(options, &workers)).unwrap();
            stat.merge(&[intermediate.ship().unwrap()]).unwrap();
            // A kept window passes on no more than it holds.
            model.merge(&if options.keeps_window() {
                vec![
                    workers
                        .iter()
                        .flat_map(|values| {
                            &values[values.len().saturating_sub(options.window().unwrap())..]
                        })
                        .copied()
                        .collect(),
                ]
            } else {
                workers
            });
        }
        Call::Reduce => {
            assert!(close(&stat.reduce(), &model.peek(false)));
            model.clear();
        }
        Call::RestoreFromJson => *stat = crate::state::through_json(stat),
        Call::RestoreFromBytes => {
            *stat = postcard::from_bytes(&postcard::to_allocvec(stat).unwrap()).unwrap();
        }
    }
}
