"""Reads, writes and allocations that fail."""

import errno
import io
import itertools
import os
import subprocess
import sys

import batchwire
import numpy as np
import pytest
from batchwire import Writer, load
from samples import assert_same, noise

BATCHES = [noise(150, seed=seed) for seed in range(3)]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's resource limits")


class Flaky(io.BytesIO):
    """Moves a few bytes a call, and fails on call number `bad`."""

    def __init__(self, bad, content=b""):
        super().__init__(content)
        self.left = bad

    def count(self):
        self.left -= 1
        if self.left == 0:
            raise OSError(errno.EIO, "the disk is on fire")

    def read(self, size):
        self.count()
        return super().read(min(size, 50))

    def write(self, data):
        self.count()
        return super().write(data[:50])

    def flush(self):
        self.count()

    def close(self):
        pass


def write_all(file, **options):
    with Writer(file, **options) as writer:
        for batch in BATCHES:
            writer.write(batch)
    return file


@pytest.mark.parametrize("salvage", [False, True])
@pytest.mark.parametrize("iterates", [False, True])
def test_whichever_read_fails_its_error_comes_through_and_nothing_is_lost(salvage, iterates):
    stream = write_all(io.BytesIO(), whole=True).getvalue()
    # The last read is the one that finds the end.
    for bad in range(1, -(-len(stream) // 50) + 2):
        with pytest.raises(OSError, match="on fire") as caught:
            load(Flaky(bad, stream), salvage=salvage)
        assert caught.value.errno == errno.EIO
        reader, batches = batchwire.open(Flaky(bad, stream), salvage=salvage), []
        with pytest.raises(OSError, match="on fire"):
            batches.extend(reader) if iterates else reader.read_all()
        assert_same(np.concatenate([*batches, *reader]), np.concatenate(BATCHES))
        assert reader.report.lossless


def test_whichever_write_fails_its_error_comes_through_and_no_part_passes_for_the_whole():
    whole = len(write_all(io.BytesIO(), whole=True).getvalue())
    for bad in itertools.count(1):
        file = Flaky(bad)
        try:
            write_all(file, whole=True)
        except OSError as error:
            assert error.errno == errno.EIO
        else:
            break
        if 0 < len(file.getvalue()) < whole:
            with pytest.raises(batchwire.DamageError):
                load(io.BytesIO(file.getvalue()))
    assert file.left > 0 and bad > whole // 50


@pytest.mark.filterwarnings("ignore:the stream has losses")
def test_whichever_write_fails_a_recording_goes_on_and_loses_no_batch():
    for bad in range(1, len(write_all(io.BytesIO()).getvalue()) // 50):
        writer = Writer(file := Flaky(bad))
        for batch in BATCHES:
            try:
                writer.write(batch)
            except OSError:
                writer.write(batch)
        assert file.left < 0
        assert_same(load(io.BytesIO(file.getvalue()), salvage=True), np.concatenate(BATCHES))


def run(script, folder):
    """In a process of its own, since a resource limit holds for all of one."""
    start = "import io, os, resource, batchwire as b, numpy as np\n"
    done = subprocess.run([sys.executable, "-c", start + script], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().splitlines()


NO_ROOM = """
def write(whole):
    with b.Writer("run.bwire", whole=whole) as writer:
        for step in range(3):
            writer.write(np.arange(5) + step)
    return os.path.getsize("run.bwire")

for whole in [True, False]:
    for room in range(3, write(True) - (0 if whole else 100), 7):
        with open("run.bwire", "wb") as file:
            file.write(b"old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        try:
            write(whole)
        except OSError as error:
            with open("run.bwire", "rb") as file:
                left = file.read(-1 if whole else 3)
            print(whole, "File too large" in str(error), left, os.listdir())
        else:
            print(whole, "there was room in", room)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
"""


@on_linux
def test_wherever_the_disk_fills_the_old_bytes_stay_and_nothing_else(tmp_path):
    outcomes = set(run(NO_ROOM, tmp_path))
    assert outcomes == {f"{whole} True b'old' ['run.bwire']" for whole in [True, False]}


NO_MEMORY = """
large = np.zeros(100 << 20, "u1")
packet, tiny, one = b.pack(large), b.pack(1), np.zeros(1)
small = large[: 1 << 20]
text, payload = b.rllib.pack(large), b.rllib.pack(large, rllib_form=True)
noisy = b.pack(np.random.default_rng(0).integers(256, size=1 << 20, dtype="u1"))
stream, reader = io.BytesIO(noisy * 100), b.open(io.BytesIO(packet))
long_key, many_keys = {"k" * len(large): 1}, dict.fromkeys(map(str, range(500_000)))

def write():
    with b.Writer("run.bwire", whole=True) as writer:
        writer.write(large)

calls = {
    "pack": lambda: b.pack(large),
    "unpack": lambda: b.unpack(packet),
    "unpack_concat": lambda: b.unpack_concat([packet]),
    "many packets": lambda: b.unpack_concat([tiny] * 2_000_000),
    "concat_aligned": lambda: b.concat_aligned([small] * 100),
    "many arrays": lambda: b.concat_aligned([one] * 2_000_000),
    "aligned_array": lambda: b.aligned_array(1 << 30, "u1"),
    "align": lambda: b.aligned_array(1, "u1", 1 << 30),
    "rllib.pack": lambda: b.rllib.pack(large),
    "text": lambda: b.rllib.unpack(text),
    "payload": lambda: b.rllib.unpack(payload),
    "load": lambda: b.load(stream),
    "next": lambda: next(b.open(io.BytesIO(packet))),
    "read_all": reader.read_all,
    "Writer": write,
    "many dimensions": lambda: b.aligned_array(range(1 << 40), "u1"),
    "long key": lambda: b.pack(long_key),
    "many keys": lambda: b.pack(many_keys),
}
with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20), resource.RLIM_INFINITY))
for name, call in calls.items():
    try:
        call()
        print(name, "had memory")
    except MemoryError:
        pass
    except ValueError:
        print(name, "is refused")
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print("kept", reader.read_all().size >> 20)
"""


@on_linux
def test_memory_that_runs_out_is_a_memory_error_that_leaves_the_old_file(tmp_path):
    (tmp_path / "run.bwire").write_bytes(b"old")
    refused = [f"{name} is refused" for name in ["many dimensions", "long key", "many keys"]]
    assert run(NO_MEMORY, tmp_path) == [*refused, "kept 100"]
    assert os.listdir(tmp_path) == ["run.bwire"] and (tmp_path / "run.bwire").read_bytes() == b"old"


MEMORY_COMES_BACK = """
import io, resource
import batchwire as b, numpy as np

file, noise = io.BytesIO(), np.random.default_rng(0).integers(256, size=(1, 1 << 20), dtype="u1")
with b.Writer(file, whole=True) as writer:
    for row in range(60):
        writer.write({"row": np.array([row]), "noise": noise})
gathering, iterating = (b.open(io.BytesIO(file.getvalue())) for _ in "12")
held = []


def gather():
    gathering.read_all()


def iterate():
    for batch in iterating:
        held.append(batch)


for call in [gather, iterate]:
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20), resource.RLIM_INFINITY))
    try:
        call()
        print("had memory")
    except MemoryError:
        pass
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
iterate()
print(gathering.read_all()["row"].tolist())
print([batch["row"].item() for batch in held])
"""


@on_linux
def test_a_reader_that_was_refused_memory_for_a_packet_gives_that_packet_next(tmp_path):
    assert run(MEMORY_COMES_BACK, tmp_path) == [str(list(range(60)))] * 2


LIMITED = """
import contextlib, itertools, pickle
from batchwire import stats


@contextlib.contextmanager
def room(megabytes):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""

# Python takes its own memory a megabyte at a time, so a room that is nearly filled must be larger.
EXTENDED = """
many, count = np.ones(1 << 20, "u1"), 1 << 18
every_other = np.ones(2 * count, "f2")[::2]
for stat, values, megabytes in [
    (stats.Sum(), many, 1),
    (stats.Mean(10), many, 1),
    (stats.ItemSeries(10), many, 1),
    (stats.ItemSeries(10), range(count), 1),
    (stats.Percentiles(), many, 9),
    (stats.Sum(), every_other, 6),
    (stats.Sum(), itertools.repeat(1, count), 6),
    (stats.ItemSeries(), many, 25),
]:
    with room(megabytes):
        stat.extend(values)
    print(len(stat))
"""


@on_linux
def test_extend_takes_little_more_memory_than_the_stat_keeps(tmp_path):
    lengths = [1 << 20, 10, 10, 10, 1 << 20, 1 << 18, 1 << 18, 1 << 20]
    assert list(map(int, run(LIMITED + EXTENDED, tmp_path))) == lengths


STATS_WITH_NO_MEMORY = """
texts, numbers = stats.ItemSeries(), stats.ItemSeries()
texts.extend(["text" * 1000] * 2500)
numbers.extend(np.zeros(1_000_000))
worker, long = stats.Logger(root=False), "k" * 10**7
named = {f"{number:2000}": 1 for number in range(4000)}
worker.log_map((), "percentiles", named)
report, pickled = worker.report(), pickle.dumps(texts)
summary = pickle.loads(pickled).ship()
worker.save("stats.json")


def without_end(call):
    logger = stats.Logger()
    for number in itertools.count():
        call(logger, str(number))


calls = {
    "keys": lambda: without_end(lambda logger, key: logger.log(key, "sum", 1)),
    "windows": lambda: without_end(lambda logger, key: logger.log(key, "mean", 1, window=999)),
    "texts": lambda: without_end(lambda logger, key: logger.log("a", "item_series", key * 99)),
    "long key": lambda: stats.Logger().log(long, "sum", 1),
    "long text": lambda: stats.Item().push(long),
    "log_map": lambda: stats.Logger().log_map((), "sum", named),
    "aggregate": lambda: stats.Logger().aggregate([report]),
    "compile": worker.compile,
    "save": lambda: worker.save("stats.json"),
    "load": lambda: stats.Logger.load("stats.json"),
    "extend": lambda: stats.Sum().extend(itertools.repeat(1.5)),
    "extend with texts": lambda: stats.ItemSeries().extend(itertools.repeat("text" * 20)),
    "peek": numbers.peek,
    "reduce": texts.reduce,
    "ship": texts.ship,
    "merge": lambda: stats.ItemSeries().merge([summary]),
    "pickle": lambda: pickle.dumps(texts),
    "unpickle": lambda: pickle.loads(pickled),
    "percentiles": lambda: stats.Percentiles(percentiles=range(1 << 40)),
    "json": lambda: stats.append_json_line(["text" * 1000] * 2500, "results.jsonl"),
}
for name, call in calls.items():
    if os.fork() == 0:
        with room(4), contextlib.suppress(MemoryError):
            # The heap's free blocks are used up, so that about 2 MiB are left.
            held = []
            with contextlib.suppress(MemoryError):
                while True:
                    held.append(bytes(1 << 16))
            del held[-32:]
            call()
        os._exit((len(texts), len(numbers), stats.Sum().peek()) != (2500, 1_000_000, 0))
    if status := os.wait()[1]:
        print(name, status)
"""


@on_linux
def test_stats_that_run_out_of_memory_raise_and_keep_their_values(tmp_path):
    assert run(LIMITED + STATS_WITH_NO_MEMORY, tmp_path) == []
