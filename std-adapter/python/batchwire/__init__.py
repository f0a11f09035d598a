"""Training samples as typed, compressed, checksummed packets.

>>> import batchwire, numpy as np
>>> packet = batchwire.pack({"obs": np.zeros((32, 84, 84), np.uint8)})
>>> batchwire.unpack_concat([packet, packet])["obs"].shape
(64, 84, 84)
"""

from batchwire._native import (
    DamageError,
    Limits,
    ReplayBuffer,
    __version__,
    aligned_array,
    concat_aligned,
    pack,
    set_num_threads,
    unpack,
    unpack_concat,
)

__all__ = [
    "DamageError",
    "Limits",
    "ReplayBuffer",
    "__version__",
    "aligned_array",
    "concat_aligned",
    "pack",
    "set_num_threads",
    "unpack",
    "unpack_concat",
]
