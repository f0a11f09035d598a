"""Rows and samples in slices, so that Ray sends them inside a call and its answer.

Ray puts any argument or result of over 100 KiB in its object store. Between nodes that takes
several times the CPU, for a message of the size of a packed batch.
"""

import pickle
from collections.abc import Sequence
from typing import Any

SLICE_BYTES = 96 << 10
#: Ray sends at most 10 MB of one message in this way.
MAX_SLICES = 100


def count_for(size: int) -> int:
    """How many slices a message of `size` bytes needs. One that is too large is left whole."""
    count = size // SLICE_BYTES + 1
    return count if count <= MAX_SLICES else 1


def cut(message: Any, count: int | None = None) -> list[bytes]:
    """With a `count`, there are exactly that many. The last has all that is left."""
    whole = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    last = ((count or count_for(len(whole))) - 1) * SLICE_BYTES
    return [whole[at : at + SLICE_BYTES] for at in range(0, last, SLICE_BYTES)] + [whole[last:]]


def join(slices: Sequence[bytes]) -> Any:
    return pickle.loads(b"".join(slices))
