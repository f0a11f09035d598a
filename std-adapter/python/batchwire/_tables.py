"""Tables of pandas and Arrow, both ways. Each is imported only when it is used."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchwire import _files
from batchwire._devices import is_instance
from batchwire._meaning import Meaning
from batchwire._native import Limits
from batchwire._writer import Writer

PACKET_BYTES = 4 << 20


class Column(NamedTuple):
    name: str
    values: NDArray[Any]
    # If there are any, each value is a position among them.
    categories: Sequence[str] | None = None


def _categorical(name: str, values: NDArray[Any], labels: Mapping[int, str]) -> Column:
    """A value with no label is named by its digits, and values with one name are one category."""
    distinct, places = np.unique(values, return_inverse=True)
    names = {value: str(value) for value in distinct.tolist()} | dict(labels)
    categories = {it: at for at, it in enumerate(dict.fromkeys(map(names.get, sorted(names))))}
    codes = np.array([categories[names[value]] for value in distinct.tolist()], np.int32)
    return Column(name, codes[places], list(map(str, categories)))


def columns_of(name: str, array: NDArray[Any], meaning: Meaning) -> Iterator[Column]:
    """One for each channel, named as the CLI names it: `accel.x`, or else `accel[0]`."""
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
        has_labels = meaning.labels and values.dtype.kind in "iu"
        yield (
            _categorical(heading, values, meaning.labels) if has_labels else Column(heading, values)
        )


def _by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in columns:
        if named.setdefault(column.name, column) is not column:
            raise ValueError(f"two columns would have the name {column.name!r}")
    return named


def to_pandas(columns: Iterable[Column]) -> Any:
    import pandas as pd

    def series(it: Column) -> Any:
        return it.values if it.categories is None else pd.Categorical.from_codes(*it[1:])

    return pd.DataFrame({name: series(it) for name, it in _by_name(columns).items()})


def to_arrow(columns: Iterable[Column]) -> Any:
    import pyarrow as pa

    def array(it: Column) -> Any:
        if it.categories is None:
            return pa.array(it.values)
        return pa.DictionaryArray.from_arrays(it.values, pa.array(it.categories, pa.string()))

    return pa.table({name: array(it) for name, it in _by_name(columns).items()})


def _from_pandas(name: str, series: Any) -> Column:
    import pandas as pd

    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if series.dtype.kind not in "fmM" and series.isna().any():
        raise ValueError(
            f"column {name!r} has missing values, which only floats and times can hold"
        )
    if series.dtype.kind in "biufmM":
        return Column(name, series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    if not isinstance(series.dtype, pd.CategoricalDtype):
        if len(series) and pd.api.types.infer_dtype(series) != "string":
            raise TypeError(f"column {name!r} does not hold numbers, times or text")
        # pandas's own categories take texts that differ only after a NUL for the same.
        texts = series.tolist()
        codes = {text: code for code, text in enumerate(sorted(set(texts)))}
        return Column(name, np.array([codes[text] for text in texts], np.int64), list(codes))
    return Column(name, series.cat.codes.to_numpy(), list(map(str, series.cat.categories)))


def _from_frame(frame: Any) -> Iterator[Column]:
    """Its index comes first, unless that only numbers the rows."""
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu" and len(values):
            name = "index" if frame.index.nlevels == 1 else f"level_{level}"
        if name is not None and name not in frame.columns:
            yield _from_pandas(str(name), values.to_series())
    for name, series in frame.items():
        yield _from_pandas(str(name), series)


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa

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
    if types.is_string(kind) or types.is_large_string(kind):
        array = array.dictionary_encode()
    if types.is_dictionary(array.type):
        array = array.combine_chunks()
        return Column(name, array.indices.to_numpy(), list(map(str, array.dictionary.to_pylist())))
    if (values := array.to_numpy()).dtype.kind not in "biufmM":
        raise TypeError(f"column {name!r} holds {kind}, and not numbers, times or text")
    return Column(name, values)


def write_table(
    file: _files.Path | _files.Writable,
    table: Any,
    *,
    fields: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Writes a `pandas.DataFrame` or a `pyarrow.Table` as a whole file.

    Each column becomes a field, as does an index unless it is of integers and has no name. Text and
    categories become labels. `fields` gathers columns of one dtype as the channels of one field,
    such as `{"accel": ["ax", "ay", "az"]}`.
    """
    if is_instance(table, "pandas", "DataFrame"):
        columns = _by_name(_from_frame(table))
    elif is_instance(table, "pyarrow", "Table"):
        columns = _by_name(map(_from_arrow, table.column_names, table.columns))
    else:
        raise TypeError(
            f"expected a pandas.DataFrame or a pyarrow.Table, not {type(table).__name__}"
        )

    arrays: dict[str, NDArray[Any]] = {}
    meanings: dict[str, Meaning] = {}
    for name, members in (fields or {}).items():
        if isinstance(members, str) or not members or not set(members) <= columns.keys():
            raise ValueError(f"fields: {name!r} needs a list of the columns {list(columns)}")
        own = [columns[member] for member in members]
        if any(it.categories is not None or it.values.dtype != own[0].values.dtype for it in own):
            raise TypeError(f"fields: the columns of {name!r} must be numbers of one dtype")
        arrays[name] = np.stack([it.values for it in own], 1)
        meanings[name] = Meaning(channel_names=[it.removeprefix(f"{name}.") for it in members])
    gathered = {member for members in (fields or {}).values() for member in members}
    for name, values, categories in (it for it in columns.values() if it.name not in gathered):
        if name in arrays:
            raise ValueError(f"fields: the table has a column {name!r} already")
        arrays[name] = values
        if categories is not None:
            if sum(len(it.encode()) + 3 for it in categories) > Limits().schema_bytes:
                raise ValueError(f"column {name!r} has too many distinct texts to be labels")
            arrays[name] = values.astype(np.min_scalar_type(max(len(categories) - 1, 0)))
            meanings[name] = Meaning(labels=dict(enumerate(categories)))

    step = max(PACKET_BYTES // max(sum(it[:1].nbytes for it in arrays.values()), 1), 1)
    with Writer(file, whole=True, meaning=meanings) as writer:
        for start in range(0, max(len(table), 1), step):
            writer.write({name: array[start : start + step] for name, array in arrays.items()})
