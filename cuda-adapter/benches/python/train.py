"""Samples and trains beside NumPy and PyTorch: `train.py RECORDINGS [--small]`.

It needs PyTorch with a GPU. `--small` is a quick check that it runs, on the CPU if there is no GPU.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import batchwire
import numpy as np
import torch
from numpy.typing import NDArray

IS_SMALL = "--small" in sys.argv
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH, ROUNDS, CALLS = (4, 1, 1) if IS_SMALL else (256, 15, 20)
LAYOUTS = ["84x84", "4x84x84", "84x84x4"]

Rows = dict[str, NDArray[Any]]
Sampler = Callable[[], dict[str, Any]]


def transitions(path: Path, layout: str) -> Rows:
    """A stack is four frames that follow each other in the recording."""
    recorded = batchwire.load(path)
    frames, rows = recorded.pop("frame"), len(recorded["done"]) - 4
    stack = [frames[at : at + rows + 1] for at in range(4)]
    obs = stack[3] if layout == "84x84" else np.stack(stack, 1 if layout == "4x84x84" else -1)
    return {"obs": obs[:-1], "next_obs": obs[1:]} | {k: v[4:] for k, v in recorded.items()}


def wait() -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()


def seconds(contenders: list[Callable[[], object]], waits_for_each: bool) -> list[float]:
    """The median time of a call of each. They take turns, each after an untimed call."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for call, taken in zip(contenders, times, strict=True):
            call()
            wait()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
                if waits_for_each:
                    wait()
            wait()
            taken.append((time.perf_counter() - start) / CALLS)
    return [statistics.median(taken) for taken in times]


def dqn(sample: Sampler, layout: str) -> Callable[[], None]:
    """One update of the network of Mnih et al. (2015), with Adam."""
    nn = torch.nn
    network = nn.Sequential(
        *[nn.Conv2d(1 if layout == "84x84" else 4, 32, 8, 4), nn.ReLU()],
        *[nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU()],
        *[nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 18)],
    ).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)

    def values(obs: Any) -> Any:
        if layout != "4x84x84":
            obs = obs[:, None] if layout == "84x84" else obs.permute(0, 3, 1, 2)
        return network(obs / 255)

    def update() -> None:
        batch = sample()
        with torch.no_grad():
            target = batch["reward"] + 0.99 * ~batch["done"] * values(batch["next_obs"]).amax(1)
        chosen = values(batch["obs"]).gather(1, batch["action"][:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(chosen, target).backward()
        optimizer.step()

    return update


def measure(rows: Rows, layout: str) -> list[float]:
    """Our speed over each peer's, and the uncompressed rows' memory over the mirror's."""
    count, rng = len(rows["done"]), np.random.default_rng(1)
    buffer = batchwire.ReplayBuffer(4 << 30, seed=1)
    buffer.extend(rows)
    there = {name: torch.from_numpy(array).to(DEVICE) for name, array in rows.items()}
    batch, ids = buffer.sample(BATCH, device=DEVICE, return_ids=True)
    assert all(torch.equal(batch[name], there[name][ids]) for name in rows)

    def ours() -> Any:
        return buffer.sample(BATCH, device=DEVICE)

    def from_numpy() -> dict[str, Any]:
        ids = rng.integers(0, count, BATCH)
        return {name: torch.from_numpy(array[ids]).to(DEVICE) for name, array in rows.items()}

    def index_select() -> dict[str, Any]:
        ids = torch.randint(count, (BATCH,), device=DEVICE)
        return {name: tensor.index_select(0, ids) for name, tensor in there.items()}

    sampling = seconds([ours, from_numpy, index_select], waits_for_each=True)
    training = seconds([dqn(ours, layout), dqn(from_numpy, layout)], waits_for_each=False)
    memory = sum(array.nbytes for array in rows.values()) / (buffer.mirror_nbytes or buffer.nbytes)
    speeds = [peer / sampling[0] for peer in sampling[1:]]
    return [sampling[0] * 1e6, *speeds, memory, training[1] / training[0]]


def table(folder: Path) -> Iterator[list[str]]:
    yield ["", "sample, µs", "over NumPy", "over index_select", "memory saved", "DQN over NumPy"]
    yield ["---"] * 6
    results = []
    for path in sorted(folder.glob("*.bwire")):
        for layout in LAYOUTS:
            results.append(measure(transitions(path, layout), layout))
            yield [f"{path.stem} {layout}", *(f"{figure:.3g}" for figure in results[-1])]
    columns = zip(*results, strict=True)
    yield ["geometric mean", *(f"{statistics.geometric_mean(it):.3g}" for it in columns)]
    yield ["target, at least", "", "20", "0.5", "50", "1.5"]


if __name__ == "__main__":
    if DEVICE.type == "cpu" and not IS_SMALL:
        sys.exit("this PyTorch has no GPU")
    torch.set_num_threads(1)
    for cells in table(Path(sys.argv[1])):
        print("|", " | ".join(cells), "|", flush=True)
