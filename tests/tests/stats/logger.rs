//! Keys, maps, timers and threads.

use std::thread;
use std::time::Duration;

use batchwire::stats::{Kind, Logger, LoggerError, StatsOptions, Value};

use crate::clock::ManualClock;

#[test]
fn keys_nest_and_a_string_is_one_part_whatever_it_contains() {
    let logger = Logger::root();
    logger.log(["a", "b"], Kind::Sum, 1).unwrap();
    logger.log(vec![String::from("a"), "c".into(), "d".into()], Kind::Max, 2).unwrap();
    logger.log("a/b", Kind::Item, "text").unwrap();

    assert_eq!(logger.peek(["a", "b"]), Some(1.0.into()));
    assert_eq!(logger.peek("a").unwrap().to_string(), r#"{"b":1.0,"c":{"d":2.0}}"#);
    assert_eq!([logger.peek("b"), logger.peek(["a", "b", "c"])], [None, None]);
    assert_eq!(logger.peek(()).unwrap().get(["a", "c", "d"]), Some(&2.0.into()));
    assert_eq!(logger.compile().to_string(), r#"{"a":{"b":1.0,"c":{"d":2.0}},"a/b":"text"}"#);
    assert_eq!(logger.compile().to_string(), r#"{"a":{"b":0.0,"c":{"d":null}},"a/b":null}"#);
}

#[test]
fn the_first_use_fixes_a_keys_kind_and_options() {
    let logger = Logger::root();
    logger.log("loss", Kind::Mean, 1).unwrap();
    let error = logger.log("loss", Kind::Sum, 9).unwrap_err();
    assert_eq!(error.to_string(), r#"key ["loss"]: the kind is sum and should be mean"#);
    let error = logger.handle("loss", StatsOptions::new(Kind::Mean).with_window(5)).unwrap_err();
    assert_eq!(error.to_string(), r#"key ["loss"]: the options differ in their window"#);
    assert_eq!(logger.peek("loss"), Some(1.0.into()));
}

#[test]
fn a_first_use_that_fails_fixes_nothing() {
    let logger = Logger::root();
    logger.log("phase", Kind::Mean, "warm-up").unwrap_err();
    logger.log("phase", Kind::Item, "warm-up").unwrap();
    assert_eq!(logger.peek("phase"), Some("warm-up".into()));
}

#[test]
fn two_keys_cannot_have_one_place_in_the_results() {
    let (plain, rated) =
        (StatsOptions::new(Kind::Sum), StatsOptions::new(Kind::Sum).with_throughput());
    let pairs: [[(&[&str], StatsOptions); 2]; 3] = [
        [(&["a"], plain), (&["a", "b", "c"], plain)],
        [(&["x", "a"], rated), (&["x", "a_throughput"], plain)],
        [(&["a"], rated), (&["a_throughput", "b"], plain)],
    ];
    for [first, second] in pairs.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
        let logger = Logger::root();
        logger.log(first.0, first.1, 1).unwrap();
        match logger.log(second.0, second.1, 1) {
            Err(LoggerError::KeyConflict { key, other, .. }) => {
                assert_eq!([key, other], [second.0, first.0])
            }
            other => panic!("{first:?} then {second:?} gave {other:?}"),
        }
    }
    Logger::root().log_map((), plain, [("a", 1), ("a_throughput", 2)]).unwrap();
}

#[test]
fn an_empty_a_too_deep_or_a_reserved_key_is_refused() {
    let logger = Logger::root();
    for (key, reason) in
        [(&[][..], "needs a part"), (&["a"; 33], "at most 32"), (&["a", "$float"], "reserved")]
    {
        let error = logger.log(key, Kind::Sum, 1).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    logger.log(["a"; 32], Kind::Sum, 1).unwrap();
}

#[test]
fn a_map_is_logged_under_its_prefix_and_nests() {
    let logger = Logger::root();
    let inner = Value::Map(vec![("kl".into(), 0.5.into())]);
    logger.log_map("learner", Kind::Mean, [("loss", 1.0.into()), ("policy", inner)]).unwrap();
    logger.log_map("learner", Kind::Mean, [("loss", 2.0)]).unwrap();
    assert_eq!(logger.compile().to_string(), r#"{"learner":{"loss":1.5,"policy":{"kl":0.5}}}"#);
}

#[test]
fn a_map_with_one_bad_entry_changes_nothing() {
    let logger = Logger::root();
    logger.log("old", Kind::Mean, 1).unwrap();
    logger.log("summed", Kind::Sum, 1).unwrap();
    let before = logger.peek(());
    for bad in [("summed", Value::from(5)), ("text", "five".into())] {
        let name = bad.0;
        let error = logger.log_map((), Kind::Mean, [("old", 5.into()), ("new", 5.into()), bad]);
        assert!(matches!(error, Err(LoggerError::Stat { key, .. }) if key == [name]));
        assert_eq!(logger.peek(()), before);
    }
}

#[test]
fn a_timer_logs_the_seconds_of_its_scope() {
    let clock = ManualClock::default();
    let logger = Logger::root().with_clock(clock.clone());
    clock.set(10);
    {
        let _timer = logger.time("update", Kind::Mean).unwrap();
        clock.set(13);
        assert_eq!(logger.peek("update"), Some(Value::None));
    }
    assert_eq!(logger.peek("update"), Some(3.0.into()));
}

#[test]
fn a_handle_outlives_a_compile_and_pushes_with_no_allocation() {
    let logger = Logger::root();
    let handle = logger.handle(["a", "b"], StatsOptions::new(Kind::Sum).with_window(8)).unwrap();
    handle.push(1).unwrap();
    logger.compile();
    assert_eq!(allocation_counter::measure(|| handle.push(2).unwrap()).count_total, 0);
    assert_eq!(
        [Some(handle.peek()), logger.peek(["a", "b"])],
        [Some(2.0.into()), Some(2.0.into())]
    );
}

#[test]
fn nothing_is_lost_while_threads_log_report_aggregate_compile_and_save() {
    let (worker, trainer) = (Logger::worker(), Logger::root());
    let deliver = || {
        trainer.aggregate([worker.report().unwrap()]).unwrap();
        serde_json::to_vec(&worker).unwrap();
        trainer.compile().get("hot").and_then(Value::as_f64).unwrap_or(0.0)
    };
    let mut hot_total = 0.0;
    thread::scope(|scope| {
        let log = || {
            let hot = worker.handle("hot", Kind::Sum).unwrap();
            for i in 0..5000 {
                hot.push(1).unwrap();
                worker.log(["cold", &(i % 10).to_string()], Kind::LifetimeSum, 1).unwrap();
                trainer.log("hot", Kind::Sum, 1).unwrap();
            }
        };
        let threads = [(); 4].map(|()| scope.spawn(log));
        while !threads.iter().all(|thread| thread.is_finished()) {
            hot_total += deliver();
        }
    });
    assert_eq!(hot_total + deliver(), 40_000.0);
    for i in 0..10 {
        assert_eq!(trainer.peek(["cold", &i.to_string()]), Some(2000.0.into()));
    }
}

#[test]
fn a_new_clock_copies_no_window() {
    let logger = Logger::root();
    let handle = logger.handle("r", StatsOptions::new(Kind::Mean).with_window(1 << 20)).unwrap();
    handle.push(3).unwrap();
    let allocations =
        allocation_counter::measure(|| drop(logger.with_clock(ManualClock::default())));
    assert!(allocations.bytes_total < 4096, "{allocations:?}");
    assert_eq!(handle.peek(), 3.0.into());
}

#[test]
fn a_handle_pushes_a_slice_whole_or_not_at_all_and_gives_its_throughput() {
    let logger = Logger::root().with_clock(|| Duration::from_secs(2));
    logger.set_reference_time(Duration::ZERO);
    let options = StatsOptions::new(Kind::Sum).with_throughput();
    assert!(options.tracks_throughput() && !StatsOptions::new(Kind::Sum).tracks_throughput());
    let steps = logger.handle("steps", options).unwrap();
    steps.push_slice(&[1, 5]).unwrap();
    steps.push_slice(&[Value::from(7), "text".into()]).unwrap_err();
    assert_eq!((steps.peek(), steps.throughput()), (6.0.into(), Some(3.0)));
}
