"""Measures the dataset: `epochs.py RECORDINGS REFERENCE_DATA [TABLE [CASE...]]`.

Every file is in the page cache, and everything runs on one thread.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import batchwire
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from stores import Read, Rows, hdf5, memmaps, parquet

RECORDINGS, SENSORS = Path(sys.argv[1]), Path(sys.argv[2], "sensors")
GAMES = ["Pong", "Breakout", "MsPacman", "Seaquest", "Qbert", "Enduro"]
BATCH, ROUNDS = 256, 5
# Recordings are repeated, to several times the shuffle buffer.
PASSES, SMALL_PASSES, IMU_BYTES = 80, 30, 200_000_000
# The peers that compress take long to write and to read, so they get only some rows.
PEER_ROWS = 1024

Line = list[str]


def race(calls: Mapping[str, Callable[[], int]], rounds: int = ROUNDS) -> dict[str, float]:
    """The median rows per second of each call, interleaved. A call returns its row count."""

    def speed(call: Callable[[], int]) -> float:
        start = time.perf_counter()
        return call() / (time.perf_counter() - start)

    speeds = [{name: speed(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in speeds) for name in calls}


def write(path: Path, blocks: Iterable[Rows], **options: Any) -> Path:
    with batchwire.Writer(path, whole=True, **options) as writer:
        for block in blocks:
            writer.write(block)
    return path


def epoch(data: batchwire.Dataset) -> Callable[[], int]:
    """A whole shuffled epoch, which starts with nothing decoded."""
    return lambda: sum(len(next(iter(batch.values()))) for batch in data.batches(BATCH))


def at_random(read: Read, rows: int) -> Callable[[], int]:
    def run() -> int:
        order = np.random.default_rng().permutation(rows)
        batches = (read(order[start : start + BATCH]) for start in range(0, rows, BATCH))
        return sum(len(next(iter(batch.values()))) for batch in batches)

    return run


def transitions(game: str, passes: int = PASSES) -> Iterator[Rows]:
    """Each pass is XORed with another byte, so that no two share a frame."""
    stacks, rng = np.load(RECORDINGS / f"{game}-4x84x84.npy"), np.random.default_rng(0)
    for number in range(passes):
        own, rows = stacks ^ np.uint8(number), len(stacks) - 1
        block = {"obs": own[:-1], "next_obs": own[1:], "action": rng.integers(18, size=rows)}
        yield block | {"reward": np.zeros(rows, "f4"), "done": np.arange(rows) == rows - 1}


def assert_same(found: Rows, expected: Rows) -> None:
    assert all(np.array_equal(found[name], array) for name, array in expected.items())


def atari(game: str, folder: Path) -> Line:
    arrays, path = memmaps(folder, transitions(game)), write(folder / "ours", transitions(game))
    data, some = batchwire.Dataset(path), {name: it[:PEER_ROWS] for name, it in arrays.items()}
    peers = {codec: hdf5(folder / codec, some, codec) for codec in ["LZ4", "gzip"]}
    peers["Parquet"] = parquet(folder / "parquet", some)

    def index(ids: Any) -> Rows:
        return {name: array[ids] for name, array in arrays.items()}

    held, ids = batchwire.Dataset(path, in_memory=True), np.array([700, 3, 4])
    small_path = write(folder / "small", transitions(game, SMALL_PASSES), level="small")
    small = batchwire.Dataset(small_path)
    reads: list[Read] = [data.get, held.get, small.get, *peers.values()]
    for read in reads:
        assert_same(read(ids), index(ids))
    calls = {"memmap": at_random(index, len(data)), "ours": epoch(data), "held": epoch(held)}
    calls["small"] = epoch(small)
    speeds = race(calls | {name: at_random(read, PEER_ROWS) for name, read in peers.items()})
    row_bytes = sum(array.nbytes for array in arrays.values()) / len(data)
    over = [f"{speeds['ours'] / speeds[name]:.2f}" for name in ["memmap", *peers]]
    return [
        f"{row_bytes * len(data) / path.stat().st_size:.0f}",
        f"{speeds['ours']:,.0f}",
        *over,
        f"{speeds['held'] / speeds['memmap']:.2f}",
        f"{row_bytes * len(small) / small_path.stat().st_size:.0f}",
        f"{speeds['small'] / speeds['memmap']:.2f}",
    ]


def imu_blocks(name: str, size: int, rows: int) -> Iterator[Rows]:
    """About `size` bytes of a recording over and over, `rows` at a time."""
    once = np.load(SENSORS / f"{name}.npy")
    twice = np.concatenate([once] * (2 + rows // len(once)))
    for start in range(0, size // once[0].nbytes, rows):
        yield {"imu": twice[start % len(once) :][:rows]}


def windows(case: str, folder: Path) -> Line:
    name, stride = case.split()[0], int(case.split()[-1])
    array = memmaps(folder, imu_blocks(name, IMU_BYTES, 10_000))["imu"]
    path = write(folder / "ours", imu_blocks(name, IMU_BYTES, 10_000))
    data = batchwire.Dataset(path).windows(200, stride)
    view, steps = sliding_window_view(array, 200, 0).swapaxes(1, 2)[::stride], np.arange(200)
    reads: dict[str, Read] = {
        "view": lambda ids: {"imu": view[ids]},
        "rows": lambda ids: {"imu": array[ids[:, None] * stride + steps]},
    }
    for read in reads.values():
        assert_same(data[[5, len(data) - 1]], read(np.array([5, len(view) - 1])))
    calls = {"ours": epoch(data), "view": at_random(reads["view"], len(view))}
    speeds = race(calls | {"rows": at_random(reads["rows"], len(view) // 20)})
    over = [f"{speeds['ours'] / speeds[name]:.2f}" for name in reads]
    return [f"{array.nbytes / path.stat().st_size:.2f}", f"{speeds['ours']:,.0f}", *over]


def opening(case: str, folder: Path) -> Line:
    """A recording may be appended to itself, so one part is written until there is 1 GB."""
    name, rows = case.split()[0], int(case.split()[-1])
    blocks = transitions(name, 1) if name in GAMES else imu_blocks(name, 4_000_000, rows)
    with batchwire.Writer(folder / "part") as writer:
        for block in blocks:
            for start in range(0, len(next(iter(block.values()))), rows):
                writer.write({key: array[start : start + rows] for key, array in block.items()})
        for _ in range(33 if name in GAMES else 0):
            # More packets than a reader remembers, so that the next part is no repeat.
            writer.write({key: array[:1] for key, array in block.items()})
    part, path = (folder / "part").read_bytes(), folder / "whole"
    with path.open("wb") as file:
        while file.tell() < 10**9:
            file.write(part)

    def read_all(paths: list[Path]) -> int:
        batches = batchwire.Dataset(paths).batches(BATCH if name in GAMES else 65536, shuffle=False)
        return sum(len(next(iter(batch.values()))) for batch in batches)

    # Reading is timed on some of the parts, since frames decode to a hundred times their size.
    some = [folder / "part"] * 16
    speeds = race({"open": lambda: len(batchwire.Dataset(path)), "read": lambda: read_all(some)}, 3)
    data = batchwire.Dataset(path)
    size, seconds = path.stat().st_size / data.report.packets, len(data) / speeds["open"]
    return [f"{size:,.0f}", f"{seconds * 1000:.0f}", f"{speeds['read'] / speeds['open']:.4f}"]


# It prints the growth of its peak resident memory during opening, and then during an epoch.
MEASURE_MEMORY = """
import sys, batchwire
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
start, data = peak(), batchwire.Dataset(sys.argv[2:])
data = data.windows(200, 50) if sys.argv[1] == "windows" else data
opened = peak()
for batch in data.batches(256): pass
print(f"{opened - start:.1f} {peak() - opened:.1f}")
"""


def memory(case: str, folder: Path) -> Line:
    blocks = transitions(case, 20) if case in GAMES else imu_blocks(case, IMU_BYTES // 2, 10_000)
    path, kind = str(write(folder / "ours", blocks)), "rows" if case in GAMES else "windows"
    commands = ([sys.executable, "-c", MEASURE_MEMORY, kind, *[path] * count] for count in [1, 10])
    return [cell for it in commands for cell in subprocess.check_output(it, text=True).split()]


TABLES: dict[Callable[[str, Path], Line], tuple[list[str], list[str]]] = {
    atari: (
        GAMES,
        ["times smaller", "rows a second", "over memmap", "HDF5, LZ4", "HDF5, gzip", "Parquet"]
        + ["in memory, over memmap", "small: times smaller", "small, over memmap"],
    ),
    windows: (
        ["imu-walk stride 50", "imu-hand stride 50", "imu-walk stride 10", "imu-walk stride 200"],
        ["times smaller", "windows a second", "over a strided view", "over indexing rows"],
    ),
    opening: (
        ["Seaquest rows 256", "imu-walk rows 10000", "imu-walk rows 1000", "imu-walk rows 100"],
        ["bytes a packet", "ms to open", "over reading"],
    ),
    memory: (
        ["Pong", "imu-walk"],
        ["MiB to open", "in an epoch", "ten times: to open", "in an epoch"],
    ),
}

for measure, (cases, headings) in TABLES.items():
    if sys.argv[3:] and measure.__name__ != sys.argv[3]:
        continue
    print(f"### {measure.__name__}\n\n| case |", " | ".join(headings), "|")
    print("| --- " * (1 + len(headings)) + "|")
    for case in sys.argv[4:] or cases:
        if case.startswith("imu") and not (sys.argv[2] and SENSORS.is_dir()):
            print(f"| {case} | SKIPPED: set BATCHWIRE_REFERENCE_DATA to a folder with sensors |")
            continue
        with tempfile.TemporaryDirectory() as temporary:
            print(f"| {case} |", " | ".join(measure(case, Path(temporary))), "|", flush=True)
    print()
