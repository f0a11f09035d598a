"""Paths and file objects, as the plain functions that the compiled reader and writer call."""

import errno
import io
import os
import stat
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Path: TypeAlias = str | os.PathLike[str]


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


def read_own(file: io.FileIO) -> Callable[[int], bytes]:
    """For a file that we opened. A forked child then has a position of its own in it."""
    if not (hasattr(os, "pread") and stat.S_ISREG(os.fstat(file.fileno()).st_mode)):
        return read_some(file)
    position = 0

    def read(most: int) -> bytes:
        nonlocal position
        data = os.pread(file.fileno(), most, position)
        position += len(data)
        return data

    return read


def read_some(file: Any) -> Callable[[int], bytes]:
    """Gives what has arrived without waiting for more, and no bytes only at the end."""
    # pyserial's ports wait for all that is asked for, and give nothing when they time out.
    is_port = hasattr(type(file), "in_waiting")
    is_buffered = isinstance(file, io.BufferedReader | io.BufferedRWPair)

    def read_once(most: int) -> Any:
        # If the file does not block, `read1` gives no bytes both at the end and when none have
        # arrived yet. `read` tells the two apart.
        return (file.read1(most) or file.read(1)) if is_buffered else file.read(most)

    def read(most: int) -> bytes:
        data: bytes | None = read_once(max(1, min(most, file.in_waiting)) if is_port else most)
        if data is None:
            raise BlockingIOError(errno.EAGAIN, "no bytes have arrived yet")
        if is_port and not data:
            raise TimeoutError(errno.ETIMEDOUT, "no bytes arrived before the port's timeout")
        return data

    return read


def write_all(file: Writable) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        while data:
            written = file.write(data)
            if written == 0 or (written is None and isinstance(file, io.RawIOBase)):
                raise BlockingIOError(errno.EAGAIN, "the file takes no more bytes for now")
            # Many file objects write everything, and give no count.
            data = data[written:] if isinstance(written, int) else b""

    return write
