"""What the tests send to a device."""

import batchwire
import numpy as np


def transitions(rows, seed=0, channels_last=False, side=84):
    """Stacks of frames in which a few sprites move over a still scene."""
    rng = np.random.default_rng(seed)
    scene = np.add.outer(np.arange(side) // 12 * 30, np.arange(side) // 28).astype("u1")
    frames = np.repeat(scene[None], rows + 4, axis=0)
    for frame in frames:
        for y, x, shade in rng.integers(0, side - 4, (4, 3)):
            frame[y : y + 4, x : x + 4] = shade
    stacks = np.stack([frames[at : at + rows + 1] for at in range(4)], -1 if channels_last else 1)
    return {
        "obs": stacks[:-1],
        "action": rng.integers(0, 6, rows),
        "reward": rng.random(rows, "f4"),
        "next_obs": stacks[1:],
        "done": rng.random(rows) < 0.1,
    }


def filled(rows=40, **options):
    """A replay buffer of such rows, and the rows."""
    buffer, added = batchwire.ReplayBuffer(16 << 20, seed=1), transitions(rows, **options)
    buffer.extend(added, ends=added["done"])
    return buffer, added


def packets(count=6, rows=4):
    """Enough blocks for the device to be the faster."""
    return [batchwire.pack(transitions(rows, seed)) for seed in range(count)]


def assert_rows(found, expected, to_numpy=np.asarray):
    assert list(found) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(to_numpy(found[name]), array, name, strict=True)
