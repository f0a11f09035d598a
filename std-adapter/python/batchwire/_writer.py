"""Writing streams."""

import io
import os
import threading
import weakref
from typing import TYPE_CHECKING

from batchwire import _files
from batchwire._meaning import Meaning
from batchwire._names import ByName
from batchwire._native import Limits, PacketWriter

if TYPE_CHECKING:
    from batchwire._native import _Filter, _Level, _Release


class _Unconfirmed(threading.local):
    """The receipt for this thread's latest batch, until the call that wrote it has returned."""

    def __init__(self) -> None:
        self.slot: list[object] = [None]


class Writer:
    """Writes each batch as one packet, to a path or a file object.

    By default it appends a recording, which may stop anywhere. With `whole`, it marks the end when
    it is closed, so that readers take any missing part for damage; a path is then replaced only
    at that moment, and is left as it was if the `with` block fails or the writer is never closed.

    Writers whose packets interleave in one stream each need a `source` of their own.
    `meanings` says what fields' values stand for, by names such as `"obs/0"` or `("obs", 0)`.
    """

    __module__ = "batchwire"

    def __init__(
        self,
        file: _files.Path | _files.Writable,
        *,
        whole: bool = False,
        source: int = 0,
        source_name: str | None = None,
        meanings: ByName[Meaning] | None = None,
        filter: "_Filter | None" = None,
        level: "_Level | None" = None,
        readable_by: "_Release | None" = None,
        limits: Limits | None = None,
    ) -> None:
        self._lock = threading.RLock()
        self._unconfirmed = _Unconfirmed()
        self._file: _files.Writable | None = None
        self._own: io.FileIO | None = None
        self._packets = PacketWriter(
            lambda: self._open(file, whole),
            whole,
            (source, source_name, meanings),
            filter,
            level,
            readable_by,
            limits,
        )

    def _open(self, file: _files.Path | _files.Writable, whole: bool) -> _files.Sink | str:
        if not isinstance(file, str | os.PathLike):
            _files.check_is_file(file, "write")
            self._file = file
        elif whole or not _files.is_device(file):
            return os.fsdecode(file)
        else:
            # Ctrl-C can end a wait in Python's own files.
            self._file = self._own = io.FileIO(os.fspath(file), "a")
            weakref.finalize(self, self._own.close)
        return _files.Sink(self._file)

    def write(self, value: object) -> None:
        """Writes anything that `pack` takes.

        If this raises, the batch is written once or not at all. If the same thread's next call has
        an equal batch, it is then in the stream exactly once.
        """
        unconfirmed = self._unconfirmed.slot
        with self._lock:
            self._packets.write(value, unconfirmed)
        # Python runs signal handlers at calls and loops, so none runs from here to the return.
        unconfirmed[0] = None

    def close(self) -> None:
        """Ends the stream. A file object is flushed, and left open."""
        with self._lock:
            try:
                self._packets.finish()
                if flush := getattr(self._file, "flush", None):
                    flush()
            finally:
                self._release()

    def _release(self) -> None:
        self._packets.abandon()
        self._file = None
        if self._own:
            self._own.close()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._lock:
            if kind is None:
                self.close()
            else:
                self._release()
