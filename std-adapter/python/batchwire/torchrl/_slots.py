"""Slots that can be overwritten in any order, over a buffer that frees only its oldest rows."""

from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from batchwire._native import ReplayBuffer, evict_before

# More than any machine has, so the buffer never evicts a row for lack of memory.
_NO_BUDGET = 1 << 46
# Each row names its slot in this field.
_SLOT = "slot"
# Rows are converted and copied about this many bytes at a time, which bounds scratch memory.
CHUNK_BYTES = 4 << 20
# Live rows are copied forward while there is more than one dead row to this many live ones.
_LIVE_PER_DEAD = 4
# Each written row pays for going through this many of the oldest. That bounds the pause of a write,
# and lets the dead rows grow by at most an eighth of the live ones while they are being reached.
_SWEPT_PER_WRITTEN = 8
# A sweep waits until this many rows are paid for, so that single rows share its overhead.
_MIN_SWEEP = 128


class Slots:
    """A write appends a row and points the slot at it. The slot's old row is then dead.

    Dead rows are evicted once they are the oldest, so writing in a circle copies nothing. Other
    patterns leave live rows in the way, and those are copied to the newest end.
    """

    def __init__(self, capacity: int, row_bytes: int, file: IO[bytes] | None = None) -> None:
        """`file` has what `save` wrote."""
        self.chunk_rows = max(1, min(CHUNK_BYTES // row_bytes, capacity // 16 + _MIN_SWEEP))
        # Sweeps keep the buffer under this limit. It also bounds how far back a row may share a
        # frame. Without it, copied rows would go on sharing their old frames, and pin the log.
        self._max_rows = capacity * 3 // 2 + 3 * (capacity // 16 + _MIN_SWEEP)
        if file is None:
            self.buffer = ReplayBuffer(_NO_BUDGET, max_rows=self._max_rows)
        else:
            self.buffer = ReplayBuffer.load(file)
        # One more than the id of each slot's row. The zeros of unwritten slots take no memory.
        self._ends = np.zeros(capacity, np.int64)
        # A save does not record what was owed, so a loaded copy starts with the most that can be.
        self._credit = _MIN_SWEEP
        if self.buffer.ids:
            ids = np.arange(self.buffer.ids.start, self.buffer.ids.stop)
            np.maximum.at(self._ends, self._slots_of(ids), ids + 1)
        self._live = int(np.count_nonzero(self._ends))

    def ids(self, slots: NDArray[Any]) -> NDArray[np.int64]:
        """The id of each slot's row, or -1 if it has never been written."""
        return np.asarray(self._ends[slots] - 1)

    def write(self, slots: NDArray[Any], fields: dict[str, Any]) -> None:
        """Gives each of `slots`, which are all different, a row with every field."""
        if len(slots) > self.chunk_rows:
            for start in range(0, len(slots), self.chunk_rows):
                part = slice(start, start + self.chunk_rows)
                self.write(slots[part], {name: rows[part] for name, rows in fields.items()})
            return
        old_ends = self._ends[slots]
        replaced = int(np.count_nonzero(old_ends))
        self._append(slots, fields | {_SLOT: slots.astype(np.int32)})
        self._live += len(slots) - replaced
        # Writing in a circle replaces just the oldest rows, which shows without reading slots.
        if replaced and old_ends.max() == (end := self.buffer.ids.start + replaced):
            evict_before(self.buffer, end)
        self._credit += _SWEPT_PER_WRITTEN * len(slots)
        if self._credit >= min(_MIN_SWEEP, self.chunk_rows):
            self._sweep()

    def _sweep(self) -> None:
        """Frees dead rows, with as much work as the writes since the last sweep have paid for."""
        held, credit, self._credit = self.buffer.ids, self._credit, 0
        if len(held) == self._live:
            return
        ids = np.arange(held.start, min(held.stop, held.start + credit))
        slots = self._slots_of(ids)
        [live] = np.nonzero(self.ids(slots) == ids)
        # Passing the dead rows before a survivor may be enough, and then it stays where it is.
        excess = len(held) - self._live - self._live // _LIVE_PER_DEAD
        moved = live[live - np.arange(len(live)) < excess]
        for start in range(0, len(moved), self.chunk_rows):
            chunk = moved[start : start + self.chunk_rows]
            # These are tensors, because NumPy has no bfloat16.
            self._append(slots[chunk], self.buffer.get(ids[chunk], device=torch.device("cpu")))
            evict_before(self.buffer, int(ids[chunk[-1]]) + 1)
        passed = live[len(moved)] if len(moved) < len(live) else len(ids)
        evict_before(self.buffer, held.start + int(passed))

    def save(self, file: IO[bytes]) -> None:
        self.buffer.save(file, compact=True)

    def _append(self, slots: NDArray[Any], rows: dict[str, Any]) -> None:
        if len(self.buffer) + len(slots) > self._max_rows:
            raise RuntimeError("dead rows have piled up, and this write would evict a live one")
        ids = self.buffer.extend(rows)
        self._ends[slots] = np.arange(ids.start + 1, ids.stop + 1)

    def _slots_of(self, ids: NDArray[np.int64]) -> NDArray[np.int32]:
        slots: NDArray[np.int32] = self.buffer.get(ids, fields=_SLOT)[_SLOT]
        return slots
