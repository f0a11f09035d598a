"""Reads the Parquet files of Ray Data, without Ray's Arrow types, which unpickle."""

import base64
import json
import os
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from batchwire import _native
from batchwire._native import DamageError, Limits

_MAGIC = b"PAR1"
# Arrow runs the code of any extension type that a schema names, if Ray has registered it. So
# these keys are renamed before Arrow sees them, to others of the same length.
_SCHEMA, _HIDDEN_SCHEMA = b"ARROW:schema", b"ARROW:hidden"
_TYPE, _HIDDEN_TYPE = b"ARROW:extension:name", b"ARROW:extension:kind"
_TYPE_OPTIONS = b"ARROW:extension:metadata"


def tables(
    path: Path, rows: Callable[[list[str]], int], limits: Limits | None
) -> Iterator[tuple[int, dict[str, Callable[[], Any]]]]:
    """Some rows at a time: their number, and for each column a call that decodes it.

    That returns an array, a list of cells, or a dict of either. `rows` gets the names of the
    columns, and returns how many rows to take at once.
    """
    try:
        footer = _footer(path)
        with pq.ParquetFile(path, metadata=footer) as file:
            schema = file.schema_arrow
            if stored := (footer.metadata or {}).get(_HIDDEN_SCHEMA):
                hidden = base64.b64decode(stored).replace(_TYPE, _HIDDEN_TYPE)
                schema = pa.ipc.read_schema(pa.py_buffer(hidden))
            for table in file.iter_batches(rows(schema.names), use_threads=False):
                pairs = zip(schema, table.columns, strict=True)
                yield (
                    len(table),
                    {it.name: partial(_values, data, it, limits) for it, data in pairs},
                )
    except (pa.ArrowInvalid, OSError) as error:
        # Arrow reports damage as an OSError too, but with no error number.
        if getattr(error, "errno", None):
            raise
        raise DamageError(str(error)) from error


def _footer(path: Path) -> Any:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 8, 0))
        tail = file.read()
        if (
            size < 12
            or tail[4:] != _MAGIC
            or (length := struct.unpack("<I", tail[:4])[0]) > size - 12
        ):
            raise DamageError("the Parquet file is cut short: it has no footer")
        file.seek(size - 8 - length)
        footer = file.read(length).replace(_SCHEMA, _HIDDEN_SCHEMA)
    return pq.read_metadata(pa.BufferReader(_MAGIC + footer + tail))


def _values(array: Any, field: Any, limits: Limits | None) -> Any:
    notes = field.metadata or {}
    kind = notes.get(_HIDDEN_TYPE, b"").decode()
    if array.null_count:
        return array.to_pylist()
    if kind == "ray.data.arrow_pickled_object":
        return [_native.unpack_pickle(cell, limits) for cell in array.to_pylist()]
    if kind in ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2", "arrow.fixed_shape_tensor"):
        shape = _shape(notes[_TYPE_OPTIONS], limits)
        if (block := _block(array)) is None:
            raise TypeError("its tensors are not numbers of one shape")
        return block.reshape(len(array), *shape)
    if kind:
        raise TypeError(f"its Arrow type {kind} is not supported")
    if pa.types.is_struct(array.type):
        pairs = zip(field.type, array.flatten(), strict=True)
        return {part.name: _values(values, part, limits) for part, values in pairs}
    block = _block(array)
    return array.to_pylist() if block is None else block


def _block(array: Any) -> Any:
    """Numbers, or lists of them that are nested evenly, as an array of their dtype. Else None."""
    if array.null_count:
        return None
    if pa.types.is_primitive(array.type):
        return array.to_numpy(zero_copy_only=False)
    if not hasattr(array, "value_lengths") or len(lengths := array.value_lengths().unique()) != 1:
        return None
    inner = _block(array.flatten())
    return (
        None if inner is None else inner.reshape(len(array), lengths[0].as_py(), *inner.shape[1:])
    )


def _shape(options: bytes, limits: Limits | None) -> Any:
    # Some versions of Ray pickle the shape. Every pickle of theirs starts with this byte.
    shape = (
        _native.unpack_pickle(options, limits) if options[:1] == b"\x80" else json.loads(options)
    )
    if not isinstance(shape, dict):
        return shape
    if (order := shape.get("permutation")) and order != sorted(order):
        raise TypeError("tensors with permuted axes are not supported")
    return shape["shape"]
