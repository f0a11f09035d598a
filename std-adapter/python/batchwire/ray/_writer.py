"""A handle's `extend`: it cuts rows by shard, packs them, and has each part added once."""

import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from batchwire._native import ReplayBuffer, pack
from batchwire.ray import _arguments
from batchwire.ray._client import Client
from batchwire.ray._messages import LIMITS, Part, Route
from batchwire.ray._placement import Placement

if TYPE_CHECKING:
    from batchwire.ray._actors import Call

#: A call that raised is recognised when it comes again, if it is among this many latest ones.
MAX_UNFINISHED = 16

#: A packet of rows and one of their tags, by the shard that their streams are placed on.
_Contents = dict[int, tuple[bytes, bytes]]


@dataclass(eq=False)
class _Attempt:
    """An `extend` that has not returned. Its dicts have the same keys."""

    contents: _Contents
    parts: dict[int, Part]
    calls: "dict[int, Call]" = field(default_factory=dict)
    is_admitted: bool = False


#: Stands for rows that cannot come again, such as those that were refused.
_DROPPED = _Attempt({}, {})


class Writer:
    """Threads take turns and share the streams, as they do with a local buffer."""

    def __init__(self, client: Client) -> None:
        self._client, self._lock, self._serial = client, threading.Lock(), 0
        #: The agreed schema, and its streams' shards.
        self._joined: tuple[bytes, Placement] | None = None
        #: By the shard that the streams are placed on. Dropping a route starts them anew.
        self._routes: dict[int, Route] = {}
        self._unfinished: deque[_Attempt] = deque(maxlen=MAX_UNFINISHED)
        #: The rows that must come next if the streams are to go on.
        self._missing: _Attempt | None = None

    def extend(self, rows: Any, streams: Any, ends: Any, priorities: Any) -> NDArray[np.int64]:
        with self._lock:
            return self._extend(rows, streams, ends, priorities)

    def _extend(self, rows: Any, streams: Any, ends: Any, priorities: Any) -> NDArray[np.int64]:
        client = self._client
        # Any exception from here on may make the caller drop these rows.
        missing, self._missing = self._missing, _DROPPED
        rows, count = _arguments.read_rows(rows)
        streams = _arguments.read_streams(streams, count)
        ends = _arguments.read_ends(ends, streams)
        priorities = _arguments.read_priorities(priorities, count, client.settings.alpha)
        ids = np.empty(count, np.int64)
        if not count:
            self._missing = missing
            return ids
        picks, tags = self._pick(rows, streams), (streams, ends, priorities)
        contents = {home: (_pack(rows, pick), _pack(tags, pick)) for home, pick in picks.items()}
        attempt = next((it for it in self._unfinished if it.contents == contents), None)
        if attempt is not missing:
            self._routes.clear()
        self._missing = attempt = attempt or self._begin(contents)
        top = client.top
        for home, first in self._send(attempt, count).items():
            ids[picks[home]] = np.arange(first, first + len(picks[home]))
        if priorities is not None:
            client.spread_top(top)
        self._unfinished.remove(attempt)
        self._missing = None
        return ids

    def _pick(self, rows: Any, streams: NDArray[np.uint64]) -> dict[int, NDArray[np.intp]]:
        """The rows for each shard. A stream's are together, where they pack best, and in order."""
        order = np.argsort(streams, kind="stable")
        distinct, counts = np.unique(streams, return_counts=True)
        self._joined = self._joined or self._join(rows, distinct.tolist())
        shards = self._joined[1].shards_of(distinct.tolist())
        of_rows = np.repeat(shards, counts)
        return {shard: order[of_rows == shard] for shard in sorted(set(shards))}

    def _join(self, rows: Any, streams: list[int]) -> tuple[bytes, Placement]:
        client, settings = self._client, self._client.settings
        row = _arguments.template_of(rows)
        # A row that no shard could hold must not fix the schema.
        ReplayBuffer(settings.shard_bytes).extend(row, streams=1)
        template, shards = client.ask_coordinator("join", row, len(streams))
        # Rows that were sent to a shard that is down could only wait for it.
        unsure = set(shards) & set(client.up())
        client.gather({at: client.actors.call_shard(at, "status") for at in unsure})
        return template, Placement(settings.shards, dict(zip(streams, shards, strict=True)))

    def _begin(self, contents: _Contents) -> _Attempt:
        assert self._joined
        self._serial += 1
        template, up = self._joined[0], self._client.up()
        parts = {
            home: Part(self._route(home, up), self._serial, template, *packets)
            for home, packets in contents.items()
        }
        self._unfinished.append(attempt := _Attempt(contents, parts))
        return attempt

    def _route(self, home: int, up: list[int]) -> Route:
        """While the shard `home` is down, its streams go to another, as new streams."""
        choices = up if up and home not in up else [home]
        if home not in self._routes or self._routes[home].shard not in choices:
            shard = secrets.choice(choices)
            self._routes[home] = Route(shard, secrets.randbits(53), secrets.randbits(64))
        return self._routes[home]

    def _send(self, attempt: _Attempt, rows: int) -> dict[int, int]:
        """Returns the id of each part's first row.

        A part that has been sent never goes elsewhere, since its shard may have added it.
        """
        client, calls = self._client, attempt.calls
        if not attempt.is_admitted:
            client.admit("insert", rows, time.monotonic() + client.timeout)
            attempt.is_admitted = True
        for home, part in attempt.parts.items():
            if home not in calls:
                calls[home] = client.actors.call_shard(part.route.shard, "extend", part, retry=True)
        firsts = {}
        try:
            for home, part in attempt.parts.items():
                firsts[home], status = client.insist(part.route.shard, calls[home])
                client.note(part.route.shard, status)
        except (TypeError, ValueError, MemoryError):
            # A shard that ran out of memory has kept some of the rows, which no others may follow.
            self._missing = _DROPPED
            self._unfinished.remove(attempt)
            if client.settings.samples_per_insert:
                client.ask_coordinator("refund", rows)
            raise
        return firsts


def _pack(value: Any, pick: NDArray[np.intp]) -> bytes:
    """The rows `pick` of each array, which are not copied first if they lie together."""
    together = bool((np.diff(pick) == 1).all())
    index = slice(pick[0], pick[-1] + 1) if together else pick
    return pack(_arguments.map_fields(lambda array, _: array[index], value), limits=LIMITS)
