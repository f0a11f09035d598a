"""Makes RLlib's `SampleBatch` hold its compressed columns as packets."""

import importlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire import _native

_COLUMNS = frozenset(["obs", "new_obs"])
# RLlib's own methods by name, while ours are in their place.
_originals: dict[str, Any] = {}


def patch() -> None:
    """Makes `SampleBatch.compress` and `decompress_if_needed` use packets, in this process."""
    for method in (compress, decompress_if_needed):
        _originals.setdefault(method.__name__, getattr(_sample_batch(), method.__name__))
        setattr(_sample_batch(), method.__name__, method)


def unpatch() -> None:
    """Undoes `patch`. RLlib's own methods cannot read the columns that ours have compressed."""
    while _originals:
        setattr(_sample_batch(), *_originals.popitem())


def _sample_batch() -> Any:
    return importlib.import_module("ray.rllib.policy.sample_batch").SampleBatch


def compress(self: Any, bulk: bool = False, columns: Collection[str] = _COLUMNS) -> Any:
    """Packs each array of `columns` in place: whole if `bulk`, and otherwise row by row."""
    return _replace_leaves(self, columns, lambda leaf: _packed(leaf, bulk))


def decompress_if_needed(self: Any, columns: Collection[str] = _COLUMNS) -> Any:
    """Unpacks whatever is packed in `columns`, in place, whether by us or by RLlib."""
    return _replace_leaves(self, columns, _unpacked)


def _replace_leaves(batch: Any, columns: Collection[str], change: Callable[[Any], Any]) -> Any:
    tree = importlib.import_module("tree")
    # Read past the batch's own look-up, which may turn arrays into tensors.
    chosen = {key: column for key, column in dict.items(batch) if key in columns}
    changed = {key: tree.map_structure(change, column) for key, column in chosen.items()}
    for key, column in changed.items():
        if column is not chosen[key]:
            batch[key] = column
    return batch


def _packed(leaf: Any, bulk: bool) -> Any:
    if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "biuf" or leaf.itemsize > 8:
        return leaf
    if bulk:
        return _native.pack(leaf)
    if leaf.ndim == 0 or len(leaf) == 0:
        return leaf
    # An array of fixed-width bytes would strip the zeros that end each packet.
    return np.array([_native.pack(row) for row in leaf], dtype=object)


def _unpacked(leaf: Any) -> Any:
    if _native.is_compressed(leaf):
        return _native.unpack_any(leaf, None)
    is_column = isinstance(leaf, np.ndarray) and leaf.ndim == 1 and len(leaf) > 0
    return _stacked(leaf) if is_column and _native.is_compressed(leaf[0]) else leaf


def _stacked(rows: NDArray[Any]) -> NDArray[Any]:
    if not all(map(_native.is_packet, rows)):
        return _native.concat_aligned([_native.unpack_any(row, None)[None] for row in rows])
    first = _native.unpack(rows[0])
    column = _native.aligned_array((len(rows), *first.shape), first.dtype)
    # Each row is decoded into its place, which checks its dtype and shape too.
    for row, place in zip(rows, column if first.ndim else column[:, None], strict=True):
        _native.unpack_concat((row,), out=place)
    return column
