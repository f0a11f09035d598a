"""`batchwire.stats`, against NumPy and plain arithmetic."""

import copy
import json
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from batchwire import DamageError, stats
from batchwire.stats import Logger
from samples import DTYPES, assert_same

VALUES = [4.0, -2.0, 7.5, 1.0, 3.0]
# Each kind: how to make it, what it gives when empty, and what it gives for VALUES.
KINDS = {
    "sum": (stats.Sum, 0.0, sum(VALUES)),
    "windowed sum": (lambda: stats.Sum(window=2), 0.0, sum(VALUES[-2:])),
    "mean": (lambda: stats.Mean(4), None, float(np.mean(VALUES[-4:]))),
    "std": (lambda: stats.Std(2), None, float(np.std(VALUES[-2:]))),
    "min": (lambda: stats.Min(3), None, min(VALUES[-3:])),
    "max": (stats.Max, None, max(VALUES)),
    "ema": (lambda: stats.Ema(0.5), None, 4 / 16 - 2 / 16 + 7.5 / 8 + 1 / 4 + 3 / 2),
    "lifetime sum": (stats.LifetimeSum, 0.0, sum(VALUES)),
    "percentiles": (
        lambda: stats.Percentiles(percentiles=[50, 87.5]),
        {"50": None, "87.5": None},
        {"50": float(np.median(VALUES)), "87.5": float(np.percentile(VALUES, 87.5))},
    ),
    "item": (stats.Item, None, VALUES[-1]),
    "item series": (lambda: stats.ItemSeries(2), [], VALUES[-2:]),
    "by name": (lambda: stats.Stat("max", window=2), None, max(VALUES[-2:])),
}
each_kind = pytest.mark.parametrize(("make", "empty", "full"), KINDS.values(), ids=KINDS)


@each_kind
def test_each_kind_pushes_peeks_and_reduces(make, empty, full):
    stat = make()
    assert_same(stat.peek(), empty)
    for value in VALUES:
        stat.push(value)
    assert_same([stat.peek(), stat.reduce()], [full, full])
    assert_same(stat.peek(), full if isinstance(stat, stats.Ema | stats.LifetimeSum) else empty)


@each_kind
def test_each_kind_merges_a_stat_or_its_pickled_summary(make, empty, full):
    worker, from_stat, from_summary = make(), make(), make()
    worker.extend(np.array(VALUES))
    from_stat.merge([worker])
    assert_same(worker.peek(), full)
    from_summary.merge([pickle.loads(pickle.dumps(worker.ship()))])
    assert_same([from_stat.peek(), from_summary.reduce(), from_summary.peek_latest()], [full] * 3)


@each_kind
@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_each_kind_carries_on_after_pickling(make, empty, full, protocol):
    stat = make()
    stat.extend(VALUES[:4])
    for twin in [pickle.loads(pickle.dumps(stat, protocol)), copy.deepcopy(stat)]:
        twin.push(VALUES[4])
        assert type(twin) is type(stat)
        assert_same(twin.peek(), full)


def test_values_that_are_not_finite_survive_pickling():
    series = stats.ItemSeries()
    series.extend([math.nan, -math.inf, "NaN", 0.1])
    assert_same(pickle.loads(pickle.dumps(series)).peek(), [math.nan, -math.inf, "NaN", 0.1])


def test_means_merge_by_weight_and_a_stat_can_merge_itself():
    few, many = stats.Mean(), stats.Mean()
    few.push(5)
    many.extend([1, 1, 1])
    few.merge([many])
    assert (few.peek(), len(few)) == (2.0, 4)
    few.merge([few])
    assert (few.peek(), len(few)) == (2.0, 8)


def test_a_lifetime_sum_keeps_its_total_and_ships_only_its_growth():
    worker, root = stats.LifetimeSum(), stats.LifetimeSum()
    for steps in [10, 5]:
        worker.push(steps)
        root.merge([worker.ship()])
    assert (worker.peek(), root.reduce(), root.peek()) == (15, 15, 15)


def test_numpy_scalars_and_0_d_arrays_are_taken_and_items_keep_their_type():
    series = stats.ItemSeries()
    for value in [np.float16(0.5), np.int8(-3), np.bool_(1), np.array(2.5), np.str_("a"), 2**70]:
        series.push(value)
    assert_same(series.peek(), [0.5, -3, True, 2.5, "a", 2.0**70])


@pytest.mark.parametrize("dtype", [*DTYPES, ">i4", "O"])
@pytest.mark.parametrize("step", [1, -2])
def test_extend_adds_what_the_arrays_own_list_holds(dtype, step):
    values = (np.arange(10_000) % 100).astype(dtype)[::step]
    series, last, total = stats.ItemSeries(), stats.ItemSeries(3), stats.Sum()
    for stat in [series, last, total]:
        stat.extend(values)
    listed = values.tolist()
    assert repr([series.peek(), last.peek()]) == repr([listed, listed[-3:]])
    assert total.peek() == sum(listed)


def test_extend_takes_an_array_of_any_shape_as_push_does():
    values = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1)
    pushed, extended = stats.ItemSeries(), stats.ItemSeries()
    pushed.push(values)
    extended.extend(values)
    assert extended.peek() == pushed.peek() == list(values.flat)


@pytest.mark.parametrize(
    ("stat", "values"),
    [
        (stats.Percentiles(3), np.array([math.nan] + [1] * 10_000)),
        (stats.Sum(), np.ma.masked_equal(np.arange(10_000), 9_999)),
        (stats.ItemSeries(3), [None] + [1] * 10_000),
        (stats.Sum(), np.ma.masked_equal(np.eye(2), 0)),
        (stats.Sum(), [[1, 2], [3, 4]]),
        (stats.Sum(), np.array(1.0)),
    ],
)
def test_extend_adds_nothing_wherever_a_bad_value_is(stat, values):
    with pytest.raises((TypeError, ValueError)):
        stat.extend(values)
    assert len(stat) == 0


def test_a_float32_does_not_narrow_a_sum():
    total = stats.Sum()
    total.extend([np.float32(2**24), np.float32(1)])
    assert total.peek() == 2**24 + 1


def test_throughput_is_the_sum_over_the_time_that_has_passed():
    start = time.monotonic()
    total = stats.Sum(throughput=True)
    total.push(100)
    time.sleep(0.01)
    rate = total.throughput()
    assert 100 / (time.monotonic() - start) <= rate <= 100 / 0.01
    assert stats.Sum().throughput() is None


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: stats.Sum(0), ValueError, "a window must hold at least one value"),
        (lambda: stats.Sum(-1), ValueError, "window: -1 is negative"),
        (lambda: stats.Sum(2.5), TypeError, "window: expected an int, not float"),
        (lambda: stats.Sum(2**60), MemoryError, "no memory for"),
        (lambda: stats.Ema(2), ValueError, r"outside \(0, 1\]"),
        (lambda: stats.Percentiles(percentiles=range(40)), ValueError, "40 percentiles"),
        (lambda: stats.Stat("median"), ValueError, "the kinds are: sum mean"),
        (lambda: stats.Stat("ema", window=3), ValueError, "the kind ema takes no window"),
        (lambda: stats.Stat("sum", widow=3), TypeError, 'no option is called "widow"'),
        (lambda: stats.Sum().push("text"), TypeError, "the kind sum cannot take text"),
        (lambda: stats.Item().push(np.ones(2)), TypeError, "the kind item cannot take a list"),
        (lambda: stats.Sum().push(np.ones(2, "m8[ns]")), TypeError, "cannot be timedelta64"),
        (lambda: stats.Sum().push(np.ma.ones(2)), TypeError, "masked"),
        (lambda: stats.Mean(keep=True), ValueError, "keep: it needs a window"),
        (lambda: stats.flatten({"a/b": 1, "a": {"b": 2}}), ValueError, "flatten to 'a/b'"),
        (lambda: stats.Sum().push(np.complex64(1)), TypeError, "a real number, not complex"),
        (lambda: stats.Item().push(None), TypeError, "not NoneType"),
        (lambda: stats.Percentiles().push(math.nan), ValueError, "cannot take NaN"),
        (lambda: stats.Sum().merge([stats.Max()]), ValueError, "is max and should be sum"),
        (lambda: stats.Sum().merge([1]), TypeError, "a stat or a summary, not int"),
        (lambda: stats.Sum().__setstate__("{"), DamageError, "EOF"),
        (lambda: Logger().log(1, "sum", 1), TypeError, "a str or a tuple as key, not int"),
        (lambda: Logger().log("a", "sum", {1}), TypeError, r'key \["a"\]: expected a number'),
        (lambda: Logger().peek(("a", "b")), KeyError, r"\('a', 'b'\)"),
        (lambda: Logger().aggregate([b"junk"]), DamageError, "report 0"),
    ],
)
def test_a_refusal_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("dtype", ["f8", "f2", ">i4", "?"])
def test_each_element_of_an_array_is_a_value(dtype):
    array = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype).T[::2]
    spread, logger = stats.Std(), Logger()
    spread.push(array)
    logger.log("all", "item_series", array)
    logger.log_map("loss", "mean", {"q": array, "none": array[:0], "list": [1, 2]})
    assert (spread.peek(), len(spread)) == (pytest.approx(np.std(array, dtype=float)), 12)
    assert logger.peek("all") == array.ravel().tolist()
    assert logger.peek("loss") == {"q": np.mean(array, dtype=float), "none": None, "list": 1.5}


def test_an_array_with_a_bad_element_adds_none():
    ranks, logger = stats.Percentiles(), Logger()
    with pytest.raises(ValueError, match="NaN"):
        ranks.push(np.array([[1, math.nan]]))
    with pytest.raises(ValueError, match="NaN"):
        logger.log_map((), "percentiles", {"a": np.ones(2), "b": np.array([1, math.nan])})
    assert (len(ranks), logger.peek()) == (0, {})


def test_a_kept_window_holds_the_last_episodes_of_all_workers():
    root, workers, returns = Logger(), [Logger(root=False) for _ in range(3)], []
    random = np.random.default_rng(0)
    for _ in range(40):
        for worker in workers:
            ended = random.normal(size=random.integers(4))
            worker.log(("episode", "return"), "mean", ended, window=20, keep=True)
            returns += list(ended)
        root.aggregate([worker.report() for worker in workers])
        root = pickle.loads(pickle.dumps(root))
        expected = {"episode/return": pytest.approx(np.mean(returns[-20:]))}
        assert stats.flatten(root.compile()) == expected


@pytest.mark.parametrize(
    "kind",
    [stats.Sum, stats.Mean, stats.Std, stats.Min, stats.Max, stats.Percentiles, stats.ItemSeries],
)
def test_each_kind_with_a_window_can_keep_it(kind):
    kept, plain = kind(3, keep=True), kind(3)
    kept.extend(VALUES[:-1])
    kept.reduce()
    kept.push(VALUES[-1])
    plain.extend(VALUES)
    assert kept.peek() == plain.peek()


def test_results_flatten_with_their_percentiles_and_without_empty_stats():
    logger = Logger()
    logger.log(("time", "step"), "percentiles", np.arange(5), percentiles=[50])
    logger.log("phase", "item", "warm/up")
    logger.log("return", "mean", math.nan)
    results = logger.compile()
    assert stats.flatten(results) == {"phase": "warm/up", "time/step/50": 2.0}
    assert stats.flatten(results, separator=".").keys() == {"phase", "time.step.50"}


def test_one_bad_value_adds_none():
    total, logger, cycle = stats.Sum(), Logger(), {}
    cycle["again"] = cycle
    with pytest.raises(TypeError):
        total.extend([1, "two"])
    with pytest.raises(TypeError, match='"b"'):
        logger.log_map((), "sum", {"a": 1, "b": object()})
    with pytest.raises(ValueError, match="levels of nesting"):
        logger.log_map((), "sum", {"a": 1, "b": cycle})
    assert (len(total), logger.peek()) == (0, {})


def test_a_logger_aggregates_each_report_once_and_compiles():
    root, reports = Logger(), []
    for returns in [[1, 1, 1], [5]]:
        worker = Logger(root=False)
        for value in returns:
            worker.log(("episode", "return"), "mean", np.float32(value), window=100)
        worker.log("steps", "lifetime_sum", 500, throughput=True)
        worker.log_map("loss", "max", {"policy": len(returns), "value": {"clipped": 0.5}})
        reports.append(worker.report())
    assert (root.aggregate(reports), root.aggregate(reports)) == (2, 0)
    assert root.peek("episode") == root.peek_latest("episode") == {"return": 2.0}

    results = root.compile()
    assert results.pop("steps_throughput").keys() == {"since_last_reduce", "since_last_restore"}
    loss = {"policy": 3.0, "value": {"clipped": 0.5}}
    assert_same(results, {"episode": {"return": 2.0}, "loss": loss, "steps": 1000.0})
    assert (root.peek("steps"), root.peek(("episode", "return"))) == (1000, None)
    with pytest.raises(ValueError, match="steps.* is sum and should be lifetime_sum"):
        root.log("steps", "sum", 1)


def test_a_logger_times_a_block_even_if_it_fails():
    logger, start = Logger(), time.monotonic()
    with pytest.raises(KeyError), logger.time("step", "max"):
        time.sleep(0.01)
        raise KeyError
    assert 0.01 <= logger.peek("step") <= time.monotonic() - start


def test_a_logger_pickles_and_saves_with_the_reports_that_it_has_counted(tmp_path):
    root, worker = Logger(), Logger(root=False)
    worker.log("steps", "lifetime_sum", 3)
    root.aggregate([report := worker.report()])
    root.save(path := tmp_path / "stats.json")
    for twin in [pickle.loads(pickle.dumps(root)), Logger.load(path)]:
        assert (twin.aggregate([report]), twin.compile(), twin.peek("steps")) == (
            0,
            {"steps": 3},
            3,
        )
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(DamageError, match="stats.json"):
        Logger.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        Logger.load(tmp_path / "absent")


def test_results_append_as_strict_json(tmp_path):
    for results in [{"a": {"b": None}}, {"c": [math.inf, 1]}]:
        stats.append_json_line(results, tmp_path / "results.jsonl")
    lines = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert list(lines) == [{"a": {"b": None}}, {"c": [{"$float": "Infinity"}, 1]}]


def test_threads_can_share_a_stat_and_a_logger():
    class Slow:
        ndim = 0

        def item(self):
            time.sleep(0)
            return 1

    total, logger = stats.Sum(), Logger()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda it: (total.push(it), logger.log("n", "sum", it)), [Slow()] * 2000))
    assert total.peek() == logger.peek("n") == 2000


def test_a_masked_value_and_bytes_are_not_taken_for_numbers():
    mean = stats.Mean()
    for masked in [np.ma.array([1.0], mask=True).mean(), np.ma.array(5.0, mask=True)]:
        with pytest.raises(TypeError, match="masked"):
            mean.push(masked)
    with pytest.raises(TypeError, match="not bytes"):
        mean.extend(b"12")
    mean.push(np.ma.array(3.0))
    assert mean.peek() == 3
