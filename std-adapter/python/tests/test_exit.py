"""Python exits while daemon threads are inside calls, where they give up the GIL."""

import subprocess
import sys

SCRIPT = """
import io, os, sys, threading, time
import batchwire as b, numpy as np
from batchwire import stats

arrived = threading.Semaphore(0)


def stall(*arguments, sleep=time.sleep, **options):
    arrived.release()
    while True:
        sleep(0.001)


class Stalls:
    "Whatever is asked of it runs Python code without end."
    __index__ = __float__ = __bool__ = __iter__ = __fspath__ = __array__ = stall
    __dlpack__ = __dlpack_device__ = item = stall
    ndim = 0
    dtype = property(stall)


class StallingFile:
    read = write = stall


class StallingDict(dict):
    items = stall


class Dropped(io.BytesIO):
    __del__ = stall


def copy_strided():
    strided = np.zeros((64, 84, 84), "u1").transpose(0, 2, 1)
    arrived.release()
    while True:
        b.pack(strided)


it, packet, logger = Stalls(), b.pack(np.zeros(1)), stats.Logger()
buffer = b.ReplayBuffer(10_000_000)
buffer.extend(packet)
file = StallingFile()
reader, other_reader, writer = b.open(file), b.open(file), b.Writer(file)
total, quiet_writer = stats.Sum(), b.Writer(io.BytesIO())
# Each is the first call that its thread makes.
calls = [
    copy_strided,
    lambda: next(reader),
    other_reader.read_all,
    lambda: b.open(io.BytesIO(), source=it),
    lambda: writer.write(1),
    lambda: quiet_writer.write(it),
    lambda: b.Writer(file, source=it),
    lambda: b.Writer(Dropped()),
    lambda: b.pack(it),
    lambda: b.pack(StallingDict(a=1)),
    lambda: b.pack(1, filter=StallingDict()),
    lambda: b.rllib.pack(it),
    lambda: b.rllib.pack(it, rllib_form=True),
    lambda: b.unpack_concat(it),
    lambda: b.unpack_concat([packet], out=it),
    lambda: b.concat_aligned(it),
    lambda: b.aligned_array(it, "u1"),
    lambda: b.aligned_array(1, it),
    lambda: b.aligned_array(1, "u1", it),
    lambda: b.set_num_threads(it),
    lambda: b.Limits(rank=it),
    lambda: b.ReplayBuffer(it),
    lambda: b.ReplayBuffer(1, alpha=it),
    lambda: b.ReplayBuffer.load(it),
    lambda: buffer.add(it),
    lambda: buffer.extend(it),
    lambda: buffer.sample(it),
    lambda: buffer.sample_runs(it, 1),
    lambda: buffer.sample_prioritized(1, beta=it),
    lambda: buffer.get(it),
    lambda: buffer.extend(packet, streams=it),
    lambda: buffer.sample(1, fields=it),
    lambda: buffer.sample_transitions(1, n_step=it),
    lambda: buffer.sample_sequences(1, it),
    lambda: buffer.update(it, {}),
    lambda: buffer.update_priorities(it, [1]),
    lambda: buffer.branch(it),
    lambda: buffer.save(it),
    lambda: stats.Sum(it),
    lambda: total.push(it),
    lambda: total.extend(it),
    lambda: total.merge(it),
    lambda: logger.log("a", "sum", it),
    lambda: logger.log_map("a", "sum", {"b": it}),
    lambda: logger.time("a", "sum", window=it),
    lambda: logger.aggregate(it),
    lambda: logger.save(it),
    lambda: stats.Logger.load(it),
    lambda: stats.append_json_line({}, it),
]
for call in calls:
    threading.Thread(target=call, daemon=True).start()
    assert arrived.acquire(timeout=30), calls.index(call)


class Lingers:
    "It is dropped once Python has begun to end threads, and lets each ask for the GIL."

    def __del__(self, sleep=time.sleep, write=os.write):
        sleep(0.2)
        write(1, b"ended")


sys.modules["lingers"] = Lingers()
"""


def test_python_exits_cleanly_whichever_call_a_daemon_thread_is_in():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"ended", b"")
