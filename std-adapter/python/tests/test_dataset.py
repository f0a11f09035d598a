"""`Dataset`. The Rust tests hold its orders, windows and joins to models."""

import datetime
import io
import itertools
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Dataset
from samples import assert_same, is_aligned, noise

ROWS = 300
ALL = {
    "n": np.arange(ROWS),
    "obs": (noise((ROWS, 4, 20)), None, {"t": np.arange(ROWS).astype("m8[ms]")}),
    "done": np.arange(ROWS) % 50 == 49,
}


def take(value, index):
    if isinstance(value, dict):
        return {key: take(item, index) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(take(item, index) for item in value)
    return None if value is None else value[index]


def write(path, batches, **options):
    with batchwire.Writer(path, **({"whole": True} | options)) as writer:
        for batch in batches:
            writer.write(batch)
    return path


@pytest.fixture
def paths(tmp_path):
    def part(start, stop):
        batches = (take(ALL, slice(at, at + 20)) for at in range(start, stop, 20))
        return write(tmp_path / f"{start}.bwire", batches)

    return [part(0, 200), part(200, ROWS)]


@pytest.fixture
def data(paths):
    return Dataset(paths)


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


@pytest.mark.parametrize("in_memory", [False, True])
def test_it_is_indexed_as_numpy_indexes_its_arrays(paths, in_memory):
    data = Dataset(paths, in_memory=in_memory)
    slices = [slice(100, 250), slice(None), slice(-5, 900), slice(9, 2), slice(250, 3, -7)]
    ids = [[5, -1, 5, 200], np.uint8([255, 0]), range(3), np.array([[1, 2], [299, 0]]), ALL["done"]]
    for index in [*slices, *ids, np.array([], int)]:
        assert_same(data[index], take(ALL, index))
    for row in [7, -ROWS, np.int16(299)]:
        found = data[row]
        assert type(found["n"]) is np.int64 and found["n"] == row % ROWS
        assert_same(found["obs"][0], ALL["obs"][0][row])
    assert len(data) == ROWS and [row["n"] for row in data] == list(range(ROWS))
    assert data["n"].tolist() == list(range(ROWS)) and is_aligned(data[1:]["obs"][0])
    assert data.subset(-20, None)[:]["n"].tolist() == list(range(280, ROWS))
    out = take(ALL, [0, 0])
    assert data.get([8, 9], out=out) is out
    assert_same(out, take(ALL, [8, 9]))


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (ROWS, IndexError),
        (-ROWS - 1, IndexError),
        (2**70, IndexError),
        ([0, ROWS], IndexError),
        (np.uint64([2**64 - 1]), IndexError),
        ([True], IndexError),
        (1.0, TypeError),
        (None, TypeError),
        ((1, 2), TypeError),
        ("absent", KeyError),
    ],
)
def test_a_bad_index_is_refused(data, index, error):
    with pytest.raises(error):
        data[index]


def test_bad_arguments_are_refused_by_name(paths, data, tmp_path):
    other = write(tmp_path / "other.bwire", [{"n": np.zeros(2, "f4")}])
    for call, error, message in [
        (lambda: Dataset(tmp_path / "absent"), FileNotFoundError, "absent"),
        (lambda: Dataset(io.BytesIO()), TypeError, "needs paths"),
        (lambda: Dataset([]), ValueError, "at least one file"),
        (lambda: Dataset(paths, source=3), ValueError, "no file has the source 3"),
        (lambda: Dataset(paths, fields="x"), ValueError, 'has no field "x"'),
        (lambda: Dataset([*paths, other], fields="n"), ValueError, 'field "n" is f32 in .*other'),
        (lambda: data.batches(0), ValueError, "at least one row"),
        (lambda: data.batches(4, rank=2, world_size=2), ValueError, "rank"),
        (lambda: data.batches(4, seed=-1), ValueError, "seed"),
        (lambda: data.batches(4, start=3), TypeError, "start: expected a Batches.position"),
        (lambda: data.batches(4, start={}), ValueError, "start: it is not a Batches.position"),
        (lambda: data.batches(4).set_epoch(-1), ValueError, "epoch"),
        (lambda: Dataset(paths, wall_clock=True).times(), ValueError, "no notes"),
        (lambda: data.windows(2.5), TypeError, "length"),
        (lambda: data.windows(2, ends="x"), ValueError, "ends: "),
        (lambda: data.between(float("nan"), 1), ValueError, "start is not a number"),
        (lambda: data.between(0, np.datetime64("2020")), TypeError, "stop: .* a duration"),
        (lambda: data.join("x", data, "nearest"), ValueError, "how"),
        (lambda: data.join("x", data, within=-1), ValueError, "within"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_lone_array_and_a_path_that_is_relative_to_a_folder_that_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = Dataset(write("lone.bwire", [np.arange(12).reshape(6, 2)]))
    monkeypatch.chdir("/")
    assert pickle.loads(pickle.dumps(data))[2].tolist() == data[2].tolist() == [4, 5]


def test_an_epoch_has_each_row_once_over_ranks_and_resumes_from_its_position(data):
    options = {"seed": 3, "world_size": 2, "buffer_bytes": 5000}
    ranks = [data.batches(32, rank=rank, **options) for rank in range(2)]
    shares = [list(batches) for batches in ranks]
    assert [len(it) for it in ranks] == [len(it) for it in shares] == [5, 5]
    for batch in shares[0]:
        assert_same(batch, take(ALL, batch["n"]))
    assert sorted(sum(numbers(shares[0] + shares[1]), [])) == list(range(ROWS))

    loop = iter(ranks[0])
    assert numbers([next(loop), next(loop)]) == numbers(shares[0][:2])
    position = json.loads(json.dumps(ranks[0].position))
    assert (position["epoch"], position["batches"]) == (0, 2)
    position["batches"] = np.int64(2)
    assert numbers(data.batches(32, rank=1, start=position, **options)) == numbers(shares[1][2:])
    with pytest.raises(ValueError, match="saved with world_size 2"):
        data.batches(32, start=position, **options | {"world_size": 3})
    rest = pickle.loads(pickle.dumps(data.batches(32, start=position, **options)))
    assert numbers(rest) == numbers(shares[0][2:]) and len(rest) == 3
    rest.set_epoch(1)
    assert numbers(rest) == numbers(data.batches(32, epoch=1, **options)) != numbers(shares[0])
    assert rest.position["epoch"] == 1 and len(rest) == 5
    assert not list(data.batches(32, start=rest.position, **options))
    assert [len(it) for it in numbers(data.batches(32, drop_last=True, **options))] == [32] * 4


def test_the_workers_that_torch_tells_of_share_an_epoch_out(data, monkeypatch):
    batches, found = data.batches(32), []
    for worker in range(3):
        info = types.SimpleNamespace(id=worker, num_workers=3)
        loaders = types.SimpleNamespace(get_worker_info=lambda info=info: info)
        monkeypatch.setitem(sys.modules, "torch.utils.data", loaders)
        found += numbers(batches)
    assert len(found) == len(batches) and sorted(sum(found, [])) == list(range(ROWS))


def test_windows_and_episodes_stop_at_ends_and_files(data):
    starts = [start for first in range(0, ROWS, 50) for start in range(first, first + 31, 15)]
    windows = data.windows(20, stride=15, ends="done")
    assert_same(windows[:], take(ALL, np.add.outer(starts, np.arange(20))))
    assert windows[1]["obs"][0].shape == (20, 4, 20)
    assert data.episodes().lengths.tolist() == [200, 100]
    episodes = pickle.loads(pickle.dumps(data.episodes(ends=iter(["done"]))))
    assert isinstance(episodes, batchwire.Episodes)
    assert numbers(episodes) == np.arange(ROWS).reshape(6, 50).tolist()
    assert_same(episodes[-1], take(ALL, slice(250, None)))


def test_rows_that_may_hold_an_old_collectors_hole_are_left_out_with_a_warning():
    data = Dataset(Path(__file__).parents[3] / "tests/data/faults/queue-overflow.bwire")
    with pytest.warns(RuntimeWarning, match=f"{len(data) - 100} of {len(data)} rows.*queue_rows"):
        windows = data.windows(100)
    assert len(pickle.loads(pickle.dumps(windows))) == 1
    assert data.episodes(queue_rows=350).lengths.tolist() == [100, len(data) - 450]
    assert len(data.windows(100, queue_rows=350)) == 1 + len(data) - 450 - 99


def test_a_ring_that_is_padded_with_zeros_is_in_order_and_pickles(tmp_path):
    path = write(tmp_path / "ring", np.arange(9).reshape(3, 3), whole=False)
    sent = path.read_bytes()
    path.write_bytes(sent[-20:] + bytes(50) + sent[:-20])
    data = pickle.loads(pickle.dumps(Dataset(path, ring=True, zero_padding=True)))
    assert data.windows(9)[0].tolist() == list(range(9))


def test_between_takes_numbers_in_the_fields_unit_or_times_of_any(data, tmp_path):
    for start, stop in [
        (10, 13),
        (9.5, np.float32(12.5)),
        (np.timedelta64(10_000, "us"), datetime.timedelta(milliseconds=13)),
    ]:
        assert data.between(start, stop)["n"].tolist() == [10, 11, 12]
    assert len(data.between(None, 5)) == len(data.between(295, float("inf"))) == 5
    assert_same(data.between(-(10**30), 2).times(), np.array([0, 10**6], "m8[ns]"))

    days = np.datetime64("2024-12-30") + np.arange(4)
    dated = write(tmp_path / "dated.bwire", [{"day": days, "at": np.arange(4) / 10}])
    noon = datetime.datetime(2025, 1, 1, 12, tzinfo=datetime.timezone(datetime.timedelta(hours=13)))
    assert_same(Dataset(dated).between(np.datetime64("2025"), None)["day"], days[2:])
    assert_same(Dataset(dated).between(datetime.date(2025, 1, 1), None)["day"], days[2:])
    assert_same(Dataset(dated).between(None, noon).times(), days[:2].astype("M8[ns]"))
    assert Dataset(dated, time="at").between(0.1, 0.3)["at"].tolist() == [0.1, 0.2]


def test_joins_are_those_that_a_search_of_the_times_gives(paths, tmp_path):
    data, own = Dataset(paths[0]), np.arange(200) * 1000
    times = np.sort(np.random.default_rng(0).integers(200_000, size=60))
    events = Dataset(write(tmp_path / "events.bwire", [{"at": times.astype("m8[us]")}]))
    joined = pickle.loads(pickle.dumps(data.join("event", events, within=3)))[:]
    latest = times[np.searchsorted(times, own, "right") - 1]
    valid = (latest <= own) & (own - latest <= 3000)
    assert_same(joined["event_valid"], valid)
    assert_same(joined["event"]["at"].view("i8"), latest * valid)
    mask = data.join("event", events, how="samples")["event_mask"]
    assert_same(mask.sum(1), np.bincount(times // 1000, minlength=200))


def test_meanings_follow_their_fields_and_are_applied_on_request_or_refused_if_they_differ(
    tmp_path,
):
    def log(name, scale):
        meaning = {"x": batchwire.Meaning(scale=scale, offset=1, channel_names=["a", "b"])}
        rows = {"t": np.arange(4).astype("m8[s]"), "x": np.arange(8, dtype="i2").reshape(4, 2)}
        return write(tmp_path / name, [rows], meanings=meaning)

    stored = Dataset(log("half", 0.5))
    data = pickle.loads(pickle.dumps(stored.scaled().join("other", stored).windows(2, 2)))
    named = [name for name, it in data.meanings.items() if it.channel_names]
    assert named == ["x", ("other", "x")]
    assert (stored.meanings["x"].scale, data.meanings["x"].scale) == (0.5, None)
    expected = np.arange(8, dtype="f4").reshape(2, 2, 2) / 2 + 1
    for batch in [data[:], data[[0, 1]], next(iter(data.batches(2, shuffle=False)))]:
        assert_same((batch["x"], batch["other"]["x"]), (expected, expected))
    assert_same(stored.scaled().episodes()[0]["x"], expected.reshape(4, 2))
    assert stored[3]["x"].tolist() == [6, 7] and data[0]["t"].dtype == "m8[s]"
    with pytest.raises(
        ValueError, match='"x" is given the scale 2.0 in .*, but given the scale 0.5'
    ):
        Dataset([log("half", 0.5), log("double", 2)])


@pytest.mark.parametrize("to_torch", [False, True])
def test_values_are_scaled_before_they_are_rounded(tmp_path, to_torch):
    device = pytest.importorskip("torch").device("cpu") if to_torch else None
    meaning = {"big": batchwire.Meaning(scale=1e-6), "late": batchwire.Meaning(offset=-1.7e9)}
    rows = {"big": np.int32([2_000_000]), "late": np.int64([1_700_000_001])}
    data = Dataset(write(tmp_path / "log", [rows], meanings=meaning))
    for dtype in ["f2", "f4"]:
        found = [np.asarray(it) for it in data.scaled(dtype).get([0], device=device).values()]
        assert_same(tuple(found), (np.array([2], dtype), np.array([1], dtype)))


def test_a_damaged_file_is_named_or_salvaged(paths):
    damaged = bytearray(paths[1].read_bytes())
    damaged[len(damaged) // 2] ^= 1
    paths[1].write_bytes(damaged)
    with pytest.raises(DamageError, match="200.bwire.*checksum"):
        Dataset(paths)[:]
    data = Dataset(paths, salvage=True)
    assert (len(data), data.report.damaged) == (ROWS - 20, 1)
    assert_same(data[:], take(ALL, np.r_[:240, 260:ROWS]))


def test_a_file_that_changes_while_open_or_pickled_is_named_or_counted(paths, data):
    pickled, batches = pickle.dumps(data), Dataset(paths, salvage=True).batches(32)
    os.replace(write(paths[1].with_suffix(".new"), [take(ALL, slice(0, 200))]), paths[1])
    for read in [lambda: data[250], lambda: list(data.batches(32)), lambda: pickle.loads(pickled)]:
        with pytest.raises(DamageError, match="200.bwire"):
            read()
    with pytest.warns(RuntimeWarning, match="100 rows were lost"):
        assert sorted(sum(numbers(batches), [])) == list(range(200))
    assert batches.rows_lost == 100


def test_a_pickle_has_the_rows_that_a_growing_recording_had(tmp_path):
    path = write(tmp_path / "live.bwire", [np.arange(3)], whole=False)
    pickled = pickle.dumps(Dataset(path))
    write(path, [np.arange(3)], whole=False)
    assert (len(pickle.loads(pickled)), len(Dataset(path))) == (3, 6)


def test_a_spawned_process_reads_the_same_windows(data):
    windows = data.between(20, 280).windows(5, 3, ends="done").subset(2, 40)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(windows.get, slice(None)).result(60), windows[:])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_read_while_another_thread_of_the_parent_does(data):
    stop, wrong = threading.Event(), []

    def read():
        while not stop.is_set():
            wrong.extend(data[::7]["n"] != ALL["n"][::7])

    thread = threading.Thread(target=read)
    thread.start()
    try:
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(
                target=lambda: assert_same(data[::-1], take(ALL, slice(None, None, -1))),
                daemon=True,
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        stop.set()
        thread.join()
    assert wrong and not any(wrong)


@pytest.mark.filterwarnings("ignore")
def test_a_plain_data_loader_takes_it_as_a_map_and_its_batches_as_an_iterable(paths):
    torch = pytest.importorskip("torch")
    data, loader = Dataset(paths, fields=["n", "done"]), torch.utils.data.DataLoader
    for found in [
        list(loader(data, batch_size=32, shuffle=True, num_workers=2)),
        list(loader(data.batches(32), batch_size=None, num_workers=2)),
        list(data.batches(32, device=torch.device("cpu"))),
    ]:
        assert sorted(torch.cat([batch["n"] for batch in found]).tolist()) == list(range(ROWS))
        assert all(torch.equal(batch["done"], batch["n"] % 50 == 49) for batch in found)


@pytest.mark.filterwarnings("ignore")
def test_an_epoch_resumes_with_any_number_of_a_loaders_workers(paths):
    loader = pytest.importorskip("torch").utils.data.DataLoader
    data, position, found = Dataset(paths, fields="n"), None, []
    for workers, count, context in [(2, 3, None), (0, 2, None), (3, 4, None), (1, 99, "spawn")]:
        batches = data.batches(16, start=position, buffer_bytes=1000)
        own = loader(batches, None, num_workers=workers, multiprocessing_context=context)
        found += numbers(itertools.islice(batches.follow(own), count))
        position = batches.position
    assert sorted(found) == sorted(numbers(data.batches(16, buffer_bytes=1000)))

    batches = data.batches(16)
    own = loader(batches, None, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        batches.set_epoch(epoch)
        assert numbers(own) == numbers(data.batches(16, epoch=epoch))
    with pytest.raises(RuntimeError, match=r"batches.follow\(loader\)"):
        _ = batches.position
    with pytest.raises(ValueError, match="batch_size=None"):
        next(batches.follow(loader(batches)))


def test_the_rest_of_a_loop_uses_no_batch_of_an_epoch_that_was_set_within_it(paths):
    batches = Dataset(paths, fields="n").batches(16)
    for _ in batches:
        batches.set_epoch(1)
    assert (batches.position["epoch"], batches.position["batches"]) == (1, 0)


@pytest.mark.filterwarnings("ignore")
def test_a_followed_loop_that_was_left_early_lends_its_position_to_no_later_loop(paths):
    torch = pytest.importorskip("torch")
    batches = Dataset(paths, fields="n").batches(16)
    loader = torch.utils.data.DataLoader(batches, None, num_workers=2)
    next(batches.follow(loader))
    assert batches.position["batches"] == 1
    assert len(list(itertools.islice(loader, 3))) == 3
    with pytest.raises(RuntimeError, match=r"batches.follow\(loader\)"):
        _ = batches.position


@pytest.mark.filterwarnings("ignore")
def test_a_loader_gets_times_as_counts_and_every_other_dtype_as_it_is(tmp_path):
    torch, bfloat16 = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes").bfloat16
    dtypes = {"m8[ms]": "int64", "M8[us]": "int64", "u2": "uint16", "u8": "uint64"}
    rows = {name: np.arange(4).astype(name) for name in dtypes} | {
        "b": np.arange(4).astype(bfloat16)
    }
    data, tools = Dataset(write(tmp_path / "log", [rows])), torch.utils.data
    for loader in [
        tools.DataLoader(data, batch_size=4),
        tools.DataLoader(tools.ConcatDataset([data, data]), batch_size=4),
        tools.DataLoader(data.batches(4, shuffle=False), batch_size=None),
        tools.DataLoader(data.batches(4, shuffle=False), batch_size=None, num_workers=1),
        tools.DataLoader(data.episodes(), batch_size=None),
    ]:
        batch = next(iter(loader))
        assert [str(it.dtype)[6:] for it in batch.values()] == [*dtypes.values(), "bfloat16"]
        assert all(it.tolist() == [0, 1, 2, 3] for it in batch.values())
    for own in [data[1], next(iter(data)), next(iter(data.batches(4))), data.episodes()[0]]:
        assert own["m8[ms]"].dtype == "m8[ms]"


def test_the_example_learns_to_tell_four_activities_apart():
    pytest.importorskip("torch")
    example = Path(__file__).parents[1] / "examples/activity.py"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, example], env=environment, text=True)
    assert float(output.removeprefix("accuracy: ")) >= 0.9


@pytest.mark.parametrize("keep", [lambda it: it, lambda it: it[1:], memoryview, np.from_dlpack])
def test_a_batch_takes_the_memory_of_an_earlier_one_only_once_nothing_refers_to_that(data, keep):
    kept, blocks = [], []
    for number, batch in enumerate(data.batches(10, shuffle=False)):
        blocks.append(weakref.ref(batch["n"].base))
        if number < 5:
            kept.append(keep(batch["n"]))
    assert [it[-1] for it in kept] == [9, 19, 29, 39, 49]
    assert sum(block() is batch["n"].base for block in blocks) > 10


def test_only_a_dataset_makes_batches_and_episodes(data):
    assert isinstance(data.batches(1), batchwire.Batches)
    for kind in (batchwire.Batches, batchwire.Episodes):
        with pytest.raises(TypeError, match="Dataset"):
            kind()
