"""Measures the replay buffer beside its peers.

Usage: measure.py RECORDINGS [memory | sampling | adding | scale] [GAME...]
"""

import ctypes
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import batchwire
import numpy as np
from contenders import Arrays, Buffer, Cpprb, RowLz4, ours
from episodes import GAMES, STACK, make
from transitions import CASES, FIRST, LAST, ROWS, Recording

SAMPLE = 256
ROUNDS = 15
LIVE_STEPS = 3000
PASSES = 10

Line = list[str]


def resident() -> int:
    """The anonymous memory of this process, once the allocator has given back what it can."""
    ctypes.CDLL(None).malloc_trim(0)
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def seconds(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def race(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median seconds of each call, taken in turns. Each turn starts with an untimed call."""

    def turn(call: Callable[[], object]) -> float:
        call()
        return seconds(call, 3)

    rounds = [{name: turn(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def check(buffer: batchwire.ReplayBuffer, recording: Recording, case: str) -> None:
    """Stops unless the latest pass of the recording is held, and a sample of it is exact."""
    numbers = np.random.default_rng(1).integers(ROWS, size=SAMPLE)
    found = buffer.get(numbers + len(buffer) - ROWS)
    assert buffer.ids.start == 0
    assert all((found[name] == rows).all() for name, rows in recording.rows(numbers, case).items())


def bytes_per_row(new: Callable[[], Buffer], recording: Recording, case: str) -> str:
    """What a buffer adds to the resident memory of a process of its own."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        before, buffer = resident(), new()
        for block in recording.blocks(case):
            buffer.extend(block)
        del block
        cost = f"{(resident() - before) / ROWS:,.0f}"
        if isinstance(buffer, batchwire.ReplayBuffer):
            check(buffer, recording, case)
            cost += f" ({buffer.nbytes / ROWS:.0f})"
        sender.send(cost)

    child = context.Process(target=work)
    child.start()
    sender.close()
    cost: str = receiver.recv()
    child.join()
    return cost


def memory(_: str, recording: Recording) -> Iterator[Line]:
    entries: list[tuple[Callable[[], Buffer], str]] = [(ours, case) for case in CASES]
    entries += [(Arrays, FIRST), (Cpprb, LAST), (RowLz4, FIRST)]
    yield [bytes_per_row(new, recording, case) for new, case in entries]


def sampling(_: str, recording: Recording) -> Iterator[Line]:
    for case in CASES:
        buffer, arrays = ours(), Arrays()
        buffers: dict[str, Buffer] = {"ours": buffer, "NumPy": arrays}
        buffers |= {"LZ4": RowLz4()} if case == FIRST else {}
        buffers |= {"cpprb": Cpprb()} if case == LAST else {}
        for block in recording.blocks(case):
            for each in buffers.values():
                each.extend(block)
        check(buffer, recording, case)
        out = buffer.sample(SAMPLE)
        calls = {name: partial(each.sample, SAMPLE) for name, each in buffers.items()}
        calls["by priority"] = partial(buffer.sample_prioritized, SAMPLE)
        calls["ours, out"] = partial(buffer.sample, SAMPLE, out=out)
        times = race({**calls, "NumPy, out": partial(arrays.sample_into, out)})
        speeds = {name: f"{times['NumPy'] / spent:.2f}" for name, spent in times.items()}
        speeds["out"] = f"{times['NumPy, out'] / times['ours, out']:.2f}"
        columns = ["ours", "by priority", "out", "cpprb", "LZ4"]
        yield [case, f"{times['NumPy'] * 1e3:.2f}", *(speeds.get(name, "") for name in columns)]


def adding(game: str, recording: Recording) -> Iterator[Line]:
    """Adds follow the steps of a live emulator, which leaves the caches as a trainer finds them."""
    env, line = make(game), []
    for case, axis in [(FIRST, 0), (LAST, -1)]:
        buffer, stepping, spent = ours(), 0.0, 0.0
        for block in recording.blocks(case, ROWS // 5):
            buffer.extend(block)
        env.action_space.seed(100)
        stack = [env.reset(seed=100)[0]] * STACK
        for _ in range(LIVE_STEPS):
            action, start = env.action_space.sample(), time.perf_counter()
            frame, reward, done, _, _ = env.step(action)
            stepping += time.perf_counter() - start
            after = [*stack[1:], frame]
            stacks = {"obs": np.stack(stack, axis), "next_obs": np.stack(after, axis)}
            row = {**stacks, "action": action, "reward": np.float32(reward), "done": done}
            spent += seconds(partial(buffer.add, row))
            stack = [env.reset()[0]] * STACK if done else after
        line += [f"{total / LIVE_STEPS * 1e6:.0f}" for total in [stepping, spent]]
        line.append(f"{stepping / spent:.1f}")
    yield line


def scale(_: str, recording: Recording) -> Iterator[Line]:
    """The large buffer gets the recording ten times, each time XORed with another byte."""
    buffers, costs = {"small": ours(), "large": ours()}, []
    for buffer, passes in zip(buffers.values(), [1, PASSES], strict=True):
        before = resident()
        for number in range(passes):
            # No pixel is then what it was in any earlier pass, so passes can share nothing.
            recording.frames ^= number ^ max(number - 1, 0)
            for block in recording.blocks(FIRST):
                buffer.extend(block)
        del block
        costs.append(f"{(resident() - before) / len(buffer):.0f}")
        check(buffer, recording, FIRST)
    out = buffers["small"].sample(SAMPLE)
    times = race({name: partial(each.sample, SAMPLE, out=out) for name, each in buffers.items()})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "small.bwire"
        saving = seconds(partial(buffers["small"].save, path))
        loading = seconds(partial(batchwire.ReplayBuffer.load, path))
        file = [f"{path.stat().st_size / ROWS:,.0f}", f"{saving:.1f}", f"{loading:.1f}"]
    yield [*costs, f"{times['large'] / times['small']:.2f}", *file]


TABLES = {
    memory: [*CASES, "NumPy", "cpprb", "each row LZ4"],
    sampling: ["case", "NumPy, ms", "ours", "by priority", "`out=`", "cpprb", "each row LZ4"],
    adding: [
        f"{case}: {what}" for case in [FIRST, LAST] for what in ["step, µs", "add, µs", "ratio"]
    ],
    scale: [
        *(f"bytes a row, {rows:,}" for rows in [ROWS, PASSES * ROWS]),
        "time to sample, large over small",
        *(f"100,000 saved: {what}" for what in ["bytes a row", "save, s", "load, s"]),
    ],
}


def main() -> None:
    folder, chosen = Path(sys.argv[1]), sys.argv[2:]
    for measure, headings in TABLES.items():
        if chosen and measure.__name__ != chosen[0]:
            continue
        print(f"### {measure.__name__}\n")
        print("| game |", " | ".join(headings), "|\n|" + " --- |" * (1 + len(headings)))
        for game in chosen[1:] or GAMES:
            for line in measure(game, Recording(folder, game)):
                print("|", " | ".join([game, *line]), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
