//! What each kind takes, gives and refuses.

use batchwire::stats::{Kind, Stat, StatsError, StatsOptions, Summary, Value};

pub const KINDS: [Kind; 10] = [
    Kind::Sum,
    Kind::Mean,
    Kind::Min,
    Kind::Max,
    Kind::Ema,
    Kind::LifetimeSum,
    Kind::Percentiles,
    Kind::Item,
    Kind::ItemSeries,
    Kind::Std,
];

pub fn holding<T: Clone + Into<Value>>(options: impl Into<StatsOptions>, values: &[T]) -> Stat {
    let mut stat = Stat::new(options).unwrap();
    stat.push_slice(values).unwrap();
    stat
}

/// What workers ship after each is pushed its values.
pub fn shipped(options: impl Into<StatsOptions> + Copy, workers: &[Vec<f64>]) -> Vec<Summary> {
    workers.iter().map(|values| holding(options, values).ship().unwrap()).collect()
}

#[test]
fn the_names_are_stable_and_parse_back() {
    let names = "sum mean min max ema lifetime_sum percentiles item item_series std";
    assert_eq!(KINDS.map(Kind::name).join(" "), names);
    for kind in KINDS {
        assert_eq!(kind.name().parse(), Ok(kind));
        assert_eq!(serde_json::to_value(kind).unwrap(), kind.name());
    }
    assert!("avg".parse::<Kind>().unwrap_err().to_string().ends_with(names));
}

#[test]
fn an_empty_sum_is_zero_and_an_empty_mean_has_no_value() {
    let peek = |kind| holding(kind, &[f64::NAN]).peek();
    assert_eq!([Kind::Sum, Kind::LifetimeSum].map(peek), [0.0.into(), 0.0.into()]);
    assert_eq!([Kind::Mean, Kind::Min, Kind::Max, Kind::Ema].map(peek), [const { Value::None }; 4]);
}

#[test]
fn a_large_mean_costs_a_standard_deviation_no_precision() {
    let [low, high] = [1e12, 1e12 + 6.0];
    let mut parent = holding(Kind::Std, &[low, high]);
    parent.merge(&shipped(Kind::Std, &[vec![high], vec![low, low, high]])).unwrap();
    assert!((parent.peek().as_f64().unwrap() - 3.0).abs() < 1e-4, "{parent}");

    let window = holding(StatsOptions::new(Kind::Std).with_window(2), &[1e300, 1.0, 2.0]);
    assert_eq!(window.peek(), 0.5.into());
}

#[test]
fn a_kept_window_outlasts_a_reduce_and_ships_each_value_once() {
    let options = StatsOptions::new(Kind::Sum).with_kept_window(4);
    let (mut worker, mut parent) = (holding(options, &[1, 2]), Stat::new(options).unwrap());
    for (pushed, own, parents) in [(vec![], 3, 3), (vec![], 3, 3), (vec![4, 8, 16], 30, 30)] {
        worker.push_slice(&pushed).unwrap();
        worker = crate::state::through_json(&worker);
        parent.merge(&[worker.ship().unwrap()]).unwrap();
        assert_eq!(
            (worker.peek(), parent.reduce()),
            (f64::from(own).into(), f64::from(parents).into())
        );
    }
    assert_eq!(parent.to_string(), "sum(30.0, window=4, keep, len=4)");

    let cleared = holding(StatsOptions::new(Kind::Sum).with_window(4), &[1]).ship().unwrap();
    assert!(parent.merge(&[cleared]).unwrap_err().to_string().contains("keeping of the window"));
    assert!(Stat::new(options.with_throughput()).unwrap_err().to_string().contains("kept window"));
}

#[test]
fn a_list_is_pushed_as_its_values_unless_only_the_last_would_stay() {
    let list = Value::List(vec![1.into(), 2.5.into()]);
    let mut sum = Stat::new(Kind::Sum).unwrap();
    sum.push(list.clone()).unwrap();
    assert_eq!((sum.peek(), sum.len()), (3.5.into(), 2));
    assert!(Stat::new(Kind::Item).unwrap().push(list).unwrap_err().to_string().contains("a list"));
}

#[test]
fn means_merge_by_weight() {
    let mut mean = Stat::new(Kind::Mean).unwrap();
    mean.merge(&shipped(Kind::Mean, &[vec![1.0, 1.0, 1.0], vec![5.0]])).unwrap();
    assert_eq!((mean.peek(), mean.len()), (2.0.into(), 4));
}

#[test]
fn a_huge_value_leaves_a_window_without_a_trace() {
    for (kind, expected) in [(Kind::Sum, 3e-9), (Kind::Mean, 1.5e-9), (Kind::Max, 1.5e-9)] {
        let mut stat = holding(StatsOptions::new(kind).with_window(2), &[1e300, 1.5e-9]);
        stat.push(1.5e-9).unwrap();
        assert_eq!(stat.peek(), expected.into());
    }
}

#[test]
fn a_lifetime_sum_keeps_counting_past_the_precision_of_a_float() {
    let mut steps = holding(Kind::LifetimeSum, &[1e17]).into_root();
    for _ in 0..1600 {
        steps.merge(&shipped(Kind::LifetimeSum, &[vec![1.0]])).unwrap();
        steps.reduce();
    }
    assert_eq!(steps.peek(), (1e17 + 1600.0).into());
}

#[test]
fn a_root_ships_only_the_growth_of_its_lifetime_sum() {
    let mut below = holding(Kind::LifetimeSum, &[5]).into_root();
    let mut above = below.empty_copy().unwrap();
    above.merge(&[below.ship().unwrap()]).unwrap();
    below.push(2).unwrap();
    above.merge(&[below.ship().unwrap()]).unwrap();
    assert_eq!([below.peek(), above.peek()], [7.0.into(), 7.0.into()]);
}

#[test]
fn bad_options_are_refused_with_their_cause() {
    let [sum, mean, ema, ranks] =
        [Kind::Sum, Kind::Mean, Kind::Ema, Kind::Percentiles].map(StatsOptions::new);
    for (options, message) in [
        (sum.with_window(0), "a window must hold at least one value"),
        (ema.with_coefficient(0.0), "the coefficient 0.0 is outside (0, 1]"),
        (ema.with_coefficient(1.5), "the coefficient 1.5 is outside (0, 1]"),
        (ema.with_coefficient(f64::NAN), "the coefficient NaN is outside (0, 1]"),
        (ranks.with_percentiles(&[50.0, 150.0]), "the percentile 150.0 is outside 0 to 100"),
        (ranks.with_percentiles(&[-50.0]), "the percentile -50.0 is outside 0 to 100"),
        (ranks.with_percentiles(&[f64::NAN]), "the percentile NaN is outside 0 to 100"),
        (ranks.with_percentiles(&[5.0, 5.0]), "the percentile 5.0 is listed twice"),
        (ranks.with_percentiles(&[]), "0 percentiles are listed, and 1 to 32 are allowed"),
        (ranks.with_percentiles(&[1.0; 33]), "33 percentiles are listed, and 1 to 32 are allowed"),
        (ema.with_window(3), "the kind ema takes no window"),
        (StatsOptions::new(Kind::Item).with_window(3), "the kind item takes no window"),
        (
            StatsOptions::new(Kind::LifetimeSum).with_window(3),
            "the kind lifetime_sum takes no window",
        ),
        (mean.with_coefficient(0.5), "the kind mean takes no coefficient"),
        (mean.with_throughput(), "the kind mean takes no throughput"),
        (sum.with_percentiles(&[50.0]), "the kind sum takes no percentiles"),
    ] {
        assert_eq!(Stat::new(options).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_window_too_large_for_memory_is_an_error() {
    for kind in [Kind::Sum, Kind::Percentiles, Kind::ItemSeries] {
        let error = Stat::new(StatsOptions::new(kind).with_window(usize::MAX)).unwrap_err();
        assert_eq!(error, StatsError::OutOfMemory(usize::MAX));
    }
}

#[test]
fn a_merge_of_another_kind_or_other_options_is_refused_whole() {
    let [sum, ema, ranks] = [Kind::Sum, Kind::Ema, Kind::Percentiles].map(StatsOptions::new);
    for (ours, theirs, error) in [
        (sum, Kind::Max.into(), "the kind is max and should be sum"),
        (sum, ranks, "the kind is percentiles and should be sum"),
        (sum, sum.with_window(3), "the options differ in their window"),
        (sum, sum.with_throughput(), "the options differ in their throughput"),
        (ema, ema.with_coefficient(0.5), "the options differ in their coefficient"),
        (ranks, ranks.with_percentiles(&[50.0]), "the options differ in their percentiles"),
    ] {
        let mut stat = holding(ours, &[1.0]);
        let before = stat.to_string();
        let parts = [shipped(ours, &[vec![2.0]]), shipped(theirs, &[vec![7.0]])].concat();
        assert_eq!(stat.merge(&parts).unwrap_err().to_string(), error);
        assert_eq!(stat.to_string(), before);
    }
}

#[test]
fn a_summary_has_the_values_of_a_stat_and_clears_nothing() {
    for kind in [Kind::Mean, Kind::Percentiles, Kind::ItemSeries] {
        let (worker, mut parent) = (holding(kind, &[1.0, 4.0]), Stat::new(kind).unwrap());
        parent.merge(&[worker.summary().unwrap()]).unwrap();
        assert_eq!((parent.peek(), worker.len()), (worker.peek(), 2));
    }
}

#[test]
fn a_slice_with_a_bad_value_is_refused_whole() {
    for (kind, bad, value) in [
        (Kind::Mean, Value::from("3"), "text"),
        (Kind::Percentiles, f64::NAN.into(), "NaN"),
        (Kind::ItemSeries, Value::List(vec![]), "a list"),
        (Kind::Sum, Value::None, "a missing value"),
    ] {
        let mut stat = Stat::new(kind).unwrap();
        let refusal = stat.push_slice(&[1.into(), bad]).unwrap_err();
        assert_eq!(refusal.to_string(), format!("the kind {kind} cannot take {value}"));
        assert!(stat.is_empty());
    }
}

#[test]
fn items_keep_their_type() {
    let items = vec!["NaN".into(), "1".into(), i64::MAX.into(), true.into(), 0.5.into()];
    let mut parent = Stat::new(Kind::ItemSeries).unwrap();
    parent.merge(&[holding::<Value>(Kind::ItemSeries, &items).ship().unwrap()]).unwrap();
    assert_eq!(crate::state::through_json(&parent).peek(), Value::List(items));
}

#[test]
fn an_empty_copy_has_the_options_and_none_of_the_values() {
    let windowed = StatsOptions::new(Kind::Max).with_window(4);
    for options in KINDS.map(StatsOptions::new).into_iter().chain([windowed]) {
        let copy = holding(options, &[1.0, 2.0]).empty_copy().unwrap();
        assert_eq!((copy.options(), copy.len()), (options, 0));
    }
}

#[test]
fn display_gives_the_value_the_window_and_the_length() {
    let show = |options: StatsOptions, values: &[f64]| holding(options, values).to_string();
    let [sum, mean, ranks, item, series] =
        [Kind::Sum, Kind::Mean, Kind::Percentiles, Kind::Item, Kind::ItemSeries]
            .map(StatsOptions::new);
    assert_eq!(show(sum.with_window(9), &[1e300, f64::NAN]), "sum(1e300, window=9, len=2)");
    assert_eq!(show(mean, &[]), "mean(none, window=none, len=0)");
    assert_eq!(
        show(ranks.with_percentiles(&[50.0, 100.0]), &[1.0, 2.0]),
        "percentiles(p50=1.5 p100=2.0, window=none, len=2)"
    );
    assert_eq!(show(item, &[]), "item(none, window=none, len=0)");
    assert_eq!(
        show(series.with_window(2), &[1.0, 2.0, 3.0]),
        "item_series([2.0, 3.0], window=2, len=2)"
    );
    assert_eq!(
        holding(series, &[0, 1, 2, 3, 4, 5, 6, 7, 8]).to_string(),
        "item_series([..., 1, 2, 3, 4, 5, 6, 7, 8], window=none, len=9)"
    );
    assert_eq!(holding(item, &["none"]).to_string(), r#"item("none", window=none, len=1)"#);
    assert_eq!(format!("{:.2}", holding(mean, &[0, 0, 1])), "mean(0.33, window=none, len=3)");
}

#[test]
fn push_and_peek_do_not_allocate() {
    for kind in [Kind::Sum, Kind::Mean, Kind::Min, Kind::Max] {
        for options in [kind.into(), StatsOptions::new(kind).with_window(1000)] {
            let mut stat = Stat::new(options).unwrap();
            let allocations = allocation_counter::measure(|| {
                for value in 0..2500 {
                    stat.push(value).unwrap();
                    assert_ne!(stat.peek(), Value::None);
                }
            });
            assert_eq!(allocations.count_total, 0, "{stat}");
        }
    }
}
