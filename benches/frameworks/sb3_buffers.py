"""Measures `batchwire.sb3.ReplayBuffer` beside SB3's own buffer and sb3-extra-buffers."""

import logging
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ale_py
import mujoco
import numpy as np
import torch
from batchwire.sb3 import ReplayBuffer
from gymnasium.spaces import Box, Discrete
from harness import Run, main, resident_growth
from stable_baselines3 import DQN, SAC
from stable_baselines3.common import buffers
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack
from timing import Line, seconds
from transitions import FIRST, Rows

# Each keeps `next_obs` only as the next step's `obs`, and so cannot tell a timeout from an end.
HALVED = {"optimize_memory_usage": True, "handle_timeout_termination": False}
# Turns are short and many, so that the machine's changes of speed fall on both contenders.
ROUNDS = 120


def resident_bytes(new: Callable[[], Any], blocks: Callable[[], Iterator[Rows]]) -> int:
    """What a buffer takes once it has been given each row as a step of one environment."""
    [newest] = deque(blocks(), maxlen=1)

    def fill() -> Any:
        buffer = new()
        for block in blocks():
            columns = (block[it][:, None] for it in ["obs", "next_obs", "action", "reward", "done"])
            for step in zip(*columns, strict=True):
                buffer.add(*step, [{}])
        return buffer

    def check(buffer: Any) -> None:
        slots = (buffer.pos + np.arange(-len(newest["obs"]), 0)) % buffer.buffer_size
        assert np.array_equal(buffer._get_samples(slots).observations, newest["obs"])

    return resident_growth(fill, check)


def with_zstd(*arguments: Any, trimmed: bool, **options: Any) -> Any:
    """The buffer of sb3-extra-buffers, at zstd's default level.

    python-zstd returns `bytes` that keep the allocation of the uncompressed data. With `trimmed`,
    each is copied into one of its own size.
    """
    # As it is imported, it would log among the tables.
    logging.getLogger("sb3_extra_buffers").addHandler(logging.NullHandler())
    from sb3_extra_buffers.compressed import CompressedReplayBuffer

    buffer = CompressedReplayBuffer(*arguments, compression_method="zstd3", **options)
    if trimmed:
        compress = buffer._compress
        buffer._compress = lambda array: bytes(memoryview(compress(array)))
    return buffer


def memory(run: Run) -> Iterator[Line]:
    """Steps of Ms. Pac-Man."""
    blocks = partial(run.recording().blocks, FIRST, run.rows)
    arguments = run.rows, Box(0, 255, (4, 84, 84), np.uint8), Discrete(9), "cpu"
    contenders: dict[str, Callable[..., Any]] = {
        "ours": ReplayBuffer,
        "SB3": buffers.ReplayBuffer,
        "SB3, `optimize_memory_usage`": partial(buffers.ReplayBuffer, **HALVED),
        "sb3-extra-buffers, zstd": partial(with_zstd, trimmed=False),
        "the same, trimmed": partial(with_zstd, trimmed=True),
        "trimmed, `optimize_memory_usage`": partial(with_zstd, trimmed=True, **HALVED),
    }
    # So that no contender's memory includes that of an import.
    with_zstd(1, *arguments[1:], trimmed=False)
    costs = {}
    for name, new in contenders.items():
        cost = costs[name] = resident_bytes(partial(new, *arguments), blocks)
        yield [name, f"{cost / 1e6:,.1f}", f"{cost / run.rows:,.0f}", f"{cost / costs['ours']:.1f}"]


def vectors(run: Run) -> Iterator[Line]:
    """Random states of two tasks' shapes, in buffers that are a tenth full or have wrapped."""
    tasks = {
        "CartPole": (Box(0, 1, (4,)), Discrete(2)),
        "HalfCheetah": (Box(0, 1, (17,), np.float64), Box(0, 1, (6,))),
    }

    def blocks(states: Box, actions: Box | Discrete) -> Iterator[Rows]:
        rng = np.random.default_rng(1)
        for _ in range(run.rows // 1000):
            obs = rng.random((1001, *states.shape), states.dtype)
            action = (2 * rng.random((1000, *actions.shape))).astype(actions.dtype)
            small = {"action": action, "reward": rng.random(1000), "done": np.arange(1000) == 999}
            yield {"obs": obs[:-1], "next_obs": obs[1:], **small}

    for task, spaces in tasks.items():
        for size in [10 * run.rows, run.rows // 2]:
            costs = [
                resident_bytes(partial(new, size, *spaces, "cpu"), partial(blocks, *spaces))
                for new in [ReplayBuffer, buffers.ReplayBuffer]
            ]
            held = min(size, run.rows)
            yield [task, f"{size:,}", f"{held:,}", *(f"{cost / held:.0f}" for cost in costs)]


class Trainer:
    """A model that learns in turns with another, with random numbers of its own."""

    def __init__(self, model: Any) -> None:
        self.model, self.in_buffer = model, 0.0
        self.generators = np.random.get_state(), torch.get_rng_state()
        model.set_logger(Logger(None, []))
        buffer = model.replay_buffer
        buffer.add, buffer.sample = self.timed(buffer.add), self.timed(buffer.sample)

    def timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments, **options)
            self.in_buffer += time.perf_counter() - start
            return result

        return call

    def learn(self, steps: int) -> tuple[float, float]:
        """The seconds of a step, and the part of them that is the buffer's."""
        np.random.set_state(self.generators[0])
        torch.set_rng_state(self.generators[1])
        self.in_buffer = 0.0
        spent = seconds(partial(self.model.learn, steps, reset_num_timesteps=False))
        self.generators = np.random.get_state(), torch.get_rng_state()
        return spent / steps, self.in_buffer / steps


def pong() -> Any:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=1), 4)


def training(run: Run) -> Iterator[Line]:
    """Both models have SB3's default settings and one seed, and must end with the same weights."""
    tasks: dict[str, tuple[Callable[..., Any], Callable[[], Any], int]] = {
        "DQN on Pong": (partial(DQN, "CnnPolicy"), pong, 8),
        "SAC on HalfCheetah": (
            partial(SAC, "MlpPolicy"),
            partial(make_vec_env, "HalfCheetah-v5"),
            5,
        ),
        "DQN on CartPole": (partial(DQN, "MlpPolicy"), partial(make_vec_env, "CartPole-v1"), 80),
    }
    warm_up, rounds = (400, 10) if run.small else (5000, ROUNDS)
    settings = {"buffer_size": 100_000, "learning_starts": warm_up, "seed": 1, "device": "cpu"}
    for task, (algorithm, new_env, steps) in tasks.items():
        ours, theirs = (
            Trainer(algorithm(new_env(), replay_buffer_class=it, **settings))
            for it in [ReplayBuffer, None]
        )
        times: dict[Trainer, list[tuple[float, float]]] = {ours: [], theirs: []}
        for trainer in times:
            trainer.learn(warm_up + steps)
        for turn in range(rounds):
            for trainer in [ours, theirs] if turn % 2 else [theirs, ours]:
                times[trainer].append(trainer.learn(steps))
        weights = (it.model.policy.parameters_to_vector() for it in times)
        assert np.array_equal(*weights)
        ratios = [their[0] / our[0] for our, their in zip(*times.values(), strict=True)]
        low, middle, high = statistics.quantiles(ratios)
        (_, our_part), (their_step, their_part) = (np.median(it, 0) for it in times.values())
        speeds = [f"{1 / their_step:,.0f}", f"{middle:.3f}", f"{low:.2f} to {high:.2f}"]
        yield [task, *speeds, f"{our_part * 1e6:.0f}", f"{their_part * 1e6:.0f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    # MuJoCo would write its warnings to a file in the working directory.
    mujoco.set_mju_user_warning(lambda _: None)
    in_buffer = [f"µs a step in {whose} buffer" for whose in ["our", "SB3's"]]
    main(
        {
            memory: ["buffer", "resident MB", "bytes a step", "over ours"],
            vectors: ["shapes", "`buffer_size`", "steps held", "our bytes a step", "SB3's"],
            training: ["task", "SB3's steps a second", "ours over it", "quartiles", *in_buffer],
        }
    )
