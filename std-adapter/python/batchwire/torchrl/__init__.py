"""A storage for TorchRL's replay buffers that keeps its rows compressed.

>>> import batchwire, torch
>>> from tensordict import TensorDict
>>> from torchrl.data import TensorDictReplayBuffer
>>> buffer = TensorDictReplayBuffer(storage=batchwire.torchrl.Storage(1_000_000))
>>> _ = buffer.extend(TensorDict({"pixels": torch.zeros(100, 84, 84)}, [100]))
>>> buffer.sample(32)["pixels"].shape
torch.Size([32, 84, 84])
"""

import io
import operator
import os
from math import prod
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import IO, Any, NoReturn

import torch
from tensordict import TensorDict, TensorDictBase
from torch.utils._pytree import tree_map
from torchrl.data.replay_buffers.checkpointers import StorageCheckpointerBase
from torchrl.data.replay_buffers.storages import TensorStorage
from torchrl.data.replay_buffers.storages.tensor import _flip_list

from batchwire.torchrl import _archive, _view
from batchwire.torchrl._columns import NOT_SHARED, Columns, fit
from batchwire.torchrl._layout import Branch, Leaf, Node, take_apart

__all__ = ["Storage"]

_FILE = "batchwire.zip"
_STATE = "batchwire"
# TorchRL keeps a storage's length in a C int.
_MAX_SIZE = 2**31 - 1


class _Checkpointer(StorageCheckpointerBase):
    def dumps(self, storage: "Storage", path: str | os.PathLike[str]) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        # The last checkpoint stays whole until this one is.
        partial = Path(path, f"{_FILE}.partial")
        try:
            with partial.open("wb") as file:
                storage._save(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(Path(path, _FILE))
        finally:
            partial.unlink(missing_ok=True)

    def loads(self, storage: "Storage", path: str | os.PathLike[str]) -> None:
        if Path(path).is_dir() and not Path(path, _FILE).exists():
            raise FileNotFoundError(
                f"{path} has no {_FILE}. If another kind of storage saved it, load it into one of "
                "that kind, and extend this buffer with its rows"
            )
        with Path(path, _FILE).open("rb") as file:
            storage._load(file)

    def register_save_hook(self, hook: object) -> NoReturn:
        raise TypeError("a batchwire.torchrl.Storage is saved compressed, and takes no hooks")

    register_load_hook = register_save_hook


class Storage(TensorStorage):
    """Takes the place of `LazyTensorStorage`, with the same arguments.

    `max_size` counts rows over all of the `ndim` dimensions, and memory is taken as they come.
    Compressed tensors stay on the host, and are decoded on `device`.
    """

    _default_checkpointer = _Checkpointer
    _len: int

    def __init__(self, max_size: int, *, device: torch.device | str = "cpu", ndim: int = 1) -> None:
        if not 1 <= max_size <= _MAX_SIZE:
            raise ValueError(f"max_size: expected 1 to {_MAX_SIZE}, not {max_size}")
        if operator.index(ndim) < 1:
            raise ValueError(f"ndim: expected at least 1, not {ndim}")
        if device == "auto" or torch.device(device).type not in ("cpu", "cuda"):
            raise ValueError(f"device: expected the CPU or a CUDA device, not {str(device)!r}")
        is_cpu = torch.device(device).type == "cpu"
        super().__init__(None, max_size, device="cpu" if is_cpu else device, ndim=ndim)
        self._adopt(None, Columns(0, self.device), (self.max_size,))

    def _adopt(self, root: Node | None, columns: Columns, shape: tuple[int, ...]) -> None:
        self._root, self._columns = root, columns
        self.max_size: int = prod(shape)
        #: The number of each slot, in the storage's shape.
        self._grid = columns.numbers[: self.max_size].view(shape) if root else None
        self._total_shape_value = torch.Size(shape) if root else None
        self.initialized = root is not None

    @property
    def nbytes(self) -> int:
        """The memory that its rows take."""
        columns = self._columns
        plain = columns.extent * sum(leaf.nbytes for leaf in columns.plain)
        return plain + sum(group.slots.buffer.nbytes for group in columns.groups)

    def __repr__(self) -> str:
        sizes = f"len={len(self)}, max_size={self.max_size}, nbytes={self.nbytes}"
        return f"batchwire.torchrl.Storage({sizes}, ndim={self.ndim}, device={str(self.device)!r})"

    # Reading

    def get(self, index: Any) -> Any:
        root, slots = self._written()
        if _view.key_of(index):
            return self.get(slice(None))[index]
        picked = _view.pick(slots, index, root)
        if picked is None:
            whole = _view.read(self._columns, slots, root)
            return whole[index] if self._is_tensordict else tree_map(lambda it: it[index], whole)
        rows = _view.read(self._columns, picked, root)
        if isinstance(rows, _view.View) and isinstance(index, slice) and index == slice(None):
            rows.whole_of = self if self._is_full else None
        return rows

    def __getitem__(self, index: Any) -> Any:
        # A slice sampler reads the flags of its batch like this, before the buffer gets the batch.
        if isinstance(index, tuple) and all(isinstance(it, torch.Tensor) for it in index):
            root, slots = self._written()
            if self._is_tensordict and (picked := _view.pick(slots, index, root)) is not None:
                assert isinstance(root, Branch)
                return _view.view(_view.Selection(self._columns, picked), root)
        return self.get(index)

    def _written(self) -> tuple[Node, Any]:
        if self._root is None or self._grid is None:
            raise RuntimeError("Cannot get elements out of a non-initialized storage.")
        return self._root, self._grid[: self._len_along_dim0]

    @property
    def _is_tensordict(self) -> bool:
        return isinstance(self._root, Branch) and self._root.kind is TensorDict

    @property
    def _storage(self) -> Any:
        """Samplers look for keys here, if it is a TensorDict."""
        if self._root is None or not self._is_tensordict:
            return None
        return _view.read(self._columns, self._grid, self._root)

    @_storage.setter
    def _storage(self, value: object) -> None:
        if value is not None:
            raise TypeError("the tensors of a batchwire.torchrl.Storage cannot be replaced")

    def flatten(self) -> "Storage":
        if self.ndim == 1:
            return self
        root, slots = self._written()
        flat = Storage(slots.numel(), device=self.device)
        flat._adopt(root, self._columns, (slots.numel(),))
        flat._len = slots.numel()
        return flat

    # Writing

    def set(self, cursor: Any, data: Any, *, set_cursor: bool = True) -> None:
        if isinstance(data, list):
            data = _flip_list(data)
        if isinstance(cursor, torch.Tensor):
            cursor = cursor.cpu()
        columns, grid = self._columns, self._grid
        if grid is None:
            is_single = not isinstance(cursor, slice | tuple) and not torch.as_tensor(cursor).ndim
            lanes = self._lanes(data, is_single)
            columns = Columns(-(self.max_size // -prod(lanes)) * prod(lanes), self.device)
            grid = columns.numbers.view(-1, *lanes)
        slots = _view.pick(grid, cursor, self._root or Branch(TensorDict))
        if slots is None:
            raise IndexError(f"a write picks whole rows, by at most {self.ndim} indices")
        root, tensors = self._check(data, slots.shape, columns.is_view(slots))

        if root is not self._root:
            with self._columns.changing():
                columns.add(root.leaves)
                self._adopt(root, columns, grid.shape)
        length = min(self._len + slots.numel(), self.max_size)

        def record() -> None:
            if set_cursor:
                self._set_last_cursor(cursor)
                self._len = length
            TensorStorage._bump_mutation_revision(self)

        columns.write(slots, tensors, then=record)

    def _check(
        self, data: Any, batch: tuple[int, ...], casts: bool
    ) -> tuple[Node, dict[Leaf, Any]]:
        """The structure that the storage needs for `data`, and its tensors. Nothing changes."""
        found: dict[Leaf, Any] = {}
        # New keys of a TensorDict that is broadcast have fewer batch dimensions than the slots.
        dims = len(batch)
        if self._root and isinstance(data, TensorDictBase):
            dims = max(0, data.ndim - len(self._root.shape))
        root = take_apart(data, self._root, dims, found)
        if not found and not self._root:
            raise ValueError("the data has no tensors")
        return root, fit(found, batch, casts)

    def _lanes(self, data: Any, is_single: bool) -> tuple[int, ...]:
        """The sizes of the dimensions after the first, which the first write fixes."""
        dims = self.ndim - is_single
        shape = _leading_shape(data)
        if len(shape) < dims or 0 in shape[:dims]:
            raise ValueError(f"ndim is {self.ndim}, but the data has the batch size {shape}")
        return shape[dims - self.ndim + 1 : dims]

    def _max_size_along_dim0(self, *, single_data: Any = None, batched_data: Any = None) -> int:
        # A writer asks this before it moves its cursor. If it were refused only in `set`, the next
        # write would skip slots, which would then be sampled.
        is_single = batched_data is None
        data = single_data if is_single else batched_data
        lanes = self._grid.shape[1:] if self._grid is not None else self._lanes(data, is_single)
        if data is not None:
            data = _flip_list(data) if isinstance(data, list) else data
            self._check(data, (*(() if is_single else _leading_shape(data)[:1]), *lanes), is_single)
            self._columns.check_process()
        return -(self.max_size // -prod(lanes))

    def _conditional_patch_leaf(self, key: Any) -> Any:
        self._written()
        stored = self._storage
        leaf = stored._leaf(_view.key_of(key)) if stored is not None else None
        if leaf is None:
            raise KeyError(f"the storage has no tensor under the key {key!r}")
        # Of a compressed leaf, TorchRL needs only the dtype and the shape.
        return (stored if leaf in self._columns.plain else stored._outline()).get(key)

    def _apply_conditional_patch(self, index: Any, patch: dict[Any, Any]) -> None:
        coordinates = index.unbind(-1) if index.ndim > 1 else index
        self.set(coordinates, TensorDict(patch, [len(index)]), set_cursor=False)

    def _bump_mutation_revision(self) -> None:
        # A buffer's `set_` and `update_` end with this, having changed a view's tensors in place.
        with self._columns.changing():
            super()._bump_mutation_revision()

    def _empty(self) -> None:
        # Views keep the old columns, so `rows = buffer[:]` may be read after `buffer.empty()`.
        with self._columns.changing():
            if self._root is not None:
                columns = Columns(self.max_size, self.device)
                columns.add(self._root.leaves)
                self._adopt(self._root, columns, self._total_shape)
        super()._empty()

    # Saving

    @property
    def checkpointer(self) -> Any:
        return self._checkpointer

    @checkpointer.setter
    def checkpointer(self, value: object) -> None:
        if value is not None and not isinstance(value, _Checkpointer):
            raise TypeError("checkpointer: a batchwire.torchrl.Storage has its own")
        self._checkpointer = _Checkpointer()

    def _save(self, file: IO[bytes]) -> None:
        shape = tuple(self._total_shape_value or (self.max_size,))
        saved = _archive.Saved(shape, len(self), self._last_cursor_index, self._root, self._columns)
        _archive.save(saved, file)

    def _load(self, file: IO[bytes]) -> None:
        saved = _archive.load(file, self.device)
        # The writer's cursor and the sampler's priorities are loaded too, and suit no other shape.
        is_same = saved.shape[0] == -(self.max_size // -prod(saved.shape[1:]))
        if not is_same or (saved.root and len(saved.shape) != self.ndim):
            raise ValueError(
                f"the saved storage has max_size={prod(saved.shape)} and ndim={len(saved.shape)}, "
                f"but this one has max_size={self.max_size} and ndim={self.ndim}"
            )
        with self._columns.changing():
            self._adopt(saved.root, saved.columns, saved.shape)
        self._len = saved.length
        self._set_last_cursor(saved.last_cursor)

    def _to_bytes(self) -> bytes:
        file = io.BytesIO()
        self._save(file)
        return file.getvalue()

    def state_dict(self) -> dict[str, Any]:
        # As a tensor, it passes `torch.load` and whatever else stores state dicts.
        return {_STATE: torch.frombuffer(bytearray(self._to_bytes()), dtype=torch.uint8)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if _STATE not in state_dict:
            raise ValueError("the state dict is not that of a batchwire.torchrl.Storage")
        self._load(io.BytesIO(state_dict[_STATE].cpu().numpy()))
        self._bump_mutation_revision()

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:
            raise RuntimeError(f"{NOT_SHARED}: write and sample in the process that made it")
        state: dict[str, Any] = super().__getstate__()
        for name in ("_root", "_columns", "_grid", "_checkpointer"):
            del state[name]
        return state | {_STATE: self._to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop(_STATE)
        super().__setstate__(state)
        self.checkpointer = None
        self._columns = Columns(0, self.device)
        self._load(io.BytesIO(saved))

    # Processes

    def attach(self, buffer: Any) -> None:
        if getattr(buffer, "shared", False):
            raise ValueError(f"shared: {NOT_SHARED}")
        super().attach(buffer)

    def _share_memory_(self) -> None:
        """A forked process reads its own copy, and is refused once that is out of date."""
        # It could not store the changes that have been made in place.
        self._columns.reading(self._columns.numbers)

    def _fork_safe(self) -> bool:
        return True

    def _content_devices(self) -> Any:
        return {self.device}


def _leading_shape(data: Any) -> tuple[int, ...]:
    """The batch size of a TensorDict, or else the shape of the first tensor."""
    if isinstance(data, TensorDictBase):
        return tuple(data.shape)
    found: dict[Leaf, Any] = {}
    take_apart(data, None, 0, found)
    return next((leaf.shape for leaf in found), ())
