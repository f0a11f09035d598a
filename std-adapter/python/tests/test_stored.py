"""What earlier releases stored, which every later release must read."""

import dataclasses
import json
import pickle
import re
from pathlib import Path

import batchwire
import numpy as np
import pytest
from batchwire import stats

STORED = Path(__file__).parents[3] / "tests/data/stored/v1"
each_version = pytest.mark.parametrize("file", ["objects.pickle", "../v2/stats.pickle"])


def unpickled(name, file="objects.pickle"):
    return pickle.loads((STORED / file).read_bytes())[name]


@each_version
def test_a_stat_of_each_class_is_unpickled_with_its_values(file):
    # Each was given 1, 2, 3 and 4. Any window is 3.
    assert [(type(stat), stat.peek()) for stat in unpickled("stats", file)] == [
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


@each_version
def test_a_summary_and_a_logger_are_unpickled(file):
    mean = stats.Mean()
    mean.merge([unpickled("summary", file)])
    assert (mean.peek(), len(mean)) == (2.5, 4)
    assert unpickled("logger", file).compile() == {"episode": {"return": 21}}


def test_a_changed_digit_in_a_pickled_stat_summary_or_logger_is_damage():
    data = (STORED / "../v2/stats.pickle").read_bytes()
    digits = [match.start(1) for match in re.finditer(rb'(?:":|":\[|,)(\d)', data)]
    assert len(digits) > 100
    for at in digits:
        with pytest.raises(batchwire.DamageError):
            pickle.loads(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def test_limits_a_report_a_stamp_and_an_error_are_unpickled():
    assert "fields=1024, rank=9, depth=32" in repr(unpickled("limits"))
    report, stamp, error = map(unpickled, ["report", "stamp", "error"])
    assert (report.rows, report.missing, report.rows_dropped, report.reboots) == (7, 2, 9, 1)
    assert (stamp.source, stamp.boot, stamp.sequence, stamp.time_us) == (1, 8, 1, 6000)
    assert (type(error), str(error)) == (batchwire.DamageError, "cut short")


def test_the_clis_conventions_are_undone():
    repeated = batchwire.load(STORED / "program-repeated.bwire")
    assert (repeated["n"].tolist(), repeated["gamma"].tolist()) == ([0, 1, 2, 3, 4], 0.5)
    image = (np.arange(2_200_000) // 10_000).astype("u1").reshape(2, 1100, 1000)
    assert np.array_equal(batchwire.load(STORED / "program-flattened.bwire")["image"], image)


def test_a_replay_buffer_is_unpickled_with_its_streams_and_its_update():
    buffer = pickle.loads((STORED / "../v2/replay.pickle").read_bytes())
    found = buffer.get_sequences(12, 9)
    assert (buffer.ids, found.ids.tolist()) == (range(10, 30), [12, 15, 18, 21, 24, 27, -1, -1, -1])
    assert found.batch["state"][:3, 0].tolist() == [-12, 15, 18]


def test_a_standard_deviation_and_a_kept_window_are_unpickled_and_aggregated():
    # Each was given 1, 2, 3 and 4. The window is 3, and was reduced before the 4.
    spread, recent, report = pickle.loads((STORED / "../v2/stats-kept.pickle").read_bytes())
    assert (spread.peek(), recent.reduce(), recent.peek()) == (np.std([1, 2, 3, 4]), 3, 3)
    parent = stats.Mean(3, keep=True)
    parent.merge([pickle.loads((STORED / "../v2/stats-kept.pickle").read_bytes())[1]])
    assert parent.peek() == 4
    root = stats.Logger()
    root.aggregate([report])
    assert root.compile() == {"recent": 3, "spread": spread.peek()}


MEANING = batchwire.Meaning(
    unit="m", scale=0.5, offset=1, channel_names=["x", "y"], rate_hz=50, labels={-1: "none"}
)


def test_a_replay_buffer_keeps_its_meaning_its_casts_and_its_episodes_start():
    buffer = batchwire.ReplayBuffer.load(STORED / "../v2/replay-meaning.bwire")
    assert (buffer.ids, buffer.meanings) == (range(3, 7), {"at": MEANING})
    buffer.add({"at": np.int64([14, 15])})
    found = buffer.get_sequences(3, 5)
    assert found.batch["at"].ravel().tolist() == list(range(6, 16))
    assert found.starts.tolist() == [True, False, False, False, False]


def test_a_readers_later_objects_are_unpickled():
    # The first two are from the end of arrivals.bwire.
    placement, report, description = (
        unpickled(name, "../v2/objects.pickle") for name in ["placement", "report", "description"]
    )
    assert placement == batchwire.Placement(
        boot_number=0,
        sequence=9,
        clock_us=2**32 - 2_000_000 + 100_010 * 42,
        first_index=39,
        follows_on=True,
        may_have_hole=False,
        is_late=False,
    )
    assert (report.rows, report.late, report.rows_lost, report.padding_bytes) == (36, 1, 4, 0)
    assert description == batchwire.Description(source_name="wrist", meanings={"at": MEANING})


def test_transitions_and_sequences_are_unpickled():
    # Of a buffer whose rewards were 1, 2 and 4.
    def values(name):
        parts = dataclasses.asdict(unpickled(name, "../v2/objects.pickle"))
        return [it.tolist() for it in [parts.pop("batch")["reward"], *parts.values()]]

    assert values("transitions") == [[1 + 0.5 * 2], [0], [1], [2], [0.25], [1]]
    assert values("sequences") == [[[2, 4, 0]], [[1, 2, -1]], [[1, 1, 0]], [[0, 0, 0]], [1]]


def test_an_epoch_resumes_from_a_stored_position_with_the_rows_that_were_left():
    data = batchwire.Dataset(STORED / "../v2/filter-numeric.bwire", fields=["step"])
    position = json.loads((STORED / "../v2/epoch-position.json").read_text())
    used = [15, 351, 261, 321, 411]
    rest = [batch["step"] for batch in data.batches(5, seed=7, start=position)]
    assert sorted(np.concatenate([used, *rest])) == list(range(0, 600, 3))


def test_a_dataset_its_episodes_and_its_batches_are_unpickled_and_keep_their_order(monkeypatch):
    monkeypatch.chdir(STORED / "../v2")
    found = pickle.loads(Path("dataset.pickle").read_bytes())
    windows, starts = found["windows"][:], np.r_[1:7:2, 11:23:2, 27:41:2]
    assert windows["n"].tolist() == np.add.outer(starts, [0, 1]).tolist()
    assert windows["other"]["n"].tolist() == (starts + 1).tolist()
    assert found["episodes"].lengths.tolist() == [8, 12, 16]
    assert np.concatenate([batch["n"] for batch in found["batches"]]).tolist() == [
        *(35, 38, 18, 17, 12, 14, 13, 37, 28, 22, 7, 19, 30, 27, 20, 4),
        *(6, 29, 5, 21, 33, 2, 0, 41, 3, 1, 31, 34, 39, 32, 42, 40),
    ]
