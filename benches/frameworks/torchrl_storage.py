"""Measures `batchwire.torchrl.Storage` beside TorchRL's own storages."""

import gc
import logging
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import torch
import zstd  # type: ignore[import-untyped]
from batchwire.torchrl import Storage
from harness import Run, main, resident_growth
from numpy.typing import NDArray
from resident import in_own_process, resident
from tensordict import TensorDict
from timing import ROUNDS, Line, race
from torchrl.data import (
    CompressedListStorage,
    LazyTensorStorage,
    RandomSampler,
    SliceSampler,
    TensorDictReplayBuffer,
)
from transitions import BLOCK, FIRST, Recording

# A race makes four calls in each round.
FRESH = 4 * ROUNDS


def steps(obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, episode: Any) -> Any:
    """The keys that a collector returns."""
    rows = len(obs)
    flags = {key: np.zeros((rows, 1), bool) for key in ["done", "terminated", "truncated"]}
    ends = {"done": done[:, None], "terminated": done[:, None].copy()}
    after = {"obs": next_obs, "reward": reward[:, None]} | flags | ends
    before = {"obs": obs, "action": action, "collector": {"traj_ids": episode}} | flags
    return TensorDict(before | {"next": after}, [rows])


class Game:
    def __init__(self, recording: Recording) -> None:
        self.recording, done = recording, recording.small["done"]
        self.episodes = np.cumsum(done) - done

    def steps(self, numbers: NDArray[Any]) -> Any:
        return steps(**self.recording.rows(numbers, FIRST), episode=self.episodes[numbers])

    def blocks(self, rows: int) -> Iterator[Any]:
        for start in range(0, rows, BLOCK):
            yield self.steps(np.arange(start, min(rows, start + BLOCK)))


def vector_steps(rows: int) -> Any:
    """Random states of HalfCheetah's shapes, in episodes of 1,000 steps."""
    rng, numbers = np.random.default_rng(1), np.arange(rows)
    obs, action = rng.random((rows + 1, 17), np.float32), rng.random((rows, 6), np.float32)
    reward = rng.random(rows, np.float32)
    return steps(obs[:-1], obs[1:], action, reward, numbers % 1000 == 999, numbers // 1000)


def with_zstd(size: int) -> Any:
    """`CompressedListStorage` as it is by default from Python 3.14 on. Before, it uses zlib."""

    def compress(tensor: Any) -> Any:
        packed = zstd.compress(tensor.numpy().tobytes(), 3, 1)
        return torch.frombuffer(bytearray(packed), dtype=torch.uint8)

    def decompress(packed: Any, about: dict[str, Any]) -> Any:
        raw = bytearray(zstd.decompress(packed.numpy().tobytes()))
        return torch.frombuffer(raw, dtype=about["dtype"]).reshape(about["shape"])

    return CompressedListStorage(size, compression_fn=compress, decompression_fn=decompress)


def frames_on_top(rows: Any) -> Any:
    """`CompressedListStorage` compresses no nested key, so this moves the next frames up."""
    return rows.rename_key_(("next", "obs"), "next_obs")


def memory(run: Run) -> Iterator[Line]:
    """Steps of Ms. Pac-Man."""
    game = Game(run.recording())

    def cost(new: Callable[[int], Any], arrange: Callable[[Any], Any], rows: int) -> int:
        def fill() -> Any:
            buffer = TensorDictReplayBuffer(storage=new(rows))
            for block in game.blocks(rows):
                buffer.extend(arrange(block))
            return buffer

        def check(buffer: Any) -> None:
            assert len(buffer) == rows
            for number in [0, rows // 2, rows - 1]:
                [expected] = arrange(game.steps(np.array([number])))
                assert (buffer[number].exclude("index") == expected).all()

        # So that no contender's memory includes that of an import.
        TensorDictReplayBuffer(storage=new(BLOCK)).extend(arrange(next(game.blocks(BLOCK))))
        gc.collect()
        return resident_growth(fill, check)

    contenders: dict[str, tuple[Callable[[int], Any], Callable[[Any], Any]]] = {
        "ours": (Storage, TensorDict.copy),
        "`LazyTensorStorage`": (LazyTensorStorage, TensorDict.copy),
        "`CompressedListStorage`": (CompressedListStorage, TensorDict.copy),
        "the same, with zstd and no nested frames": (with_zstd, frames_on_top),
    }
    costs = {}
    for name, (new, arrange) in contenders.items():
        size = costs[name] = cost(new, arrange, run.rows)
        yield [name, f"{size / 1e6:,.1f}", f"{size / run.rows:,.0f}", f"{size / costs['ours']:.1f}"]


def overwrites(run: Run) -> Iterator[Line]:
    """A full storage of Ms. Pac-Man, whose slots are then written several times over."""
    game, size, rng = (
        Game(run.recording()),
        run.rows // 10 // BLOCK * BLOCK,
        np.random.default_rng(1),
    )
    patterns: dict[str, Callable[[int], NDArray[Any]]] = {
        "in a circle": lambda start: np.arange(start, start + BLOCK) % size,
        "at random": lambda start: rng.choice(size, BLOCK, replace=False),
        "the same 64": lambda start: np.arange(BLOCK) + size // 2,
    }

    def work(slots_at: Callable[[int], NDArray[Any]]) -> Line:
        gc.collect()
        before, sizes, times = resident(), [], []
        buffer, held = TensorDictReplayBuffer(storage=Storage(size)), np.arange(size)
        for block in game.blocks(size):
            buffer.extend(block)
        for start in range(size, 13 * size + 1, BLOCK):
            if (start - size) % (4 * size) == 0:
                del block
                sizes.append(resident() - before)
            slots = slots_at(start)
            held[slots] = np.arange(start, start + BLOCK) % run.rows
            block, began = game.steps(held[slots]), time.process_time()
            buffer[slots] = block
            times.append(time.process_time() - began)
        assert (buffer[::97].exclude("index") == game.steps(held[::97])).all()
        pauses = [f"{1e3 * it(times):.1f}" for it in (statistics.mean, max)]
        return [*(f"{it / 1e6:.1f}" for it in sizes), *pauses]

    # So that the memory does not include that of an import.
    TensorDictReplayBuffer(storage=Storage(BLOCK)).extend(next(game.blocks(BLOCK)))
    for name, slots_at in patterns.items():
        yield [name, f"{size:,}", *in_own_process(partial(work, slots_at))]


def compare(task: str, call: str, calls: dict[str, Callable[[], object]]) -> Line:
    times = race(calls)
    cells = [f"{1e6 * times[it]:,.0f}" if it in times else "" for it in ["ours", "lazy", "list"]]
    return [task, call, *cells, f"{times['lazy'] / times['ours']:.2f}"]


def race_buffers(task: str, buffers: dict[str, Any], blocks: list[Any]) -> Iterator[Line]:
    def extend(buffer: Any, source: Iterator[Any]) -> None:
        buffer.extend(next(source).copy())

    for size in [32, 256]:
        calls: dict[str, Callable[[], object]]
        calls = {name: partial(it.sample, size) for name, it in buffers.items()}
        yield compare(task, f"`sample({size})`", calls)
    # SliceSampler cannot read a `CompressedListStorage`.
    sliced = {name: it for name, it in buffers.items() if name != "list"}
    for buffer in sliced.values():
        buffer.set_sampler(SliceSampler(slice_len=32))
    yield compare(task, "8 slices of 32", {k: partial(it.sample, 256) for k, it in sliced.items()})
    for buffer in sliced.values():
        buffer.set_sampler(RandomSampler())
    calls = {name: partial(extend, it, cycle(blocks)) for name, it in buffers.items()}
    yield compare(task, f"`extend` of {BLOCK}", calls)


def speed(run: Run) -> Iterator[Line]:
    """Full buffers. No block is written twice, since its frames would then be found again."""
    game, rows = Game(run.recording()), run.rows // 5
    kinds = {"ours": Storage, "lazy": LazyTensorStorage, "list": CompressedListStorage}
    buffers = {name: TensorDictReplayBuffer(storage=new(rows)) for name, new in kinds.items()}
    for block in game.blocks(rows):
        for buffer in buffers.values():
            buffer.extend(block.copy())
    fresh = [game.steps(np.arange(BLOCK) + rows + BLOCK * it) for it in range(FRESH)]
    yield from race_buffers(f"Ms. Pac-Man, {rows:,}", buffers, fresh)

    del kinds["list"]
    for rows in [run.rows, 10 * run.rows]:
        old, fresh_rows = vector_steps(rows + FRESH * BLOCK).split([rows, FRESH * BLOCK])
        buffers = {name: TensorDictReplayBuffer(storage=new(rows)) for name, new in kinds.items()}
        for buffer in buffers.values():
            buffer.extend(old.copy())
        yield from race_buffers(f"vectors, {rows:,}", buffers, list(fresh_rows.split(BLOCK)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.getLogger("torchrl").setLevel(logging.WARNING)
    passes = ["MB when full", *(f"after {it} passes" for it in (4, 8, 12))]
    storages = ["ours, µs", "`LazyTensorStorage`", "`CompressedListStorage`"]
    main(
        {
            memory: ["storage", "resident MB", "bytes a step", "over ours"],
            overwrites: ["writes", "slots", *passes, "mean write, ms", "longest"],
            speed: ["rows", "call", *storages, "our speed over `LazyTensorStorage`'s"],
        }
    )
