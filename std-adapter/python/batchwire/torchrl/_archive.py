"""A saved storage: a ZIP file, so each member has a checksum. `docs/stored.md` specifies it."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

import torch

from batchwire._native import DamageError
from batchwire.torchrl import _layout
from batchwire.torchrl._columns import Columns, Group
from batchwire.torchrl._slots import CHUNK_BYTES

_VERSION = 1
_INDEX = "storage.json"
_ENCRYPTED = 1
# What `zipfile` raises for damage, and what an index of another form leads to.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_OTHER_FORM = (ArithmeticError, AttributeError, LookupError, TypeError)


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
            _check_directory(archive)
            return _load(archive, device)
    except (*_DAMAGE, *_OTHER_FORM) as error:
        raise DamageError(f"the saved storage is damaged: {error}") from error


def _check_directory(archive: zipfile.ZipFile) -> None:
    """It has no checksum, and `zipfile` reports these faults as errors of other kinds."""
    for member in archive.infolist():
        is_usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_usual or member.flag_bits & _ENCRYPTED or member.header_offset < 0:
            raise zipfile.BadZipFile(f"the entry of {member.filename!r} is invalid")


def _load(archive: zipfile.ZipFile, device: torch.device) -> Saved:
    index = json.loads(archive.read(_INDEX))
    if (version := index["version"]) != _VERSION:
        raise ValueError(f"the saved storage has version {version}, which needs a later release")
    root = index["row"] and _layout.from_json(index["row"])
    leaves = root.leaves if root else ()
    counts = [index["length"], index["extent"], index["capacity"], *index["shape"]]
    counts += [dim for leaf in leaves for dim in leaf.shape]
    if not index["shape"] or not all(type(it) is int and it >= 0 for it in counts):
        raise TypeError("its index has an invalid count")
    if not isinstance(index["last_cursor"], int | None):
        raise TypeError("its index has an invalid cursor")
    columns = Columns(index["capacity"], device)
    columns.extent = index["extent"]
    for number in index["plain"]:
        columns.add_plain(leaves[number])
        rows = columns.plain[leaves[number]][: columns.extent]
        # A member's checksum is compared only if it is read to its end.
        if archive.getinfo(f"plain/{number}").file_size != rows.nbytes:
            raise zipfile.BadZipFile(f"plain/{number} does not have {rows.nbytes} bytes")
        with archive.open(f"plain/{number}") as member:
            for chunk in _chunks(rows):
                chunk.copy_(torch.frombuffer(bytearray(member.read(len(chunk))), dtype=torch.uint8))
    for number, members in enumerate(index["compressed"]):
        with archive.open(f"compressed/{number}.bwire") as member:
            columns.groups.append(Group([leaves[it] for it in members], index["capacity"], member))
    return Saved(tuple(index["shape"]), index["length"], index["last_cursor"], root, columns)


def _chunks(rows: Any) -> Any:
    return rows.view(-1).view(torch.uint8).split(CHUNK_BYTES) if rows.numel() else ()
