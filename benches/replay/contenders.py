"""The buffers that are compared, each behind `extend` and `sample`."""

from typing import Any, Protocol

import batchwire
import cpprb
import lz4.block
import numpy as np
from transitions import ROWS, Rows

FRAMES = ["obs", "next_obs"]


class Buffer(Protocol):
    def extend(self, rows: Rows, /) -> object: ...
    def sample(self, rows: int, /) -> Any: ...


def ours() -> batchwire.ReplayBuffer:
    return batchwire.ReplayBuffer(1 << 30, seed=1)


class Arrays:
    """Plain NumPy arrays."""

    def __init__(self) -> None:
        self.arrays: Rows = {}
        self.rows = 0
        self.rng = np.random.default_rng(1)

    def extend(self, rows: Rows) -> None:
        end = self.rows + len(rows["done"])
        for name, array in rows.items():
            if name not in self.arrays:
                self.arrays[name] = np.empty((ROWS, *array.shape[1:]), array.dtype)
            self.arrays[name][self.rows : end] = array
        self.rows = end

    def sample(self, rows: int) -> Rows:
        chosen = self.rng.integers(self.rows, size=rows)
        return {name: array[chosen] for name, array in self.arrays.items()}

    def sample_into(self, out: Rows) -> None:
        chosen = self.rng.integers(self.rows, size=len(out["done"]))
        for name, array in self.arrays.items():
            # In its default mode, `take` goes through a temporary array.
            array.take(chosen, axis=0, out=out[name], mode="clip")


class RowLz4:
    """Each `obs` and `next_obs` as an LZ4 block of its own."""

    def __init__(self) -> None:
        self.small = Arrays()
        self.blocks: dict[str, list[bytes]] = {name: [] for name in FRAMES}
        self.shape: tuple[int, ...] = ()

    def extend(self, rows: Rows) -> None:
        self.shape = rows["obs"].shape[1:]
        self.small.extend({name: array for name, array in rows.items() if name not in FRAMES})
        for name, blocks in self.blocks.items():
            blocks.extend(lz4.block.compress(row) for row in rows[name])

    def sample(self, rows: int) -> Rows:
        chosen = self.small.rng.integers(self.small.rows, size=rows)
        batch = {name: array[chosen] for name, array in self.small.arrays.items()}
        for name, blocks in self.blocks.items():
            batch[name] = np.empty((rows, *self.shape), np.uint8)
            for place, number in zip(batch[name].reshape(rows, -1), chosen, strict=True):
                place[:] = np.frombuffer(lz4.block.decompress(blocks[number]), np.uint8)
        return batch


class Cpprb:
    """cpprb with its frame sharing, which needs the channels last and each episode's end."""

    def __init__(self) -> None:
        fields = {
            "obs": {"shape": (84, 84, 4), "dtype": np.uint8},
            "action": {"dtype": np.int64},
            "reward": {"dtype": np.float32},
            "done": {"dtype": np.bool_},
        }
        self.buffer = cpprb.ReplayBuffer(ROWS, fields, next_of="obs", stack_compress="obs")

    def extend(self, rows: Rows) -> None:
        self.buffer.add(**rows)
        if rows["done"][-1]:
            self.buffer.on_episode_end()

    def sample(self, rows: int) -> Any:
        return self.buffer.sample(rows)
