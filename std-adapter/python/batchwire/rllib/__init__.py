"""Episodes, a replay buffer, offline data and compression for RLlib. Importing this needs no Ray.

>>> import numpy as np
>>> from batchwire import rllib
>>> rllib.unpack_if_needed(rllib.pack_if_needed(np.arange(3)))
array([0, 1, 2])
"""

from typing import TYPE_CHECKING

from batchwire.rllib._compression import (
    compression_supported,
    is_compressed,
    pack,
    pack_if_needed,
    unpack,
    unpack_if_needed,
)
from batchwire.rllib._config import patch_readers, send_packed_episodes, use_replay_buffer
from batchwire.rllib._episodes import pack_episode, unpack_episode
from batchwire.rllib._offline import convert_offline, read_offline
from batchwire.rllib._sample_batch import patch, unpatch

# `EpisodeReplayBuffer` is left out, so that `import *` needs no Ray.
__all__ = [
    "compression_supported",
    "convert_offline",
    "is_compressed",
    "pack",
    "pack_episode",
    "pack_if_needed",
    "patch",
    "patch_readers",
    "read_offline",
    "send_packed_episodes",
    "unpack",
    "unpack_episode",
    "unpack_if_needed",
    "unpatch",
    "use_replay_buffer",
]

if TYPE_CHECKING:
    from batchwire.rllib._buffer import EpisodeReplayBuffer as EpisodeReplayBuffer
else:

    def __getattr__(name: str) -> type:
        # It derives from a class of RLlib's, so it is made on first use.
        if name == "EpisodeReplayBuffer":
            from batchwire.rllib._buffer import EpisodeReplayBuffer

            return EpisodeReplayBuffer
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
