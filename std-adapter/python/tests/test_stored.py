"""What release 0.1.0 stored, which every later release must read."""

import pickle
from pathlib import Path

import batchwire
import numpy as np
from batchwire import stats

STORED = Path(__file__).parents[3] / "tests/data/stored/v1"


def unpickled(name):
    return pickle.loads((STORED / "objects.pickle").read_bytes())[name]


def test_a_stat_of_each_class_is_unpickled_with_its_values():
    # Each was given 1, 2, 3 and 4. Any window is 3.
    assert [(type(stat), stat.peek()) for stat in unpickled("stats")] == [
        (stats.Sum, 9),
        (stats.Mean, 3),
        (stats.Min, 1),
        (stats.Max, 4),
        (stats.Ema, 1 / 8 + 2 / 8 + 3 / 4 + 4 / 2),
        (stats.LifetimeSum, 10),
        (stats.Percentiles, {"50": 2.5}),
        (stats.Item, 4),
        (stats.ItemSeries, [2, 3, 4]),
        (stats.Stat, 10),
    ]


def test_a_summary_and_a_logger_are_unpickled():
    mean = stats.Mean()
    mean.merge([unpickled("summary")])
    assert (mean.peek(), len(mean)) == (2.5, 4)
    assert unpickled("logger").compile() == {"episode": {"return": 21}}


def test_limits_a_report_a_stamp_and_an_error_are_unpickled():
    assert "fields=1024, rank=9, depth=32" in repr(unpickled("limits"))
    report, stamp, error = map(unpickled, ["report", "stamp", "error"])
    assert (report.rows, report.missing, report.rows_dropped, report.reboots) == (7, 2, 9, 1)
    assert (stamp.source, stamp.boot, stamp.sequence, stamp.time_us) == (1, 8, 1, 6000)
    assert (type(error), str(error)) == (batchwire.DamageError, "cut short")


def test_the_programs_conventions_are_undone():
    repeated = batchwire.load(STORED / "program-repeated.bwire")
    assert (repeated["n"].tolist(), repeated["gamma"].tolist()) == ([0, 1, 2, 3, 4], 0.5)
    image = (np.arange(2_200_000) // 10_000).astype("u1").reshape(2, 1100, 1000)
    assert np.array_equal(batchwire.load(STORED / "program-flattened.bwire")["image"], image)
