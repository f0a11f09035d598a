"""A checkpoint's directory: a file for each shard, and the manifest that names them."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from batchwire._native import DamageError
from batchwire.ray._settings import Settings, finite_number, whole_number

NAME = "manifest"
VERSION = 1
_SHARD_FILE = re.compile(r"shard-[0-9]+-[0-9a-f]{16}\.bwire")


@dataclass(frozen=True)
class ShardFile:
    name: str
    bytes: int
    rows: int
    #: The rows that the shard had been given and had not lost, evicted ones included.
    kept: int
    #: For each recent writer: its number, its last serial, and that call's first local id.
    receipts: list[list[int]]


@dataclass(frozen=True)
class Manifest:
    #: A random name of the running buffer that saved it.
    buffer: str
    settings: Settings
    #: The highest scaled priority that any row had had.
    top: float
    files: list[ShardFile]


def file_name(shard: int, save: str) -> str:
    return f"shard-{shard}-{save}.bwire"


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A new file, which is on the disk once the block has ended."""
    with path.open("wb") as out:
        yield out
        out.flush()
        os.fsync(out.fileno())


def encode(manifest: Manifest) -> bytes:
    line = json.dumps({"sharded_replay_buffer": VERSION} | asdict(manifest)).encode()
    return b"%s\n%08x\n" % (line, zlib.crc32(line))


def read(directory: str) -> Manifest:
    path = Path(directory, NAME)
    lines = path.read_bytes().splitlines()
    if len(lines) != 2 or lines[1] != b"%08x" % zlib.crc32(lines[0]):
        raise DamageError(f"{path} fails its checksum: it is damaged, or is no manifest")
    try:
        found = json.loads(lines[0])
        if (version := found["sharded_replay_buffer"]) != VERSION:
            raise ValueError(f"its version is {version}, and this release reads only {VERSION}")
        settings = Settings(**{key: found["settings"][key] for key in Settings.__annotations__})
        files = [
            ShardFile(**{key: file[key] for key in ShardFile.__annotations__})
            for file in found["files"]
        ]
        if len(files) != settings.shards:
            raise ValueError(f"it names {len(files)} files for {settings.shards} shards")
        for file in files:
            if not _SHARD_FILE.fullmatch(file.name):
                raise ValueError(f"{file.name!r} is not the name of a shard's file")
            for name in ("bytes", "rows", "kept"):
                whole_number(name, getattr(file, name), 0)
            if any(list(map(type, receipt)) != [int] * 3 for receipt in file.receipts):
                raise ValueError("a receipt is not three integers")
        return Manifest(found["buffer"], settings, finite_number("top", found["top"]), files)
    except KeyError as error:
        raise ValueError(f"cannot load {path}: it has no {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def commit(directory: str, manifest: Manifest) -> None:
    """Makes `manifest` the directory's checkpoint in one step, and then removes older files."""
    folder = Path(directory)
    for file in manifest.files:
        if not (folder / file.name).is_file():
            raise FileNotFoundError(
                f"{folder / file.name} was written, and is not there: every node must see the same "
                "directory, and it takes one save at a time"
            )
    temporary = folder / f".{NAME}.tmp"
    with durable(temporary) as out:
        out.write(encode(manifest))
    _sync(folder)
    temporary.replace(folder / NAME)
    _sync(folder)
    current = {file.name for file in manifest.files}
    for path in folder.iterdir():
        if _SHARD_FILE.fullmatch(path.name) and path.name not in current:
            path.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    """Without this, a power cut could keep a later change to the directory and lose an earlier."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
