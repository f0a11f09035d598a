"""One thread's `extend`: it cuts rows by shard, packs them, and has each part added once."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire._native import ReplayBuffer, pack
from batchwire.ray import _arguments
from batchwire.ray._client import Client
from batchwire.ray._messages import LIMITS, Part
from batchwire.ray._placement import Placement


@dataclass
class _Attempt:
    """An `extend` that has not returned."""

    parts: dict[int, Part]
    is_admitted: bool = False


class Writer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._number, self._serial = secrets.randbits(53), 0
        #: Added to its streams' numbers, to keep them apart from all others. A new one starts them
        #: all anew.
        self._offset = np.uint64(secrets.randbits(64))
        #: The agreed schema, and its streams' shards.
        self._joined: tuple[bytes, Placement] | None = None
        self._attempt: _Attempt | None = None
        #: Whether rows may be missing from its streams, other than those of `_attempt`.
        self._has_gap = False

    def extend(self, rows: Any, streams: Any, ends: Any, priorities: Any) -> NDArray[np.int64]:
        client = self._client
        # Any exception from here on may make the caller drop these rows.
        had_gap, self._has_gap = self._has_gap, True
        rows, count = _arguments.read_rows(rows)
        streams, ends = _arguments.read_streams(streams, count), _arguments.read_ends(ends, count)
        priorities = _arguments.read_priorities(priorities, count, client.settings.alpha)
        ids = np.empty(count, np.int64)
        if not count:
            self._has_gap = had_gap
            return ids
        picks = self._pick(rows, streams)
        packets = {shard: pack(_take(rows, pick), limits=LIMITS) for shard, pick in picks.items()}

        def parts() -> dict[int, Part]:
            assert self._joined
            head, tags = (self._number, self._serial, self._joined[0]), (ends, priorities)
            every = (streams + self._offset, *tags)
            return {
                shard: Part(*head, packets[shard], pack(_take(every, pick), limits=LIMITS))
                for shard, pick in picks.items()
            }

        if self._attempt and self._attempt.parts == parts():
            self._has_gap = had_gap
        else:
            if had_gap or self._attempt:
                self._offset = np.uint64(secrets.randbits(64))
            self._serial += 1
            self._attempt, self._has_gap = _Attempt(parts()), False
        top = client.top
        for shard, first in self._send(self._attempt, count).items():
            ids[picks[shard]] = np.arange(first, first + len(picks[shard]))
        if priorities is not None:
            client.spread_top(top)
        self._attempt = None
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
        settings = self._client.settings
        row = _arguments.template_of(rows)
        # A row that no shard could hold must not fix the schema.
        ReplayBuffer(settings.shard_bytes).extend(row, streams=1)
        template, shards = self._client.ask_coordinator("join", row, len(streams))
        return template, Placement(settings.shards, dict(zip(streams, shards, strict=True)))

    def _send(self, attempt: _Attempt, rows: int) -> dict[int, int]:
        """Returns the id of each part's first row."""
        client = self._client
        if not attempt.is_admitted:
            client.admit("insert", rows, time.monotonic() + client.timeout)
            attempt.is_admitted = True
        calls = {
            shard: client.actors.call_shard(shard, "extend", part, retry=True)
            for shard, part in attempt.parts.items()
        }
        firsts = {}
        try:
            for shard, call in calls.items():
                firsts[shard], status = client.insist(shard, call)
                client.note(shard, status)
        except (TypeError, ValueError, MemoryError):
            # A shard that ran out of memory has kept some of the rows, which no others may follow.
            self._attempt, self._has_gap = None, True
            if client.settings.samples_per_insert:
                client.ask_coordinator("refund", rows)
            raise
        return firsts


def _take(value: Any, pick: NDArray[np.intp]) -> Any:
    """The rows `pick` of each array, with no copy if they lie together."""
    together = bool((np.diff(pick) == 1).all())
    index = slice(pick[0], pick[-1] + 1) if together else pick
    return _arguments.map_fields(lambda array, _: array[index], value)
