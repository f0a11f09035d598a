"""Times `batchwire pack` beside `lz4 -1`, and measures the program's memory.

Usage: cli.py PROGRAM RECORDINGS [speed | memory]
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

TURNS = 5
FILE_BYTES = 200 * 10**6
CASES = [
    "Pong-84x84x4",
    "MsPacman-4x84x84",
    "Enduro-84x84",
    "Seaquest-210x160x3",
    "Humanoid",
    "HalfCheetah",
]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [headings, ["---"] * len(headings), *rows]:
        print("|", " | ".join(row), "|")
    print()


def repeated(recording: Path, size: int) -> Iterator[bytes]:
    """An .npy file of about `size` bytes. Each copy is too far back for either codec to see."""
    array = np.load(recording)
    copies = -(-size // array.nbytes)
    header, data = io.BytesIO(), array.tobytes()
    shape = (copies * len(array), *array.shape[1:])
    facts = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, facts)  # type: ignore[no-untyped-call, unused-ignore]
    yield header.getvalue()
    yield from [data] * copies


def seconds(command: Sequence[str | Path], output: Path, then_sync: bool) -> float:
    output.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    subprocess.run([*command, output], check=True)
    if then_sync:
        with output.open("rb") as file:
            os.fsync(file.fileno())
    return time.perf_counter() - start


def speed(program: str, recordings: Path, folder: Path) -> None:
    source, ours, theirs = folder / "in.npy", folder / "out.bwire", folder / "out.lz4"
    rows = []
    for case in CASES:
        with source.open("wb") as file:
            file.writelines(repeated(recordings / f"{case}.npy", FILE_BYTES))
        turns = [
            (
                seconds([program, "pack", source, "-o"], ours, then_sync=False),
                seconds(["lz4", "-1", "-q", source], theirs, then_sync=False),
                seconds(["lz4", "-1", "-q", source], theirs, then_sync=True),
            )
            for _ in range(TURNS)
        ]
        pack, lz4, synced = (statistics.median(times) for times in zip(*turns, strict=True))
        size = source.stat().st_size
        figures = [f"{size / taken / 1e6:.0f}" for taken in (pack, lz4, synced)]
        ratios = [f"{size / output.stat().st_size:.2f}" for output in (ours, theirs)]
        rows.append([case, *figures, f"{lz4 / pack:.2f}", "yes" if pack <= lz4 else "NO", *ratios])
    speeds = ["pack, MB/s", "lz4 -1, MB/s", "lz4 -1 and fsync, MB/s", "pack over lz4 -1", "met"]
    table(["data", *speeds, "our ratio", "lz4's ratio"], rows)


def peak_mib(command: Sequence[str | Path], folder: Path, feed: Iterable[bytes] = ()) -> float:
    # Through GNU time: a child of this process would start with this process's peak.
    timed = ["time", "--format=%M", f"--output={folder / 'peak'}", *command]
    with subprocess.Popen(timed, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        child.stdin.writelines(feed)
    if child.returncode != 0:
        sys.exit(f"{command} failed")
    return int((folder / "peak").read_text()) / 1024


def memory(program: str, recordings: Path, folder: Path) -> None:
    stream = folder / "large.bwire"
    commands: dict[str, list[str | Path]] = {
        "pack, from a pipe": ["pack", "-", "--force", "-o", stream],
        "unpack to .npy": ["unpack", stream, "--format", "npy", "-o", "-"],
        "unpack to .npz": ["unpack", stream, "--format", "npz", "-o", "-"],
        "inspect": ["inspect", stream],
        "stats": ["stats", stream],
    }
    peaks: dict[str, list[float]] = {name: [] for name in commands}
    for size in [10**9, 10**10]:
        for name, command in commands.items():
            feed = repeated(recordings / f"{CASES[0]}.npy", size) if command[0] == "pack" else ()
            peaks[name].append(peak_mib([program, *command], folder, feed))
    rows = [
        [name, f"{small:.1f}", f"{large:.1f}", "yes" if large < min(256, 1.1 * small) else "NO"]
        for name, (small, large) in peaks.items()
    ]
    table(["peak MiB", "1 GB array", "10 GB array", "within a tenth, and under 256"], rows)


def main() -> None:
    program, recordings, *chosen = sys.argv[1:]
    for part in [speed, memory]:
        if not chosen or part.__name__ in chosen:
            with tempfile.TemporaryDirectory() as folder:
                part(program, Path(recordings), Path(folder))


if __name__ == "__main__":
    main()
