"""The tensors of every slot. Large ones are compressed, and small ones are kept as they are."""

import multiprocessing
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod
from typing import IO, Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from batchwire.torchrl._layout import Leaf, name
from batchwire.torchrl._loans import Loan, Loans
from batchwire.torchrl._slots import Slots

# The buffer would not compress less than this. Such a leaf is a flag, a reward or an episode's id,
# which samplers read for every slot on each draw, and a plain tensor serves that with no copy.
_MIN_COMPRESSED_BYTES = 64
_COMPRESSED_DTYPES = (
    *(torch.bool, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
)
# torch cannot assign to these by an index tensor.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_CPU = torch.device("cpu")

NOT_SHARED = "a batchwire.torchrl.Storage cannot be shared between processes"


class Reader(Protocol):
    def settle(self) -> None:
        """Reads all that it may yet need."""


class Group:
    """Compressed leaves that were first written together. They share a row, and so their frames."""

    def __init__(self, leaves: list[Leaf], capacity: int, file: IO[bytes] | None = None) -> None:
        self.fields = {leaf: str(number) for number, leaf in enumerate(leaves)}
        self.slots = Slots(capacity, sum(leaf.nbytes for leaf in leaves), file)
        # Small batches pass the buffer several times faster as arrays than as tensors.
        self._fits_numpy = all(leaf.dtype != torch.bfloat16 for leaf in leaves)

    def read(self, slots: NDArray[Any], leaves: list[Leaf], device: Any) -> dict[Leaf, Any]:
        ids = self.slots.ids(slots)
        if ids.size and ids.min() >= 0:
            fields = [self.fields[leaf] for leaf in leaves]
            if self._fits_numpy and device == _CPU:
                batch = self.slots.buffer.get(ids, fields=fields)
                return {leaf: torch.from_numpy(batch[self.fields[leaf]]) for leaf in leaves}
            batch = self.slots.buffer.get(ids, fields=fields, device=device)
            return {leaf: batch[self.fields[leaf]] for leaf in leaves}
        tensors = {leaf: _zeros(ids.shape + leaf.shape, leaf.dtype, device) for leaf in leaves}
        if (is_written := ids >= 0).any():
            mask = torch.from_numpy(is_written.ravel())
            for leaf, tensor in self.read(slots[is_written], leaves, device).items():
                _bytes(tensors[leaf], ids.size)[mask] = _bytes(tensor, len(tensor))
        return tensors

    def write(self, slots: NDArray[Any], tensors: dict[Leaf, Any]) -> None:
        """`tensors` start with the shape of `slots`. Leaves that they lack keep their values."""
        kept = [leaf for leaf in self.fields if leaf not in tensors]
        step = max(1, self.slots.chunk_rows // prod(slots.shape[1:]))
        for start in range(0, len(slots), step):
            chunk = slots[start : start + step].ravel()
            rows = self.read(chunk, kept, _CPU) if kept else {}
            for leaf in self.fields.keys() - kept:
                part = tensors[leaf] if step >= len(slots) else tensors[leaf][start : start + step]
                part = part.flatten(0, slots.ndim - 1)
                rows[leaf] = part.numpy(force=True) if self._fits_numpy else part
            self.slots.write(chunk, {field: rows[leaf] for leaf, field in self.fields.items()})


class Columns:
    """A slot that has not been written reads as zeros."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.device = device
        # Indexing the slots' numbers gives the slots that any of torch's indices means.
        with torch.inference_mode(False):
            self.numbers = torch.arange(capacity, dtype=torch.int32, device=_CPU)
        self.plain: dict[Leaf, Any] = {}
        self._plain_addresses: set[int] = set()
        self.groups: list[Group] = []
        #: No slot from this one on has been written.
        self.extent = 0
        #: Those that must not see the next write.
        self.readers: weakref.WeakSet[Reader] = weakref.WeakSet()
        self.loans = Loans()
        self.revision = 0
        # A forked child shares this, and so can tell that its copy of the rows is out of date.
        self._latest_revision = multiprocessing.RawValue("q", 0)
        self._pid = os.getpid()
        self._lock = threading.RLock()

    def reading(self, slots: Any = None) -> AbstractContextManager[Any]:
        """Stores pending changes to any `slots`, and returns the lock to read under."""
        if os.getpid() == self._pid:
            if slots is not None and self.loans:
                with self._lock:
                    self._store_loans(self._span(slots))
            return self._lock
        if self._latest_revision.value != self.revision:
            raise RuntimeError(f"{NOT_SHARED}, and it has changed since this process was forked")
        if slots is not None and any(it.is_changed for it in self.loans.near(self._span(slots))):
            raise RuntimeError(f"{NOT_SHARED}, so a forked process cannot store a change in place")
        # Nothing writes in a child, and the thread that held the lock may not exist there.
        return nullcontext()

    def _span(self, slots: Any) -> range:
        """The range from the lowest of `slots` to the highest."""
        if not slots.numel():
            return range(0)
        if not self.is_view(slots):
            return range(int(slots.min()), int(slots.max()) + 1)
        reach = sum((size - 1) * it for size, it in zip(slots.shape, slots.stride(), strict=True))
        return range(slots.storage_offset(), slots.storage_offset() + reach + 1)

    def _store_loans(self, span: range) -> None:
        """Stores the changes to loans that are near `span` or have been returned."""
        returned = self.loans.returned[:]
        for loan in returned + self.loans.near(span):
            if loan.is_changed:
                version = loan.tensor._version
                self._write(loan.slots, {loan.leaf: loan.tensor}, source=loan)
                loan.version = version
        for loan in returned:
            self.loans.end(loan)
        del self.loans.returned[: len(returned)]

    def _refresh_loans(
        self, slots: NDArray[Any], leaves: Container[Leaf], source: Loan | None
    ) -> None:
        """Copies rows that have been written into the loans that have them. `slots` is sorted."""
        for loan in self.loans.near(range(slots[0], slots[-1] + 1)):
            if loan is source or loan.leaf not in leaves:
                continue
            numbers = loan.slots.numpy().ravel()
            [places] = np.nonzero(np.isin(numbers, slots))
            if not len(places):
                continue
            [rows] = self.decode(torch.from_numpy(numbers[places]), [loan.leaf]).values()
            was_changed, version = loan.is_changed, loan.tensor._version
            _bytes(loan.tensor, len(numbers))[places] = _bytes(rows, len(places))
            loan.version += loan.tensor._version - version
            if was_changed:
                warnings.warn(
                    f"{name(loan.leaf.path)} was changed in place through two tensors that have "
                    "some of the same slots, with no read of the storage between. Those slots "
                    "keep the changes of only one",
                    RuntimeWarning,
                    stacklevel=2,
                )

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError(f"{NOT_SHARED}, so a forked process cannot write to it")

    @contextmanager
    def changing(self) -> Iterator[None]:
        self.check_process()
        with self._lock:
            if self.loans:
                self._store_loans(range(0))
            self._advance()
            yield

    def _advance(self) -> None:
        while self.readers:
            self.readers.pop().settle()
        self._latest_revision.value = self.revision = self.revision + 1

    def add(self, leaves: Iterable[Leaf]) -> None:
        """Makes room for those of `leaves` that are new."""
        compressed = []
        for leaf in leaves:
            if leaf in self.plain or any(leaf in group.fields for group in self.groups):
                continue
            if leaf.nbytes >= _MIN_COMPRESSED_BYTES and leaf.dtype in _COMPRESSED_DTYPES:
                compressed.append(leaf)
            else:
                self.add_plain(leaf)
        if compressed:
            self.groups.append(Group(compressed, len(self.numbers)))

    def add_plain(self, leaf: Leaf) -> None:
        self.plain[leaf] = _zeros((len(self.numbers), *leaf.shape), leaf.dtype, self.device)
        self._plain_addresses.add(_address(self.plain[leaf]))

    def is_view(self, slots: Any) -> bool:
        """Whether only ints and slices picked `slots` from `numbers`, so torch returns views."""
        return slots is self.numbers or slots._base is self.numbers

    def view(self, slots: Any, leaf: Leaf) -> Any:
        """The memory of a plain leaf in `slots`, for which `is_view` holds."""
        column = self.plain[leaf]
        step, *within = column.stride()
        strides = [step * stride for stride in slots.stride()] + within
        return column.as_strided(slots.shape + leaf.shape, strides, step * slots.storage_offset())

    def lend(self, slots: Any, leaf: Leaf) -> Any:
        """What stands in for `view`, for a compressed leaf. The caller holds the lock."""
        # Tensors that are made in inference mode have no version counter.
        with torch.inference_mode(False):
            tensor = self.decode(slots, [leaf])[leaf]
            span = self._span(slots)
            return self.loans.lend(slots, span, leaf, tensor) if span else tensor

    def decode(self, slots: Any, leaves: Iterable[Leaf]) -> dict[Leaf, Any]:
        """New tensors, which start with the shape of `slots`. The caller holds the lock."""
        tensors, compressed = {}, []
        is_flat = slots.ndim == 1
        index = (slots if is_flat else slots.reshape(-1)).to(self.device)
        for leaf in leaves:
            if (column := self.plain.get(leaf)) is None:
                compressed.append(leaf)
            else:
                rows = column.index_select(0, index)
                tensors[leaf] = rows if is_flat else rows.view(slots.shape + leaf.shape)
        for group in self.groups:
            if wanted := [leaf for leaf in compressed if leaf in group.fields]:
                tensors |= group.read(slots.numpy(), wanted, self.device)
        return tensors

    def write(
        self, slots: Any, tensors: dict[Leaf, Any], then: Callable[[], None] | None = None
    ) -> None:
        """`tensors` are as `fit` returns them. If a slot is repeated, the later row wins.

        `then` is the last part of the write. It may be called twice.
        """
        self.check_process()
        with self.reading(slots):
            if slots.numel():
                self._write(slots, tensors, then)

    def _write(
        self,
        slots: Any,
        tensors: dict[Leaf, Any],
        then: Callable[[], None] | None = None,
        source: Loan | None = None,
    ) -> None:
        if not slots.ndim:
            slots, tensors = slots[None], {leaf: it[None] for leaf, it in tensors.items()}
        numbers = slots.numpy()
        ordered = np.sort(numbers, axis=None)
        if (ordered[1:] == ordered[:-1]).any():
            _, from_end = np.unique(numbers.ravel()[::-1], return_index=True)
            last = np.unravel_index(np.sort(numbers.size - 1 - from_end), numbers.shape)
            numbers, tensors = numbers[last], {leaf: it[last] for leaf, it in tensors.items()}
        index = (torch.from_numpy(numbers).to(self.device, torch.int64),)
        # A value may be a view of a column that is about to change.
        plain = {
            leaf: tensor.to(self.device, copy=True)
            if tensor.device != self.device or _address(tensor) in self._plain_addresses
            else tensor
            for leaf, tensor in tensors.items()
            if leaf in self.plain
        }

        def store() -> None:
            self._advance()
            self.extent = max(self.extent, int(ordered[-1]) + 1)
            for group in self.groups:
                if not group.fields.keys().isdisjoint(tensors):
                    group.write(numbers, tensors)
            for leaf, tensor in plain.items():
                if signed := _SIGNED.get(leaf.dtype):
                    self.plain[leaf].view(signed).index_put_(index, tensor.view(signed))
                else:
                    self.plain[leaf].index_put_(index, tensor)
            if then:
                then()

        try:
            _finish(store)
        finally:
            if self.loans:
                _finish(lambda: self._refresh_loans(ordered, tensors, source))


def _finish(action: Callable[[], None]) -> None:
    """Runs `action` again if Ctrl-C interrupts it, and only then lets that through.

    Otherwise rows would have new frames and old rewards, and a handler may well save them.
    """
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise


def fit(tensors: dict[Leaf, Any], batch: tuple[int, ...], casts: bool) -> dict[Leaf, Any]:
    """Broadcasts each tensor to a `batch` of its leaf's rows, as assigning to a tensor does."""
    fitted = {}
    for leaf, tensor in tensors.items():
        shape = batch + leaf.shape
        if tensor.requires_grad:
            tensor = tensor.detach()
        if tensor.dtype != leaf.dtype:
            if not casts:
                raise TypeError(
                    f"{name(leaf.path)} is {tensor.dtype}, but is stored as {leaf.dtype}"
                )
            tensor = tensor.to(leaf.dtype)
        if tensor.shape != shape:
            given = tuple(tensor.shape)
            try:
                tensor = tensor.expand((1,) * (len(given) - len(shape)) + shape).reshape(shape)
            except RuntimeError:
                raise ValueError(
                    f"{name(leaf.path)} has the shape {given}, which does not fit {tuple(shape)}"
                ) from None
        fitted[leaf] = tensor
    return fitted


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _bytes(tensor: Any, rows: int) -> Any:
    return tensor.view(rows, -1).view(torch.uint8)


def _zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Any:
    # A tensor that is made in inference mode could not be written outside it.
    with torch.inference_mode(False):
        if device != _CPU or not prod(shape):
            return torch.zeros(shape, dtype=dtype, device=device)
        # Unlike torch's, NumPy's zeros take no memory until they are written.
        memory = np.zeros(prod(shape) * dtype.itemsize, np.uint8)
        return torch.from_numpy(memory).view(dtype).view(shape)
