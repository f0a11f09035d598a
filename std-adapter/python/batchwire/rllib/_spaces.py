"""Gymnasium's spaces as JSON text.

Every episode carries its spaces, and an image's `Box` holds four arrays of the image's size. Here a
bound that is the same everywhere is one element, and equal texts are read into one shared space.
"""

import functools
import json
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

_BOX_ARRAYS = ("low", "high", "bounded_below", "bounded_above")


def describe(space: object) -> str | None:
    """The text of `space`, or None if it or a part of it is of no class that is known here."""
    try:
        return json.dumps(_node(space), separators=(",", ":"))
    except TypeError:
        return None


@functools.lru_cache(maxsize=64)
def nbytes(text: str) -> int:
    """The memory that `read` would take for the arrays of this space."""
    return _nbytes(json.loads(text))


@functools.lru_cache(maxsize=64)
def read(text: str) -> Any:
    return _space(json.loads(text))


def _node(space: Any) -> list[Any]:
    kind = type(space)
    if kind is spaces.Box:
        return ["Box", *(_array_node(getattr(space, name)) for name in _BOX_ARRAYS)]
    if kind is spaces.Discrete:
        return ["Discrete", int(space.n), int(space.start), space.dtype.str]
    if kind is spaces.MultiDiscrete:
        return ["MultiDiscrete", _array_node(space.nvec), _array_node(space.start)]
    if kind is spaces.MultiBinary:
        return ["MultiBinary", space.n]
    if kind is spaces.Tuple:
        return ["Tuple", *map(_node, space.spaces)]
    if kind is spaces.Dict and all(type(key) in (str, int) for key in space.spaces):
        return ["Dict", list(space.spaces), *map(_node, space.spaces.values())]
    raise TypeError(kind)


def _array_node(array: NDArray[Any]) -> list[Any]:
    data = array.tobytes()
    first = data[: array.itemsize]
    return [array.dtype.str, array.shape, (first if data == first * array.size else data).hex()]


def _array(dtype: str, shape: list[int], data: str) -> NDArray[Any]:
    elements = np.frombuffer(bytes.fromhex(data), dtype)
    return np.broadcast_to(elements, math.prod(shape)).reshape(shape).copy()


def array_nbytes(dtype: np.dtype[Any], shape: list[int]) -> int:
    """For a shape from outside, where a product of text and a number would be a long text."""
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"{shape} is not a shape")
    return dtype.itemsize * math.prod(shape)


def _nbytes(node: list[Any]) -> int:
    match node:
        case ["Box" | "MultiDiscrete", *arrays]:
            return sum(array_nbytes(np.dtype(dtype), shape) for dtype, shape, _ in arrays)
        case ["Tuple", *parts] | ["Dict", _, *parts]:
            return sum(map(_nbytes, parts))
    return 0


def _space(node: list[Any]) -> Any:
    match node:
        case ["Box", *arrays]:
            low, high, below, above = (_array(*array) for array in arrays)
            box = spaces.Box(low, high, dtype=low.dtype.type)
            # Integer bounds do not show whether they were given as infinite.
            box.bounded_below, box.bounded_above = below[()], above[()]
            return box
        case ["Discrete", n, start, dtype]:
            # Gymnasium takes a dtype only from 1.2 on.
            options: dict[str, Any] = {} if np.dtype(dtype) == np.int64 else {"dtype": dtype}
            return spaces.Discrete(n, start=start, **options)
        case ["MultiDiscrete", nvec, start]:
            return spaces.MultiDiscrete(_array(*nvec), dtype=nvec[0], start=_array(*start))
        case ["MultiBinary", n]:
            return spaces.MultiBinary(n)
        case ["Tuple", *parts]:
            return spaces.Tuple(map(_space, parts))
        case ["Dict", keys, *parts]:
            # Pairs keep their order, whereas the keys of a dict would be sorted.
            return spaces.Dict(list(zip(keys, map(_space, parts), strict=True)))
    raise ValueError(f"no space is called {node[0]!r}")
