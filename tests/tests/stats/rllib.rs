//! The cases in `tests/data/stats-cases.jsonl`, recorded by running Ray 2.61.0's stats.

use std::collections::BTreeSet;

use batchwire::stats::{Kind, Stat, StatsError, StatsOptions, Value};
use serde_json::Value as Json;

use crate::model::{Model, close, numbers};

/// The ways in which we differ on purpose. `docs/stats.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    NoNumbers,
    MeansMergeByWeight,
    NothingIsForgotten,
    ZeroWindow,
}

#[test]
fn every_recorded_case_matches_unless_we_differ_on_purpose() {
    let cases = include_str!("../../data/stats-cases.jsonl");
    let mut met = BTreeSet::new();
    for line in cases.lines() {
        met.extend(replay(&serde_json::from_str(line).unwrap()));
    }
    assert_eq!(cases.lines().count(), 150);
    assert_eq!(met.len(), 4, "a listed difference is in no case; met {met:?}");
}

fn replay(case: &Json) -> Vec<Difference> {
    let (name, options) = (&case["name"], options(case));
    if case["quirk"] == "window-zero-unbounded" {
        assert_eq!(Stat::new(options).unwrap_err(), StatsError::ZeroWindow);
        return vec![Difference::ZeroWindow];
    }
    let root = case["role"] == "root" || case["role"] == "root_leaf";
    let mut stat = Stat::new(options).unwrap();
    if root {
        stat = stat.into_root();
    }
    let mut model = Model::new(options, root);
    let mut met = Vec::new();

    for (step, op) in case["ops"].as_array().unwrap().iter().enumerate() {
        match op["op"].as_str().unwrap() {
            "push" => {
                let refused = stat.push(float(&op["value"])).is_err();
                assert_eq!(refused, op["error"] == true, "{name}, step {step}");
                if !refused {
                    model.push(float(&op["value"]));
                }
            }
            "merge" => {
                let workers: Vec<_> =
                    op["children"].as_array().unwrap().iter().map(floats).collect();
                stat.merge(&crate::kinds::shipped(options, &workers)).unwrap();
                model.merge(&workers);
            }
            "restore" => stat = crate::state::through_json(&stat),
            read => {
                let latest = read == "peek_latest";
                let ours = match read {
                    "peek" => stat.peek(),
                    "peek_latest" => stat.peek_latest(),
                    "reduce" => stat.reduce(),
                    _ => panic!("{name} has an unknown op, {read}"),
                };
                let theirs = recorded(&op["expect"], &options);
                let difference = difference(case, &model.groups(latest), &theirs);
                let expected =
                    if difference.is_some() { model.peek(latest) } else { theirs.clone() };
                assert!(close(&ours, &expected), "{name}, step {step}: {ours}, not {expected}");
                met.extend(difference.filter(|_| !close(&ours, &theirs)));
                if read == "reduce" {
                    model.clear();
                }
            }
        }
    }
    met
}

/// Which difference applies to a read of these values. It does not look at our answer.
fn difference(case: &Json, groups: &[Vec<f64>], theirs: &Value) -> Option<Difference> {
    let counts: BTreeSet<_> =
        groups.iter().map(|group| numbers(group).len()).filter(|&count| count > 0).collect();
    if counts.is_empty() && theirs.as_f64().is_some_and(f64::is_nan) {
        Some(Difference::NoNumbers)
    } else if case["kind"] == "mean" && counts.len() > 1 {
        Some(Difference::MeansMergeByWeight)
    } else if case["quirk"] == "nan-total-forgotten" || case["quirk"] == "push-drops-merged" {
        Some(Difference::NothingIsForgotten)
    } else {
        None
    }
}

fn options(case: &Json) -> StatsOptions {
    let mut options = StatsOptions::new(case["kind"].as_str().unwrap().parse::<Kind>().unwrap());
    if let Some(window) = case["window"].as_u64() {
        options = options.with_window(window as usize);
    }
    if let Some(coefficient) = case["ema_coeff"].as_f64() {
        options = options.with_coefficient(coefficient);
    }
    if case["percentiles"].is_array() {
        options = options.with_percentiles(&floats(&case["percentiles"]));
    }
    options
}

fn recorded(json: &Json, options: &StatsOptions) -> Value {
    match json {
        Json::Null => Value::None,
        Json::Array(values) => {
            let names = options.percentiles().iter().map(f64::to_string);
            Value::Map(names.zip(values.iter().map(|value| recorded(value, options))).collect())
        }
        number => float(number).into(),
    }
}

fn float(json: &Json) -> f64 {
    json.as_f64().unwrap_or_else(|| json.as_str().unwrap().parse().unwrap())
}

fn floats(json: &Json) -> Vec<f64> {
    json.as_array().unwrap().iter().map(float).collect()
}
