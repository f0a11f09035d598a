"""The structure of a row: TensorDicts, dicts, tuples and lists, with tensors as their leaves."""

import sys
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, is_tensor_collection
from tensordict.utils import is_non_tensor

Key: TypeAlias = str | int
Path: TypeAlias = tuple[Key, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Leaf:
    path: Path
    dtype: torch.dtype
    #: The shape of one row's value.
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return int(self.dtype.itemsize) * prod(self.shape)

    @property
    def leaves(self) -> tuple["Leaf", ...]:
        return (self,)


@dataclass(frozen=True, eq=False)
class Branch:
    #: `TensorDict`, `dict`, `tuple`, `list` or a named tuple's class.
    kind: type
    children: dict[Key, "Branch | Leaf"] = field(default_factory=dict)
    #: The batch dimensions that a TensorDict has within one row, and their names.
    shape: tuple[int, ...] = ()
    names: tuple[str | None, ...] = ()

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for child in self.children.values() for leaf in child.leaves)


Node: TypeAlias = Branch | Leaf


def name(path: Path) -> str:
    return f"the key {path[0] if len(path) == 1 else path!r}" if path else "the data"


def take_apart(
    value: Any, known: Node | None, batch_dims: int, found: dict[Leaf, Any], path: Path = ()
) -> Node:
    """Puts the tensors of `value` in `found`, and returns the structure that can hold them.

    That is `known` itself unless `value` has new keys. `known` is never changed.
    """
    if isinstance(value, torch.Tensor):
        if value.is_nested or value.is_quantized or value.layout != torch.strided:
            raise TypeError(f"{name(path)} is a nested, quantized or sparse tensor: make it dense")
        if isinstance(known, Branch):
            raise TypeError(f"{name(path)} is a tensor, but is stored as a {known.kind.__name__}")
        known = known or Leaf(path, value.dtype, tuple(value.shape[batch_dims:]))
        found[known] = value
        return known
    if known is not None and isinstance(value, bool | int | float):
        found.update((leaf, torch.tensor(value, dtype=leaf.dtype)) for leaf in known.leaves)
        return known

    kind, items = _items(value, path)
    if isinstance(known, Leaf):
        raise TypeError(f"{name(path)} is a {kind.__name__}, but is stored as a tensor")
    if known is None and kind is TensorDict:
        known = Branch(kind, {}, tuple(value.shape[batch_dims:]), tuple(value.names[batch_dims:]))
    elif known is None:
        known = Branch(kind)
    elif known.kind is not TensorDict and items.keys() != known.children.keys():
        # As in TorchRL, only a TensorDict can be written in part, or gain keys.
        raise ValueError(f"{name(path)} has the items {[*items]}, not {[*known.children]}")
    elif known.kind is TensorDict and kind not in (TensorDict, dict):
        raise TypeError(f"{name(path)} is a {kind.__name__}, but is stored as a TensorDict")

    changed = {}
    for key, item in items.items():
        child = known.children.get(key)
        if (node := take_apart(item, child, batch_dims, found, (*path, key))) is not child:
            changed[key] = node
    if changed:
        return Branch(known.kind, known.children | changed, known.shape, known.names)
    return known


def _items(value: Any, path: Path) -> tuple[type, dict[Key, Any]]:
    if type(value) is TensorDict:
        return TensorDict, dict(value.items())
    if is_non_tensor(value):
        raise TypeError(f"{name(path)} is non-tensor data, which cannot be stored: exclude it")
    if isinstance(value, LazyStackedTensorDict) and value._has_exclusive_keys:
        raise TypeError(f"{name(path)} is a lazy stack of TensorDicts whose keys differ")
    if isinstance(value, TensorDictBase):
        return TensorDict, dict(value.items())
    if is_tensor_collection(value):
        raise TypeError(f"{name(path)} is a tensorclass: store its to_tensordict()")
    if isinstance(value, Mapping):
        if not all(isinstance(key, str | int) for key in value):
            raise TypeError(f"{name(path)} has a key that is neither a str nor an int")
        return dict, dict(value)
    if isinstance(value, tuple | list):
        plain = tuple if isinstance(value, tuple) else list
        return type(value) if hasattr(value, "_fields") else plain, dict(enumerate(value))
    raise TypeError(f"{name(path)} is of the type {type(value).__name__}, and not a tensor")


def put_together(node: Node, tensors: Mapping[Leaf, Any], batch: torch.Size, device: Any) -> Any:
    if isinstance(node, Leaf):
        return tensors[node]
    items = {
        key: tensors[it] if isinstance(it, Leaf) else put_together(it, tensors, batch, device)
        for key, it in node.children.items()
    }
    if node.kind is TensorDict:
        return tensordict(node, items, batch, device)
    if node.kind is dict:
        return items
    return getattr(node.kind, "_make", node.kind)(items.values())


def tensordict(node: Branch, items: dict[Key, Any], batch: torch.Size, device: Any) -> Any:
    names = [None] * len(batch) + [*node.names] if any(node.names) else None
    # The checks of the public constructor take longer than decoding a small batch.
    return TensorDict._new_unsafe(items, batch + node.shape, device, names, nested=False)


_KINDS = {kind.__name__: kind for kind in (TensorDict, dict, tuple, list)}


def to_json(node: Node) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return {"dtype": str(node.dtype).removeprefix("torch."), "shape": node.shape}
    children = [[key, to_json(child)] for key, child in node.children.items()]
    saved: dict[str, Any] = {"kind": node.kind.__name__, "children": children}
    if fields := getattr(node.kind, "_fields", None):
        saved |= {"module": node.kind.__module__, "fields": fields}
    return saved | {"shape": node.shape, "names": node.names}


def from_json(saved: dict[str, Any], path: Path = ()) -> Node:
    if "dtype" in saved:
        return Leaf(path, getattr(torch, saved["dtype"]), tuple(saved["shape"]))
    children = {key: from_json(child, (*path, key)) for key, child in saved["children"]}
    kind = _named_tuple(saved) if "fields" in saved else _KINDS[saved["kind"]]
    return Branch(kind, children, tuple(saved["shape"]), tuple(saved["names"]))


def _named_tuple(saved: dict[str, Any]) -> Any:
    """The program's own class if it has one. A file must not cause an import."""
    kind = getattr(sys.modules.get(saved["module"]), saved["kind"], None)
    if getattr(kind, "_fields", None) == tuple(saved["fields"]):
        return kind
    return namedtuple(saved["kind"], saved["fields"])
