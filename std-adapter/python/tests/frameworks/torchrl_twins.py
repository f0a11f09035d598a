"""Rows for TorchRL, and a pair of buffers: one with our storage, and one with TorchRL's own."""

import numpy as np
import torch
from batchwire.torchrl import Storage
from tensordict import TensorDict, TensorDictBase
from torch.utils._pytree import tree_flatten, tree_map
from torchrl import data as rl
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer


def steps(*shape, seed=0):
    """Episodes of seven steps along the last dimension, with the keys that a collector gives."""
    draw = {"generator": torch.Generator().manual_seed(seed)}
    count = torch.arange(np.prod(shape, dtype=int)).view(shape)
    done = (count % 7 == 6).unsqueeze(-1)
    rows = {
        "pixels": torch.randint(256, (*shape, 6, 6, 3), dtype=torch.uint8, **draw),
        "state": torch.randn(*shape, 20, **draw),
        "action": torch.randint(9, shape, **draw),
        "is_init": (count % 7 == 0).unsqueeze(-1),
        "step_count": (count % 7).unsqueeze(-1),
        "collector": {"traj_ids": count // 7 + 1000 * seed},
        "next": {
            "pixels": torch.randint(256, (*shape, 6, 6, 3), dtype=torch.uint8, **draw),
            "reward": torch.randn(*shape, 1, **draw),
            "done": done,
            "terminated": done.clone(),
        },
    }
    return TensorDict(rows, shape)


def assert_same(ours, theirs):
    if isinstance(theirs, TensorDictBase):
        assert isinstance(ours, TensorDict)
        assert (ours.shape, ours.device, ours.names) == (theirs.shape, theirs.device, theirs.names)
        assert set(ours.keys()) == set(theirs.keys())
        for key, value in theirs.items():
            assert_same(ours[key], value)
    elif isinstance(theirs, torch.Tensor):
        assert type(ours) is torch.Tensor and ours.dtype == theirs.dtype
        assert torch.equal(ours, theirs)
    else:
        (ours, our_tree), (theirs, their_tree) = tree_flatten(ours), tree_flatten(theirs)
        assert our_tree == their_tree
        for our, their in zip(ours, theirs, strict=True):
            assert_same(our, their) if torch.is_tensor(their) else np.testing.assert_equal(
                our, their
            )


class Twins:
    """A buffer over each storage. Calling it does the same to both, and compares the results."""

    def __init__(self, size, make=TensorDictReplayBuffer, ndim=1, **parts):
        self.ours, self.theirs = (
            make(storage=kind(size, ndim=ndim), **parts) for kind in (Storage, LazyTensorStorage)
        )
        self.calls = 0

    def __call__(self, operation):
        self.calls += 1
        results = []
        for buffer in (self.ours, self.theirs):
            torch.manual_seed(self.calls)
            np.random.seed(self.calls)
            results.append(operation(buffer))
        if results[1] is not None and results[1] is not self.theirs:
            assert_same(*results)
        assert len(self.ours) == len(self.theirs)

    def extend(self, rows):
        self(lambda buffer: buffer.extend(tree_map(torch.clone, rows)))

    def put(self, index, rows):
        self(lambda buffer: buffer.__setitem__(index, rows))

    def check(self):
        assert self.ours.storage.shape == self.theirs.storage.shape
        self(lambda buffer: buffer.storage[:])


def filled(rows=30, size=30, **parts):
    twins = Twins(size, **parts)
    twins.extend(steps(rows))
    return twins


SAMPLERS = {
    "uniform": rl.RandomSampler,
    "without replacement": rl.SamplerWithoutReplacement,
    "prioritized": lambda: rl.PrioritizedSampler(60, 0.7, 0.5),
    "slices": lambda: rl.SliceSampler(slice_len=4),
    "slices by ends": lambda: rl.SliceSampler(slice_len=4, end_key=("next", "done")),
    "cached slices": lambda: rl.SliceSampler(num_slices=3, cache_values=True),
    "padded slices": lambda: rl.SliceSampler(
        slice_len=6, strict_length=False, output_layout="batch_time"
    ),
    "slices without replacement": lambda: rl.SliceSamplerWithoutReplacement(
        slice_len=4, strict_length=False
    ),
    "prioritized slices": lambda: rl.PrioritizedSliceSampler(60, 0.7, 0.5, slice_len=4),
}
