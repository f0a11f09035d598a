"""Loading one shard's part of a checkpoint, which may have had another number of shards.

The old shards' streams are laid end to end, each as long as its part of its file. That line is cut
evenly among the new shards, and a stream goes where its middle is. Each new shard works this out
alone, and reads only the files that reach into its own stretch.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from batchwire._native import ReplayBuffer, extend_tagged, tags_of
from batchwire.ray._arguments import raw_bytes
from batchwire.ray._manifest import Manifest, ShardFile
from batchwire.ray._settings import Settings

#: About this many raw bytes are decoded at a time.
_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class Source:
    """The arguments of `load`."""

    directory: str
    manifest: Manifest
    evict: bool


def load_shard(source: Source, settings: Settings, shard: int) -> ReplayBuffer:
    saved, files = source.manifest.settings, source.manifest.files
    if (saved.shards, saved.max_rows) == (settings.shards, settings.max_rows):
        return load_file(source.directory, files[shard], settings.shard_bytes, source.evict)
    parts = []
    lengths = [file.bytes if file.rows else 0 for file in files]
    start, total = 0, sum(lengths)
    for file, length in zip(files, lengths, strict=True):
        first, last = (at * settings.shards // max(1, total) for at in (start, start + length - 1))
        if length and first <= shard <= last:
            old = load_file(source.directory, file)
            ids = np.arange(old.ids.start, old.ids.stop)
            places = start + (_middles(tags_of(old, ids)[0]) * (length - 1)).astype(np.int64)
            parts.append((old, ids[places * settings.shards // total == shard]))
        start += length
    new = ReplayBuffer(
        settings.shard_bytes, max_rows=settings.shard_rows(shard), alpha=settings.alpha
    )
    _copy([(old, ids) for old, ids in parts if len(ids)], new)
    if len(new) < new.ids.stop and not source.evict:
        raise ValueError(
            f"only {len(new)} of the {new.ids.stop} rows for shard {shard} fit in it: load with a "
            "larger max_bytes or max_rows, or set evict to keep the newest"
        )
    return new


def load_file(
    directory: str, file: ShardFile, max_bytes: int | None = None, evict: bool = False
) -> ReplayBuffer:
    path = Path(directory, file.name)
    if (size := path.stat().st_size) != file.bytes:
        raise ValueError(f"{path} has {size} bytes, and the manifest says {file.bytes}")
    try:
        return ReplayBuffer.load(path, max_bytes=max_bytes, evict=evict)
    except ValueError as error:
        raise type(error)(f"{path}: {error}") from None


def _middles(streams: NDArray[np.uint64]) -> NDArray[np.float64]:
    """For each row, where the middle of its stream is, from 0 to 1."""
    _, stream, rows = np.unique(streams, return_inverse=True, return_counts=True)
    middles: NDArray[np.float64] = (np.cumsum(rows) - rows / 2) / len(streams)
    return middles[stream]


def _copy(parts: list[tuple[ReplayBuffer, NDArray[np.int64]]], new: ReplayBuffer) -> None:
    """Takes a slice of each part in turn, so that the oldest rows of all are evicted first."""
    if not parts:
        return
    row_bytes = raw_bytes(parts[0][0].get(parts[0][1][:1]))
    rows = sum(len(ids) for _, ids in parts)
    rounds = max(min(rows, 256), rows * row_bytes // _CHUNK_BYTES)
    for at in range(rounds):
        for old, ids in parts:
            if len(chunk := ids[len(ids) * at // rounds : len(ids) * (at + 1) // rounds]):
                extend_tagged(new, old.get(chunk), *tags_of(old, chunk))
