"""Ctrl-C, or any other exception, at every place where Python can run a signal's handler."""

import contextlib
import errno
import gc
import io
import itertools
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from batchwire import ReplayBuffer, Writer, load
from samples import assert_same, noise


class Interrupt:
    """Raises at the `place`th of these: a function starts, or a call inside the outermost ends."""

    def __init__(self, place, exception=KeyboardInterrupt):
        self.left, self.exception, self.has_raised = place, exception, False

    def run(self, call, *arguments):
        """Returns a list of the call's result, which is empty if it was interrupted."""
        caller = sys._getframe()

        def profile(frame, event, argument):
            if event == "c_call" or frame is caller or (event, frame.f_back) == ("return", caller):
                return
            self.left -= 1
            if self.left == -1:
                self.has_raised = True
                raise self.exception

        try:
            # A finalizer would take the exception.
            gc.disable()
            sys.setprofile(profile)
            return [call(*arguments)]
        except self.exception:
            return []
        finally:
            sys.setprofile(None)
            gc.enable()


def each_place(exception=KeyboardInterrupt):
    for place in itertools.count():
        yield (interrupt := Interrupt(place, exception))
        if not interrupt.has_raised:
            assert place > 2
            return


class Piecemeal(io.BytesIO):
    """Moves a few bytes a call, in Python code."""

    def read(self, size):
        return super().read(min(size, 60))

    def write(self, data):
        return super().write(data[:60])


class Unseekable(io.BytesIO):
    def write(self, data):
        return super().write(data)

    def seekable(self):
        return False


def numbers(reader):
    return [int(batch[0]) for batch in reader]


@pytest.mark.parametrize("exception", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("retries", [False, True])
@pytest.mark.parametrize(
    ("make", "whole"),
    [*itertools.product([None, io.BytesIO, Piecemeal], [False, True]), (Unseekable, False)],
)
def test_an_interrupted_write_is_there_at_most_once_and_once_if_it_is_repeated(
    tmp_path, make, whole, retries, exception
):
    for number, interrupt in enumerate(each_place(exception)):
        file, finished = make() if make else tmp_path / str(number), []
        with Writer(file, whole=whole) as writer:
            for step in range(3):
                if interrupt.run(writer.write, np.array([step])):
                    finished.append(step)
                elif retries:
                    writer.write(np.array([step]))
                    finished.append(step)
        reader = batchwire.open(io.BytesIO(file.getvalue()) if make else file)
        assert numbers(reader) in (finished, [0, 1, 2])
        assert reader.report.lossless and reader.report.reboots == 0


def test_equal_batches_are_each_written_once_whichever_is_interrupted():
    for interrupt in each_place():
        with Writer(file := io.BytesIO()) as writer:
            for _ in range(3):
                if not interrupt.run(writer.write, np.array([7])):
                    writer.write(np.array([7]))
        assert numbers(batchwire.open(io.BytesIO(file.getvalue()))) == [7, 7, 7]


class Fails(Unseekable):
    """Raises on its second write, after `share` of it."""

    def __init__(self, share):
        super().__init__()
        self.share, self.calls = share, 0

    def write(self, data):
        self.calls += 1
        if self.calls != 2:
            return super().write(data)
        super().write(data[: int(len(data) * self.share)])
        raise OSError(errno.EIO, "the link is down")


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_batch_that_is_written_again_after_another_threads_is_there_once(share):
    writer, batch = Writer(file := Fails(share)), np.array([0])
    writer.write(batch)
    batch[0] = 1
    with pytest.raises(OSError, match="is down"):
        writer.write(batch)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(writer.write, np.array([2])).result()
    writer.write(batch)
    reader = batchwire.open(io.BytesIO(file.getvalue()), salvage=True)
    assert numbers(reader) == [0, 1, 2]
    assert (reader.report.missing, reader.report.lossless) == (0, share != 0.5)


def test_a_whole_stream_that_may_be_torn_is_not_finished():
    writer = Writer(Fails(0.5), whole=True)
    writer.write(0)
    with pytest.raises(OSError, match="is down"):
        writer.write(1)
    for call in [lambda: writer.write(1), writer.close]:
        with pytest.raises(OSError, match="cannot be whole"):
            call()


def test_a_packet_that_the_file_never_takes_is_counted_and_does_not_stop_the_rest():
    class Datagrams(Unseekable):
        def write(self, data):
            if len(data) > 500:
                raise OSError(errno.EMSGSIZE, "too long")
            return super().write(data)

    writer = Writer(file := Datagrams())
    writer.write(np.array([0]))
    for batch in [noise(100, "i8"), np.array([1])]:
        with pytest.raises(OSError, match="too long"):
            writer.write(batch)
    writer.write(np.array([1]))
    reader = batchwire.open(io.BytesIO(file.getvalue()))
    assert (numbers(reader), reader.report.missing) == ([0, 1], 1)


@pytest.mark.parametrize("buffering", [0, -1])
def test_a_packet_that_a_full_pipe_has_cut_is_finished_by_the_next_call(buffering):
    batch, received, refusals = noise(300_000), bytearray(), 0
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    with open(read_end, "rb", 0) as pipe:
        with open(write_end, "wb", buffering) as feed, Writer(feed, whole=True) as writer:
            while True:
                with contextlib.suppress(BlockingIOError):
                    writer.write(batch)
                    break
                refusals += 1
                received += pipe.read(1 << 20)
            received += pipe.read(1 << 20)
        received += pipe.readall()
    assert refusals > 1
    assert_same(load(io.BytesIO(received)), batch)


def test_ctrl_c_in_a_write_to_a_buffered_pipe_leaves_the_stream_whole():
    batch, (read_end, write_end) = noise(1_000_000), os.pipe()

    def receive():
        with open(read_end, "rb") as pipe:
            start = pipe.read(100)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return start + pipe.read()

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool, open(write_end, "wb") as feed:
        received = pool.submit(receive)
        feed.write(b"title")
        with Writer(feed, whole=True) as writer:
            with pytest.raises(KeyboardInterrupt):
                writer.write(batch)
            writer.write(batch)
    signal.signal(signal.SIGUSR1, before)
    assert received.result()[:5] == b"title"
    assert_same(load(io.BytesIO(received.result()[5:])), batch)


def test_a_path_that_cannot_be_appended_to_raises_as_open_does(tmp_path):
    for path in [tmp_path / "absent" / "run.bwire", tmp_path]:
        with pytest.raises(OSError) as ours:
            Writer(path)
        with pytest.raises(OSError) as theirs:
            open(path, "ab")
        assert repr(ours.value) == repr(theirs.value) and ours.value.filename == str(path)


def test_writers_that_append_to_one_path_at_once_lose_nothing(tmp_path):
    def append(source):
        with Writer(tmp_path / "run.bwire", source=source) as writer:
            for step in range(200):
                writer.write(np.array([step]))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(append, range(3)))
    for source in range(3):
        assert_same(load(tmp_path / "run.bwire", source=source), np.arange(200))


def stream_of(batches):
    with Writer(file := io.BytesIO()) as writer:
        for batch in batches:
            writer.write(batch)
    return file.getvalue()


@contextlib.contextmanager
def opened(kind, path):
    if kind.endswith("pipe"):
        read_end, write_end = os.pipe()
        os.write(write_end, path.read_bytes())
        os.close(write_end)
        file = open(read_end, "rb", 0 if kind == "raw pipe" else -1)
    else:
        file = Piecemeal(path.read_bytes())
    with file, batchwire.open(path if kind == "path" else file) as reader:
        yield reader


@pytest.mark.parametrize("exception", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("kind", ["path", "Python code", "pipe", "raw pipe"])
@pytest.mark.parametrize(
    "calls",
    [["__next__"] * 4, ["read_all"] * 2, ["__next__", "read_all", "__next__"]],
    ids=["next", "read_all", "both"],
)
def test_an_interrupted_reader_returns_every_batch_once(tmp_path, kind, calls, exception):
    (path := tmp_path / "run.bwire").write_bytes(stream_of(np.array([it]) for it in range(3)))
    for interrupt in each_place(exception):
        with opened(kind, path) as reader:
            batches = []
            with contextlib.suppress(StopIteration):
                for call in calls:
                    batches += interrupt.run(getattr(reader, call))
            batches += reader
        assert [int(row) for batch in batches for row in batch] == [0, 1, 2]
        assert reader.report.lossless and reader.report.packets == 3


def test_a_batch_that_cannot_be_made_is_counted_and_the_reader_goes_on(monkeypatch):
    brain = np.ones(5, pytest.importorskip("ml_dtypes").bfloat16)
    reader = batchwire.open(io.BytesIO(stream_of([np.array([0]), brain, np.array([2])])))
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    next(reader)
    with pytest.raises(TypeError, match="install ml_dtypes"):
        next(reader)
    assert numbers(reader) == [2]
    report = reader.report
    assert (report.packets, report.rows, report.unreadable, report.lossless) == (2, 2, 1, False)
    assert reader.sources == {0: report}


@contextlib.contextmanager
def on_each_tick(handler):
    """Python runs `handler` whenever it looks for signals."""
    stop = threading.Event()

    def tick():
        while not stop.wait(0.001):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda number, frame: handler(frame))
    (ticker := threading.Thread(target=tick)).start()
    try:
        yield
    finally:
        stop.set()
        ticker.join()
        signal.signal(signal.SIGUSR1, before)


def buffer_of(mebibytes):
    """Its rows are quick to add, and are kept in next to no memory."""
    buffer, rows = ReplayBuffer(200_000_000), np.zeros((16, 256, 256), "u1")
    for _ in range(mebibytes):
        buffer.extend(rows)
    return buffer


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "buffer.bwire").write_bytes(b"old")
    buffer, raises = buffer_of(1024), [KeyboardInterrupt]

    def once_it_has_begun(frame):
        if len(os.listdir(tmp_path)) > 1 and raises:
            raise raises.pop()

    with on_each_tick(once_it_has_begun), pytest.raises(KeyboardInterrupt):
        buffer.save(path)
    assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == b"old"


def test_a_handler_can_use_the_buffer_that_is_being_saved(tmp_path):
    buffer, added = buffer_of(0), []

    def add_a_row(frame):
        with contextlib.suppress(FileNotFoundError):
            if not added and any(it.stat().st_size for it in tmp_path.glob(".*")):
                added.append(True)
                buffer.add(np.ones((256, 256), "u1"))

    # It grows until a save lasts long enough for a handler to run.
    while not added and len(buffer) < 4096:
        buffer.extend(np.zeros((128, 256, 256), "u1"))
        rows = len(buffer)
        with on_each_tick(add_a_row):
            buffer.save(tmp_path / "buffer.bwire")
    assert (len(ReplayBuffer.load(tmp_path / "buffer.bwire")), len(buffer)) == (rows, rows + 1)


def test_an_interrupted_load_of_a_buffer_reads_no_further(tmp_path):
    buffer, handled = ReplayBuffer(200_000_000), threading.Event()
    buffer.extend(noise((512, 1 << 12), "u8"))
    buffer.save(tmp_path / "buffer.bwire")
    saved = (tmp_path / "buffer.bwire").read_bytes()
    os.mkfifo(path := tmp_path / "pipe")

    def feed():
        with open(path, "wb", 0) as pipe:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            handled.wait(10)
            pipe.write(saved[:-1])
            pipe.write(saved[-1:])

    def handler(number, frame):
        handled.set()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGUSR1, handler)
    with ThreadPoolExecutor(1) as pool:
        fed = pool.submit(feed)
        with pytest.raises(KeyboardInterrupt):
            ReplayBuffer.load(path)
    signal.signal(signal.SIGUSR1, before)
    assert isinstance(fed.exception(), BrokenPipeError)


def test_a_load_is_interrupted_while_it_decodes_and_can_be_tried_again():
    rows, calls = 512, []
    reader = batchwire.open(io.BytesIO(stream_of([np.zeros((1, 1 << 20), "u1")] * rows)))

    def in_the_second_tick_of_one_call(frame):
        # Without checks of its own, compiled code would leave the handler to run once, after it.
        if frame.f_code.co_name == "read_all":
            calls.append(frame.f_lasti)
            if calls.count(frame.f_lasti) == 2:
                raise KeyboardInterrupt

    with on_each_tick(in_the_second_tick_of_one_call), pytest.raises(KeyboardInterrupt):
        reader.read_all()
    assert sum(map(len, reader)) == rows
