//! Saving and restoring.

use batchwire::stats::{Kind, Logger, Stat, StatsOptions, Summary, Value};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use crate::kinds::{KINDS, holding, shipped};

pub fn through_json(stat: &Stat) -> Stat {
    serde_json::from_str(&serde_json::to_string(stat).unwrap()).unwrap()
}

/// The state in version 1, which has no checksum to stop an edit.
fn unchecked(value: &impl Serialize) -> Json {
    let mut state = serde_json::to_value(value).unwrap();
    let mut unvisited = vec![&mut state];
    while let Some(part) = unvisited.pop() {
        match part {
            Json::Array(parts) => unvisited.extend(parts),
            Json::Object(fields) => {
                if fields.remove("checksum").is_some() {
                    fields["version"] = json!(1);
                }
                unvisited.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    state
}

/// The same in postcard, where the version follows the form, and trailing bytes are ignored.
fn unchecked_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_allocvec(value).unwrap();
    bytes[1] = 1;
    bytes
}

fn flips(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..8 * bytes.len()).map(|bit| {
        let mut damaged = bytes.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        damaged
    })
}

/// A stat of each kind, with pushed and merged values.
fn of_each_kind() -> impl Iterator<Item = Stat> {
    KINDS.into_iter().map(|kind| {
        let windowed = StatsOptions::new(kind).with_window(3);
        let options = if Stat::new(windowed).is_ok() { windowed } else { kind.into() };
        let mut stat = holding(options, &[1.0, 2.0, 3.0, 4.0]);
        stat.merge(&shipped(options, &[vec![5.0]])).unwrap();
        stat
    })
}

/// Some flips change nothing, such as one in the name of an option that is null.
fn assert_no_flip_changes<T: Serialize + DeserializeOwned>(value: &T) {
    let binary = postcard::to_allocvec(value).unwrap();
    let json = serde_json::to_vec(value).unwrap();
    let from_json = |bytes: &[u8]| serde_json::from_slice::<T>(bytes).ok();
    let from_binary = |bytes: &[u8]| postcard::from_bytes::<T>(bytes).ok();
    let sound = [from_json(&json).unwrap(), from_binary(&binary).unwrap()];
    let accepted = (flips(&json).filter_map(|bytes| from_json(&bytes)))
        .chain(flips(&binary).filter_map(|bytes| from_binary(&bytes)));
    for restored in accepted.chain(sound) {
        assert_eq!(postcard::to_allocvec(&restored).unwrap(), binary);
    }
}

#[test]
fn no_flipped_bit_gives_another_stat_or_summary() {
    for stat in of_each_kind() {
        assert_no_flip_changes(&stat);
        assert_no_flip_changes(&stat.summary().unwrap());
    }
}

#[test]
fn no_flipped_bit_gives_another_logger() {
    let (worker, root) = (Logger::worker(), Logger::root());
    worker.log("steps", Kind::LifetimeSum, 923456).unwrap();
    worker.log(["run", "phase"], Kind::ItemSeries, "warm-up").unwrap();
    root.aggregate([worker.report().unwrap()]).unwrap();
    assert_no_flip_changes(&root);
}

#[test]
fn a_saved_logger_with_a_changed_digit_key_or_version_is_called_damaged() {
    let (folder, logger) = (tempfile::tempdir().unwrap(), Logger::root());
    let path = folder.path().join("stats.json");
    logger.log("steps", Kind::LifetimeSum, 923456).unwrap();
    logger.save(&path).unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    for (sound, damaged) in [
        ("923456", "123456"),
        ("steps", "stepr"),
        ("checksum", "checksul"),
        (r#""version":2"#, r#""version":1"#),
    ] {
        std::fs::write(&path, text.replacen(sound, damaged, 1)).unwrap();
        let error = Logger::load(&path).unwrap_err().to_string();
        assert!(error.contains("stats.json: invalid state: the checksum is wrong"), "{error}");
    }
}

#[test]
fn a_checksum_is_the_crc_of_the_postcard_bytes_before_it() {
    fn check(value: &impl Serialize) {
        let json = serde_json::to_value(value).unwrap();
        let stated = json.as_object().unwrap().values().next().unwrap()["checksum"].as_u64();
        let bytes = postcard::to_allocvec(value).unwrap();
        let covered =
            bytes[1..].strip_suffix(&postcard::to_allocvec(&stated.unwrap()).unwrap()[..]);
        assert_eq!(stated, Some(crc32fast::hash(covered.unwrap()).into()));
    }
    for stat in of_each_kind() {
        check(&stat);
        check(&stat.summary().unwrap());
    }
}

#[test]
fn a_nan_with_a_sign_or_a_payload_is_not_taken_for_damage() {
    for bits in [0xfff8 << 48, 0x7ff8 << 48 | 1954] {
        for options in [Kind::Item.into(), StatsOptions::new(Kind::Sum).with_window(2)] {
            let stat = holding(options, &[f64::from_bits(bits)]);
            assert_eq!(through_json(&stat).to_string(), stat.to_string());
        }
    }
}

#[test]
fn a_float_comes_back_from_json_bit_for_bit() {
    let floats = [0.1 + 0.2, -0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for float in floats {
        let restored = through_json(&holding(Kind::Item, &[float])).peek();
        assert_eq!(restored.as_f64().map(f64::to_bits), Some(float.to_bits()));
    }
}

/// Reads each float again as `serde_json` does without `float_roundtrip`, which is on in this build.
fn parse_roughly(json: &mut Json) {
    match json {
        Json::Array(parts) => parts.iter_mut().for_each(parse_roughly),
        Json::Object(fields) => fields.values_mut().for_each(parse_roughly),
        Json::Number(number) if number.is_f64() => {
            let text = number.to_string();
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            let decimals = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let exponent = exponent.parse::<i32>().unwrap() - decimals as i32;
            let digits: f64 = digits.replace('.', "").parse().unwrap();
            let power: f64 = format!("1e{}", exponent.abs()).parse().unwrap();
            *json = json!(if exponent < 0 { digits / power } else { digits * power });
        }
        _ => {}
    }
}

#[test]
fn a_state_comes_back_through_a_parser_that_rounds_long_numbers_wrongly() {
    let scales = [1.0, 1e-30, 1e30, 7.0].iter().cycle();
    let floats = Vec::from_iter((1..400).zip(scales).map(|(n, scale)| f64::from(n) / 7.0 * scale));
    let misread = |float: &&f64| {
        let mut json = json!(float);
        parse_roughly(&mut json);
        (0.0..100.0).contains(*float) && json != json!(float)
    };
    let odd = *floats.iter().find(misread).unwrap();
    assert!(odd < 1.0);
    for options in [
        StatsOptions::new(Kind::Mean).with_window(400),
        StatsOptions::new(Kind::Ema).with_coefficient(odd),
        StatsOptions::new(Kind::Percentiles).with_percentiles(&[odd, 99.9]),
        Kind::ItemSeries.into(),
    ] {
        let stat = holding(options, &floats);
        let mut json = json!((&stat, stat.summary().unwrap()));
        parse_roughly(&mut json);
        let (restored, summary): (Stat, Summary) = serde_json::from_value(json).unwrap();
        assert_eq!((restored.peek(), summary.options()), (stat.peek(), options));
    }
}

#[test]
fn only_a_float_that_is_long_or_has_an_exponent_is_saved_as_a_string() {
    let stat = holding(Kind::Percentiles, &[-99.9, 123456789012.5, 0.1 + 0.2, 1e-9]);
    let pushed = json!([-99.9, 123456789012.5, "0.30000000000000004", "1e-9"]);
    assert_eq!(json!(stat)["percentiles"]["pushed"], pushed);
    let bare = StatsOptions::new(Kind::Ema).with_coefficient(1e-9);
    assert_eq!(json!(bare)["coefficient"], json!(1e-9));
}

#[test]
fn a_summary_can_be_sent_through_serde() {
    for kind in KINDS {
        let json = serde_json::to_string(&shipped(kind, &[vec![3.0, 5.0]])).unwrap();
        let mut parent = Stat::new(kind).unwrap();
        parent.merge(&serde_json::from_str::<Vec<Summary>>(&json).unwrap()).unwrap();
        assert_eq!(parent.peek(), holding(kind, &[3.0, 5.0]).peek());
    }
}

#[test]
fn a_summary_of_a_series_holds_its_options_and_values_alone() {
    let mut stat = holding(StatsOptions::new(Kind::ItemSeries).with_window(1), &[1, 2]);
    stat.merge(&shipped(stat.options(), &[vec![0.5]])).unwrap();
    let options = serde_json::to_value(stat.options()).unwrap();
    let values = json!([{"number": 0.5}, {"integer": 2}]);
    assert_eq!(
        unchecked(&stat.ship().unwrap()),
        json!({"items": {"version": 1, "options": options, "values": values}})
    );
}

#[test]
fn a_summary_with_values_that_its_kind_cannot_hold_is_refused() {
    for (kind, place, values, cause) in [
        (Kind::Percentiles, "/percentiles/values", json!(["NaN"]), "cannot take NaN"),
        (Kind::Item, "/items/values", json!([{"bool": true}, {"bool": true}]), "more than one"),
    ] {
        let mut summary = unchecked(&shipped(kind, &[vec![]])[0]);
        *summary.pointer_mut(place).unwrap() = values;
        let error = serde_json::from_value::<Summary>(summary).unwrap_err().to_string();
        assert!(error.contains(cause), "{place}: {error}");
    }
}

#[test]
fn a_checkpoint_of_version_1_loads() {
    let tally = |count, sum| json!({"count": count, "total": {"rounded": sum, "error": 0}});
    let state = json!({
        "version": 1,
        "root": true,
        "stats": [
            [["reward"], {"scalar": {
                "version": 1,
                "options": {"kind": "mean", "window": 3, "throughput": false},
                "root": true,
                "slots": ["Infinity", "NaN", 2],
                "running": tally(0, 0), "merged": tally(2, 9), "latest": tally(1, 4),
                "banked": tally(0, 0),
                "since_reduce": {"secs": 0, "nanos": 0},
            }}],
            [["run", "phase"], {"items": {
                "version": 1,
                "options": {"kind": "item_series", "throughput": false},
                "merged": [{"text": "warm-up"}], "latest": 1, "retired": false,
                "pushed": [{"integer": 2}],
            }}],
        ],
        "counted": [{"source": 7, "boot": 1, "first": 0, "last": 4}],
    });
    let logger: Logger = serde_json::from_value(state).unwrap();
    assert_eq!(logger.peek("reward"), Some(f64::INFINITY.into()));
    logger.log("reward", StatsOptions::new(Kind::Mean).with_window(3), 1).unwrap();
    assert_eq!(logger.compile().to_string(), r#"{"reward":3.0,"run":{"phase":["warm-up",2]}}"#);
}

#[test]
fn a_state_that_is_unsound_is_refused_with_its_cause() {
    let windowed = |kind| holding(StatsOptions::new(kind).with_window(2), &[1.0, 2.0]);
    let (sum, ranks) = (windowed(Kind::Sum), windowed(Kind::Percentiles));
    let item = holding(Kind::Item, &[1]);
    for (stat, place, value, cause) in [
        (&sum, "/scalar/version", json!(4), "cannot read stats of version 4"),
        (&sum, "/scalar/options/window", json!(0), "at least one value"),
        (&sum, "/scalar/options/window", json!(1), "more values than the window"),
        (&sum, "/scalar/options/window", json!(u64::MAX), "no memory"),
        (&sum, "/scalar/options/kind", json!("item_series"), "held by a Series"),
        (&sum, "/scalar/slots/0", json!("one"), "expected a number"),
        (&sum, "/scalar/running/count", json!(1), "no running total"),
        (&sum, "/scalar/banked/count", json!(1), "only a lifetime sum"),
        (&ranks, "/percentiles/version", json!(0), "version 0"),
        (&ranks, "/percentiles/latest", json!(1), "longer than all merges"),
        (&ranks, "/percentiles/merged", json!(["NaN"]), "cannot take NaN"),
        (&ranks, "/percentiles/pushed", json!([1, 2, 3]), "more values than the window"),
        (&item, "/items/options/kind", json!("sum"), "held by a Stat"),
    ] {
        let mut state = unchecked(stat);
        *state.pointer_mut(place).unwrap() = value;
        let error = serde_json::from_value::<Stat>(state).unwrap_err().to_string();
        assert!(error.contains(cause), "{place}: {error}");
    }
}

#[test]
fn a_total_that_the_next_push_would_lose_or_misread_is_refused() {
    let steps = Stat::new(Kind::LifetimeSum).unwrap();
    let average = holding(Kind::Ema, &[1.0]);
    for (stat, place, value, cause) in [
        (&steps, "/scalar/banked/total/rounded", json!(1e6), "a total of no values"),
        (&steps, "/scalar/running/total/error", json!("NaN"), "a total of no values"),
        (&steps, "/scalar/banked/count", json!(1), "of a root"),
        (&average, "/scalar/running/count", json!(2), "counts as one"),
    ] {
        let mut state = unchecked(stat);
        *state.pointer_mut(place).unwrap() = value;
        let error = serde_json::from_value::<Stat>(state).unwrap_err().to_string();
        assert!(error.contains(cause), "{place}: {error}");
    }

    let mut summary = unchecked(&shipped(Kind::Sum, &[vec![5.0]])[0]);
    summary["scalar"]["tally"]["count"] = json!(0);
    let error = serde_json::from_value::<Summary>(summary).unwrap_err().to_string();
    assert!(error.contains("a total of no values"), "{error}");
}

#[test]
fn a_state_of_version_1_with_any_bit_flipped_is_refused_or_gives_a_stat_that_works() {
    let (mut refused, mut accepted) = (0, 0);
    for stat in of_each_kind() {
        for damaged in flips(&unchecked_bytes(&stat)) {
            let Ok(mut stat) = postcard::from_bytes::<Stat>(&damaged) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            stat.peek_latest();
            let summary = stat.ship().unwrap();
            stat.merge(&[summary]).unwrap();
            stat.push(1.0).unwrap();
            assert!(!stat.is_empty());
            assert_ne!(stat.reduce(), Value::None);
        }
    }
    assert!(refused > 0 && accepted > 0);
}

/// A report's checksum stops such damage, but not the same bytes from a faulty writer.
#[test]
fn a_summary_of_version_1_with_any_bit_flipped_is_refused_or_merges_whole() {
    let (mut refused, mut accepted) = (0, 0);
    for kind in KINDS {
        for damaged in flips(&unchecked_bytes(&shipped(kind, &[vec![1.5, 2.0]])[0])) {
            let Ok(summary) = postcard::from_bytes::<Summary>(&damaged) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            let mut parent = Stat::new(summary.options()).unwrap();
            parent.merge(&[summary]).unwrap();
            assert_eq!(through_json(&parent).peek().to_string(), parent.peek_latest().to_string());
        }
    }
    assert!(refused > 0 && accepted > 0);
}

#[test]
fn a_logger_comes_back_from_its_file_with_every_key_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stats.json");
    let logger = Logger::root();
    logger.save(&path).unwrap();
    for key in ["a--b", "a/b", "", "é\n\""] {
        for kind in KINDS {
            logger.handle([key, kind.name()], kind).unwrap().push_slice(&[1.5, 4.0]).unwrap();
        }
    }
    logger.save(&path).unwrap();

    let restored = Logger::load(&path).unwrap();
    assert_eq!(restored.compile(), logger.compile());
    assert_eq!(restored.peek(["a--b", "lifetime_sum"]), Some(5.5.into()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_saved_or_loaded_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (missing, cut) = (folder.path().join("missing/a.json"), folder.path().join("cut.json"));
    std::fs::write(&cut, r#"{"version":1,"root":tr"#).unwrap();
    for (error, name) in [
        (Logger::root().save(&missing).unwrap_err(), "a.json: "),
        (Logger::load(&missing).unwrap_err(), "a.json: "),
        (Logger::load(&cut).unwrap_err(), "cut.json: EOF while parsing"),
    ] {
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn a_loggers_state_with_clashing_keys_or_runs_is_refused() {
    let logger = Logger::root();
    logger.log_map((), Kind::Sum, [("a", 1), ("b", 2)]).unwrap();
    let run = json!({"source": 1, "boot": 1, "first": 0, "last": 3});
    for (place, value, cause) in [
        ("/stats/1/0", json!(["a"]), "same place"),
        ("/stats/1/0", json!([]), "needs a part"),
        ("/counted", json!([run, run]), "overlap"),
        ("/version", json!(9), "version 9"),
    ] {
        let mut state = unchecked(&logger);
        *state.pointer_mut(place).unwrap() = value;
        let error = serde_json::from_value::<Logger>(state).unwrap_err().to_string();
        assert!(error.contains(cause), "{place}: {error}");
    }
}
