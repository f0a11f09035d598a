//! Reports between loggers.

use batchwire::stats::{Kind, Logger, LoggerError, StatsError, StatsOptions};

use crate::kinds::{KINDS, holding};

fn report_of(worker: &Logger, steps: u32) -> Vec<u8> {
    worker.log("steps", Kind::LifetimeSum, steps).unwrap();
    worker.report().unwrap()
}

fn steps(logger: &Logger) -> f64 {
    logger.peek("steps").unwrap().as_f64().unwrap()
}

fn state(logger: &Logger) -> String {
    serde_json::to_string(logger).unwrap()
}

fn restored(logger: &Logger) -> Logger {
    serde_json::from_str(&state(logger)).unwrap()
}

#[test]
fn every_kind_climbs_three_levels_as_if_it_were_logged_in_one_place() {
    let report = |values: &[f64]| {
        let worker = Logger::worker();
        for kind in KINDS {
            worker.handle(kind.name(), kind).unwrap().push_slice(values).unwrap();
        }
        worker.report().unwrap()
    };
    let (node, trainer) = (Logger::worker(), Logger::root());
    node.aggregate([report(&[1.0, 1.0, 1.0]), report(&[5.0])]).unwrap();
    trainer.aggregate([node.report().unwrap(), report(&[]), report(&[12.0])]).unwrap();

    for kind in KINDS {
        let expected = match kind {
            Kind::Ema => 6.0.into(),
            _ => holding(kind, &[1.0, 1.0, 1.0, 5.0, 12.0]).peek(),
        };
        assert_eq!(trainer.peek(kind.name()), Some(expected), "{kind}");
    }
}

#[test]
fn the_latest_merge_is_all_the_reports_of_one_call() {
    let (worker, trainer) = (Logger::worker(), Logger::root());
    trainer.aggregate([report_of(&worker, 1)]).unwrap();
    trainer.aggregate([report_of(&worker, 2), report_of(&worker, 4)]).unwrap();
    assert_eq!((steps(&trainer), trainer.peek_latest("steps")), (7.0, Some(6.0.into())));
}

#[test]
fn a_report_counts_once_in_any_order_and_across_a_restore() {
    let (worker, trainer) = (Logger::worker(), Logger::root());
    let [first, second, third] = [1, 10, 100].map(|steps| report_of(&worker, steps));
    assert_eq!(trainer.aggregate([&third, &third, &first]).unwrap(), 2);
    assert_eq!(trainer.aggregate([&first]).unwrap(), 0);
    assert_eq!(steps(&trainer), 101.0);

    let trainer = restored(&trainer);
    assert_eq!(trainer.aggregate([&first, &second, &third]).unwrap(), 1);
    assert_eq!(steps(&trainer), 111.0);
}

#[test]
fn a_restarted_workers_reports_count_as_new() {
    let (worker, trainer) = (Logger::worker(), Logger::root());
    let checkpoint = state(&worker);
    trainer.aggregate([report_of(&worker, 1)]).unwrap();
    for _ in 0..2 {
        let from_checkpoint = serde_json::from_str(&checkpoint).unwrap();
        trainer
            .aggregate([report_of(&from_checkpoint, 1), report_of(&Logger::worker(), 1)])
            .unwrap();
    }
    assert_eq!(steps(&trainer), 5.0);
}

#[test]
fn a_failed_aggregate_changes_nothing_and_its_good_reports_can_come_again() {
    let report = |key: &[&str], options: StatsOptions| {
        let worker = Logger::worker();
        worker.log("a new key", Kind::ItemSeries, "text").unwrap();
        worker.log(key, options, 1).unwrap();
        worker.report().unwrap()
    };
    let trainer = Logger::root();
    trainer.log("z", Kind::Sum, 1).unwrap();
    trainer.aggregate([report_of(&Logger::worker(), 1)]).unwrap();
    let good = [report_of(&Logger::worker(), 10), report(&["y"], Kind::Min.into())];
    let before = state(&trainer);

    for (bad, cause) in [
        (report(&["z"], Kind::Max.into()), r#"key ["z"]: the kind is max and should be sum"#),
        (report(&["z"], StatsOptions::new(Kind::Sum).with_window(2)), "differ in their window"),
        (report(&["z", "z"], Kind::Sum.into()), "same place"),
        (report(&["y"], Kind::Max.into()), "the kind is max and should be min"),
        (b"not a report".to_vec(), "report 2: invalid report"),
    ] {
        let error = trainer.aggregate([&good[0], &good[1], &bad]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(state(&trainer), before);
    }
    assert_eq!(trainer.aggregate(&good).unwrap(), 2);
    assert_eq!(steps(&trainer), 11.0);
}

#[test]
fn a_report_cut_at_any_length_or_flipped_at_any_bit_is_refused() {
    let worker = Logger::worker();
    worker.log(["a", "b"], Kind::ItemSeries, "text").unwrap();
    let report = report_of(&worker, 3);
    let cuts = (0..report.len()).map(|len| report[..len].to_vec());
    let flips = (0..8 * report.len()).map(|bit| {
        let mut damaged = report.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        damaged
    });
    let trainer = Logger::root();
    for damaged in cuts.chain(flips) {
        let error = trainer.aggregate([damaged]).unwrap_err();
        let LoggerError::Report { index, cause, .. } = error else { panic!("{error}") };
        assert!(matches!((index, cause), (0, StatsError::BadReport(_))), "{cause}");
    }
    assert_eq!(trainer.peek(()), None);
}

#[test]
fn a_report_from_a_later_release_is_named_as_such() {
    let mut report = Logger::worker().report().unwrap();
    report[4] = 2;
    let error = Logger::root().aggregate([report]).unwrap_err();
    assert!(matches!(error, LoggerError::Report { cause: StatsError::UnknownVersion(2), .. }));
}

#[test]
fn a_scalars_report_does_not_grow_with_its_window() {
    let worker = Logger::worker();
    let mean = worker.handle("r", StatsOptions::new(Kind::Mean).with_window(100_000)).unwrap();
    mean.push_slice(&vec![1.0; 100_000]).unwrap();
    assert!(worker.report().unwrap().len() < 64);
}
