"""Makes arrays of a recorded column, however RLlib's writers spelled it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire import _native
from batchwire._native import Limits


def arrays(column: Any, space: Any, limits: Limits | None, rows: int | None = None) -> Any:
    """An array with a row for each step, or a dict or tuple of them.

    `column` is such a value, a list of steps, or a payload of either. A step may be a payload too.
    JSON spells a tuple of columns as a list: where that can occur, `rows` is the number of steps.
    """
    if _native.is_compressed(column):
        column, rows = _native.unpack_any(column, limits), None
    if isinstance(column, list) and rows is not None and _lists_columns(column, space, rows):
        column = tuple(column)
    elif isinstance(column, list):
        column = _transposed([_unpacked(step, limits) for step in column], space)
        rows = None
    elif isinstance(column, np.ndarray) and column.ndim > 1:
        # Arrow has no tuples, and makes one more axis of parts that have one shape.
        if rows is not None and (_is_tuple_space(space) or len(column) != rows):
            column = tuple(column)
        elif _is_tuple_space(space):
            column = tuple(column.swapaxes(0, 1))
    if isinstance(column, Mapping):
        spaces = _parts(space, list(column))
        return {key: arrays(it, spaces[key], limits, rows) for key, it in column.items()}
    if isinstance(column, tuple):
        spaces = _parts(space, range(len(column)))
        return tuple(arrays(it, spaces[place], limits, rows) for place, it in enumerate(column))
    return _leaf(np.asarray(column), space)


def _unpacked(step: Any, limits: Limits | None) -> Any:
    return _native.unpack_any(step, limits) if _native.is_compressed(step) else step


def _is_tuple_space(space: Any) -> bool:
    return isinstance(getattr(space, "spaces", None), tuple)


def _lists_columns(column: list[Any], space: Any, rows: int) -> bool:
    if space is not None:
        return _is_tuple_space(space)
    if len(column) != rows:
        return all(isinstance(part, list | dict) for part in column)
    # As many parts as steps. Only parts that differ in shape show that they are not the steps.
    is_square = all(isinstance(part, list) and len(part) == rows for part in column)
    return is_square and _shape([part[0] for part in column]) is None


def _transposed(steps: list[Any], space: Any) -> Any:
    """The steps as one array, or as a dict or tuple with a list of steps for each part."""
    first = steps[0]
    if isinstance(first, Mapping):
        if any(not isinstance(step, Mapping) or step.keys() != first.keys() for step in steps):
            raise ValueError("its steps differ in their keys")
        return {key: [step[key] for step in steps] for key in first}
    is_list = isinstance(first, list)
    if isinstance(first, tuple) or (is_list and (_is_tuple_space(space) or _shape(first) is None)):
        if any(not isinstance(step, list | tuple) or len(step) != len(first) for step in steps):
            raise ValueError("its steps differ in length")
        return tuple(map(list, zip(*steps, strict=True)))
    try:
        return np.array(steps)
    except ValueError:
        raise ValueError("its steps differ in shape") from None


def _shape(value: Any) -> tuple[int, ...] | None:
    """The shape of nested lists of Python's numbers, or None if they do not form an array."""
    if not isinstance(value, list):
        return () if type(value) in (bool, int, float) else None
    shape, *others = set(map(_shape, value)) or {()}
    return None if others or shape is None else (len(value), *shape)


def _parts(space: Any, keys: Sequence[Any]) -> Any:
    """The space of each part of a dict or a tuple."""
    if space is None:
        return dict.fromkeys(keys)
    parts = getattr(space, "spaces", {})
    parts = dict(enumerate(parts)) if isinstance(parts, tuple) else parts
    if parts.keys() != set(keys):
        raise ValueError(f"its parts {list(keys)} are not those of {space}")
    return parts


def _leaf(array: NDArray[Any], space: Any) -> NDArray[Any]:
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise TypeError("it holds something other than numbers for each step")
    if space is None:
        return array
    shape = space.shape
    # Ray 2.47 records each part of a Dict or a Tuple as a batch of one.
    if shape is None or array.shape[1:] not in (shape, (1, *shape)):
        raise ValueError(
            f"its steps have the shape {array.shape[1:]}, which is not that of {space}"
        )
    with np.errstate(all="ignore"):
        cast = array.astype(space.dtype, copy=False)
    if cast.dtype.kind == "f":
        fits = np.array_equal(np.isinf(cast), np.isinf(array))
    else:
        fits = np.array_equal(cast, array)
    if not fits:
        raise ValueError(f"it has values that do not fit the {space.dtype} of {space}")
    return cast.reshape(len(array), *shape)
