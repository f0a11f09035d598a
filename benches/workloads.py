"""Unpacks the reference workloads to .npy files: `workloads.py WORKLOADS_FOLDER FOLDER`.

Prints an argument of the `workloads` benchmark for each.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

STACK = 4
# As many as the Atari recordings have.
STACKS = 512


def stacked(frames: NDArray[Any], first: NDArray[np.bool_]) -> NDArray[Any]:
    """Each frame after the three before it. An episode's first frame stands for any before it."""
    steps = np.arange(len(frames))
    starts = np.maximum.accumulate(np.where(first, steps, 0))
    numbers = np.maximum(steps[:, None] + np.arange(1 - STACK, 1), starts[:, None])
    return np.asarray(frames[numbers])


def cases(folder: Path) -> Iterator[tuple[str, str, NDArray[Any]]]:
    """The kind, the name and the rows of each case."""

    def load(name: str) -> Any:
        return np.load(folder / f"{name}.npz")

    yield "camera", "carphone", load("carphone")["obs"]
    yield "rendered", "carracing", load("carracing")["obs"]
    yield "rendered", "cheetah-rgb", load("cheetah-pixels")["obs"]
    yield "rendered", "cheetah-depth", load("cheetah-pixels")["depth"]
    game = load("riverraid")
    stacks = stacked(game["obs"], game["first"])[:STACKS]
    yield "other", "riverraid-frames", game["obs"]
    yield "other", "riverraid-stacks", stacks
    yield "other", "riverraid-flat", stacks.reshape(len(stacks), -1)
    yield "signal", "humanoid", load("humanoid")["obs"]
    for name, rows in load("signals").items():
        is_float_or_time = rows.dtype.kind == "f" or rows.dtype == np.int64
        yield "signal" if is_float_or_time else "other", name, rows
    tokens = load("tokens")
    yield "other", "token-ids-i64", tokens["ids"]
    yield "other", "token-ids-i32", tokens["ids"].astype(np.int32)
    yield "other", "token-logprobs", tokens["logprobs"]


def main() -> None:
    source, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for kind, name, rows in cases(source):
        path = folder / f"{name}.npy"
        np.save(path, np.ascontiguousarray(rows))
        print(f"{kind}={path}")


if __name__ == "__main__":
    main()
