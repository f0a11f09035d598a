"""`open`, `load` and `Writer`, on files, pipes and serial ports."""

import contextlib
import errno
import gzip
import io
import multiprocessing
import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, Writer, load
from samples import assert_same, frames, is_aligned, noise

BATCHES = [{"obs": frames(2 + step % 3, step), "step": step} for step in range(20)]


def joined(batches):
    obs = np.concatenate([batch["obs"] for batch in batches])
    return {"obs": obs, "step": np.array([batch["step"] for batch in batches])}


class Writes(list):
    write = list.append


def packets_of(batches, **options):
    with Writer(packets := Writes(), **options) as writer:
        for batch in batches:
            writer.write(batch)
    return packets


def stream(packets):
    return io.BytesIO(b"".join(packets))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.bwire"


@pytest.mark.parametrize("whole", [False, True])
def test_what_is_written_is_iterated_and_loaded(path, whole):
    with Writer(path, whole=whole, source=7) as writer:
        for batch in BATCHES:
            writer.write(batch)
    reader = batchwire.open(str(path))
    assert_same(list(reader), BATCHES)
    assert list(reader) == []
    assert (reader.stamp.source, reader.stamp.sequence) == (7, 19)
    assert (reader.report.packets, reader.report.rows, reader.report.lossless) == (20, 59, True)
    assert reader.sources == {7: reader.report}
    assert_same(load(path), joined(BATCHES))
    assert is_aligned(load(path)["obs"])


def test_a_writer_appends_and_each_packet_can_be_read_at_once(path):
    for count, batch in enumerate(BATCHES[:3], 1):
        writer = Writer(path)
        writer.write(batch)
        assert_same(list(batchwire.open(path)), BATCHES[:count])


def test_a_whole_file_replaces_the_old_one_only_when_it_is_closed(path):
    path.write_bytes(b"old")
    with contextlib.suppress(KeyError), Writer(path, whole=True) as writer:
        writer.write(BATCHES[0])
        raise KeyError
    Writer(path, whole=True).write(BATCHES[0])
    assert os.listdir(path.parent) == [path.name] and path.read_bytes() == b"old"
    with Writer(path, whole=True) as writer:
        writer.write(BATCHES[1])
        assert path.read_bytes() == b"old"
    assert_same(load(path), BATCHES[1])


def test_a_refused_value_leaves_the_stream_good(path):
    with Writer(path, whole=True, limits=Limits(decoded_bytes=100)) as writer:
        with pytest.raises(TypeError, match='field "x"'):
            writer.write({"x": "text"})
        with pytest.raises(ValueError, match="over the limit of 100"):
            writer.write(noise(101))
        writer.write(noise(100))
    assert_same(load(path), noise(100))


def test_an_empty_stream_loads_as_an_empty_dict():
    assert load(io.BytesIO()) == load(stream(packets_of([], whole=True))) == {}


def test_damage_stops_a_strict_reader_and_is_counted_by_one_that_salvages():
    packets = packets_of(BATCHES)
    packets[5] = packets[5][:-9] + b"?" + packets[5][-8:]
    strict = batchwire.open(stream(packets))
    assert_same([next(strict) for _ in range(5)], BATCHES[:5])
    with pytest.raises(DamageError, match=f"byte {sum(map(len, packets[:5]))}: damaged"):
        next(strict)

    rest = BATCHES[:5] + BATCHES[6:]
    reader = batchwire.open(stream(packets), salvage=True)
    assert_same(list(reader), rest)
    report = reader.report
    assert (report.damaged, report.missing, report.bytes_skipped) == (1, 1, len(packets[5]))
    assert not report.lossless
    with pytest.warns(RuntimeWarning, match="damaged: 1, missing: 1"):
        assert_same(load(stream(packets), salvage=True), joined(rest))


def test_a_gap_or_a_cut_is_damage_in_a_whole_file_and_a_fact_in_a_recording():
    whole, recording = packets_of(BATCHES, whole=True), packets_of(BATCHES)
    with pytest.raises(DamageError, match="its packet 3 is not here"):
        load(stream(whole[:3] + whole[4:]))
    with pytest.raises(DamageError, match="end mark is missing"):
        load(stream(whole[:-1]))
    with pytest.warns(RuntimeWarning, match="missing: 1"):
        batch = load(stream(recording[:3] + recording[4:]))
    assert_same(batch, joined(BATCHES[:3] + BATCHES[4:]))


def test_a_reader_that_joins_late_loads_the_packets_that_came_before_the_schema():
    with pytest.warns(RuntimeWarning, match="before joining: 10"):
        batch = load(stream(packets_of(BATCHES)[10:]))
    assert_same(batch, joined(BATCHES[10:]))


def test_sources_are_loaded_one_at_a_time():
    ones, twos = packets_of(BATCHES[:3], source=1), packets_of([np.arange(2)] * 3, source=2)
    mixed = [packet for pair in zip(ones, twos, strict=True) for packet in pair]
    assert_same(load(stream(mixed), source=1), joined(BATCHES[:3]))
    assert_same(list(batchwire.open(stream(mixed), source=2)), [np.arange(2)] * 3)
    with pytest.raises(ValueError, match="the sources 1 and 2: choose one with source="):
        load(stream(mixed))
    with pytest.raises(ValueError, match=r"no source 3, only \[1, 2\]"):
        load(stream(mixed), source=3)


def test_a_schema_that_changes_is_iterated_but_not_loaded():
    values = [{"x": np.arange(2)}, {"x": np.arange(2.0)}]
    assert_same(list(batchwire.open(stream(packets_of(values)))), values)
    with pytest.raises(TypeError, match='input 1: field "x": the dtype is f64, expected i64'):
        (reader := batchwire.open(stream(packets_of(values)))).read_all()
    assert_same(list(reader), values)


class Trickle(io.BytesIO):
    """Moves a few bytes a call."""

    def read(self, size):
        return super().read(min(size, 7))

    def write(self, data):
        return super().write(data[:100])


def test_any_file_object_will_do(path):
    with gzip.open(path, "wb") as zipped, Writer(zipped) as writer:
        writer.write(BATCHES[0])
    with Writer(trickle := Trickle(), whole=True) as writer:
        writer.write(BATCHES[0])
    trickle.seek(0)
    with gzip.open(path) as zipped:
        assert_same([load(zipped), load(trickle)], [BATCHES[0]] * 2)


def test_a_pipe_gives_each_batch_as_it_comes_and_the_report_does_not_wait():
    read_end, write_end = os.pipe()
    with ThreadPoolExecutor(1) as pool, open(read_end, "rb") as pipe:
        with open(write_end, "wb", buffering=0) as feed:
            reader, writer = batchwire.open(pipe), Writer(feed)
            for step in range(3):
                coming = pool.submit(next, reader)
                assert reader.report.packets == step
                writer.write(step)
                assert coming.result(30) == step


def test_a_serial_ports_timeout_is_not_the_end_and_loses_nothing():
    serial = pytest.importorskip("serial")
    first, second = packets_of([np.arange(3), np.arange(4)])
    device, terminal = os.openpty()
    with serial.Serial(os.ttyname(terminal), timeout=0.05) as port:
        reader = batchwire.open(port, salvage=True)
        os.write(device, b"boot\r\n" + first + second[:20])
        port.timeout = 30
        assert_same(next(reader), np.arange(3))
        port.timeout = 0.05
        with pytest.raises(TimeoutError):
            next(reader)
        port.timeout = 30
        os.write(device, second[20:])
        assert_same(next(reader), np.arange(4))
        assert reader.report.bytes_skipped == 6
    os.close(device)
    os.close(terminal)


class Stalls(list):
    """Gives its pieces one a call, and times out at each None."""

    def read(self, size):
        piece = self.pop(0) if self else b""
        if piece is None:
            raise TimeoutError
        return piece


@pytest.mark.parametrize("iterated", [0, 2, 3, 5])
def test_a_timeout_in_read_all_loses_nothing(iterated):
    values = [np.full(2, step) for step in range(6)]
    packets = packets_of(values)
    reader = batchwire.open(Stalls([*packets[:3], None, *packets[3:]]))
    with pytest.raises(TimeoutError):
        reader.read_all()
    for step in range(iterated):
        assert_same(next(reader), values[step])
        assert reader.stamp.sequence == step
    assert_same(reader.read_all(), np.concatenate(values[iterated:]))


def test_read_all_goes_on_refusing_two_sources_and_keeps_their_batches():
    ones, twos = packets_of([1, 3], source=1), packets_of([2], source=2)
    reader = batchwire.open(stream([ones[0], twos[0], ones[1]]))
    for _ in range(2):
        with pytest.raises(ValueError, match="the sources 1 and 2"):
            reader.read_all()
    assert list(reader) == [1, 2, 3]


@pytest.mark.parametrize("buffering", [0, -1])
def test_an_empty_pipe_that_does_not_block_is_not_at_its_end(buffering):
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)
    with open(read_end, "rb", buffering) as pipe:
        reader = batchwire.open(pipe)
        with pytest.raises(BlockingIOError):
            next(reader)
        with open(write_end, "wb") as feed:
            Writer(feed).write(7)
        assert list(reader) == [7]


def test_a_file_objects_own_exception_comes_through():
    class Broken:
        def read(self, size):
            raise KeyboardInterrupt

        def write(self, data):
            raise OSError(errno.ENOSPC, "full")

    with pytest.raises(KeyboardInterrupt):
        load(Broken())
    with pytest.raises(OSError) as caught:
        Writer(Broken()).write(1)
    assert caught.value.errno == errno.ENOSPC


def test_misuse_names_its_cause(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        load(path)
    with pytest.raises(FileNotFoundError, match=path.name):
        Writer(path / "below", whole=True)
    with pytest.raises(TypeError, match="batchwire.open makes"):
        batchwire.Reader()
    with pytest.raises(TypeError, match="binary mode"):
        load(io.StringIO())
    with pytest.raises(TypeError, match="not bytes: wrap it in io.BytesIO"):
        load(b"")
    with Writer(path) as writer, batchwire.open(path) as reader:
        pass
    with pytest.raises(ValueError, match="the writer is closed"):
        writer.write(1)
    with pytest.raises(ValueError, match="the reader is closed"):
        next(reader)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("bad", [{"source": -1}, {"filter": "zip"}, {"limits": 1}])
def test_a_bad_option_neither_makes_a_file_nor_touches_one(path, whole, bad):
    with pytest.raises((TypeError, ValueError)):
        Writer(path, whole=whole, **bad)
    assert os.listdir(path.parent) == []
    path.write_bytes(b"old")
    with pytest.raises((TypeError, ValueError)):
        Writer(path, whole=whole, **bad)
    assert os.listdir(path.parent) == [path.name] and path.read_bytes() == b"old"


def test_a_report_and_a_stamp_pickle():
    packets = packets_of(BATCHES, source=7)
    reader = batchwire.open(stream(packets[:3] + packets[4:]))
    list(reader)
    report, stamp = pickle.loads(pickle.dumps((reader.report, reader.stamp)))
    assert (report, stamp) == (reader.report, reader.stamp) and report != batchwire.open(
        stream([])
    ).report
    assert (report.missing, report.lossless, stamp.source, stamp.sequence) == (1, False, 7, 19)


def test_threads_can_share_a_writer(path):
    with Writer(path, whole=True) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, BATCHES))
    assert_same(sorted(batchwire.open(path), key=lambda batch: batch["step"]), BATCHES)


def in_a_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_disturbs_neither_its_parents_writer_nor_its_reader(path):
    batches = [noise(200_000, seed=seed) for seed in range(8)]

    def meddle():
        with pytest.raises(RuntimeError, match="after a fork"):
            writer.write(1)
        writer.close()

    with Writer(path, whole=True) as writer:
        assert in_a_child(meddle) == 0 and not path.exists()
        for batch in batches:
            writer.write(batch)
    reader = batchwire.open(path)
    next(reader)
    assert in_a_child(lambda: assert_same(list(reader), batches[1:])) == 0
    assert_same(list(reader), batches[1:])


@pytest.fixture
def program():
    built = os.environ.get("BATCHWIRE_PROGRAM") or pytest.skip("BATCHWIRE_PROGRAM is not set")
    return lambda *arguments: subprocess.run([built, *map(str, arguments)], check=True)


def test_the_clis_files_load_with_their_0_d_values_once(program, tmp_path, path):
    arrays = {
        "obs": noise((10, 3)),
        "scale": np.array(2.5, "f4"),
        "short": noise(3, "i2"),
        "when": np.arange(10).astype("M8[ms]"),
    }
    np.savez(tmp_path / "in.npz", **arrays)
    program("pack", tmp_path / "in.npz", "--rows", 4, "-o", path)
    assert len(list(batchwire.open(path))) == 3
    assert_same(load(path), arrays)
    twice = load(io.BytesIO(path.read_bytes() * 2))
    assert_same(twice, {key: np.concatenate([np.atleast_1d(it)] * 2) for key, it in arrays.items()})


def test_the_cli_unpacks_what_load_gives(program, tmp_path, path):
    path.write_bytes(b"".join(packets_of(BATCHES, whole=True)))
    program("unpack", path, "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        assert_same(dict(arrays), load(path))


def packets_in(stream):
    """Each starts with the magic number, which these tests' data does not hold."""
    magic = b"\x5b\x2a\x4d\x18"
    return [magic + rest for rest in stream.split(magic)[1:]]


@pytest.mark.filterwarnings("ignore:the stream has losses")
def test_a_0_d_value_is_loaded_once_whichever_of_its_packets_is_lost(program, tmp_path, path):
    for name, seed in [("a.npz", 7), ("b.npz", 8)]:
        np.savez(tmp_path / name, x=np.arange(3), seed=np.array(seed))
    program("pack", "--concat", tmp_path / "a.npz", tmp_path / "b.npz", "--rows", 1, "-o", path)
    packets = packets_in(path.read_bytes())
    for lost in range(6):
        batch = load(stream(packets[:lost] + packets[lost + 1 :]), salvage=True)
        assert_same(batch["seed"], np.array([7, 8]))


WIDE = np.arange(3 * 1000 * 600, dtype="u2").reshape(3, 1000, 600)


def test_a_field_that_the_cli_flattened_loads_with_its_shape(program, tmp_path, path):
    np.save(tmp_path / "in.npy", WIDE)
    program("pack", tmp_path / "in.npy", "--packet-limit", 1, "-o", path)
    first = next(batchwire.open(path))
    assert list(first) == ["flattened rows of shape [1000, 600]", "flattened elements"]
    assert_same(load(path), WIDE)
    assert is_aligned(load(path))


@pytest.mark.filterwarnings("ignore:the stream has losses")
def test_a_lost_packet_costs_every_field_the_flattened_row_it_is_part_of(program, tmp_path, path):
    np.savez(tmp_path / "in.npz", obs=WIDE, step=np.arange(3), seed=np.array(7))
    program("pack", tmp_path / "in.npz", "--packet-limit", 1, "-o", path)
    packets = packets_in(path.read_bytes())
    # Five packets to a row.
    for lost, kept in [(0, [1, 2]), (7, [0, 2]), (14, [0, 1])]:
        with pytest.warns(RuntimeWarning, match="4 good packets are left out"):
            batch = load(stream(packets[:lost] + packets[lost + 1 :]), salvage=True)
        assert_same(batch, {"obs": WIDE[kept], "step": np.array(kept), "seed": np.array(7)})
    reader = batchwire.open(path)
    next(reader)
    with pytest.raises(DamageError, match="is not whole"):
        reader.read_all()
