"""Times `batchwire pack` beside `lz4 -1` and `stats` beside NumPy, and measures their memory.

Usage: cli.py PROGRAM RECORDINGS [speed | stats | memory]
"""

import io
import math
import os
import statistics
import struct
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


def copies(recording: Path, size: int) -> tuple[str, tuple[int, ...], list[bytes]]:
    """The dtype, shape and data of about `size` bytes. No copy is near enough for LZ4 to see."""
    array = np.load(recording)
    count = -(-size // array.nbytes)
    return array.dtype.str, (count * len(array), *array.shape[1:]), [array.tobytes()] * count


def npy(
    dtype: str, shape: tuple[int, ...], data: list[bytes], fortran: bool = False
) -> Iterator[bytes]:
    header = io.BytesIO()
    facts = {"descr": dtype, "fortran_order": fortran, "shape": shape}
    np.lib.format.write_array_header_1_0(header, facts)  # type: ignore[no-untyped-call, unused-ignore]
    yield header.getvalue()
    yield from data


def save_payload(shape: tuple[int, ...], data: list[bytes], order: bytes, path: Path) -> None:
    """Saves bytes as RLlib packs them, with linked blocks, but without holding them."""
    dims = b"".join(struct.pack("<ci", b"J", dim) for dim in shape)
    before = b"\x80\x05cnumpy._core.numeric\n_frombuffer\n(\x96"
    before += struct.pack("<Q", math.prod(shape))
    dtype = b"cnumpy\ndtype\n\x8c\x02u1\x89\x88\x87R(K\x03\x8c\x01|NNNK\0K\0K\0tb"
    after = dtype + b"(" + dims + b"t\x8c\x01" + order + b"tR."
    pipeline = "lz4 -q -1 -B4 -BD --no-frame-crc | base64"
    with (
        path.open("wb") as file,
        subprocess.Popen(pipeline, shell=True, stdin=subprocess.PIPE, stdout=file) as child,
    ):
        assert child.stdin is not None
        child.stdin.writelines([before, *data, after])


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
            file.writelines(npy(*copies(recordings / f"{case}.npy", FILE_BYTES)))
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


def numpy_seconds(source: Path) -> float:
    """The figures that `stats` prints, per channel where it does so."""
    start = time.perf_counter()
    array = np.load(source, mmap_mode="r")
    axis = 0 if array[0].size <= 1024 else None
    if array.dtype.kind == "f":
        np.isnan(array).sum(axis)
    np.nansum(array, axis, dtype=np.float64 if array.dtype.kind == "f" else np.int64)
    np.fmin.reduce(array, axis)
    np.fmax.reduce(array, axis)
    return time.perf_counter() - start


def stats(program: str, recordings: Path, folder: Path) -> None:
    source, stream = folder / "in.npy", folder / "in.bwire"

    def our_seconds() -> float:
        start = time.perf_counter()
        subprocess.run([program, "stats", stream], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    rows = []
    for case in [CASES[0], *CASES[3:]]:
        with source.open("wb") as file:
            file.writelines(npy(*copies(recordings / f"{case}.npy", FILE_BYTES)))
        subprocess.run([program, "pack", source, "--force", "-o", stream], check=True)
        turns = [(our_seconds(), numpy_seconds(source)) for _ in range(TURNS)]
        ours, numpy = (statistics.median(times) for times in zip(*turns, strict=True))
        speeds = [f"{source.stat().st_size / taken / 1e6:.0f}" for taken in (ours, numpy)]
        rows.append([case, *speeds, f"{numpy / ours:.2f}"])
    table(["data", "stats, MB/s", "NumPy, MB/s", "stats over NumPy"], rows)


def peak_mib(command: Sequence[str | Path], folder: Path, feed: Iterable[bytes] = ()) -> float:
    # Through GNU time: a child of this process would start with this process's peak.
    timed = ["time", "--format=%M", f"--output={folder / 'peak'}", *command]
    with subprocess.Popen(timed, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        child.stdin.writelines(feed)
    if child.returncode != 0:
        sys.exit(f"{command} failed")
    return int((folder / "peak").read_text()) / 1024


def peaks_at(size: int, program: str, recordings: Path, folder: Path) -> dict[str, float]:
    stream, payload = folder / "large.bwire", folder / "large.b64"
    dtype, shape, data = copies(recordings / f"{CASES[0]}.npy", size)

    def pack(source: str | Path, feed: Iterable[bytes] = ()) -> float:
        return peak_mib([program, "pack", source, "--force", "-o", stream], folder, feed)

    def unpack(source: Path, form: str) -> float:
        return peak_mib([program, "unpack", source, "--format", form, "-o", "-"], folder)

    peaks = {}
    for case, dims in [("frames", shape), ("one row", (1, math.prod(shape)))]:
        peaks[f"{case}: pack, from a pipe"] = pack("-", npy(dtype, dims, data))
        for form in ["npy", "npz", "b64"]:
            peaks[f"{case}: unpack to .{form}"] = unpack(stream, form)
        for command in ["inspect", "stats"]:
            peaks[f"{case}: {command}"] = peak_mib([program, command, stream], folder)
    three_axes = (shape[3], shape[1] * shape[2], shape[0])
    peaks["four rows in Fortran order: pack"] = pack("-", npy(dtype, three_axes, data, True))
    save_payload(shape, data, b"C", payload)
    peaks["payload: pack"] = pack(payload)
    peaks["payload: unpack to .npy"] = unpack(payload, "npy")
    save_payload(shape[::-1], data, b"F", payload)
    peaks["payload in Fortran order: pack"] = pack(payload)
    return peaks


def memory(program: str, recordings: Path, folder: Path) -> None:
    first, second = (peaks_at(size, program, recordings, folder) for size in [10**9, 10**10])
    peaks = {name: (first[name], second[name]) for name in first}
    rows = [
        [name, f"{small:.1f}", f"{large:.1f}", "yes" if large < min(256, 1.1 * small) else "NO"]
        for name, (small, large) in peaks.items()
    ]
    table(["peak MiB", "1 GB array", "10 GB array", "within a tenth, and under 256"], rows)


def main() -> None:
    program, recordings, *chosen = sys.argv[1:]
    for part in [speed, stats, memory]:
        if not chosen or part.__name__ in chosen:
            with tempfile.TemporaryDirectory() as folder:
                part(program, Path(recordings), Path(folder))


if __name__ == "__main__":
    main()
