"""Makes RLlib's `SampleBatch` hold its compressed columns as packets."""

import ast
import importlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire import _native

_COLUMNS = frozenset(["obs", "new_obs"])
# How `str` spells the start of a packet. That is what RLlib's JSON encoder makes of bytes.
_QUOTED_PACKET = ("b'[*M\\x18", 'b"[*M\\x18')
# RLlib's own functions by name, each with its class or module, while ours are in their place.
_originals: dict[str, tuple[Any, Any]] = {}


def patch() -> None:
    """Makes `SampleBatch.compress` and `decompress_if_needed` use packets, in this process."""
    batch = importlib.import_module("ray.rllib.policy.sample_batch").SampleBatch
    json_writer = importlib.import_module("ray.rllib.offline.json_writer")
    replacements: list[tuple[Any, Any]] = [
        (batch, compress),
        (batch, decompress_if_needed),
        (batch, right_zero_pad),
    ]
    # It is private to RLlib. Without it, `_unquoted` still reads what the writer makes of a row.
    if hasattr(json_writer, "_to_jsonable"):
        replacements.append((json_writer, _to_jsonable))
    for owner, ours in replacements:
        _originals.setdefault(ours.__name__, (owner, getattr(owner, ours.__name__)))
        setattr(owner, ours.__name__, ours)


def unpatch() -> None:
    """Undoes `patch`. RLlib's own methods cannot read the columns that ours have compressed."""
    while _originals:
        name, (owner, original) = _originals.popitem()
        setattr(owner, name, original)


def compress(self: Any, bulk: bool = False, columns: Collection[str] = _COLUMNS) -> Any:
    """Packs each array of `columns` in place: whole if `bulk`, and otherwise row by row."""
    return _replace_leaves(self, columns, lambda leaf: _packed(leaf, bulk))


def decompress_if_needed(self: Any, columns: Collection[str] = _COLUMNS) -> Any:
    """Unpacks whatever is packed in `columns`, in place, whether by us or by RLlib."""
    return _replace_leaves(self, columns, _unpacked)


def right_zero_pad(self: Any, max_seq_len: int, exclude_states: bool = True) -> Any:
    """RLlib's own, except that a compressed column stays an array, with packed rows of zeros."""
    # RLlib would make it a list with None for padding, which it can then neither slice nor join.
    packed = [key for key, column in dict.items(self) if _holds(_is_packed, column)]
    decompress_if_needed(self, packed)
    _originals["right_zero_pad"][1](self, max_seq_len, exclude_states)
    return compress(self, columns=packed)


def _to_jsonable(v: Any, compress: bool) -> Any:
    """JSON has no bytes, so packets are written in RLlib's own form, which any reader takes."""
    if _holds(_native.is_packet, v):
        v = _map_leaves(_in_rllibs_form, v, is_padded=False)
        # Plain JSON would make lists of the tuples and arrays of a nested column.
        compress = compress or not isinstance(v, np.ndarray | str)
    return _originals["_to_jsonable"][1](v, compress)


def _holds(is_wanted: Callable[[Any], bool], column: Any) -> bool:
    leaves = importlib.import_module("tree").flatten(column)
    return any(is_wanted(leaf) or any(map(is_wanted, _packed_rows(leaf))) for leaf in leaves)


def _replace_leaves(batch: Any, columns: Collection[str], change: Callable[[Any], Any]) -> Any:
    # Read past the batch's own look-up, which may turn arrays into tensors.
    chosen = {key: column for key, column in dict.items(batch) if key in columns}
    changed = {key: _map_leaves(change, it, batch.zero_padded) for key, it in chosen.items()}
    for key, column in changed.items():
        if column is not chosen[key]:
            batch[key] = column
    return batch


def _map_leaves(change: Callable[[Any], Any], column: Any, is_padded: bool) -> Any:
    """`column` with each leaf changed. A list that RLlib made by padding rows is one leaf."""

    def visit(part: Any) -> Any:
        if isinstance(part, list) and _packed_rows(part):
            is_leaf = is_padded or any(map(_is_padding, part))
        else:
            is_leaf = not tree.is_nested(part)
        # None makes `traverse` go into the part.
        return change(part) if is_leaf else None

    tree = importlib.import_module("tree")
    return tree.traverse(visit, column)


def _is_packed(row: Any) -> bool:
    return _native.is_compressed(row) or (isinstance(row, str) and row.startswith(_QUOTED_PACKET))


def _is_padding(row: Any) -> bool:
    """Whether `row` is what RLlib pads with: None, or `numpy.zeros` of objects or of text."""
    return row is None or (isinstance(row, int | str) and not row)


def _packed_rows(leaf: Any) -> Sequence[Any]:
    """The rows of `leaf` if any of them is packed, and otherwise none."""
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSU":
        leaf = leaf.ravel().tolist()
    return leaf if isinstance(leaf, list) and any(map(_is_packed, leaf)) else ()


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
    if _is_packed(leaf):
        return _unpack(leaf)
    if rows := _packed_rows(leaf):
        column = _stacked(rows)
        is_grid = isinstance(leaf, np.ndarray) and leaf.ndim != 1
        return column.reshape(leaf.shape + column.shape[1:]) if is_grid else column
    if isinstance(leaf, bytes):
        raise ValueError("the column is not a whole packet: one compressed in bulk cannot be cut")
    is_objects = isinstance(leaf, np.ndarray) and leaf.dtype == object and leaf.size > 0
    if is_objects and all(type(row) is int and row == 0 for row in leaf.flat):
        raise ValueError("the column is only padding, of no known shape: decompress before slicing")
    return leaf


def _unpack(packed: Any) -> Any:
    return _native.unpack_any(_unquoted(packed), None)


def _unquoted(packed: Any) -> Any:
    is_quoted = isinstance(packed, str) and packed.startswith(_QUOTED_PACKET)
    return ast.literal_eval(packed) if is_quoted else packed


def _stacked(rows: Sequence[Any]) -> NDArray[Any]:
    first = _unpack(next(filter(_is_packed, rows)))
    if not all(_native.is_packet(row) or _is_padding(row) for row in rows):
        arrays = (np.zeros_like(first) if _is_padding(row) else _unpack(row) for row in rows)
        return _native.concat_aligned([array[None] for array in arrays])
    column = _native.aligned_array((len(rows), *first.shape), first.dtype)
    # Each row is decoded into its place, which checks its dtype and shape too.
    for row, place in zip(rows, column if first.ndim else column[:, None], strict=True):
        if row:
            _native.unpack_concat((row,), out=place)
        else:
            place.fill(0)
    return column


def _in_rllibs_form(leaf: Any) -> Any:
    if _native.is_packet(leaf):
        return _native.pack_payload(_unpack(leaf), None)
    if not any(map(_native.is_packet, _packed_rows(leaf))):
        return leaf
    return np.array([_native.pack_payload(row, None) for row in _unpacked(leaf)])
