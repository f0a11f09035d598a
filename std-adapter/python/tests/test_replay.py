"""The replay buffer. Its Rust tests go deeper into sampling, memory and damaged files."""

import copy
import gzip
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from batchwire import ReplayBuffer
from samples import assert_same, frames, is_aligned, noise
from test_threads import lets_another_thread_run

MIB = 1 << 20
ROWS = {"obs": frames(120), "state": noise((120, 17), "f4"), "number": np.arange(120)}
FORKS = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def take(index):
    return {key: array[index] for key, array in ROWS.items()}


def filled(**options):
    buffer = ReplayBuffer(8 * MIB, **{"seed": 1, **options})
    buffer.extend(ROWS)
    return buffer


def assert_whole(batch):
    assert_same(batch, take(batch["number"]))


def test_rows_come_singly_in_blocks_strided_and_as_packets():
    buffer = ReplayBuffer(8 * MIB)
    assert (len(buffer), buffer.nbytes, buffer.max_bytes) == (0, 0, 8 * MIB)
    assert buffer.add({**take(0), "number": 0}) == 0
    assert buffer.add(take(1)) == 1
    assert buffer.extend(take(slice(2, 50))) == range(2, 50)
    assert buffer.extend({k: np.asfortranarray(v[50:70]) for k, v in ROWS.items()}) == range(50, 70)
    assert buffer.extend(batchwire.pack(take(slice(70, 120)))) == range(70, 120)
    assert_same(buffer.get(buffer.ids), ROWS)
    assert 0 < buffer.nbytes < ROWS["obs"].nbytes / 10
    assert repr(buffer) == f"<ReplayBuffer of 120 rows in {buffer.nbytes} of {8 * MIB} bytes>"


def test_nested_values_and_lone_arrays_come_back_as_they_went():
    for rows in [{"a": (noise((3, 2)), None), "b": {"c": noise(3, "f2")}}, noise((3, 99), "i8")]:
        buffer = ReplayBuffer(MIB)
        buffer.extend(rows)
        assert_same(buffer.get([0, 1, 2]), rows)


def test_a_sample_is_aligned_arrays_or_fills_out_and_follows_the_seed():
    buffer = filled()
    batch = buffer.sample(32)
    assert_whole(batch)
    assert all(is_aligned(array) and array.flags.writeable for array in batch.values())
    assert_same(filled().sample(32), batch)
    before = batch["number"].copy()
    assert buffer.sample(32, out=batch) is batch
    assert_whole(batch)
    assert (batch["number"] != before).any()
    with pytest.raises(ValueError, match='out: field "obs"'):
        buffer.sample(31, out=batch)


def test_runs_are_consecutive_rows():
    batch = filled().sample_runs(5, 4)
    assert_whole(batch)
    assert (np.diff(batch["number"].reshape(5, 4)) == 1).all()


def test_priorities_steer_the_draws_and_give_the_weights():
    buffer = filled(max_rows=3, alpha=1.0)
    buffer.update_priorities(np.array([0, 117, 118, 119], "i4"), np.array([9, 0, 1, 4], "f4"))
    buffer.update_priorities([], [])
    batch, ids, weights = buffer.sample_prioritized(100, beta=0.5)
    assert_same(batch, take(ids))
    assert_same(weights, np.where(ids == 118, 1, 0.5).astype("f4"))
    assert ids.dtype == np.int64 and set(ids) == {118, 119} and (ids == 119).sum() > 60


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: b.add({**take(0), "number": 0.5}), TypeError, '"number": the dtype is f64'),
        (lambda b: b.add(ROWS), ValueError, '"obs": the shape has 4 dimensions'),
        (lambda b: b.extend({"obs": ROWS["obs"]}), ValueError, '"state".*lack'),
        (lambda b: b.extend(batchwire.pack(ROWS)[:-1]), batchwire.DamageError, "truncated"),
        (lambda b: b.extend("text"), TypeError, "str"),
        (lambda b: b.sample(-1), ValueError, "rows: -1 is negative"),
        (lambda b: b.sample(1 << 45), MemoryError, "allocate"),
        (lambda b: b.sample_runs(1, 11), ValueError, "has 10 rows"),
        (lambda b: b.sample_prioritized(1, beta=-1), ValueError, "beta"),
        (lambda b: b.get([109]), IndexError, "row 109 has left"),
        (lambda b: b.get([-1]), IndexError, "no row has the id -1"),
        (lambda b: b.get([110.0]), TypeError, "ids: the dtype cannot be float64"),
        (lambda b: b.get(110, out=take(0)), ValueError, "out: it needs ids that have"),
        (lambda b: b.get([110], fields=["ob"]), ValueError, 'fields: the buffer has no field "ob"'),
        (lambda b: b.sample(1, fields=5), TypeError, "fields: expected a list of names"),
        (lambda b: b.sample(1, fields=[1.5]), TypeError, "fields: expected str keys"),
        (lambda b: b.extend(ROWS, streams=[1]), ValueError, "streams: there are 1 values for 120"),
        (lambda b: b.extend(ROWS, ends=True), ValueError, "ends: a stream has several"),
        (lambda b: b.extend(ROWS, ends=[True]), ValueError, "ends: there are 1 values for 120"),
        (lambda b: b.extend(ROWS, priorities=-1), ValueError, "row 120: the priority -1"),
        (lambda b: b.extend(ROWS, ends=np.ones((2, 60))), ValueError, "ends: .*not a vector"),
        (lambda b: b.add(take(0), streams="a"), TypeError, "streams: the dtype cannot be"),
        (lambda b: b.add(take(0), priorities=-1), ValueError, "row 120: the priority -1"),
        (lambda b: b.sample_transitions(1), ValueError, 'reward: the buffer has no field "reward"'),
        (lambda b: b.sample_transitions(1, reward="obs"), ValueError, '"obs" is not one integer'),
        (lambda b: b.sample_transitions(1, n_step=2), ValueError, "from_last must name"),
        (lambda b: b.sample_transitions(1, n_step=range(3, 3)), ValueError, "n_step must be"),
        (lambda b: b.sample_transitions(1, n_step=range(1, 9, 2)), ValueError, "go up by 1"),
        (lambda b: b.sample_sequences(1, 11, whole=True), ValueError, "whole sequence of 11"),
        (lambda b: b.update([[110, 111]], {"number": np.ones((2, 1), int)}), ValueError, "axis 0"),
        (lambda b: b.update([110], {"numbr": np.ones(1, int)}), ValueError, '"numbr".*no such'),
        (lambda b: b.update([110], {"numbr": None}), ValueError, '"numbr".*no such'),
        (lambda b: b.update([110], {"numbr": {}}), ValueError, '"numbr".*no such'),
        (lambda b: b.update([-2], {}), IndexError, "no row has the id -2"),
        (lambda b: b.update_priorities([110] * 4, np.ones((2, 2))), ValueError, "one priority"),
        (lambda b: b.update_priorities([110], [np.nan]), ValueError, "row 110: the priority NaN"),
        (lambda b: b.update_priorities([110], [-1]), ValueError, "negative"),
        (lambda b: b.update_priorities([120], [1]), IndexError, "has not been added"),
        (lambda b: b.save(io.StringIO()), TypeError, "string argument expected"),
        (lambda _: ReplayBuffer.load(io.BytesIO()), ValueError, "the file is empty"),
        (lambda _: ReplayBuffer(MIB).sample_sequences(1, 2), ValueError, "has 0 rows"),
        (lambda _: ReplayBuffer(MIB, like=take(0)).sample(1), ValueError, "has 0 rows"),
        (lambda _: ReplayBuffer(MIB).sample(1), ValueError, "has 0 rows"),
        (lambda _: ReplayBuffer(MIB).get([0]), IndexError, "has not been added"),
        (lambda _: ReplayBuffer(20_000).add(take(0)), ValueError, "max_bytes is 20000"),
        (lambda _: ReplayBuffer(1e9), TypeError, "max_bytes: expected an int"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(call, error, message):
    buffer = filled(max_rows=10)
    with pytest.raises(error, match=message):
        call(buffer)
    assert buffer.ids == range(110, 120)
    assert_same(buffer.sample_prioritized(9), filled(max_rows=10).sample_prioritized(9))


def test_a_loaded_buffer_draws_what_the_saved_one_does_until_it_branches(tmp_path):
    buffer, path = filled(max_rows=100), tmp_path / "buffer.bwire"
    buffer.update_priorities(buffer.ids, np.arange(100))
    buffer.save(path)
    loaded = ReplayBuffer.load(str(path))
    assert loaded.ids == range(20, 120)
    assert_same(loaded.sample_prioritized(20), buffer.sample_prioritized(20))
    loaded.branch(1)
    assert (loaded.sample(20)["number"] != buffer.sample(20)["number"]).any()

    with pytest.raises(ValueError, match="of the 100 saved rows fit.*set evict"):
        ReplayBuffer.load(path, max_bytes=50_000)
    assert ReplayBuffer.load(path, max_bytes=50_000, evict=True).ids == range(119, 120)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(batchwire.DamageError):
        ReplayBuffer.load(path)
    with pytest.raises(FileNotFoundError, match="none.bwire"):
        ReplayBuffer.load(tmp_path / "none.bwire")


def test_a_pickle_is_about_the_size_of_the_memory_and_is_the_whole_buffer():
    buffer, rows = ReplayBuffer(MIB, seed=1, like=take(0)), frames(16)
    for step in range(150):
        rows = np.roll(rows, 1, axis=1)
        rows[:, 0, step % 80 : step % 80 + 4] = noise((16, 4, 84))[:, :, ::-1] + step
        ends = np.arange(16) == step % 40
        buffer.extend({**take(slice(16)), "obs": rows}, streams=range(16), ends=ends)
    pickled = pickle.dumps(buffer)
    assert buffer.ids.start > 0 and len(pickled) < 1.05 * buffer.nbytes
    copies = [pickle.loads(pickled), copy.deepcopy(buffer)]
    expected = buffer.sample_sequences(8, 20)
    for other in copies:
        found = other.sample_sequences(8, 20)
        assert_same((found.batch, found.ids), (expected.batch, expected.ids))
        assert_same(other.get(other.ids), buffer.get(buffer.ids))
        other.add({**take(0), "state": np.ones(17)})


@pytest.mark.parametrize("compact", [False, True])
def test_it_is_saved_to_a_file_object_and_loaded_from_one(compact, tmp_path):
    class Trickle(io.RawIOBase):
        def write(self, data):
            return file.write(data[:5000])

        def read(self, size):
            return file.read(min(size, 777))

    file = io.BytesIO()
    filled().save(Trickle(), compact=compact)
    file.seek(0)
    assert_same(ReplayBuffer.load(Trickle()).get(range(120)), ROWS)
    with gzip.open(tmp_path / "buffer.gz", "wb") as zipped:
        filled().save(zipped, compact=compact)
    with gzip.open(tmp_path / "buffer.gz") as zipped:
        assert_same(ReplayBuffer.load(zipped).sample(9), filled().sample(9))


def test_load_says_what_can_read_a_compact_save(tmp_path):
    filled().save(tmp_path / "buffer", compact=True)
    with pytest.raises(ValueError, match=r"compact save .* ReplayBuffer\.load and Dataset"):
        batchwire.load(tmp_path / "buffer")


def test_a_file_objects_own_exception_is_raised():
    def fail(_):
        calls.append(1)
        raise InterruptedError("the disk is gone")

    calls, buffer = [], filled()
    with pytest.raises(InterruptedError, match="the disk is gone"):
        buffer.save(types.SimpleNamespace(write=fail))
    with pytest.raises(InterruptedError, match="the disk is gone"):
        ReplayBuffer.load(types.SimpleNamespace(read=fail))
    assert (len(calls), buffer.add(take(0))) == (2, 120)


def test_ids_may_have_any_shape_and_fields_are_chosen_by_name():
    buffer = filled()
    for ids in [np.arange(24).reshape(2, 3, 4), np.zeros((0, 2), int), np.array(7)]:
        assert_same(buffer.get(ids), take(ids))
    assert_same(buffer.get([[3], [1]], fields="number"), {"number": np.array([[3], [1]])})
    batch, ids = buffer.sample(5, fields=["number", "state"], return_ids=True)
    assert_same(batch, {"state": ROWS["state"][ids], "number": ids})
    batch, ids = buffer.sample_runs(2, 3, return_ids=True)
    assert_same(batch, take(ids))
    batch, ids, _ = buffer.sample_prioritized(5, fields=["number"])
    assert_same(batch, {"number": ids})

    nested, x = ReplayBuffer(MIB), np.arange(3)
    nested.extend({"next": {"obs": (x, x + 1), "done": x > 0}, "reward": x})
    found = nested.get(x, fields=[("next", "obs", 1), "reward"])
    assert_same(found, {"next": {"obs": (None, x + 1)}, "reward": x})


def test_numbers_take_the_fields_dtype_and_any_mapping_is_a_dict():
    buffer = ReplayBuffer(MIB)
    buffer.add({"wide": np.float64(0.5), "narrow": np.float32(0.5), "action": np.uint8(1)})
    buffer.add(types.MappingProxyType({"wide": -100, "narrow": 0.1, "action": 200}))
    expected = {"wide": [0.5, -100], "narrow": np.float32([0.5, 0.1]), "action": np.uint8([1, 200])}
    assert_same(buffer.get([0, 1]), {key: np.asarray(it) for key, it in expected.items()})
    with pytest.raises(ValueError, match='field "action": 256 does not fit u8'):
        buffer.add({"wide": 1, "narrow": 1, "action": 256})


def test_with_like_arrays_are_cast_as_numpys_same_kind_allows_if_they_fit():
    dtypes = [np.dtype(code) for code in "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()]
    for source in dtypes:
        limits = {"b": [1], "f": [0.1, -np.inf, np.nan, 65_504, 70_000, 1e39]}.get(source.kind)
        with np.errstate(over="ignore"):
            values = np.array(limits or [1, np.iinfo(source).min, np.iinfo(source).max], source)
        for target, value in ((it, value) for it in dtypes for value in values[:, None]):
            buffer = ReplayBuffer(1 << 16, like=np.zeros((), target))
            if not np.can_cast(source, target, "same_kind"):
                pytest.raises(TypeError, buffer.extend, value)
                continue
            with np.errstate(over="ignore"):
                cast = value.astype(target)
            is_finite = np.isfinite(cast) == np.isfinite(value)
            if is_finite if target.kind == "f" else cast.item() == value.item():
                assert_same(buffer.get(buffer.extend(value)), cast)
            else:
                pytest.raises(ValueError, buffer.extend, value).match("does not fit")


def test_usage_is_by_field_and_clearing_keeps_the_schema_and_the_count_of_ids():
    buffer = filled()
    usage = buffer.usage()
    assert list(usage) == list(ROWS)
    counts = {"shared": 0, "patched": 0, "lz4": 0, "image": 0, "raw": 0}
    assert usage["number"] == {"bytes": 8, "raw_bytes": 8, "planes": 0, **counts}
    assert sum(usage["obs"][kind] for kind in counts) == 120 * usage["obs"]["planes"] == 480
    assert 0 < usage["obs"]["bytes"] < buffer.nbytes / 120
    buffer.clear()
    assert (len(buffer), buffer.get([])["obs"].shape) == (0, (0, 4, 84, 84))
    assert buffer.extend(ROWS) == buffer.ids == range(120, 240)


def test_usage_names_each_field_as_fields_does_so_that_no_two_collide():
    buffer = ReplayBuffer(MIB)
    buffer.add({"a/b": np.int8(1), "a": {"b": np.int16(2)}, "pair": (np.int32(3), np.int64(4))})
    sizes = {name: field["raw_bytes"] for name, field in buffer.usage().items()}
    assert sizes == {"a/b": 1, ("a", "b"): 2, ("pair", 0): 4, ("pair", 1): 8}
    assert [len(buffer.get(0, fields=[name])) for name in sizes] == [1] * 4


def test_an_update_takes_the_none_that_stands_for_an_item_that_was_not_read():
    buffer = ReplayBuffer(MIB)
    buffer.extend({"pair": ({"x": np.arange(2)}, np.arange(2)), "nothing": None})
    part = buffer.get([1], fields=[("pair", 1)])
    assert part["pair"][0] is None
    part["pair"][1][0] = 7
    buffer.update([1], part | {"nothing": None})
    assert_same(buffer.get([0, 1])["pair"], ({"x": np.arange(2)}, np.array([0, 7])))


def test_the_cli_inspects_and_unpacks_a_saved_buffer(tmp_path):
    program = os.environ.get("BATCHWIRE_PROGRAM") or pytest.skip("BATCHWIRE_PROGRAM is not set")
    path, held = tmp_path / "buffer.bwire", take(slice(20, 120))
    filled(max_rows=100).save(path)
    report = subprocess.check_output([program, "inspect", path], text=True)
    assert "rows: 100\n" in report and "nothing is lost or damaged" in report
    subprocess.run([program, "unpack", path, "-o", tmp_path / "rows.npz"], check=True)
    with np.load(tmp_path / "rows.npz") as arrays:
        assert_same(dict(arrays), held)
    assert_same(batchwire.load(path), held)


def test_heavy_calls_release_the_gil_and_light_ones_do_not(tmp_path):
    buffer, path = filled(max_rows=120), tmp_path / "buffer.bwire"
    assert lets_another_thread_run(lambda: buffer.extend(ROWS))
    assert lets_another_thread_run(lambda: buffer.sample(64))
    assert lets_another_thread_run(lambda: buffer.save(path))
    assert lets_another_thread_run(lambda: ReplayBuffer.load(path))
    assert not lets_another_thread_run(lambda: len(buffer))


CHURN = """
from concurrent.futures import ThreadPoolExecutor
import batchwire, numpy as np

def resident():
    return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) * 1024

def add(turn):
    # Each turn's rows are new, and leave a share of their bytes that differs from the last's.
    rows[:, : turn % 5 * 1000] = 0
    np.add(noise[:, turn % 5 * 1000 :], turn, out=rows[:, turn % 5 * 1000 :])
    buffer.extend(rows)
    return resident()

noise = np.random.default_rng(0).integers(256, size=(2000, 5000), dtype="u1")
rows, threads = noise.copy(), [ThreadPoolExecutor(1) for _ in range(4)]
before = max(thread.submit(resident).result() for thread in threads)
buffer = batchwire.ReplayBuffer(32 << 20)
peak = max(threads[turn // 6 % 4].submit(add, turn).result() for turn in range(48))
print(peak - before, buffer.ids.start)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="resident memory is read from /proc")
def test_resident_memory_keeps_to_the_budget_while_threads_take_turns_to_evict():
    grown, evicted = map(int, subprocess.check_output([sys.executable, "-c", CHURN]).split())
    assert 28 * MIB < grown <= 32 * MIB and evicted > 50_000


def in_a_child(work):
    """What `work` returns in a forked process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(30), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@FORKS
def test_a_child_that_is_forked_while_threads_add_and_sample_has_a_whole_buffer():
    buffer, stop = filled(max_rows=200), threading.Event()

    def keep(call):
        while not stop.is_set():
            call()

    def use():
        buffer.extend(ROWS)
        assert_whole(buffer.get(buffer.ids))
        return buffer.ids.stop

    with ThreadPoolExecutor(3) as pool:
        calls = [lambda: buffer.extend(ROWS), lambda: assert_whole(buffer.sample(64))]
        calls.append(lambda: pickle.dumps(buffer))
        busy = [pool.submit(keep, call) for call in calls]
        try:
            assert all(in_a_child(use) % 120 == 0 for _ in range(10))
        finally:
            stop.set()
    for thread in busy:
        thread.result()


@FORKS
def test_forked_workers_draw_rows_of_their_own_and_leave_the_parents_draws_alone():
    buffer = filled()
    draws = [in_a_child(lambda: tuple(buffer.sample(16)["number"])) for _ in range(3)]
    own = tuple(buffer.sample(16)["number"])
    assert len({own, *draws}) == 4
    assert own == tuple(filled().sample(16)["number"])


TWINS = """
import os, threading

# This hook comes before the package's, so both forks are made before either is over.
both = threading.Barrier(2, timeout=30)
os.register_at_fork(after_in_parent=both.wait)
import batchwire, numpy as np

def fork():
    if child := os.fork():
        return os.waitpid(child, 0)
    os.write(1, f"{buffer.sample(8)}\\n".encode())
    os._exit(0)

buffer = batchwire.ReplayBuffer(1 << 20, seed=1)
buffer.extend(np.arange(1000))
threads = [threading.Thread(target=fork) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""


def test_children_that_two_threads_fork_at_once_draw_different_rows():
    first, second = subprocess.check_output([sys.executable, "-c", TWINS], timeout=60).splitlines()
    assert first != second


def test_a_tuple_that_may_be_one_nested_name_or_several_is_refused():
    buffer, steps = ReplayBuffer(1 << 20), np.arange(4.0)
    buffer.extend({"obs": steps, "reward": steps, "next": {"obs": steps + 1}})
    with pytest.raises(ValueError, match=r"from_last: .* may be one nested name; write \[\("):
        buffer.get_transitions([0], n_step=2, from_last=("next", "obs"))
    batch = buffer.get_transitions([0], n_step=2, from_last=[("next", "obs")]).batch
    assert (batch["obs"], batch["next"]["obs"]) == (0, 2)
    assert list(buffer.get([0], fields=("obs", "next"))) == ["obs", "next"]


def test_numpys_float64_goes_into_a_float32_field_as_pythons_float_does():
    buffer = ReplayBuffer(1 << 20)
    for reward in [np.float32(1), np.float64(0.5)]:
        buffer.add({"reward": reward})
    assert_same(buffer.get([0, 1])["reward"], np.array([1, 0.5], "f4"))
