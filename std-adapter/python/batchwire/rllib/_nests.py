"""Observations and actions, which are arrays or dicts and tuples of them."""

from collections.abc import Callable, Mapping
from typing import Any


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """Unlike `tree.map_structure`, this needs no package and costs a lone array one call."""
    if isinstance(nest, tuple):
        return tuple(map_leaves(change, part) for part in nest)
    if isinstance(nest, Mapping):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    return change(nest)


def cut(nest: Any, index: int | slice) -> Any:
    return map_leaves(lambda leaf: leaf[index], nest)


def rows(nest: Any, count: int) -> list[Any]:
    """The `count` rows of a nest of arrays, each as a nest of views."""
    if isinstance(nest, tuple | dict):
        return [cut(nest, row) for row in range(count)]
    return list(nest)
