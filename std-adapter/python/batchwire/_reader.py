"""Reading streams: `open`, `load` and `Reader`."""

import io
import os
import threading
import warnings
import weakref
from typing import Any

from batchwire import _files
from batchwire._native import Limits, PacketReader, Report, Stamp


class Reader:
    """Iterates over the batches of a stream. `open` makes one.

    After an exception, such as Ctrl-C or a port's timeout, iterate or `read_all` again. Every
    batch is returned once, or is counted in the report.
    """

    __module__ = "batchwire"

    def __init__(self) -> None:
        raise TypeError("batchwire.open makes a Reader")

    def _start(self, packets: PacketReader, own_file: io.FileIO | None) -> "Reader":
        self._packets = packets
        self._close_file = own_file.close if own_file else lambda: None
        weakref.finalize(self, self._close_file)
        self._lock = threading.RLock()
        self._closed = False
        # The number of the latest batch that was returned. Any other is read again.
        self._returned = 0
        self._report = packets.report()
        self._stamp: Stamp | None = None
        return self

    @property
    def report(self) -> Report:
        """The totals so far, of all sources. It does not wait for a thread that is reading."""
        return self._report

    @property
    def sources(self) -> dict[int, Report]:
        """The totals so far of each source, by its id."""
        with self._lock:
            return self._packets.sources()

    @property
    def stamp(self) -> Stamp | None:
        """Where and when the batch that the iteration gave last was packed."""
        return self._stamp

    def __iter__(self) -> "Reader":
        return self

    # Python runs signal handlers at calls and loops, so these two make none after their `try`. For
    # the same reason they share no method that returns the batch.

    def __next__(self) -> Any:
        number = None
        try:
            with self._lock:
                self._check_is_open()
                try:
                    found = self._packets.read(self._returned)
                finally:
                    self._report = self._packets.report()
                if found is None:
                    self._close_file()
                    raise StopIteration
                batch, stamp, number = found
                self._returned = number
        except BaseException:
            if self._returned == number:
                self._returned = 0
            raise
        self._stamp = stamp
        return batch

    def read_all(self) -> Any:
        """The batches that are left, joined as `load` joins them."""
        number = None
        try:
            with self._lock:
                self._check_is_open()
                try:
                    batch, number = self._packets.read_all(self._returned)
                finally:
                    self._report = self._packets.report()
                self._returned = number
        except BaseException:
            if self._returned == number:
                self._returned = 0
            raise
        self._packets.returned = number
        return batch

    def _check_is_open(self) -> None:
        if self._closed:
            raise ValueError("the reader is closed")

    def close(self) -> None:
        """Closes the file, if it was opened by its path. The report stays."""
        self._closed = True
        self._close_file()

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open(
    file: _files.Path | _files.Readable,
    *,
    salvage: bool = False,
    source: int | None = None,
    limits: Limits | None = None,
) -> Reader:
    """A reader of a path or a file object, which gives one batch for each packet.

    Damage is a `DamageError`. With `salvage` it is skipped, and counted in the reader's report.
    With `source`, the packets of other sources are left out.
    """
    reader = Reader.__new__(Reader)
    if not isinstance(file, str | os.PathLike):
        _files.check_is_file(file, "read")
        return reader._start(PacketReader(_files.read_some(file), salvage, source, limits), None)
    own = io.FileIO(os.fspath(file))
    try:
        return reader._start(PacketReader(_files.read_own(own), salvage, source, limits), own)
    except BaseException:
        own.close()
        raise


def load(
    file: _files.Path | _files.Readable,
    *,
    salvage: bool = False,
    source: int | None = None,
    limits: Limits | None = None,
) -> Any:
    """A whole stream as one batch. If rows were lost, it warns with the report.

    Arrays are joined on their rows. 0-d values are stacked, unless the stream has only one of each.
    A field that the program flattened gets its shape back.
    """
    with open(file, salvage=salvage, source=source, limits=limits) as reader:
        batch = reader.read_all()
    report = reader.report if source is None else reader.sources.get(source, reader.report)
    if not report.lossless:
        warnings.warn(f"the stream has losses ({report})", RuntimeWarning, stacklevel=2)
    return batch
