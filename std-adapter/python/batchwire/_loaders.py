"""What a dataset needs to know of torch's `DataLoader`. It does not import torch."""

import sys
from typing import Any

import numpy as np

LOADERS = "torch.utils.data"


def worker() -> tuple[int, int] | None:
    """In a worker process, its number and how many there are."""
    loaders = sys.modules.get(LOADERS)
    info = loaders.get_worker_info() if loaders else None
    return (info.id, info.num_workers) if info else None


def is_calling() -> bool:
    """Whether a loader, or a wrapper such as `ConcatDataset`, called the function that calls this.

    Nothing else tells a loader with no workers from a loop of the user's own.
    """
    caller = sys._getframe(1).f_back if LOADERS in sys.modules else None
    return caller is not None and caller.f_globals.get("__name__", "").startswith(LOADERS)


def convertible(array: Any) -> Any:
    """The same values in a form that torch takes: a time is the count of its unit."""
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind in "mM":
        return array.view(np.int64)
    if (torch := sys.modules.get("torch")) is None:
        return array
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    # It takes arrays of these, but no scalar.
    return torch.from_numpy(array) if array.dtype == np.uint64 else array
