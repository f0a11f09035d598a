"""What handles and shards say to each other."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchwire._native import Limits
from batchwire.ray._bulletin import Bulletin

#: These packets never leave the buffer's own processes, so only memory limits their size.
LIMITS = Limits(decoded_bytes=1 << 46, packet_bytes=1 << 46, rank=32)


class Route(NamedTuple):
    """Takes some of a writer's streams to one shard, for as long as no row is left out."""

    shard: int
    #: A random number, by which the shard knows a call that is repeated.
    writer: int
    #: Another, which is added to the streams' numbers to keep them apart from all others.
    offset: int


class Part(NamedTuple):
    """The rows of one `extend` that take one route."""

    route: Route
    #: It rises with each `extend` of the writer, and is the same when one is sent again.
    serial: int
    #: The agreed schema, for a shard that has none yet.
    template: bytes
    #: A packet of the rows.
    rows: bytes
    #: A packet of their streams, ends and priorities.
    tags: bytes


class Update(NamedTuple):
    ids: NDArray[np.int64]
    priorities: NDArray[np.float64]


class Query(NamedTuple):
    """How to draw."""

    kind: Literal["rows", "transitions", "sequences"]
    prioritized: bool
    #: The other arguments of the local buffer's sampler.
    options: dict[str, Any]


class ShardStatus(NamedTuple):
    """A shard, as it was when it answered."""

    life: int
    #: The rows that were added in this life.
    added: int
    rows: int
    #: What the shard's share of a draw is in proportion to, for the query that it answered.
    odds: float
    #: The least scaled priority but 0, and the highest that the shard knows of.
    least: float
    top: float


class Report(NamedTuple):
    """A shard's part of the buffer's status."""

    known: Bulletin
    rows: int
    nbytes: int


class Run(NamedTuple):
    """Some of a batch's samples, all from one shard, as packets."""

    batch: list[bytes]
    #: Their ids, their scaled priorities, and whatever else their kind has.
    beside: list[bytes]


class Unreachable(Exception):
    """The actor died or could not be reached. The call may or may not have run."""
