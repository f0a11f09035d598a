//! Saved stats and reports. An input's first byte says which, and in what format.

#![no_main]

use batchwire::stats::{Kind, Logger, Stat, StatsOptions, Summary};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh32::xxh32;

batchwire_fuzz::target!(seeds, check);

const STAT: u8 = 0;
const SUMMARY: u8 = 1;
const LOGGER: u8 = 2;
const REPORTS: u8 = 3;
/// Set for JSON, and clear for postcard.
const JSON: u8 = 4;
/// Starts each report.
const MAGIC: &[u8] = b"BWst";

fn seeds() -> Vec<Vec<u8>> {
    fn both(what: u8, value: &impl Serialize) -> [Vec<u8>; 4] {
        let binary = [vec![what], postcard::to_allocvec(value).unwrap()].concat();
        let json = serde_json::to_string(value).unwrap();
        // Version 1 has no checksum, so its mutants reach the checks behind that.
        let mut old_binary = binary.clone();
        old_binary[if what == LOGGER { 1 } else { 2 }] = 1;
        let old_json = json.replace("\"version\":2", "\"version\":1").replace("checksum", "_");
        let [json, old_json] =
            [json, old_json].map(|text| [vec![what | JSON], text.into_bytes()].concat());
        [binary, json, old_binary, old_json]
    }
    use Kind::*;
    let windowed = [Sum, Mean, Std, Min, Max, Percentiles, ItemSeries]
        .map(StatsOptions::new)
        .map(|options| [options.with_window(3), options.with_kept_window(3)])
        .concat();
    let plain = [Mean, Max, Ema, Percentiles, Item].map(StatsOptions::new);
    let timed = StatsOptions::new(LifetimeSum).with_throughput();
    let mut seeds = Vec::new();
    for options in [&windowed[..], &plain, &[timed]].concat() {
        let (worker, root) = (Logger::worker(), Logger::root());
        let mut stat = Stat::new(options).unwrap();
        stat.push_slice(&[1.5, -2.0]).unwrap();
        let summary = stat.ship().unwrap();
        stat.merge(std::slice::from_ref(&summary)).unwrap();
        stat.push(4.0).unwrap();
        let reports = [0.5, 8.0].map(|value| {
            worker.log(["a", "b"], options, value).unwrap();
            worker.log("phase", Item, "warm-up").unwrap();
            worker.report().unwrap()
        });
        root.aggregate(&reports).unwrap();
        seeds.extend([both(STAT, &stat), both(SUMMARY, &summary), both(LOGGER, &root)].concat());
        seeds.push([vec![REPORTS], reports.concat()].concat());
    }
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    fn read<T: DeserializeOwned>(what: u8, bytes: &[u8]) -> Option<T> {
        match what & JSON {
            0 => postcard::from_bytes(bytes).ok(),
            _ => serde_json::from_slice(bytes).ok(),
        }
    }
    let (&what, bytes) = input.split_first()?;
    match what % 4 {
        STAT => check_stat(read(what, bytes)?),
        SUMMARY => {
            let summary: Summary = read(what, bytes)?;
            // Its window may be more than there is memory for.
            let mut parent = Stat::new(summary.options()).ok()?;
            parent.merge(&[summary.clone(), summary]).ok()?;
            check_stat(parent)
        }
        LOGGER => check_logger(&read(what, bytes)?),
        _ => check_reports(bytes),
    }
}

/// Whatever was accepted can be saved and restored in turn.
fn restored<T: Serialize + DeserializeOwned>(value: &T) -> [T; 2] {
    let (binary, json) = (postcard::to_allocvec(value), serde_json::to_vec(value));
    [
        postcard::from_bytes(&binary.unwrap()).unwrap(),
        serde_json::from_slice(&json.unwrap()).unwrap(),
    ]
}

fn check_stat(mut stat: Stat) -> Option<()> {
    // A larger one would only spend the time on allocation.
    stat.options().window().is_none_or(|window| window < 1 << 12).then_some(())?;
    let describe = |stat: &Stat| format!("{stat} {} {}", stat.peek(), stat.peek_latest());
    for round in 0..2 {
        for copy in restored(&stat) {
            assert_eq!(describe(&copy), describe(&stat));
        }
        stat.push(round).unwrap();
        assert!(!stat.is_empty());
        let _ = (stat.throughput(), stat.throughput_since_restore());
        let parts = restored(&stat.clone().ship().unwrap());
        stat.merge(&parts).unwrap();
    }
    stat.reduce();
    Some(())
}

fn check_logger(logger: &Logger) -> Option<()> {
    let text = serde_json::to_string(logger).unwrap();
    // A window of five digits or more would only spend the time on allocation.
    let mut windows = text.split("\"window\":").skip(1);
    windows.all(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() < 5).then_some(())?;
    let [first, second] = restored(logger);
    assert_eq!(
        first.peek(()).map(|all| all.to_string()),
        logger.peek(()).map(|all| all.to_string())
    );
    assert_eq!(Logger::root().aggregate([second.report().unwrap()]).unwrap(), 1);
    logger.compile();
    Some(())
}

/// Reports are counted once, and a call that fails counts none.
fn check_reports(mut bytes: &[u8]) -> Option<()> {
    let mut reports = Vec::new();
    while !bytes.is_empty() {
        let next = bytes.windows(MAGIC.len()).skip(1).position(|start| start == MAGIC);
        let report = bytes.split_off(..next.map_or(bytes.len(), |next| next + 1))?;
        let body = &report[..report.len().checked_sub(4)?];
        reports.push([body, &xxh32(body, 0).to_le_bytes()].concat());
    }
    let root = Logger::root();
    let state = || postcard::to_allocvec(&root).unwrap();
    let empty = state();
    if root.aggregate(&reports).is_err() {
        assert_eq!(state(), empty);
        return None;
    }
    assert_eq!(root.aggregate(&reports).unwrap(), 0);
    check_logger(&root)
}
