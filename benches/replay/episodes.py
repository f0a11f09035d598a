"""Records long runs of Atari transitions: `episodes.py FOLDER [GAME...]`.

Each game is played in several environments, each with a seed of its own and random actions. A
frame is kept once, and `stacks` says which frames make each `obs` and `next_obs`.
"""

import sys
from pathlib import Path
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing
from numpy.typing import NDArray
from transitions import ENVIRONMENTS, GAMES, STEPS

STACK = 4


def make(game: str) -> gymnasium.Env[Any, Any]:
    """The usual preprocessing: 4 frames a step, grey, 84x84."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    gymnasium.register_envs(ale_py)
    return AtariPreprocessing(gymnasium.make(f"ALE/{game}-v5", frameskip=1))


def record(game: str, path: Path) -> None:
    frames: list[NDArray[np.uint8]] = []
    stacks, actions, rewards, ends = [], [], [], []
    env = make(game)
    for seed in range(ENVIRONMENTS):
        env.action_space.seed(seed)
        stack: list[int] = []
        for step in range(STEPS):
            if not stack:
                frames.append(env.reset(seed=None if step else seed)[0])
                # As gymnasium's FrameStackObservation starts an episode.
                stack = [len(frames) - 1] * STACK
            action = env.action_space.sample()
            frame, reward, terminated, truncated, _ = env.step(action)
            frames.append(frame)
            after = [*stack[1:], len(frames) - 1]
            done = terminated or truncated or step == STEPS - 1
            stacks.append([stack, after])
            actions.append(action)
            rewards.append(reward)
            ends.append(done)
            stack = [] if done else after
    env.close()
    np.savez_compressed(
        path,
        frames=np.stack(frames),
        stacks=np.array(stacks, np.int32),
        action=np.array(actions, np.int64),
        reward=np.array(rewards, np.float32),
        done=np.array(ends, np.bool_),
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or GAMES:
        record(name, Path(sys.argv[1]) / f"{name}.npz")
