"""Measures the replay buffer beside its peers.

Usage: measure.py RECORDINGS [TABLE] [GAME...]
"""

import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import batchwire
import numpy as np
from contenders import Arrays, Buffer, Cpprb, RowLz4, ours
from episodes import STACK, make
from resident import in_own_process, resident
from timing import Line, Measure, print_tables, race, seconds
from transitions import CASES, ENVIRONMENTS, FIRST, GAMES, INTERLEAVED, LAST, ROWS, Recording

SAMPLE = 256
LIVE_STEPS = 3000
PASSES = 10
MANY = [1024, 4096]
# The steps of each environment that come before its steady state.
WARM_UP = 8


def check(buffer: batchwire.ReplayBuffer, recording: Recording, case: str) -> None:
    """Stops unless the latest pass of the recording is held, and a sample of it is exact."""
    numbers = np.random.default_rng(1).integers(ROWS, size=SAMPLE)
    found = buffer.get(numbers + len(buffer) - ROWS)
    assert buffer.ids.start == 0
    assert all((found[name] == rows).all() for name, rows in recording.rows(numbers, case).items())


def bytes_per_row(new: Callable[[], Buffer], recording: Recording, case: str) -> str:
    """What a buffer adds to the resident memory of a process of its own."""

    def work() -> str:
        before, buffer = resident(), new()
        for block in recording.blocks(case):
            buffer.extend(block)
        del block
        cost = f"{(resident() - before) / ROWS:,.0f}"
        if isinstance(buffer, batchwire.ReplayBuffer):
            check(buffer, recording, case)
            cost += f" ({buffer.nbytes / ROWS:.0f})"
        return cost

    return in_own_process(work)


def memory(_: str, recording: Recording) -> Iterator[Line]:
    entries: list[tuple[Callable[[], Buffer], str]] = [(ours, case) for case in CASES]
    entries += [(Arrays, FIRST), (Cpprb, LAST), (RowLz4, FIRST)]
    yield [bytes_per_row(new, recording, case) for new, case in entries]


def steady_cost(recording: Recording, environments: int, with_streams: bool) -> float:
    """The bytes that a row adds. Each environment plays its own part of the recording."""
    buffer, steps = batchwire.ReplayBuffer(8 << 30, seed=1), ROWS // environments
    starts, block = np.arange(environments) * steps, max(1, 256 // environments)
    rows, nbytes = 0, 0
    for step in range(0, steps, block):
        if step >= WARM_UP and not rows:
            rows, nbytes = len(buffer), buffer.nbytes
        numbers = (np.arange(step, min(step + block, steps))[:, None] + starts).ravel()
        new = recording.rows(numbers, FIRST)
        streams, ends = (numbers // steps, new["done"]) if with_streams else (None, None)
        ids = buffer.extend(new, streams=streams, ends=ends)
    assert (
        buffer.ids.start == 0 and (buffer.get(ids[-SAMPLE:])["obs"] == new["obs"][-SAMPLE:]).all()
    )
    return (buffer.nbytes - nbytes) / (len(buffer) - rows)


def environments(game: str, recording: Recording) -> Iterator[Line]:
    """The first game is measured again with noise for its frames."""
    for frames in ["its own", "noise"] if game == GAMES[0] else ["its own"]:
        if frames == "noise":
            noise = np.random.default_rng(1).bytes(recording.frames.size)
            recording.frames = np.frombuffer(noise, np.uint8).reshape(recording.frames.shape)
        one = steady_cost(recording, 1, with_streams=False)
        costs = [[steady_cost(recording, count, it) for count in MANY] for it in [False, True]]
        added = f"{max(np.subtract(costs[1], costs[0])):.1f}"
        yield [frames, f"{one:,.0f}", *(f"{cost / one:.2f}" for cost in np.ravel(costs)), added]


def flat(_: str, recording: Recording) -> Iterator[Line]:
    """The size of a row with flattened stacks, relative to one whose stacks keep their shape."""
    line = []
    for case in [FIRST, LAST]:
        shaped, flattened = ours(), ours()
        for block in recording.blocks(case, ROWS // 5):
            shaped.extend(block)
            flattened.extend({name: it.reshape(len(it), -1) for name, it in block.items()})
        line.append(f"{flattened.nbytes / shaped.nbytes:.2f}")
    yield line


def transitions(_: str, recording: Recording) -> Iterator[Line]:
    """The time to sample transitions, relative to sampling rows from the same buffer."""
    for case in CASES:
        buffer = ours()
        for block in recording.blocks(case):
            ids = len(buffer) + np.arange(len(block["done"]))
            streams = ids % ENVIRONMENTS if case == INTERLEAVED else 0
            buffer.extend(block, streams=streams, ends=block["done"])
        sample = partial(buffer.sample_transitions, SAMPLE, from_last=["next_obs", "done"])
        calls = {str(steps): partial(sample, n_step=steps) for steps in [3, 10]}
        times = race({"rows": partial(buffer.sample, SAMPLE), **calls})
        yield [
            case,
            f"{times['rows'] * 1e3:.2f}",
            *(f"{times[it] / times['rows']:.2f}" for it in calls),
        ]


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
                buffer.extend(block, ends=block["done"])
        del block
        costs.append(f"{(resident() - before) / len(buffer):.0f}")
        check(buffer, recording, FIRST)
    out = buffers["small"].sample(SAMPLE)
    times = race({name: partial(each.sample, SAMPLE, out=out) for name, each in buffers.items()})
    slices = race({name: partial(it.sample_sequences, 16, 80) for name, it in buffers.items()})
    pickled = f"{len(pickle.dumps(buffers['small'])) / buffers['small'].nbytes:.2f}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "small.bwire"
        saving = seconds(partial(buffers["small"].save, path))
        loading = seconds(partial(batchwire.ReplayBuffer.load, path))
        file = [f"{path.stat().st_size / ROWS:,.0f}", f"{saving:.1f}", f"{loading:.1f}"]
    yield [*costs, *(f"{it['large'] / it['small']:.2f}" for it in [times, slices]), *file, pickled]


TABLES: dict[Measure, list[str]] = {
    memory: [*CASES, "NumPy", "cpprb", "each row LZ4"],
    environments: [
        "frames",
        "bytes a row, 1",
        *(f"{count:,}{how}" for how in ["", " with streams"] for count in MANY),
        "bytes that streams add",
    ],
    flat: [FIRST, LAST],
    transitions: ["case", "`sample`, ms", "3 steps", "10 steps"],
    sampling: ["case", "NumPy, ms", "ours", "by priority", "`out=`", "cpprb", "each row LZ4"],
    adding: [
        f"{case}: {what}" for case in [FIRST, LAST] for what in ["step, µs", "add, µs", "ratio"]
    ],
    scale: [
        *(f"bytes a row, {rows:,}" for rows in [ROWS, PASSES * ROWS]),
        *(f"{what}, large over small" for what in ["`sample`", "`sample_sequences`"]),
        *(f"100,000 saved: {what}" for what in ["bytes a row", "save, s", "load, s"]),
        "pickle over `nbytes`",
    ],
}


if __name__ == "__main__":
    print_tables(TABLES)
