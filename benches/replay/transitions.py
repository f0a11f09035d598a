"""A recording as blocks of transitions, in each layout and order that is measured."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = dict[str, NDArray[Any]]

# The last two scroll.
GAMES = ["Pong", "Breakout", "MsPacman", "Seaquest", "Riverraid", "Enduro"]
ENVIRONMENTS = 8
STEPS = 12_500
ROWS = ENVIRONMENTS * STEPS
FIRST, LAST, INTERLEAVED = "channels first", "channels last", "8 interleaved"
CASES = [FIRST, LAST, INTERLEAVED]
BLOCK = 64


class Recording:
    def __init__(self, folder: Path, game: str) -> None:
        with np.load(folder / f"{game}.npz") as arrays:
            self.frames, self.stacks = arrays["frames"], arrays["stacks"]
            self.small = {name: arrays[name] for name in ["action", "reward", "done"]}

    def rows(self, numbers: NDArray[Any], case: str) -> Rows:
        """The transitions that are at `numbers` in the order of `case`."""
        if case == INTERLEAVED:
            numbers = numbers % ENVIRONMENTS * STEPS + numbers // ENVIRONMENTS
        rows = {}
        for side, name in enumerate(["obs", "next_obs"]):
            stacks = self.frames[self.stacks[numbers, side]]
            rows[name] = np.stack(list(stacks.swapaxes(0, 1)), -1) if case == LAST else stacks
        return rows | {name: array[numbers] for name, array in self.small.items()}

    def blocks(self, case: str, rows: int = ROWS) -> Iterator[Rows]:
        """The first `rows` transitions. In episodes' order, no block goes on past an end."""
        ends = np.flatnonzero(self.small["done"][: 0 if case == INTERLEAVED else rows]) + 1
        cuts = sorted({*range(0, rows, BLOCK), *ends, rows})
        for start, end in zip(cuts, cuts[1:], strict=False):
            yield self.rows(np.arange(start, end), case)
