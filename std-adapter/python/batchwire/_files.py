"""Paths and file objects, as the plain functions that the compiled reader and writer call."""

import errno
import io
import os
import stat
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Path: TypeAlias = str | os.PathLike[str]
# Returns up to `size` bytes from `offset` on. That is where its last result ended; or, if an
# exception lost that result, where it began.
Read: TypeAlias = Callable[[int, int], bytes]


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


def check_is_file(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode")
    if not hasattr(file, method):
        advice = ": wrap it in io.BytesIO" if isinstance(file, bytes | bytearray) else ""
        raise TypeError(f"expected a path or a file object, not {type(file).__name__}{advice}")


def read_own(file: io.FileIO) -> tuple[Read, int | None]:
    """For a file that we opened. A forked child then has a position of its own in it.

    If it can be read at any offset, its size comes too.
    """
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        return read_some(file), None

    def read(offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):
            return os.pread(file.fileno(), size, offset)
        # Windows lacks it, but has no fork either.
        file.seek(offset)
        return file.read(size)

    return read, status.st_size


def read_to_memory(read: Read) -> tuple[Read, int]:
    """All that `read` has, to be read at any offset, and its size."""
    held = bytearray()
    while piece := read(len(held), 1 << 20):
        held += piece
    return lambda offset, size: bytes(held[offset : offset + size]), len(held)


def read_some(file: Any) -> Read:
    """Returns what has arrived without waiting for more, and no bytes only at the end."""
    # pyserial's ports wait for all that is asked for, and return nothing when they time out.
    is_port = hasattr(type(file), "in_waiting")
    is_buffered = isinstance(file, io.BufferedReader | io.BufferedRWPair)
    can_seek = _can_seek(file)
    # The latest piece, and the file's position before it, under its offset in the stream.
    pieces: dict[int, bytes | None] = {}
    starts: dict[int, int] = {}

    def fetch(read: Callable[[int], bytes | None], offset: int, size: int) -> None:
        if can_seek and offset not in starts:
            starts.clear()
            starts[offset] = file.tell()
        elif can_seek and file.tell() != starts[offset]:
            # The file's own Python code raised after it had taken bytes.
            file.seek(starts[offset])
        pieces.clear()
        # This is all C, so no signal's handler runs between the read and the store.
        pieces.update(zip([offset], map(read, [size]), strict=False))

    def read(offset: int, size: int) -> bytes:
        if not pieces.get(offset):
            size = max(1, min(size, file.in_waiting)) if is_port else size
            fetch(file.read1 if is_buffered else file.read, offset, size)
        if is_buffered and not pieces[offset]:
            # If the file is non-blocking, `read1` is empty both at the end and when nothing has
            # arrived yet. `read` tells the two apart.
            fetch(file.read, offset, 1)
        if (piece := pieces[offset]) is None:
            raise BlockingIOError(errno.EAGAIN, "no bytes have arrived yet")
        if is_port and not piece:
            raise TimeoutError(errno.ETIMEDOUT, "no bytes arrived before the port's timeout")
        return piece

    return read


def is_device(path: Path) -> bool:
    """Whether it is a pipe, a terminal or the like, for which a write may wait without end."""
    return os.path.exists(path) and not os.path.isfile(path)


def _can_seek(file: Any) -> bool:
    try:
        return bool(file.seekable()) and isinstance(file.tell(), int)
    except (AttributeError, NotImplementedError, OSError, ValueError):
        return False


class Sink:
    """A file object's `write`, and what the compiled writer may conclude when it raises."""

    def __init__(self, file: Any) -> None:
        can_seek = _can_seek(file)
        # Other writers move the end of a file that is appended to, and may come between two writes.
        is_shared = can_seek and "a" in str(getattr(file, "mode", ""))
        # A buffered file that raises does not say how much it took. If `tell` cannot either, the
        # buffer is flushed and bypassed.
        is_buffered = type(file) is io.BufferedWriter and type(file.raw) is io.FileIO
        self.flush = file.flush if is_buffered and (is_shared or not can_seek) else None
        file = file.raw if self.flush else file
        self.write = file.write
        self.tell = file.tell if can_seek and not is_shared else None
        self.fails_cleanly = type(file) is io.FileIO and not is_shared
        self.is_raw = isinstance(file, io.RawIOBase)
