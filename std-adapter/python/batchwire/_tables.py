"""Tables of pandas and Arrow, both ways. Each is imported only when it is used."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchwire import _files
from batchwire._devices import is_instance
from batchwire._meaning import Meaning
from batchwire._names import ByName, spelled
from batchwire._native import Limits
from batchwire._writer import Writer

PACKET_BYTES = 4 << 20


class Column(NamedTuple):
    name: str
    values: NDArray[Any]
    # If there are any, each value is a position among them.
    categories: Sequence[str] | None = None
    is_utc: bool = False


def _unlabelled(value: int, taken: Container[str]) -> str:
    """The name of a value that has no label: its digits, unless those are another value's label."""
    name = str(value)
    while name in taken:
        name += " (no label)"
    return name


def _categorical(name: str, values: NDArray[Any], labels: Mapping[int, str]) -> Column:
    """Values with the same label are one category."""
    distinct, places = np.unique(values, return_inverse=True)
    taken = set(labels.values())
    names = {value: _unlabelled(value, taken) for value in distinct.tolist()} | dict(labels)
    categories = {it: at for at, it in enumerate(dict.fromkeys(map(names.get, sorted(names))))}
    codes = np.array([categories[names[value]] for value in distinct.tolist()], np.int32)
    return Column(name, codes[places], list(map(str, categories)))


def columns_of(
    name: str, array: NDArray[Any], meaning: Meaning, clock: tuple[str, str] | None
) -> Iterator[Column]:
    """One for each channel, named as the CLI names it: `accel.x`, or else `accel[0]`.

    `clock` is the unit and the epoch of a field that is marked as time.
    """
    unit, epoch = clock or (None, None)
    if clock and array.dtype.kind in "iu":
        array = array.astype(f"{'m' if epoch == 'elapsed' else 'M'}8[{unit}]")
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] in ("m", "h", "D"):
        array = array.astype(f"{array.dtype.char}8[s]")
    elif array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    # In a window, the axes before those of the channels keep their numbers.
    names, shape = meaning.channel_names, array.shape[1:]
    outer = next(at for at in range(len(shape) + 1) if np.prod(shape[at:]) <= max(len(names), 1))
    for number, index in enumerate(np.ndindex(*shape)):
        heading = name + "".join(f"[{it}]" for it in (index[:outer] if names else index))
        heading += f".{names[number % len(names)]}" if names else ""
        values = array[(slice(None), *index)]
        if meaning.labels and values.dtype.kind in "iu":
            yield _categorical(heading, values, meaning.labels)
        else:
            yield Column(heading, values, is_utc=epoch == "utc" and values.dtype.kind == "M")


def _by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in columns:
        if named.setdefault(column.name, column) is not column:
            raise ValueError(f"two columns would have the name {column.name!r}")
    return named


def to_pandas(columns: Iterable[Column]) -> Any:
    import pandas as pd

    def series(it: Column) -> Any:
        if it.categories is not None:
            return pd.Categorical.from_codes(it.values, it.categories)
        return pd.DatetimeIndex(it.values, tz="UTC") if it.is_utc else it.values

    return pd.DataFrame({name: series(it) for name, it in _by_name(columns).items()})


def to_arrow(columns: Iterable[Column]) -> Any:
    import pyarrow as pa

    def array(it: Column) -> Any:
        if it.is_utc:
            return pa.array(it.values, pa.timestamp(np.datetime_data(it.values.dtype)[0], "UTC"))
        if it.categories is None:
            return pa.array(it.values)
        return pa.DictionaryArray.from_arrays(it.values, pa.array(it.categories, pa.string()))

    return pa.table({name: array(it) for name, it in _by_name(columns).items()})


def _from_lists(name: str, rows: Iterable[Any]) -> Column:
    """A column whose cells are lists or arrays of one shape, as Parquet has a vector."""

    def stacked(cell: Any) -> Any:
        is_nested = isinstance(cell, np.ndarray) and cell.dtype == object
        return np.stack([stacked(item) for item in cell]) if is_nested else np.asarray(cell)

    try:
        values = np.stack(cells := [stacked(row) for row in rows])
    except ValueError:
        raise ValueError(f"column {name!r} has lists of different lengths") from None
    if values.dtype.kind not in "biufmM":
        raise TypeError(f"column {name!r} has lists that are not of numbers or times")
    integers = (at for at, cell in enumerate(cells) if cell.dtype.kind in "iu")
    if values.dtype.kind == "f" and any(
        values[at].tolist() != cells[at].tolist() for at in integers
    ):
        raise TypeError(f"column {name!r} has lists of several dtypes, which would be rounded")
    return Column(name, values)


def _from_pandas(name: str, series: Any) -> Column:
    import pandas as pd

    if isinstance(series.dtype, pd.ArrowDtype):
        import pyarrow as pa

        return _from_arrow(name, pa.table({name: series})[0])
    held = pd.api.types.infer_dtype(series) if series.dtype == object else None
    # pandas calls a mix of dates and datetimes "date" too.
    if held == "date" and not any(isinstance(it, datetime.datetime) for it in series.dropna()):
        return Column(name, series.to_numpy(na_value=None).astype("M8[D]"))
    # Integers with missing values would become floats.
    if held in ("floating", "boolean", "datetime", "timedelta") or (
        held == "integer" and series.notna().all()
    ):
        series = series.infer_objects()
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if series.dtype.kind not in "fmM" and series.isna().any():
        raise ValueError(
            f"column {name!r} has missing values, which only floats and times can hold"
        )
    if series.dtype.kind in "biufmM":
        return Column(name, series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    if not isinstance(series.dtype, pd.CategoricalDtype):
        if len(series) and isinstance(series.iloc[0], list | np.ndarray):
            return _from_lists(name, series)
        if len(series) and pd.api.types.infer_dtype(series) != "string":
            raise TypeError(f"column {name!r} does not hold one kind of numbers, times or text")
        # pandas's own categories take texts that differ only after a NUL for the same.
        texts = series.tolist()
        codes = {text: code for code, text in enumerate(sorted(set(texts)))}
        return Column(name, np.array([codes[text] for text in texts], np.int64), list(codes))
    return Column(name, series.cat.codes.to_numpy(), list(map(str, series.cat.categories)))


def _from_frame(frame: Any) -> Iterator[Column]:
    """Its index comes first, unless that only numbers the rows."""
    import pandas as pd

    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu" and len(values):
            name = "index" if frame.index.nlevels == 1 else f"level_{level}"
        # `set_index(name, drop=False)` leaves a copy among the columns.
        is_copy = name in frame.columns and values.equals(pd.Index(frame[name]))
        if name is not None and not is_copy:
            yield _from_pandas(str(name), values.to_series())
    for name, series in frame.items():
        yield _from_pandas(str(name), series)


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types = array.type, pa.types
    has_gaps = types.is_floating(kind) or types.is_timestamp(kind) or types.is_duration(kind)
    if str(kind) == "string_view":
        array, kind = array.cast(pa.large_string()), pa.large_string()
    # A dictionary may hold the null itself.
    plain = array.cast(kind.value_type) if types.is_dictionary(kind) else array
    if plain.null_count and not (has_gaps or types.is_date(kind)):
        raise ValueError(
            f"column {name!r} has missing values, which only floats and times can hold"
        )
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.min_max(pc.list_value_length(array)).as_py()
        if lengths["min"] != lengths["max"]:
            raise ValueError(f"column {name!r} has lists of different lengths")
        items = _from_arrow(name, pc.list_flatten(array))
        if items.categories is not None:
            raise TypeError(f"column {name!r} has lists that are not of numbers or times")
        shape = (len(array), lengths["max"] or 0, *items.values.shape[1:])
        return Column(name, items.values.reshape(shape))
    if types.is_string(kind) or types.is_large_string(kind):
        array = array.dictionary_encode()
    if types.is_dictionary(array.type):
        array = array.combine_chunks()
        return Column(name, array.indices.to_numpy(), list(map(str, array.dictionary.to_pylist())))
    if (values := array.to_numpy()).dtype.kind not in "biufmM":
        raise TypeError(f"column {name!r} holds {kind}, and not numbers, times or text")
    return Column(name, values)


def _labelled(column: Column, labels: Mapping[int, str]) -> tuple[NDArray[Any], dict[int, str]]:
    """The values of a column of categories, and their labels: these, if there are any."""
    name, categories = column.name, column.categories or ()
    if not labels:
        if sum(len(it.encode()) + 3 for it in categories) > Limits().schema_bytes:
            raise ValueError(f"column {name!r} has too many distinct texts to be labels")
        labels = dict(enumerate(categories))
    known = {text: value for value, text in sorted(labels.items(), reverse=True)}
    values = [0] * len(categories)
    for code in np.unique(column.values).tolist():
        text = categories[code]
        digits = re.match(r"-?[0-9]+", text)
        if text not in known and not (digits and _unlabelled(int(digits[0]), known) == text):
            raise ValueError(f"column {name!r} has {text!r}, which is none of its labels")
        values[code] = known[text] if text in known or not digits else int(digits[0])
    least, most = min(0, 0, *values, *labels), max(0, 0, *values, *labels)
    dtype = np.min_scalar_type(min(least, -most - 1) if least else most)
    return np.array(values, dtype)[column.values], dict(labels)


def _stacked(columns: Sequence[Column], labels: Mapping[int, str]) -> NDArray[Any] | None:
    """Columns side by side, if they are all numbers of one dtype or all categories of `labels`."""
    if labels and all(it.categories is not None for it in columns):
        return np.stack([_labelled(it, labels)[0] for it in columns], 1)
    if all(it.categories is None and it.values.dtype == columns[0].values.dtype for it in columns):
        return np.stack([it.values for it in columns], 1)
    return None


def _with_elements_gathered(
    columns: dict[str, Column], name: str, labels: Mapping[int, str]
) -> dict[str, Column]:
    """`columns`, in which any such as `name[0][1]` are one again, if they make a whole array."""
    own = [it for key, it in columns.items() if re.fullmatch(re.escape(name) + r"(\[\d+\])+", key)]
    if not own:
        return columns
    shape = [int(it) + 1 for it in re.findall(r"\d+", own[-1].name[len(name) :])]
    names = [it.name for it in own]
    places = itertools.islice(np.ndindex(*shape), len(own) + 1)
    is_whole = names == [name + "".join(f"[{at}]" for at in place) for place in places]
    if not is_whole or (values := _stacked(own, labels)) is None:
        return columns
    values = values.reshape(len(values), *shape)
    gathered = set(names)
    return {key: it for key, it in columns.items() if key not in gathered} | {
        name: Column(name, values)
    }


def write_table(
    file: _files.Path | _files.Writable,
    table: Any,
    *,
    channels: Mapping[str, Sequence[str]] | None = None,
    meanings: ByName[Meaning] | None = None,
) -> None:
    """Writes a `pandas.DataFrame` or a `pyarrow.Table` as a whole file.

    Each column becomes a field, as does an index unless it is of integers and has no name. Text and
    categories become labels. `channels` gathers columns of one dtype as the channels of one field,
    such as `{"accel": ["ax", "ay", "az"]}`.

    `meanings` are as for `Writer`. With those of the dataset that the table came from, columns such
    as `accel.x` or `accel[0]` are one field again, and each label has the value that it had.
    """
    if is_instance(table, "pandas", "DataFrame"):
        columns = _by_name(_from_frame(table))
    elif is_instance(table, "pyarrow", "Table"):
        columns = _by_name(map(_from_arrow, table.column_names, table.columns))
    else:
        raise TypeError(
            f"expected a pandas.DataFrame or a pyarrow.Table, not {type(table).__name__}"
        )

    meanings = {spelled(name): meaning for name, meaning in (meanings or {}).items()}
    channels = dict(channels or {})
    for name, meaning in meanings.items():
        if name not in columns and meaning.channel_names:
            channels.setdefault(name, [f"{name}.{it}" for it in meaning.channel_names])
        elif name not in columns and name not in channels:
            columns = _with_elements_gathered(columns, name, meaning.labels)
    arrays: dict[str, NDArray[Any]] = {}
    for name, members in channels.items():
        if isinstance(members, str) or not members or not set(members) <= columns.keys():
            raise ValueError(f"channels: {name!r} needs a list of the columns {list(columns)}")
        own, meaning = [columns[member] for member in members], meanings.get(name, Meaning())
        if (values := _stacked(own, meaning.labels)) is None:
            raise TypeError(f"channels: the columns of {name!r} must be numbers of one dtype")
        arrays[name] = values
        names = meaning.channel_names or [it.removeprefix(f"{name}.") for it in members]
        meanings[name] = dataclasses.replace(meaning, channel_names=names)
    gathered = {member for members in channels.values() for member in members}
    for name, column in (it for it in columns.items() if it[0] not in gathered):
        if name in arrays:
            raise ValueError(f"channels: the table has a column {name!r} already")
        arrays[name] = column.values
        if column.categories is not None:
            meaning = meanings.get(name, Meaning())
            arrays[name], labels = _labelled(column, meaning.labels)
            meanings[name] = dataclasses.replace(meaning, labels=labels)
    # A field with no meaning need not be in the table under its own name.
    meanings = {name: meaning for name, meaning in meanings.items() if meaning != Meaning()}

    step = max(PACKET_BYTES // max(sum(it[:1].nbytes for it in arrays.values()), 1), 1)
    with Writer(file, whole=True, meanings=meanings) as writer:
        for start in range(0, max(len(table), 1), step):
            writer.write({name: array[start : start + step] for name, array in arrays.items()})
