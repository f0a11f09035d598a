"""Measures sequences beside TorchRL's `SliceSampler` on uncompressed tensors.

Usage: sequences.py RECORDINGS [sequences] [GAME...]
"""

import logging
from collections.abc import Iterator
from functools import partial

import batchwire
import numpy as np
import torch
from tensordict import TensorDict
from timing import Line, print_tables, race
from torchrl.data import LazyTensorStorage, ReplayBuffer, SliceSampler
from transitions import FIRST, ROWS, Recording

SEQUENCES, LENGTH = 16, 80


def sequences(_: str, recording: Recording) -> Iterator[Line]:
    """Both draw only whole sequences. TorchRL may keep its episodes' bounds from call to call."""
    sampler = SliceSampler(num_slices=SEQUENCES, end_key="done", cache_values=True)
    theirs = ReplayBuffer(storage=LazyTensorStorage(ROWS), sampler=sampler)
    ours = batchwire.ReplayBuffer(1 << 30, seed=1)
    for block in recording.blocks(FIRST):
        ours.extend(block, ends=block["done"])
        tensors = {name: torch.from_numpy(array) for name, array in block.items()}
        theirs.extend(TensorDict(tensors, [len(block["done"])]))
    sample = partial(ours.sample_sequences, SEQUENCES, LENGTH, whole=True)
    found = sample()
    expected = recording.rows(found.ids.ravel(), FIRST)
    assert all(found.batch[name].tobytes() == rows.tobytes() for name, rows in expected.items())
    calls = {"TorchRL": partial(theirs.sample, SEQUENCES * LENGTH), "ours": sample}
    assert calls["TorchRL"]()["obs"].numel() == found.batch["obs"].size
    arrays, rng = [it.numpy() for it in theirs.storage[:].values()], np.random.default_rng(1)

    def index() -> object:
        rows = rng.integers(ROWS - LENGTH, size=(SEQUENCES, 1)) + np.arange(LENGTH)
        return [array[rows] for array in arrays]

    times = race({**calls, "NumPy": index, "out": partial(sample, out=found.batch)})
    speeds = [f"{times['TorchRL'] / times[name]:.2f}" for name in ["ours", "out", "NumPy"]]
    yield [f"{times['TorchRL'] * 1e3:.1f}", *speeds]


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.getLogger("torchrl").setLevel(logging.WARNING)
    print_tables(
        {sequences: ["TorchRL, ms", "ours", "ours with `out=`", "NumPy on the same tensors"]}
    )
