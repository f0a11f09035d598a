"""Records the benchmarks' data as .npy files: `record.py FOLDER`.

Actions are random, from a fixed seed, so every machine records the same rows.
"""

import sys
from pathlib import Path
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from numpy.typing import NDArray

GAMES = ["Pong", "Breakout", "MsPacman", "Seaquest"]
# Never used for tuning: they show whether the codec's choices carry over to other games.
OTHER_GAMES = [
    *["SpaceInvaders", "Qbert", "Enduro", "BeamRider"],
    *["Amidar", "Centipede", "Gopher", "Jamesbond", "Phoenix", "UpNDown"],
]
SIMULATORS = ["HalfCheetah", "Humanoid"]
ROWS = 512
# Skips the opening of a game, in which little moves.
WARM_UP = 200
SEED = 1


def play(env: gymnasium.Env[Any, Any], rows: int) -> NDArray[Any]:
    """The observations of `rows` consecutive steps, across episode ends."""
    env.action_space.seed(SEED)
    observation, _ = env.reset(seed=SEED)
    observations = []
    for _ in range(WARM_UP + rows):
        observations.append(np.array(observation))
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            observation, _ = env.reset()
    env.close()
    return np.stack(observations[WARM_UP:])


def record_game(game: str, folder: Path) -> None:
    """The usual preprocessing (4 frames a step, grey, 84x84) in three layouts, and raw frames."""
    name = f"ALE/{game}-v5"
    grey = AtariPreprocessing(gymnasium.make(name, frameskip=1))
    stacks = play(FrameStackObservation(grey, 4), ROWS)
    np.save(folder / f"{game}-84x84.npy", np.ascontiguousarray(stacks[:, -1]))
    np.save(folder / f"{game}-4x84x84.npy", stacks)
    np.save(folder / f"{game}-84x84x4.npy", np.ascontiguousarray(stacks.transpose(0, 2, 3, 1)))
    np.save(folder / f"{game}-210x160x3.npy", play(gymnasium.make(name), ROWS))


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    gymnasium.register_envs(ale_py)
    for game in GAMES + OTHER_GAMES:
        record_game(game, folder)
    for simulator in SIMULATORS:
        observations = play(gymnasium.make(f"{simulator}-v5"), 8 * ROWS)
        np.save(folder / f"{simulator}.npy", observations.astype(np.float32))


if __name__ == "__main__":
    main()
