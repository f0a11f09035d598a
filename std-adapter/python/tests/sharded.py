"""The sharded replay buffer with its actors in this process, so that a test needs no cluster."""

import asyncio
import concurrent.futures
import copy
import pickle
import threading

import numpy as np
import pytest

pytest.importorskip("ray")

from batchwire.ray import _replay  # noqa: E402
from batchwire.ray._bulletin import Bulletin  # noqa: E402
from batchwire.ray._coordinator import Coordinator  # noqa: E402
from batchwire.ray._messages import Unreachable  # noqa: E402
from batchwire.ray._shard import Shard  # noqa: E402


class Call:
    def __init__(self, future, may_time_out=True):
        self.future, self.done, self.may_time_out = future, future.done, may_time_out

    def fetch(self):
        return self

    def result(self, seconds):
        try:
            return self.future.result(min(seconds, 30) if self.may_time_out else 30)
        except concurrent.futures.TimeoutError:
            raise TimeoutError from None


class Actors:
    """Runs a shard's call at once. One with `retry` waits for a shard that is down, as in Ray."""

    loop = None

    def __init__(self, blueprint, options):
        self.blueprint, self.lock = blueprint, threading.RLock()
        self.coordinator = Coordinator(blueprint.settings)
        self.shards, self.waiting, self.calls = {}, [], []
        # A function for a shard, which is called in place of its next answer but a status.
        self.instead_of_answer = {}

    def call_coordinator(self, method, *arguments):
        self.calls.append(method)
        coroutine = getattr(self.coordinator, method)(*arguments)
        # A test's short timeout is for a shard that it has stopped, and not for a busy machine.
        return Call(asyncio.run_coroutine_threadsafe(coroutine, self.loop), may_time_out=False)

    def call_shard(self, shard, method, *arguments, retry=False):
        self.calls.append(method)
        if method == "started":
            self.start(shard)
        future = concurrent.futures.Future()
        self.run(future, shard, method, pickle.dumps(arguments), retry)
        return Call(future)

    def run(self, future, shard, method, arguments, retry):
        with self.lock:
            if shard in self.shards:
                try:
                    result = getattr(self.shards[shard], method)(*pickle.loads(arguments))
                except Exception as error:
                    return future.set_exception(error)
                if method == "status" or shard not in self.instead_of_answer:
                    return future.set_result(result)
                self.instead_of_answer.pop(shard)()
            if not retry:
                future.set_exception(Unreachable())
            elif shard in self.shards:
                self.run(future, shard, method, arguments, retry)
            else:
                self.waiting.append((future, shard, method, arguments, retry))

    def start(self, shard, as_it_was=None):
        known = self.call_coordinator("recall").result(30)
        self.shards[shard] = as_it_was or Shard(self.blueprint, shard, known)
        self.heartbeat()
        waiting, self.waiting = self.waiting, []
        for call in waiting:
            self.run(*call)

    def stop(self, shard):
        del self.shards[shard]

    def restart(self, shard):
        self.stop(shard)
        self.start(shard)

    def restart_coordinator(self):
        self.coordinator = Coordinator(self.blueprint.settings)
        self.heartbeat()

    def heartbeat(self):
        for index, shard in self.shards.items():
            call = self.call_coordinator("exchange", shard.exchange(Bulletin()), index)
            shard.exchange(call.result(30))

    def kill(self):
        self.shards.clear()


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    monkeypatch.setattr(Actors, "loop", loop)
    monkeypatch.setattr(_replay, "Actors", Actors)
    yield
    asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result(30)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def buffer(shards, **options):
    options = {"max_bytes": shards << 22, "seed": 1, "timeout": 0} | options
    return _replay.ReplayBuffer(shards=shards, **options)


def load(path, **options):
    return _replay.ReplayBuffer.load(path, timeout=0, **options)


def actors(replay):
    return replay._client.actors


def another_handle(replay):
    """What unpickling gives."""
    return copy.copy(replay)


def numbered(start, stop):
    """Rows whose `next` is their `number`, so that a transition shows its first and last row."""
    numbers = np.arange(start, stop)
    return {"number": numbers, "next": numbers, "reward": np.ones(len(numbers), np.float32)}


def steps(replay, n_step=2):
    """Every (first, last) pair of numbers that a transition can have, in a small buffer."""
    batch = replay.sample_transitions(40 * len(replay), n_step=n_step, from_last="next").batch
    return set(zip(batch["number"].tolist(), batch["next"].tolist(), strict=True))


def chain(numbers):
    """What `steps` gives for one stream of these rows."""
    numbers = list(numbers)
    return set(zip(numbers, numbers[1:] + numbers[-1:], strict=True))


def differ(ours, theirs):
    """Whether a chi-square test at the 0.1% level tells two equally large samples apart."""
    size = max(ours.max(), theirs.max()) + 1
    ours, theirs = np.bincount(ours, minlength=size), np.bincount(theirs, minlength=size)
    drawn = ours + theirs > 0
    statistic, freedom = (
        ((ours - theirs)[drawn] ** 2 / (ours + theirs)[drawn]).sum(),
        drawn.sum() - 1,
    )
    # Wilson and Hilferty's approximation. 3.09 is the normal distribution's 99.9th percentile.
    return statistic > freedom * (1 - 2 / (9 * freedom) + 3.09 * (2 / (9 * freedom)) ** 0.5) ** 3
