"""A saved storage: a ZIP file, so each member has a checksum. `docs/stored.md` specifies it."""

import json
import zipfile
from dataclasses import dataclass
from typing import IO, Any

import torch

from batchwire._native import DamageError
from batchwire.torchrl import _layout
from batchwire.torchrl._columns import Columns, Group
from batchwire.torchrl._slots import CHUNK_BYTES

_VERSION = 1
_INDEX = "storage.json"


@dataclass(frozen=True)
class Saved:
    #: The slots along each dimension. Before the first write it is only `(max_size,)`.
    shape: tuple[int, ...]
    length: int
    last_cursor: int | None
    root: _layout.Node | None
    columns: Columns


def save(saved: Saved, file: IO[bytes]) -> None:
    root, columns = saved.root, saved.columns
    numbers = {leaf: n for n, leaf in enumerate(root.leaves)} if root else {}
    with columns.reading(columns.numbers), zipfile.ZipFile(file, "w") as archive:
        index = {
            "version": _VERSION,
            "shape": saved.shape,
            "length": saved.length,
            "last_cursor": saved.last_cursor,
            "capacity": len(columns.numbers),
            "extent": columns.extent,
            "row": root and _layout.to_json(root),
            "plain": [numbers[leaf] for leaf in columns.plain],
            "compressed": [[numbers[leaf] for leaf in group.fields] for group in columns.groups],
        }
        archive.writestr(_INDEX, json.dumps(index))
        for leaf, column in columns.plain.items():
            with archive.open(f"plain/{numbers[leaf]}", "w", force_zip64=True) as member:
                for chunk in _chunks(column[: columns.extent]):
                    member.write(chunk.cpu().numpy())
        for number, group in enumerate(columns.groups):
            with archive.open(f"compressed/{number}.bwire", "w", force_zip64=True) as member:
                group.slots.save(member)


def load(file: IO[bytes], device: torch.device) -> Saved:
    try:
        with zipfile.ZipFile(file) as archive:
            return _load(archive, device)
    except (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError) as error:
        raise DamageError(f"the saved storage is damaged: {error}") from error


def _load(archive: zipfile.ZipFile, device: torch.device) -> Saved:
    index = json.loads(archive.read(_INDEX))
    if (version := index["version"]) != _VERSION:
        raise ValueError(f"the saved storage has version {version}, which needs a later release")
    root = index["row"] and _layout.from_json(index["row"])
    leaves = root.leaves if root else ()
    columns = Columns(index["capacity"], device)
    columns.extent = index["extent"]
    for number in index["plain"]:
        columns.add_plain(leaves[number])
        with archive.open(f"plain/{number}") as member:
            for chunk in _chunks(columns.plain[leaves[number]][: columns.extent]):
                chunk.copy_(torch.frombuffer(bytearray(member.read(len(chunk))), dtype=torch.uint8))
    for number, members in enumerate(index["compressed"]):
        with archive.open(f"compressed/{number}.bwire") as member:
            columns.groups.append(Group([leaves[it] for it in members], index["capacity"], member))
    return Saved(tuple(index["shape"]), index["length"], index["last_cursor"], root, columns)


def _chunks(rows: Any) -> Any:
    return rows.view(-1).view(torch.uint8).split(CHUNK_BYTES) if rows.numel() else ()
