"""The arithmetic that makes sampling several shards equivalent to sampling one buffer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A prefetched batch is drawn again if the shards' shares have moved by more than this in all.
MAX_DRIFT = 0.01


def split(rows: int, odds: NDArray[np.float64], random: np.random.Generator) -> list[list[int]]:
    """The runs of a batch, in order, each as its shard and its number of samples.

    A shard's samples lie together, so that they need no copy after they are decoded. The batch
    starts at a random one of them and wraps around. Each position is then a fair draw, which it
    would not be if whole runs were shuffled.
    """
    [shards] = np.nonzero(odds)
    counts = random.multinomial(rows, odds[shards] / odds.sum())
    start, head, tail = int(random.integers(rows)), [], []
    for shard, count in zip(shards.tolist(), counts.tolist(), strict=True):
        before = min(count, start)
        start -= before
        tail.append([shard, before])
        head.append([shard, count - before])
    runs = [run for run in head + tail if run[1]]
    return [[runs[0][0], rows]] if np.count_nonzero(counts) == 1 else runs


def drift(before: NDArray[np.float64], after: NDArray[np.float64]) -> float:
    """The fraction of all samples that has moved to other shards."""
    if not after.any():
        return 1.0
    return float(np.abs(before / before.sum() - after / after.sum()).sum() / 2)


def weights(scaled: NDArray[Any], least: float, beta: float) -> NDArray[np.float32]:
    """Importance weights, from the smallest scaled priority on any shard."""
    return ((least / scaled.astype(np.float64)) ** beta).astype(np.float32)
