//! Stats' states, a worker's report and a logger.
//!
//! A worker pushed 1 to 6. A root merged what it shipped, and then pushed 10 to 15.

use batchwire::stats::{Kind, Logger, Stat, Summary, Value};

use crate::{path, read};

/// The folders of the states without a checksum and with one, from that of the first.
const VERSIONS: [&str; 2] = [".", "../v2"];
const WORKER: &[f64] = &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
const ROOT: &[f64] = &[10.0, 11.0, 12.0, 13.0, 14.0, 15.0];
/// Each is a kind, and then its window if it has one.
const NAMES: [&str; 14] = [
    "sum",
    "sum of 4",
    "mean",
    "mean of 4",
    "min",
    "min of 4",
    "max",
    "max of 4",
    "ema",
    "lifetime_sum",
    "percentiles of 4",
    "item",
    "item_series",
    "item_series of 4",
];

/// The value of the stat called `name`, over what each of several stats was given.
fn expected(name: &str, parts: &[&[f64]]) -> Value {
    let (kind, window) = name.strip_suffix(" of 4").map_or((name, usize::MAX), |kind| (kind, 4));
    let kept = parts.iter().flat_map(|part| &part[part.len().saturating_sub(window)..]);
    // These are in rising order.
    let all: Vec<f64> = kept.copied().collect();
    let (sum, last) = (all.iter().sum::<f64>(), all.len() - 1);
    let average =
        |part: &&[f64]| part.iter().copied().reduce(|old, new| (old + new) / 2.0).unwrap();
    match kind {
        "sum" | "lifetime_sum" => sum.into(),
        "mean" => (sum / all.len() as f64).into(),
        "min" => all[0].into(),
        "max" | "item" => all[last].into(),
        "ema" => (parts.iter().map(average).sum::<f64>() / parts.len() as f64).into(),
        "percentiles" => {
            let median = (all[last / 2] + all[last.div_ceil(2)]) / 2.0;
            let named = [("0", all[0]), ("50", median), ("100", all[last])];
            Value::Map(named.map(|(name, value)| (name.into(), value.into())).into())
        }
        _ => Value::List(all.into_iter().map(Value::from).collect()),
    }
}

#[test]
fn a_stat_and_a_summary_of_every_kind_are_restored_from_json_and_from_postcard() {
    VERSIONS.into_iter().for_each(restore_every_kind);
}

fn restore_every_kind(version: &str) {
    let read = |name| read(&format!("{version}/{name}"));
    type Saved = (Vec<(String, Stat)>, Vec<(String, Summary)>);
    let json: Saved = serde_json::from_slice(&read("stats.json")).unwrap();
    for (stats, summaries) in [json, postcard::from_bytes(&read("stats.postcard")).unwrap()] {
        assert!(stats.iter().map(|stat| &stat.0).eq(NAMES) && summaries.len() == NAMES.len());
        for ((name, mut stat), (_, summary)) in stats.into_iter().zip(summaries) {
            assert_eq!(stat.peek(), expected(&name, &[WORKER, ROOT]), "{name}");
            assert_eq!(stat.peek_latest(), expected(&name, &[WORKER]), "{name}");
            stat.push(16.0).unwrap();
            assert_eq!(
                stat.peek(),
                expected(&name, &[WORKER, &[ROOT, &[16.0]].concat()]),
                "{name}"
            );

            let mut parent = Stat::new(summary.options()).unwrap();
            parent.merge(&[summary]).unwrap();
            assert_eq!(parent.peek(), expected(&name, &[WORKER]), "{name}");
        }
    }
}

fn assert_holds(logger: &Logger, parts: &[&[f64]]) {
    for name in NAMES {
        assert_eq!(logger.peek(["kinds", name]).unwrap(), expected(name, parts), "{name}");
    }
    let items = r#"[{"$float":"NaN"},{"$float":"-Infinity"},-7,true,"NaN"]"#;
    let odd = format!(r#"{{"items":{items},"sum":{{"$float":"Infinity"}},"unused":null}}"#);
    assert_eq!(logger.peek("odd").unwrap().to_string(), odd);
}

#[test]
fn a_workers_report_is_merged() {
    let root = Logger::root();
    assert_eq!(root.aggregate([read("report.bin")]).unwrap(), 1);
    assert_holds(&root, &[WORKER]);
}

#[test]
fn a_logger_is_loaded_as_a_root_that_has_counted_that_report() {
    VERSIONS.into_iter().for_each(load_logger);
}

fn load_logger(version: &str) {
    let root = Logger::load(path(&format!("{version}/logger.json"))).unwrap();
    assert_eq!(root.aggregate([read("report.bin")]).unwrap(), 0);
    assert_holds(&root, &[WORKER, ROOT]);
    root.compile();
    assert_eq!(root.peek(["kinds", "lifetime_sum"]).unwrap(), expected("sum", &[WORKER, ROOT]));
}

#[test]
fn a_standard_deviation_and_kept_windows_are_restored_from_postcard() {
    // Each was given 1 to 4, and was reduced for the summary. It was then given 7. A window is 2.
    let saved: Vec<(Stat, Summary)> =
        postcard::from_bytes(&read("../v2/stats-kept.postcard")).unwrap();
    let values = saved.into_iter().map(|(stat, summary)| {
        let mut parent = Stat::new(summary.options()).unwrap();
        parent.merge(&[summary]).unwrap();
        (stat.options().kind(), [stat.peek(), parent.peek()])
    });
    let expected = [
        (Kind::Std, [0.0, 1.25f64.sqrt()]),
        (Kind::Std, [1.5, 0.5]),
        (Kind::Sum, [11.0, 7.0]),
        (Kind::Mean, [5.5, 3.5]),
        (Kind::Min, [4.0, 3.0]),
        (Kind::Max, [7.0, 4.0]),
    ];
    assert_eq!(Vec::from_iter(values), expected.map(|(kind, both)| (kind, both.map(Value::from))));
}
