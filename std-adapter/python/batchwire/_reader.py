"""Reading streams: `open`, `load` and `Reader`."""

import io
import os
import threading
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from batchwire import _files
from batchwire._meaning import Description
from batchwire._native import FittedClock, Limits, PacketReader, Report, Stamp


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a batch lies in its source's stream. `first_index` is None if it is unknown."""

    __module__ = "batchwire"

    boot_number: int
    sequence: int
    clock_us: int
    first_index: int | None
    follows_on: bool
    may_have_hole: bool
    is_late: bool


class _Options(NamedTuple):
    salvage: bool
    source: int | None
    reorder_window: int
    zero_padding: bool
    ring: bool
    add: Sequence[str]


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
        self._origin: tuple[Stamp, tuple[Any, ...]] | None = None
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
        """Where and when the batch that was yielded last was packed."""
        return self._origin[0] if self._origin else None

    @property
    def placement(self) -> Placement | None:
        """The index of that batch's first row, and its stamp's numbers unwrapped."""
        if not self._origin:
            return None
        names = (field.name for field in fields(Placement))
        return Placement(**dict(zip(names, self._origin[1], strict=True)))

    @property
    def description(self) -> Description | None:
        """The name of that batch's source, and the units, scales and labels of its fields."""
        with self._lock:
            return self._packets.description() if self._origin else None

    @property
    def clocks(self) -> dict[tuple[int, int], FittedClock]:
        """The clocks that arrival times have fitted so far, by source and boot number."""
        with self._lock:
            return self._packets.clocks()

    def stop_waiting(self) -> None:
        """Gives up on the gaps that the reorder window waits for, as after a port's timeout."""
        with self._lock:
            self._packets.stop_waiting()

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
                batch, origin, number = found
                self._returned = number
        except BaseException:
            if self._returned == number:
                self._returned = 0
            raise
        self._origin = origin
        return batch

    def read_all(self) -> Any:
        """The remaining batches, concatenated as by `load`."""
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
    reorder_window: int = 0,
    zero_padding: bool = False,
    ring: bool = False,
    add: Sequence[str] = (),
) -> Reader:
    """A reader of a path or a file object, which yields one batch for each packet.

    Damage is a `DamageError`. With `salvage` it is skipped, and counted in the reader's report.
    With `source`, the packets of other sources are left out.

    `reorder_window` puts late packets back in order, waiting for up to that many later ones.
    `zero_padding` treats runs of zeros around packets as padding. `ring` reads a dump of a ring
    buffer from its oldest packet to its newest. `add` names columns to add to each batch, of
    `row_index`, `row_time_us`, `row_wall_time_us`, `packet_clock_us` and `packet_wall_time_us`.
    """
    names = [add] if isinstance(add, str) else list(add)
    options = _Options(salvage, source, reorder_window, zero_padding, ring, names)

    def start(read: _files.Read, size: int | None, own: io.FileIO | None) -> Reader:
        if ring and size is None:
            read, size = _files.read_to_memory(read)
        return Reader.__new__(Reader)._start(PacketReader(read, size, options, limits), own)

    if not isinstance(file, str | os.PathLike):
        _files.check_is_file(file, "read")
        return start(_files.read_some(file), None, None)
    own = io.FileIO(os.fspath(file))
    try:
        return start(*_files.read_own(own), own)
    except BaseException:
        own.close()
        raise


def load(
    file: _files.Path | _files.Readable,
    *,
    salvage: bool = False,
    source: int | None = None,
    limits: Limits | None = None,
    reorder_window: int = 0,
    zero_padding: bool = False,
    ring: bool = False,
    add: Sequence[str] = (),
) -> Any:
    """A whole stream as one batch. If rows were lost, it warns with the report.

    Arrays are joined on their rows. 0-d values are stacked, unless the stream has only one of each.
    A field that the CLI flattened gets its shape back. The options are those of `open`.
    """
    with open(
        file,
        salvage=salvage,
        source=source,
        limits=limits,
        reorder_window=reorder_window,
        zero_padding=zero_padding,
        ring=ring,
        add=add,
    ) as reader:
        batch = reader.read_all()
    report = reader.report if source is None else reader.sources.get(source, reader.report)
    if not report.lossless:
        warnings.warn(f"the stream has losses ({report})", RuntimeWarning, stacklevel=2)
    if report.late:
        advice = "a larger reorder_window puts them back"
        message = f"rows are out of order, since {report.late} packets came late; {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return batch
