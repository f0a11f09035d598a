"""Global ids.

The non-negative int64s are cut into one span for each shard. Each life of a shard, from a start of
its actor to its death, puts its local ids at a random place in that span. So ids from two lives
differ without any record of the earlier one, which a crash could lose.
"""

import secrets

import numpy as np
from numpy.typing import NDArray

NO_ROW = -1


def _span(shards: int) -> int:
    return (2**63 - 1) // shards


def new_base(shard: int, shards: int) -> int:
    """The global id of a new life's local id 0. It is never 0, and it also names that life."""
    return shard * _span(shards) + 1 + secrets.randbelow(_span(shards) // 2)


def shard_of(ids: NDArray[np.int64], shards: int) -> NDArray[np.int64]:
    """`NO_ROW` is on no shard."""
    return ids // _span(shards)


def to_global(ids: NDArray[np.int64], base: int) -> NDArray[np.int64]:
    return np.where(ids == NO_ROW, ids, ids + base)


def to_local(ids: NDArray[np.int64], base: int, held: range) -> NDArray[np.int64]:
    """An id of another life, or of an evicted row, becomes `NO_ROW`."""
    local = ids - base
    return np.where((local >= held.start) & (local < held.stop), local, NO_ROW)
