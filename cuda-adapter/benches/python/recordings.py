"""Records Atari games as `.bwire` files, a frame a row: `recordings.py FOLDER [--made-up]`.

Actions are random, from a fixed seed. `--made-up` writes one short file that needs no emulator, to
check that the benchmarks run.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import batchwire
import numpy as np
from numpy.typing import NDArray

GAMES = ["Pong", "Breakout", "MsPacman", "Seaquest"]
STEPS = 25_000

Step = tuple[NDArray[np.uint8], int, float, bool]


def play(game: str) -> Iterator[Step]:
    """The usual preprocessing: 4 frames a step, grey, 84x84."""
    import ale_py
    import gymnasium

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    gymnasium.register_envs(ale_py)
    env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(f"ALE/{game}-v5", frameskip=1))
    env.action_space.seed(1)
    env.reset(seed=1)
    while True:
        action = env.action_space.sample()
        frame, reward, terminated, truncated, _ = env.step(action)
        yield frame, action, reward, terminated or truncated
        if terminated or truncated:
            env.reset()


def made_up() -> Iterator[Step]:
    for step in range(80):
        frame = np.zeros((84, 84), np.uint8)
        frame[step : step + 4, 40:44] = 200
        yield frame, step % 4, 0.0, False


def write(steps: Iterator[Step], path: Path) -> None:
    dtypes: dict[str, Any] = {"frame": "u1", "action": "i8", "reward": "f4", "done": bool}
    columns = zip(dtypes.items(), zip(*steps, strict=True), strict=True)
    with batchwire.Writer(path) as writer:
        writer.write({name: np.array(values, dtype) for (name, dtype), values in columns})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    if "--made-up" in sys.argv:
        write(made_up(), folder / "made-up.bwire")
    else:
        for name in GAMES:
            write(islice(play(name), STEPS), folder / f"{name}.bwire")
