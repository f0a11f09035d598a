"""Files as a dataset: `Dataset` and its `Episodes`."""

import dataclasses
import datetime
import functools
import math
import numbers
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from batchwire import _loaders, _tables
from batchwire._batches import Batches
from batchwire._devices import is_instance
from batchwire._files import Path
from batchwire._meaning import Meaning, working_dtype
from batchwire._names import Name, Names, listed, spelled
from batchwire._native import FileRows, Limits, Report

Time: TypeAlias = float | np.datetime64 | np.timedelta64 | datetime.date | datetime.timedelta
# A method of the compiled dataset that makes another, and its arguments.
Step: TypeAlias = tuple[str, tuple[Any, ...]]

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9, "D": 86_400 * 10**9, "W": 604_800 * 10**9}
EARLIEST, LATEST = -(2**63), 2**63 - 1


def _map(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map(change, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_map(change, item) for item in value)
    return None if value is None else change(value)


def _split(batch: Any, rows: int) -> list[Any]:
    return [_map(operator.itemgetter(row), batch) for row in range(rows)]


def _scale(array: Any, meaning: Meaning, dtype: np.dtype[Any]) -> Any:
    if meaning.scale is None and meaning.offset is None:
        return array
    if isinstance(array, np.ndarray):
        return meaning.scaled(array, dtype)
    if not is_instance(array, "torch", "Tensor"):
        raise TypeError("a scaled dataset makes NumPy's arrays or torch's: give a torch.device")
    torch = sys.modules["torch"]
    tensor = array.to(getattr(torch, working_dtype(array.element_size(), dtype).name))
    tensor.mul_(meaning.scale or 1.0).add_(meaning.offset or 0.0)
    return tensor.to(getattr(torch, dtype.name))


def _position(index: Any, length: int) -> int:
    position: int = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for a length of {length}")
    return position % length


class Dataset:
    """The rows of one source in some files, numbered from 0.

    Opening reads only the packets' headers, and a read decodes only the blocks and `fields` that it
    needs. Damage is a `DamageError` that names the file. With `salvage`, opening checks every
    packet, leaves out what is lost, and counts that in `report`. With `in_memory`, it copies the
    rows to a replay buffer's store, for fully random access.

    `time` names the field that has each row's time. With `wall_clock`, times come from the
    recording's notes of when its packets arrived. `zero_padding` and `ring` are for dumps of flash,
    as in `open`.
    """

    __module__ = "batchwire"

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        source: int | None = None,
        fields: Names | None = None,
        salvage: bool = False,
        in_memory: bool = False,
        time: Name | None = None,
        wall_clock: bool = False,
        zero_padding: bool = False,
        ring: bool = False,
        limits: Limits | None = None,
    ) -> None:
        if hasattr(files, "read"):
            raise TypeError("a dataset needs paths, since it opens its files again to read them")
        paths = [files] if isinstance(files, str | bytes | os.PathLike) else files
        self._settings: dict[str, Any] = {"source": source, "fields": listed(fields), "time": time}
        self._settings |= {"salvage": salvage, "in_memory": in_memory, "limits": limits}
        self._settings |= {"wall_clock": wall_clock, "zero_padding": zero_padding, "ring": ring}
        self._rows = FileRows([os.fsdecode(path) for path in paths], None, **self._settings)
        self._steps: tuple[Step, ...] = ()
        self._scaled: np.dtype[Any] | None = None

    def _then(self, method: str, *arguments: Any) -> "Dataset":
        """The dataset that a method of the compiled one makes. A pickle has the same steps."""
        plain = (each._rows if isinstance(each, Dataset) else each for each in arguments)
        data = Dataset.__new__(Dataset)
        data._settings, data._steps = self._settings, (*self._steps, (method, arguments))
        data._rows, data._scaled = getattr(self._rows, method)(*plain), self._scaled
        return data

    def __getstate__(self) -> dict[str, Any]:
        files = [(os.fspath(path), identity) for path, identity in self._rows.identities()]
        state = {
            key: value for key, value in vars(self).items() if key not in ("_rows", "_meanings")
        }
        return state | {"_files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({key: value for key, value in state.items() if key != "_files"})
        paths, identities = map(list, zip(*state["_files"], strict=True))
        self._rows, self._steps = FileRows(paths, identities, **self._settings), ()
        for method, arguments in state["_steps"]:
            vars(self).update(vars(self._then(method, *arguments)))

    def __len__(self) -> int:
        return self._rows.rows

    def __repr__(self) -> str:
        files = len(self._rows.identities())
        return f"<batchwire.Dataset of {len(self)} rows in {files} file{'s' * (files != 1)}>"

    @property
    def report(self) -> Report:
        """The totals of its source in all its files as they were opened, with what was lost."""
        return self._rows.report

    @functools.cached_property
    def _meanings(self) -> dict[Name, Meaning]:
        return {name: Meaning(**parts) for name, parts in self._rows.meanings()}

    @property
    def meanings(self) -> dict[Name, Meaning]:
        """What the values that it returns stand for, by field. A nested field's key is its path."""
        return dict(zip(self._meanings, self._shown_meanings(), strict=True))

    def _shown_meanings(self) -> Iterator[Meaning]:
        for meaning in self._meanings.values():
            if self._scaled is not None and (meaning.scale, meaning.offset) != (None, None):
                meaning = dataclasses.replace(meaning, scale=None, offset=None, labels={})
            yield meaning

    @property
    def source_name(self) -> str | None:
        """What its source is called in the first file, if it has a name."""
        return self._rows.source_name

    def scaled(self, dtype: DTypeLike = np.float32) -> "Dataset":
        """The same dataset, in which each field that has a scale or an offset has those applied."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"dtype: expected one of floats, not {np.dtype(dtype)}")
        data = Dataset.__new__(Dataset)
        vars(data).update(vars(self), _scaled=np.dtype(dtype))
        return data

    def _finish(self, batch: Any, is_for_loader: bool = False) -> Any:
        if (dtype := self._scaled) is not None:
            meanings = iter(self._meanings.values())
            batch = _map(lambda array: _scale(array, next(meanings), dtype), batch)
        return _map(_loaders.convertible, batch) if is_for_loader else batch

    def __getitem__(self, index: Any) -> Any:
        """One row for an int, and a batch for a slice, ids of any shape, or a mask.

        A `str` reads every row, and returns that field.
        """
        if isinstance(index, str):
            return self[:][index]
        if isinstance(index, tuple):
            raise TypeError("a dataset has one axis: give several ids as a list or an array")
        if isinstance(index, slice):
            return self.get(index)
        ids = self._ids(index)
        batch = self._finish(self._rows.get(ids, None, None), _loaders.is_calling())
        if ids.ndim == 1:
            return batch
        return _map(lambda array: array.reshape(ids.shape + array.shape[1:])[()], batch)

    def __getitems__(self, ids: Sequence[int]) -> list[Any]:
        """The rows for a batch of a `DataLoader`, read together."""
        return _split(_map(_loaders.convertible, self.get(ids)), len(ids))

    def __iter__(self) -> Iterator[Any]:
        fields = self.get(slice(0, 1))
        sizes: list[int] = []
        _map(lambda array: sizes.append(array.nbytes), fields)
        step = min(max((1 << 20) // max(sum(sizes), 1), 1), 1024)
        for start in range(0, len(self), step):
            yield from _split(self[start : start + step], min(step, len(self) - start))

    def _ids(self, index: Any) -> NDArray[np.int64]:
        length = len(self)
        if isinstance(index, int) and not isinstance(index, bool):
            return np.array(_position(index, length), np.int64)
        ids = np.asarray(index)
        if ids.dtype.kind == "b":
            if ids.shape != (length,):
                raise IndexError(f"a mask of the shape {ids.shape} does not fit {length} rows")
            return np.flatnonzero(ids).astype(np.int64)
        if not ids.size:
            return ids.astype(np.int64)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"ids must be integers, not {ids.dtype}")
        _position(ids.min(), length), _position(ids.max(), length)
        return np.asarray(ids.astype(np.int64) % length)

    def get(self, ids: Any, *, out: Any = None, device: Any = None) -> Any:
        """The rows of a slice or a vector of ids, as one batch: in `out`, or on a `device`."""
        if out is not None and self._scaled is not None:
            raise ValueError("a scaled dataset makes new arrays, and cannot fill out")
        if isinstance(ids, slice):
            ids = range(len(self))[ids]
            if ids.step == 1:
                return self._finish(self._rows.slice(ids.start, len(ids), out, device))
            ids = np.arange(ids.start, ids.stop, ids.step)
        if (ids := self._ids(ids)).ndim != 1:
            raise ValueError(f"ids: the shape is {ids.shape}, not a vector")
        return self._finish(self._rows.get(ids, out, device))

    def subset(self, start: int | None, stop: int | None) -> "Dataset":
        """The rows that `self[start:stop]` has, as a dataset. It reads nothing."""
        ids = range(len(self))[start:stop]
        return self._then("subset", ids.start, ids.start + len(ids))

    def times(self) -> NDArray[Any]:
        """The time of each row, or of each window's start: `timedelta64`, or else `datetime64`."""
        return self._rows.times().view("m8[ns]" if self._rows.clock()[1] == "elapsed" else "M8[ns]")

    def _nanoseconds(self, name: str, time: Time, is_duration: bool = False) -> int:
        unit, epoch = self._rows.clock()
        is_date = epoch != "elapsed"
        if is_instance(time, "pandas", "Timestamp") or is_instance(time, "pandas", "Timedelta"):
            time = time.to_numpy()  # type: ignore[union-attr]
        if isinstance(time, datetime.datetime) and time.tzinfo:
            time = time.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        if isinstance(time, datetime.date | datetime.timedelta):
            time = np.datetime64(time) if isinstance(time, datetime.date) else np.timedelta64(time)
        if isinstance(time, np.datetime64 | np.timedelta64):
            if isinstance(time, np.datetime64) != (is_date and not is_duration):
                kind = "a date" if is_date and not is_duration else "a duration"
                raise TypeError(f"{name}: expected a number or {kind}, not {time!r}")
            if np.isnat(time):
                raise ValueError(f"{name} is not a time")
            unit = np.datetime_data(time.dtype)[0]
            unit = unit if unit in NANOSECONDS else "D" if unit in "YM" else "ns"
            time = int(time.astype(f"{time.dtype.char}8[{unit}]").astype(np.int64))
        if not isinstance(time, numbers.Real):
            raise TypeError(f"{name}: expected a number or a time, not {type(time).__name__}")
        if isinstance(time, numbers.Integral):
            return min(max(int(time) * NANOSECONDS[unit], EARLIEST), LATEST)
        if math.isnan(time):
            raise ValueError(f"{name} is not a number")
        # A float field's values become nanoseconds in the same way.
        nanoseconds = min(max(float(time) * NANOSECONDS[unit], float(EARLIEST)), float(LATEST))
        return min(math.floor(Fraction(nanoseconds) + Fraction(1, 2)), LATEST)

    def between(self, start: Time | None, stop: Time | None) -> "Dataset":
        """The rows whose times are from `start` to just before `stop`, or the windows within those.

        A number is in the unit of the time's field, or in microseconds if packets give the times.
        """
        first = EARLIEST if start is None else self._nanoseconds("start", start)
        end = LATEST if stop is None else self._nanoseconds("stop", stop)
        return self._then("between", first, end)

    def windows(
        self,
        length: int,
        stride: int = 1,
        *,
        ends: Names | None = None,
        queue_rows: int | None = None,
    ) -> "Dataset":
        """A dataset whose rows are each `length` consecutive rows of this one.

        No window spans a gap, a reboot, dropped rows, two files or an episode's end, which is a row
        where a field of `ends` is not 0. `queue_rows` is the length of the queue of a collector of
        release 0.1.0, which bounds where it may have dropped rows.
        """
        windows = self._then("windows", length, stride, listed(ends), queue_rows)
        self._warn_of_doubts(queue_rows)
        return windows

    def episodes(self, ends: Names | None = None, *, queue_rows: int | None = None) -> "Episodes":
        """The longest runs of rows that a window could be."""
        episodes = _episodes(self, listed(ends), queue_rows)
        self._warn_of_doubts(queue_rows)
        return episodes

    def _warn_of_doubts(self, queue_rows: int | None) -> None:
        if queue_rows is None and (rows := self._rows.rows_in_doubt(None)):
            message = f"{rows} of {len(self)} rows are left out, since a hole may be among them"
            if self.report.rows_dropped:
                message += ": give the length of the collector's queue as queue_rows to keep more"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def join(
        self, name: str, other: "Dataset", how: str = "latest", *, within: Time | None = None
    ) -> "Dataset":
        """The same rows or windows, each of which also has rows of `other` under the key `name`.

        With "latest" that is its latest row, if that is no older than `within`. With "samples" it
        is all its rows in that time, followed by zeros, and `{name}_mask` says which there are.
        `{name}_valid` is false where `other` has nothing near enough, or has a hole.
        """
        if not isinstance(other, Dataset):
            raise TypeError(f"other: expected a Dataset, not {type(other).__name__}")
        if how not in ("latest", "samples"):
            raise ValueError(f'how: expected "latest" or "samples", not {how!r}')
        if other._scaled is not None:
            raise ValueError("other is scaled: join first, and then scale the result")
        age = None if within is None else self._nanoseconds("within", within, is_duration=True)
        if age is not None and (age < 0 or how == "samples"):
            raise ValueError('within must be 0 or more, and is only for how="latest"')
        return self._then("join", name, other, how == "samples", age)

    def _columns(self, time_column: str | None) -> Iterator[_tables.Column]:
        if time_column is not None:
            yield _tables.Column(time_column, self.times(), is_utc=self._rows.clock()[1] == "utc")
        arrays: list[Any] = []
        _map(arrays.append, self[:])
        fields = zip(self.meanings.items(), arrays, self._rows.clocks(), strict=True)
        for (name, meaning), array, clock in fields:
            yield from _tables.columns_of(spelled(name), array, meaning, clock)

    def to_pandas(self, *, time_column: str | None = None) -> Any:
        """A `DataFrame` with a column for each channel, labels as categories and times as times.

        `time_column` names a first column to add, which has `times()`.
        """
        return _tables.to_pandas(self._columns(time_column))

    def to_arrow(self, *, time_column: str | None = None) -> Any:
        """The same as a `pyarrow.Table`, with labels as dictionaries."""
        return _tables.to_arrow(self._columns(time_column))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        device: Any = None,
        epoch: int | None = None,
        start: Mapping[str, Any] | None = None,
        drop_last: bool = False,
        buffer_bytes: int | None = None,
    ) -> Batches:
        """An epoch, which has each row once over all ranks. Each rank gets as many batches.

        Its batches follow from the files and these arguments. `start` resumes it from a `position`,
        whose epoch is then the default, as 0 is otherwise. `buffer_bytes` is the memory in which
        decoded rows are shuffled.
        """
        settings: dict[str, Any] = {"size": batch_size, "shuffle": shuffle, "seed": seed}
        settings |= {"rank": rank, "world_size": world_size, "epoch": epoch, "start": start}
        settings |= {"drop_last": drop_last, "buffer_bytes": buffer_bytes}
        return Batches.__new__(Batches)._start(self, settings, device)


class Episodes(Sequence[Any]):
    """A dataset's episodes, each of which is read as a batch. `Dataset.episodes` makes them."""

    __module__ = "batchwire"

    def __init__(self) -> None:
        raise TypeError("Dataset.episodes makes Episodes")

    def _start(self, data: Dataset, ends: Names | None, queue_rows: int | None) -> "Episodes":
        self._arguments = (data, ends, queue_rows)
        self._episodes = data._rows.episodes(ends, queue_rows)
        self._lengths = self._episodes.lengths()
        self._lengths.flags.writeable = False
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _episodes, self._arguments

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The rows of each. Where its fields differ in length, that is the shortest's."""
        return self._lengths

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self.get(number) for number in range(len(self))[index]]
        episode = self.get(index)
        return _map(_loaders.convertible, episode) if _loaders.is_calling() else episode

    def get(self, number: int, *, device: Any = None) -> Any:
        """One episode, on a `device`."""
        return self._arguments[0]._finish(self._episodes.get(_position(number, len(self)), device))


def _episodes(data: Dataset, ends: Names | None, queue_rows: int | None) -> Episodes:
    """Pickles name this function and its module, so neither name may change."""
    return Episodes.__new__(Episodes)._start(data, ends, queue_rows)
