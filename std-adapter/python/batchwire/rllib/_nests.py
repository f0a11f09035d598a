"""Observations and actions, which are arrays or dicts and tuples of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """Unlike `tree.map_structure`, this needs no package and costs a lone array one call."""
    if isinstance(nest, tuple):
        return tuple(map_leaves(change, part) for part in nest)
    if isinstance(nest, Mapping):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    return change(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def cut(nest: Any, index: int | slice) -> Any:
    return map_leaves(lambda leaf: leaf[index], nest)


def stack(steps: Sequence[Any]) -> Any:
    """RLlib's own `batch` forces each step into the first one's dtype and shape, with no error."""
    first = steps[0]
    if isinstance(first, tuple):
        return tuple(map(stack, zip(*steps, strict=True)))
    if isinstance(first, Mapping):
        if any(step.keys() != first.keys() for step in steps):
            raise ValueError(f"the steps do not all have the keys {list(first)}")
        return {key: stack([step[key] for step in steps]) for key in first}
    return np.array(steps)


def rows(nest: Any, count: int) -> list[Any]:
    """The `count` rows of a nest of arrays, each as a nest of views."""
    if isinstance(nest, tuple | dict):
        return [cut(nest, row) for row in range(count)]
    return list(nest)
