"""The `Batches` of an epoch, and the position that it resumes from."""

import json
import operator
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from batchwire import _loaders
from batchwire._native import FileBatches

if TYPE_CHECKING:
    from batchwire._dataset import Dataset

# The words of the memory that is shared with a loader's workers, which may outlive an epoch.
EPOCH, HAS_START, COUNTING = range(3)
# Who knows how many batches of the latest loop have been used: this process, a `follow` whose
# loop is about to start, or nobody.
OWN, FOLLOWED, UNKNOWN = range(3)


def _share(words: list[int]) -> Any:
    if (loaders := sys.modules.get(_loaders.LOADERS)) is None:
        return words
    from multiprocessing.sharedctypes import RawArray

    loaders.IterableDataset.register(Batches)
    return RawArray("Q", words)


class Batches:
    """The batches of one rank in one epoch. `Dataset.batches` makes them.

    Each loop over it goes through the epoch from its start. In a `DataLoader` with
    `batch_size=None`, the workers share the epoch out.
    """

    __module__ = "batchwire"

    def __init__(self) -> None:
        raise TypeError("Dataset.batches makes Batches")

    def _start(self, data: "Dataset", settings: dict[str, Any], device: Any) -> "Batches":
        if (start := settings["start"]) is not None:
            if not isinstance(start, Mapping):
                raise TypeError(f"start: expected a Batches.position, not {type(start).__name__}")
            # A checkpoint library may have turned its numbers into NumPy's or torch's.
            settings["start"] = json.dumps(dict(start), default=operator.index)
        plan = data._rows.batches(worker=None, **settings)
        self._data, self._settings, self._device = data, settings, device
        self._total, self._skipped = plan.total, plan.used
        self._shared = _share([plan.epoch, start is not None, OWN])
        self._workers, self._used, self._rows_lost = 1, 0, 0
        # A pass for these settings that is never read, and so holds no rows.
        self._plan: tuple[tuple[int, ...], FileBatches] | None = None
        return self

    def __getstate__(self) -> dict[str, Any]:
        from multiprocessing.context import get_spawning_popen

        # Shared memory can be passed only to a process that is being started.
        shared = self._shared if get_spawning_popen() else list(self._shared)
        return vars(self) | {"_shared": shared, "_plan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._shared, list):
            self._shared = _share(self._shared)

    def __len__(self) -> int:
        return self._total - self._skipped * int(self._shared[HAS_START])

    def _pass(self, worker: tuple[int, int] | None) -> FileBatches:
        start = self._settings["start"] if self._shared[HAS_START] else None
        settings = self._settings | {"epoch": self._shared[EPOCH], "start": start}
        return self._data._rows.batches(worker=worker, **settings)

    @property
    def position(self) -> dict[str, Any]:
        """Where the latest loop has come to, as plain data to save. Give it as `start` to resume.

        It holds for any number of workers. Its "epoch" is the epoch's number, and its "batches"
        counts those that have been used.
        """
        if self._shared[COUNTING] == UNKNOWN:
            raise RuntimeError(
                "a DataLoader's workers read ahead, so their position is not known: "
                "loop over batches.follow(loader)"
            )
        key = (self._shared[EPOCH], self._shared[HAS_START], self._workers)
        if self._plan is None or self._plan[0] != key:
            self._plan = (key, self._pass((0, self._workers)))
        return dict(json.loads(self._plan[1].position_after(self._used)))

    @property
    def rows_lost(self) -> int:
        """The rows that salvage left out of this process's latest loop, as their files changed."""
        return self._rows_lost

    def set_epoch(self, epoch: int) -> None:
        """Has the next loop go through that epoch: from its first batch, if it is another."""
        if not 0 <= operator.index(epoch) < 2**64:
            raise ValueError(f"epoch: expected 0 or more, in 64 bits, not {epoch}")
        if epoch != self._shared[EPOCH]:
            self._shared[:], self._used = [int(epoch), False, OWN], 0

    def follow(self, loader: Any) -> Iterator[Any]:
        """Loops over a `DataLoader` of these batches, and keeps `position` up to date."""
        is_in_order = getattr(loader, "in_order", True)
        if loader.dataset is not self or loader.batch_size is not None or not is_in_order:
            raise ValueError("loader: expected DataLoader(batches, batch_size=None), in order")
        if not loader.num_workers:
            yield from loader
            return
        self._workers, self._used, self._shared[COUNTING] = loader.num_workers, 0, FOLLOWED
        epoch = self._shared[EPOCH]
        for batch in loader:
            self._used += epoch == self._shared[EPOCH]
            yield batch

    def __iter__(self) -> Iterator[Any]:
        worker = _loaders.worker()
        is_for_loader = worker is not None or _loaders.is_calling()
        # Worker 0 makes a loop's first batch. The others may start after the loop has been left.
        if worker is None or worker[0] == 0:
            is_counted = worker is None or self._shared[COUNTING] == FOLLOWED
            self._shared[COUNTING] = OWN if is_counted else UNKNOWN
        epoch, batches = self._shared[EPOCH], self._pass(worker)
        self._workers, self._used, self._rows_lost, skipped = 1, 0, 0, batches.used
        while True:
            found = batches.read(self._device)
            self._rows_lost = batches.rows_lost
            # After `set_epoch`, the position is that of the next loop.
            if epoch == self._shared[EPOCH]:
                self._used = batches.used - skipped
            if not found:
                break
            yield self._data._finish(found[0], is_for_loader)
            # The next batch can then have this one's memory.
            del found
        if self._rows_lost:
            message = f"{self._rows_lost} rows were lost: their files changed while they were open"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
