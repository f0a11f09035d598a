"""Training samples as typed, compressed, checksummed packets.

>>> import batchwire, numpy as np
>>> packet = batchwire.pack({"obs": np.zeros((32, 84, 84), np.uint8)})
>>> batchwire.unpack_concat([packet, packet])["obs"].shape
(64, 84, 84)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from batchwire import rllib, stats
from batchwire._batches import Batches
from batchwire._dataset import Dataset, Episodes
from batchwire._meaning import Description, Meaning, describe
from batchwire._native import (
    DamageError,
    DeviceArray,
    FittedClock,
    Limits,
    ReplayBuffer,
    Report,
    Stamp,
    __version__,
    aligned_array,
    concat_aligned,
    pack,
    set_num_threads,
    unpack,
    unpack_concat,
)
from batchwire._reader import Placement, Reader, load, open
from batchwire._replay import Sequences, Transitions
from batchwire._tables import write_table
from batchwire._writer import Writer

__all__ = [
    "Batches",
    "DamageError",
    "Dataset",
    "Description",
    "DeviceArray",
    "Episodes",
    "FittedClock",
    "Limits",
    "Meaning",
    "Placement",
    "Reader",
    "ReplayBuffer",
    "Report",
    "Sequences",
    "Stamp",
    "Transitions",
    "Writer",
    "__version__",
    "aligned_array",
    "concat_aligned",
    "describe",
    "load",
    "open",
    "pack",
    "rllib",
    "set_num_threads",
    "stats",
    "unpack",
    "unpack_concat",
    "write_table",
]

if TYPE_CHECKING:
    from batchwire import ray as ray
    from batchwire import sb3 as sb3
    from batchwire import torchrl as torchrl
else:

    def __getattr__(name: str) -> object:
        """Each of these modules imports its framework, so it is loaded on first use."""
        if name in ("ray", "sb3", "torchrl"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
