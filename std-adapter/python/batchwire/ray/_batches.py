"""The learner's side: an iterator that asks the shards ahead of time, and decodes on demand.

It has no thread. Ray brings each answer while the learner trains, so a learner that stops leaves
only those few answers, which go with the iterator.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from batchwire._devices import destination
from batchwire._native import pack, unpack, unpack_concat
from batchwire.ray import _draws
from batchwire.ray._client import Client
from batchwire.ray._messages import LIMITS, Query, Run, ShardStatus, Update
from batchwire.ray._settings import finite_number, whole_number

if TYPE_CHECKING:
    from batchwire.ray._actors import Call

Sample = TypeVar("Sample")
#: A learner that has nothing to draw asks again after this many seconds, at first and at most.
_FIRST_PAUSE, _MAX_PAUSE = 0.01, 0.25


@dataclass
class _Draw:
    """A batch that has been asked for."""

    #: What it was split by.
    odds: NDArray[np.float64]
    #: The shard of each run.
    order: list[int]
    calls: "dict[int, Call]"


class Batches(Generic[Sample]):
    """An endless iterator of samples. Threads may share it, and it can go on after an exception."""

    def __init__(
        self,
        client: Client,
        random: np.random.Generator,
        query: Query,
        make: Callable[..., Sample],
        *,
        count: int,
        beta: float,
        prefetch: int,
        out: object,
        device: object,
    ) -> None:
        """`make` is given a batch and the arrays that go with it, by name."""
        self._client, self._random, self._query, self._make = client, random, query, make
        self._count, self._prefetch = count, whole_number("prefetch", prefetch, 0)
        self._out, self._device = out, device
        destination(out, device)
        #: The exponent of the importance weights. A change holds from the next batch on.
        self.beta = finite_number("beta", beta) if query.prioritized else beta
        self._ahead: deque[_Draw] = deque()
        self._statuses: dict[int, ShardStatus] = {}
        self._odds = np.zeros(client.settings.shards)
        self._is_admitted = False
        self._lock = threading.Lock()

    def __iter__(self) -> "Batches[Sample]":
        return self

    def __next__(self) -> Sample:
        with self._lock:
            found = self._take()
        return self._decode(*found)

    def _take(self) -> tuple[list[Run], float]:
        client = self._client
        deadline = time.monotonic() + client.timeout
        # Only now, so that the limiter never counts a prefetched batch that no one takes.
        if not self._is_admitted:
            client.admit("sample", self._count * self._query.options.get("length", 1), deadline)
            self._is_admitted = True
        found = self._collect(self._ahead.popleft(), _draws.MAX_DRIFT) if self._ahead else None
        while not found:
            self._wait_for_rows(deadline)
            found = self._collect(self._ask({}, everyone=False), 1.0)
        while len(self._ahead) < self._prefetch and self._ask_ahead({}):
            pass
        self._is_admitted = False
        return found

    def _carry(self, updates: Mapping[int, Update]) -> bool:
        """Makes the next step's calls early, so that `updates` need none of their own."""
        # Another thread may be waiting here for a batch, for as long as the timeout.
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return 0 < len(self._ahead) <= self._prefetch and self._ask_ahead(updates)
        finally:
            self._lock.release()

    def _ask_ahead(self, updates: Mapping[int, Update]) -> bool:
        for draw in reversed(self._ahead):
            if all(call.done() for call in draw.calls.values()):
                answers = self._client.gather(draw.calls)
                self._learn({shard: status for shard, (status, _) in answers.items()})
                break
        if not self._odds.any():
            return False
        self._ahead.append(self._ask(updates, everyone=True))
        return True

    def _ask(self, updates: Mapping[int, Update], everyone: bool) -> _Draw:
        """With `everyone`, shards with no share are asked too, for their latest odds."""
        runs = _draws.split(self._count, self._odds, self._random)
        calls = {}
        for shard in self._client.up():
            counts = [count for own, count in runs if own == shard]
            if counts or everyone:
                arguments = self._query, counts, updates.get(shard)
                calls[shard] = self._client.actors.call_shard(shard, "draw", *arguments).fetch()
        return _Draw(self._odds, [shard for shard, _ in runs], calls)

    def _learn(self, statuses: dict[int, ShardStatus]) -> int:
        """Takes in the answers of all shards that are up, and returns their rows."""
        self._statuses, self._odds = statuses, np.zeros_like(self._odds)
        rows = sum(status.rows for status in statuses.values())
        for shard, status in statuses.items():
            self._client.note(shard, status)
            self._odds[shard] = status.odds if rows >= self._client.settings.min_rows else 0
        return rows

    def _wait_for_rows(self, deadline: float) -> None:
        client, pause = self._client, _FIRST_PAUSE
        while True:
            rows = self._learn(client.statuses(self._query))
            if self._odds.any():
                return
            left = deadline - time.monotonic()
            # Not at once, since rows that the limiter has admitted may be on their way.
            if client.settings.samples_per_insert and (pause == _MAX_PAUSE or left <= pause):
                client.ask_coordinator("need", max(1, client.settings.min_rows - rows))
            if left <= 0:
                raise TimeoutError(
                    f"nothing could be drawn within the timeout of {client.timeout:g} s: "
                    + self._why_not(rows)
                )
            time.sleep(min(pause, left))
            pause = min(2 * pause, _MAX_PAUSE)

    def _why_not(self, rows: int) -> str:
        settings = self._client.settings
        if rows < settings.min_rows:
            down = settings.shards - len(self._statuses)
            also = f", with {down} of its {settings.shards} shards down" if down else ""
            return f"the buffer has {rows} rows{also}, and min_rows is {settings.min_rows}"
        if self._query.options.get("whole"):
            length = self._query.options["length"]
            return f"no row that can be drawn starts a whole sequence of {length} rows"
        return "every row has a priority of 0"

    def _collect(self, draw: _Draw, max_drift: float) -> tuple[list[Run], float] | None:
        """Its runs and the smallest scaled priority, unless it must be sampled again."""
        answers = self._client.gather(draw.calls)
        unasked = (self._statuses.keys() - draw.calls.keys()) & set(self._client.up())
        statuses = {shard: self._statuses[shard] for shard in unasked}
        self._learn(statuses | {shard: status for shard, (status, _) in answers.items()})
        runs = {shard: iter(found) for shard, (_, found) in answers.items() if found}
        if not runs.keys() >= set(draw.order) or _draws.drift(draw.odds, self._odds) > max_drift:
            return None
        least = min(status.least for status in self._statuses.values())
        return [next(runs[shard]) for shard in draw.order], least

    def _decode(self, runs: list[Run], least: float) -> Sample:
        out, device = self._out, self._device
        packets = [packet for run in runs for packet in run.batch]
        batch = unpack_concat(packets, out=out, device=device, limits=LIMITS)
        beside = unpack_concat([packet for run in runs for packet in run.beside], limits=LIMITS)
        if self._query.prioritized:
            beta = finite_number("beta", self.beta)
            beside["weights"] = _draws.weights(beside.pop("scaled"), least, beta)
        else:
            beside["weights"] = np.ones(self._count, np.float32)
        if (device := _device_of(out, device)) is not None:
            moved = {name: array for name, array in beside.items() if not name.endswith("ids")}
            beside |= unpack(pack(moved), device=device)
        return self._make(batch=batch, **beside)


def _device_of(out: Any, device: Any) -> Any:
    """A `device=` for the arrays that go with a batch, or None if they stay NumPy's."""
    ordinal, is_torch = destination(out, device)
    name = "cpu" if ordinal is None else f"cuda:{ordinal}"
    if is_torch:
        return sys.modules["torch"].device(name)
    return None if ordinal is None else name
