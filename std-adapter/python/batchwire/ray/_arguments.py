"""Rows, streams, ids and priorities, checked before any shard sees them.

A fault that only one shard found would leave a call done on the others.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire._arrays import as_array
from batchwire._devices import is_instance
from batchwire._native import pack, unpack
from batchwire.ray._ids import NO_ROW
from batchwire.ray._messages import LIMITS


def map_fields(function: Callable[[Any, str], Any], value: Any, name: str = "") -> Any:
    """Calls `function` with each array of a nested value, and its name."""
    if isinstance(value, Mapping):
        return {key: map_fields(function, item, f"{name}/{key}") for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_fields(function, item, f"{name}/{at}") for at, item in enumerate(value))
    return None if value is None else function(value, name[1:])


def read_rows(rows: Any) -> tuple[Any, int]:
    """Arrays that can be indexed, and how many rows each has."""
    if isinstance(rows, bytes | bytearray | memoryview):
        rows = unpack(rows, limits=LIMITS)
    lengths: dict[int, str] = {}

    def read(value: Any, name: str) -> Any:
        try:
            # NumPy has no bfloat16, so a tensor stays one.
            is_tensor = is_instance(value, "torch", "Tensor")
            plain = np.asarray(value) if isinstance(value, int) else value
            array = value if is_tensor else as_array(plain, False)[0]
        except TypeError as error:
            raise TypeError(f"field {name!r}: {error}") from None
        if not array.ndim:
            raise ValueError(f"field {name!r} has no axis of rows")
        lengths.setdefault(len(array), name)
        return array

    rows = map_fields(read, rows)
    if len(lengths) != 1:
        found = ", and ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise ValueError(f"the fields must have one number of rows: {found or 'there are none'}")
    return rows, next(iter(lengths))


def template_of(rows: Any) -> bytes:
    """A packet of one row of zeros, with the schema of `rows`."""

    def zeros(array: Any, _: str) -> Any:
        is_tensor = is_instance(array, "torch", "Tensor")
        return array.new_zeros(array[:1].shape) if is_tensor else np.zeros_like(array[:1])

    return pack(map_fields(zeros, rows), limits=LIMITS)


def raw_bytes(rows: Any) -> int:
    sizes: list[int] = []
    map_fields(lambda array, _: sizes.append(array.nbytes), rows)
    return sum(sizes)


def _read(name: str, value: Any, kinds: str, dtype: type) -> NDArray[Any]:
    if hasattr(value, "__dlpack__"):
        array, is_bfloat16 = as_array(value, False)
        if is_bfloat16:
            array = (array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    else:
        array = np.asarray(value)
    if array.size and array.dtype.kind not in kinds:
        raise TypeError(f"{name}: the dtype cannot be {array.dtype}")
    return array.astype(dtype)


def _one_each(name: str, array: NDArray[Any], rows: int) -> NDArray[Any]:
    if not array.ndim:
        return np.full(rows, array)
    if array.squeeze().ndim > 1:
        raise ValueError(f"{name}: the shape is {array.shape}, not a vector")
    if array.size != rows:
        raise ValueError(f"{name}: there are {array.size} values for {rows} rows")
    return array.reshape(rows)


def read_streams(streams: Any, rows: int) -> NDArray[np.uint64]:
    array = _read("streams", 0 if streams is None else streams, "iu", np.uint64)
    return _one_each("streams", array, rows)


def read_ends(ends: Any, streams: NDArray[np.uint64]) -> NDArray[np.bool_] | None:
    if ends is None:
        return None
    array = _read("ends", ends, "biuf", bool)
    if not array.ndim and array and len(np.unique(streams)) < len(streams):
        raise ValueError(
            "ends: a stream has several of the rows, so give a value for each row, "
            "to say whether all of them end an episode or only the last"
        )
    return _one_each("ends", array, len(streams))


def read_priorities(priorities: Any, rows: int, alpha: float) -> NDArray[np.float64] | None:
    if priorities is None:
        return None
    array = _one_each("priorities", _read("priorities", priorities, "iuf", np.float64), rows)
    top_scaled(array, alpha)
    return array


def read_update(ids: Any, priorities: Any) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Two vectors, without the steps that follow a short sequence."""
    ids = _read("ids", ids, "iu", np.int64)
    priorities = _read("priorities", priorities, "iuf", np.float64)
    if ids.squeeze().shape != priorities.squeeze().shape:
        raise ValueError(
            f"priorities: the shape is {priorities.shape}, and each id needs one priority: "
            f"theirs is {ids.shape}"
        )
    if (least := ids.min(initial=0)) < NO_ROW:
        raise IndexError(f"no row has the id {least}")
    has_row = ids.reshape(-1) != NO_ROW
    return ids.reshape(-1)[has_row], priorities.reshape(-1)[has_row]


def top_scaled(priorities: NDArray[np.float64], alpha: float) -> float:
    """The highest of `priorities` to the power `alpha`, if a local buffer would take them all."""
    least, most = priorities.min(initial=0), priorities.max(initial=0)
    with np.errstate(all="ignore"):
        top = np.float32(most**alpha)
    if not (least >= 0 and np.isfinite(most) and np.isfinite(top)):
        bad = most if least >= 0 else least
        raise ValueError(f"the priority {bad} is NaN, negative or too large")
    return float(top)
