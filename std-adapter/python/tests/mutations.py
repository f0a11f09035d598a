"""Seeded changes to what a writer has saved. `BATCHWIRE_MUTATIONS` sets how many a test tries."""

import copy
import os
import random
from collections.abc import Iterator
from typing import Any

COUNT = int(os.environ.get("BATCHWIRE_MUTATIONS", "25"))
_ODD_VALUES: list[Any] = [None, True, -1, 0, 1, 3, 1000, 0.5, "", "dict", [], [0], [[]], {}]


def damaged(data: bytes) -> Iterator[bytes]:
    """Copies with a changed bit or byte, or with a run that is cut off, lost, doubled or zeroed."""
    rng = random.Random(len(data))
    for _ in range(COUNT):
        at, length = rng.randrange(len(data)), rng.choice([1, 2, 8, 64])
        before, run, after = data[:at], data[at : at + length], data[at + length :]
        yield rng.choice(
            [
                before + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
                before + rng.randbytes(1) + data[at + 1 :],
                before,
                before + after,
                before + run + run + after,
                before + bytes(len(run)) + after,
            ]
        )


def altered(tree: Any) -> Iterator[Any]:
    """Copies of parsed JSON with one node left out or replaced, as another writer might make."""
    rng = random.Random(1)
    for _ in range(COUNT):
        changed = copy.deepcopy(tree)
        parent, key = rng.choice(list(_places(changed)))
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice(_ODD_VALUES)
        yield changed


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])
