//! The core's fixed-size stats, shipped to a logger.

use batchwire::stats::{Kind, Logger, StatsError, StatsOptions};
use batchwire_core::stats::{Item, ReportId, ReportWriter, Series, Stat};

const ID: ReportId = ReportId::new(7, 300, 2);
const MEAN: StatsOptions = StatsOptions::new(Kind::Mean).with_window(2);

#[test]
fn fixed_stats_ship_with_no_heap_and_merge_with_the_desktops() {
    let median = StatsOptions::new(Kind::Percentiles).with_percentiles(&[50.0]);
    let mut report = ReportWriter::<[u8; 256]>::new(ID).unwrap();
    let allocations = allocation_counter::measure(|| {
        let mut celsius = Stat::<[f64; 2]>::new(MEAN).unwrap();
        let mut latency = Series::<f64, [f64; 4]>::new(median).unwrap();
        let mut mode = Series::<Item, [Item; 1]>::new(Kind::Item).unwrap();
        celsius.push_slice(&[99i16, 20, 22]);
        latency.push_slice(&[3.0, 1.0, 8.0]).unwrap();
        mode.push(Item::Text("idle")).unwrap();

        report.add(&["imu", "celsius"], &celsius.ship()).unwrap();
        report.add_percentiles(&["latency"], &latency).unwrap();
        report.add_items(&["mode"], &mode).unwrap();
        report.finish();
    });
    assert_eq!(allocations.count_total, 0);

    let desktop = Logger::root();
    desktop.log(["imu", "celsius"], MEAN, 27).unwrap();
    let bytes = report.finish();
    assert_eq!(desktop.aggregate([bytes, bytes]).unwrap(), 1);
    assert_eq!(
        desktop.compile().to_string(),
        r#"{"imu":{"celsius":23.0},"latency":{"50":3.0},"mode":"idle"}"#
    );
}

#[test]
fn a_fixed_kept_window_reports_each_value_once() {
    let options = StatsOptions::new(Kind::Mean).with_kept_window(3);
    assert_eq!(Stat::<[f64; 3]>::new(options).unwrap_err(), StatsError::WrongType(Kind::Mean));
    let (mut recent, desktop) = (Series::<f64, [f64; 3]>::new(options).unwrap(), Logger::root());
    for (sequence, value) in (0..).zip([90.0, 1.0, 2.0, 6.0]) {
        recent.push(value).unwrap();
        let mut report = ReportWriter::<[u8; 48]>::new(ReportId::new(7, 1, sequence)).unwrap();
        report.add_percentiles(&["return"], &recent).unwrap();
        recent.clear();
        desktop.aggregate([report.finish()]).unwrap();
        assert_eq!(desktop.compile().get("return"), Some(&recent.peek().into()));
    }
    assert_eq!(recent.peek(), Some(3.0));
}

#[test]
fn a_kept_window_tells_its_latest_merge_from_all_its_values() {
    let options = StatsOptions::new(Kind::Mean).with_kept_window(4);
    assert!(options.keeps_window() && !StatsOptions::new(Kind::Mean).with_window(4).keeps_window());
    let [mut parent, mut worker] = [(); 2].map(|()| Series::<f64, [f64; 8]>::new(options).unwrap());
    assert_eq!(parent.peek_latest(), None);
    for values in [[1.0, 3.0], [10.0, 30.0]] {
        worker.push_slice(&values).unwrap();
        parent.merge([&worker.ship().unwrap()]).unwrap();
    }
    assert_eq!((parent.peek(), parent.peek_latest()), (Some(11.0), Some(20.0)));
}

#[test]
fn the_same_sequence_number_after_a_reboot_counts_as_new() {
    let desktop = Logger::root();
    for id in [ID, ReportId::new(7, 301, 2), ReportId::new(8, 300, 2)] {
        let mut report = ReportWriter::<[u8; 16]>::new(id).unwrap();
        assert_eq!(desktop.aggregate([report.finish()]).unwrap(), 1);
    }
}

#[test]
fn an_entry_that_does_not_fit_is_refused_and_the_report_stays_sound() {
    let mut stat = Stat::<[f64; 2]>::new(MEAN).unwrap();
    stat.push(4.0);
    let summary = stat.ship();
    let mut report = ReportWriter::<[u8; 64]>::new(ID).unwrap();
    report.add(&["a"], &summary).unwrap();
    let refusal = report.add(&["b"], &summary);
    assert!(matches!(refusal, Err(StatsError::Full { needed: 69, capacity: 64, .. })));

    let desktop = Logger::root();
    desktop.aggregate([report.finish()]).unwrap();
    assert_eq!(desktop.compile().to_string(), r#"{"a":4.0}"#);
}

#[test]
fn a_state_whose_window_does_not_fit_the_array_is_refused() {
    let options = StatsOptions::new(Kind::Percentiles).with_window(8);
    let state = postcard::to_allocvec(&Series::<f64, [f64; 8]>::new(options).unwrap()).unwrap();
    assert!(postcard::from_bytes::<Series<f64, [f64; 8]>>(&state).is_ok());
    assert!(postcard::from_bytes::<Series<f64, [f64; 7]>>(&state).is_err());
}

#[test]
fn a_series_over_an_array_keeps_its_latest_merge_through_a_clear() {
    let options = StatsOptions::new(Kind::Percentiles).with_percentiles(&[50.0]);
    let [mut worker, mut parent] = [(); 2].map(|()| Series::<f64, [f64; 4]>::new(options).unwrap());
    worker.push_slice(&[1.0, 4.0]).unwrap();
    parent.push(9.0).unwrap();
    parent.merge([&worker.summary().unwrap()]).unwrap();
    parent.clear();
    assert_eq!((worker.len(), parent.len(), parent.latest_values()), (2, 0, &[1.0, 4.0][..]));
    assert!(parent.latest_percentiles().eq([Some(2.5)]));
}
