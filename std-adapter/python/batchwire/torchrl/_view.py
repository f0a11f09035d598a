"""A TensorDict of some slots, which decodes each key when it is read."""

import operator
from collections.abc import Iterator, MutableMapping
from typing import Any

import torch
from tensordict import TensorDict, is_tensor_collection, unravel_key
from tensordict._pytree import _register_td_node

from batchwire.torchrl._columns import Columns, fit
from batchwire.torchrl._layout import (
    Branch,
    Key,
    Leaf,
    Node,
    put_together,
    take_apart,
    tensordict,
)


def key_of(index: Any) -> tuple[str, ...]:
    """The nested key that `index` is, or `()` if it picks rows."""
    first = index
    while isinstance(first, tuple) and first:
        first = first[0]
    key = unravel_key(index) if isinstance(first, str) else ()
    return (key,) if isinstance(key, str) else tuple(key)


def pick(slots: Any, index: Any, root: Node) -> Any:
    """`slots[index]`, or `None` if the index also reaches into the rows of `root`."""
    if type(index) is torch.Tensor and index.dtype is torch.int64:
        return slots[index.cpu()]
    parts = index if isinstance(index, tuple) else (index,)
    dims = 0
    for part in parts:
        if part is Ellipsis and len(parts) > 1:
            if root.shape or not (isinstance(root, Branch) and root.kind is TensorDict):
                return None
        elif part is not None and part is not Ellipsis:
            is_mask = str(getattr(part, "dtype", "")).endswith("bool")
            dims += part.ndim if is_mask else 1
    if dims > slots.ndim:
        return None
    if isinstance(index, range):
        return slots[list(index)]
    return slots[tuple(it.cpu() if isinstance(it, torch.Tensor) else it for it in parts)]


class Selection:
    """Some slots, and what has been decoded of them.

    As with a tensor, slots that were picked by ints and slices are live: they show later writes,
    and can be written through. Any others are a copy.
    """

    def __init__(self, columns: Columns, slots: Any) -> None:
        self.columns, self.slots = columns, slots
        self.is_live = columns.is_view(slots)
        self._tensors: dict[Leaf, Any] = {}
        if not self.is_live:
            with columns.reading(slots):
                self._tensors = columns.decode(slots, columns.plain)
                columns.readers.add(self)

    def get(self, leaf: Leaf) -> Any:
        columns, slots = self.columns, self.slots
        is_lent = self.is_live and leaf not in columns.plain
        with columns.reading(slots if is_lent else None):
            if leaf not in self._tensors:
                if self.is_live:
                    self._tensors[leaf] = (columns.lend if is_lent else columns.view)(slots, leaf)
                else:
                    self._tensors |= columns.decode(slots, [leaf])
            return self._tensors[leaf]

    def has_given(self, leaf: Leaf, tensor: Any) -> bool:
        return self._tensors.get(leaf) is tensor

    def settle(self) -> None:
        for group in self.columns.groups:
            for leaf in group.fields:
                self.get(leaf)


class _Entries(MutableMapping[Key, Any]):
    """Stands in for the dict that a TensorDict keeps its entries in."""

    def __init__(self, selection: Selection, branch: Branch) -> None:
        self.selection, self.branch = selection, branch
        #: A node stands for what is stored. Anything else is a nested view, or was set by the user.
        self.held: dict[Key, Any] = dict(branch.children)

    def __getitem__(self, key: Key) -> Any:
        entry = self.held[key]
        if isinstance(entry, Branch):
            entry = self.held[key] = view(self.selection, entry)
        return self.selection.get(entry) if isinstance(entry, Leaf) else entry

    def __setitem__(self, key: Key, value: Any) -> None:
        self.held[key] = value

    def __delitem__(self, key: Key) -> None:
        del self.held[key]

    def __contains__(self, key: object) -> bool:
        return key in self.held

    def __iter__(self) -> Iterator[Key]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


def view(selection: Selection, branch: Branch) -> "View":
    made = tensordict(branch, {}, selection.slots.shape, selection.columns.device)
    made.__class__ = View
    made._tensordict = made._entries = _Entries(selection, branch)
    result: View = made
    return result


def read(columns: Columns, slots: Any, root: Node) -> Any:
    """A view if torch would return one, or else a copy. Only a TensorDict is decoded lazily."""
    if not columns.is_view(slots):
        with columns.reading(slots):
            tensors = columns.decode(slots, root.leaves)
    elif isinstance(root, Branch) and root.kind is TensorDict:
        return view(Selection(columns, slots), root)
    else:
        selection = Selection(columns, slots)
        tensors = {leaf: selection.get(leaf) for leaf in root.leaves}
    return put_together(root, tensors, slots.shape, columns.device)


class View(TensorDict):
    """Every method of TensorDict works through `_Entries`.

    Those that are overridden here would otherwise decode more than they need.
    """

    _entries: _Entries
    #: The storage, if this is all of a full one. Assigning to a key then stores it, as in TorchRL.
    whole_of: Any = None

    # What is derived from a view is an ordinary TensorDict.
    _new_unsafe = TensorDict._new_unsafe

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return TensorDict(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # It loads as an ordinary TensorDict, with no need of this package.
        return operator.getitem, ([self.clone()], 0)

    def _memmap_(self, *, inplace: bool, **kwargs: Any) -> Any:
        if inplace:
            raise RuntimeError("a view of a compressed storage cannot be mapped: use memmap()")
        return self.copy()._memmap_(inplace=False, **kwargs)

    def _is_as_stored(self) -> bool:
        """Whether its entries, shape and names are still those that it was made with."""
        entries = self._entries
        branch = entries.branch
        return (
            self._tensordict is entries
            and self.batch_size == entries.selection.slots.shape + branch.shape
            and [it for it in self.names if it] == [it for it in branch.names if it]
            and entries.held.keys() == branch.children.keys()
            and all(
                entry is branch.children[key]
                or isinstance(entry, View)
                and entry._entries.selection is entries.selection
                and entry._entries.branch is branch.children[key]
                and entry._is_as_stored()
                for key, entry in entries.held.items()
            )
        )

    def _pick(self, index: Any) -> Any:
        """The slots that `index` means, or `None` if slots alone cannot express it."""
        selection = self._entries.selection
        if selection.is_live and self._is_as_stored():
            return pick(selection.slots, index, self._entries.branch)
        return None

    def _leaf(self, key: tuple[str, ...]) -> Leaf | None:
        node: Node | None = self._entries.branch
        for part in key:
            node = node.children.get(part) if isinstance(node, Branch) else None
        return node if isinstance(node, Leaf) else None

    def _outline(self) -> Any:
        """A TensorDict with the same keys, shapes and dtypes, for which nothing is decoded."""
        entries = self._entries
        if self._tensordict is not entries:
            return self.copy()
        slots, device = entries.selection.slots, entries.selection.columns.device
        items = {}
        for key, entry in entries.held.items():
            if isinstance(entry, Leaf):
                one = torch.empty((), dtype=entry.dtype, device=device)
                items[key] = one.expand(slots.shape + entry.shape)
            else:
                is_nested = isinstance(entry, Branch | View)
                items[key] = entries[key]._outline() if is_nested else entry
        return TensorDict._new_unsafe(items, self.batch_size, self.device, self._maybe_names())

    def __repr__(self) -> str:
        return repr(self._outline())

    def is_empty(self) -> Any:
        return self._outline().is_empty()

    def _nested_keys(self, *args: Any, **kwargs: Any) -> Any:
        return self._outline()._nested_keys(*args, **kwargs)

    def _exclude(self, *keys: Any, inplace: bool = False, **kwargs: Any) -> Any:
        if inplace:
            return super()._exclude(*keys, inplace=True, **kwargs)
        kept = self._outline()._exclude(*keys, **kwargs)
        return kept.update(self.select(*kept.keys(True, True)))

    def _transpose(self, dim0: int, dim1: int) -> Any:
        # A buffer of several dimensions transposes `storage[:]` before it takes a key from it.
        slots = self._pick(())
        if slots is None or max(dim0, dim1) >= slots.ndim:
            return super()._transpose(dim0, dim1)
        return self._read(slots.transpose(dim0, dim1))

    def _read(self, slots: Any) -> Any:
        return read(self._entries.selection.columns, slots, self._entries.branch)

    def __getitem__(self, index: Any) -> Any:
        if key_of(index):
            return super().__getitem__(index)
        if (slots := self._pick(index)) is not None:
            return self._read(slots)
        return TensorDict.__getitem__(*self._narrow(index))

    def _narrow(self, index: Any) -> tuple["View", Any]:
        """For an index that reaches into the rows: a view of fewer, and the index into that."""
        if isinstance(index, tuple) and index and type(index[0]) in (int, slice):
            if (slots := self._pick(index[0])) is not None:
                kept = (slice(None),) if isinstance(index[0], slice) else ()
                return self._read(slots), kept + index[1:]
        return self, index

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (key := key_of(index)):
            if not self._write(self._pick(index), self._entries.branch, value):
                TensorDict.__setitem__(*self._narrow(index), value)
            return
        selection, leaf = self._entries.selection, self._leaf(key)
        # `view[key] += 1` assigns the tensor that it read, which is stored as any loan is.
        if leaf and selection.has_given(leaf, value) and self._is_as_stored():
            return
        if self.whole_of is not None and torch.is_tensor(value) and self._is_as_stored():
            if key not in self.keys(True):
                self.whole_of[:] = TensorDict({key: value}, self.batch_size)
                self._tensordict = self._entries = self.whole_of[:]._entries
                return
            # A value of another kind would have to be cast, so it stays in this view.
            shape = selection.slots.shape
            if leaf and value.dtype == leaf.dtype and value.shape == shape + leaf.shape:
                self._write(selection.slots, leaf, value)
                return
        super().__setitem__(index, value)

    def set_at_(self, key: Any, value: Any, index: Any, **kwargs: Any) -> Any:
        leaf = self._leaf(key_of(key))
        if not (leaf and self._write(self._pick(index), leaf, value)):
            rows, index = self._narrow(index)
            TensorDict.set_at_(rows, key, value, index, **kwargs)
        return self

    def _write(self, slots: Any, node: Node, value: Any) -> bool:
        """Stores `value` with no need to decode what it replaces, if there are `slots`."""
        if slots is None:
            return False
        columns = self._entries.selection.columns
        if isinstance(node, Leaf) and not isinstance(value, bool | int | float):
            value = torch.as_tensor(value)
        found: dict[Leaf, Any] = {}
        if take_apart(value, node, slots.ndim, found) is not node:
            raise KeyError("a view cannot add keys to the storage: assign to storage[index]")
        columns.write(slots, fit(found, slots.shape, columns.is_view(slots)))
        return True

    def _update_(self, source: Any, **kwargs: Any) -> Any:
        given = source if is_tensor_collection(source) else TensorDict(source)
        self.select(*given.keys(True, True), strict=False)._update_(source, **kwargs)
        return self

    def unlock_(self) -> Any:
        # A buffer calls this before it lets transforms assign to keys, which must not be stored.
        self.whole_of = None
        return super().unlock_()


_register_td_node(View)
