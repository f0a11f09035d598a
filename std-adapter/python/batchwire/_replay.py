"""What the replay buffer's samplers return, and how a pickled buffer is restored."""

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from batchwire._native import ReplayBuffer


@dataclass(frozen=True, eq=False, kw_only=True)
class Transitions:
    """A batch of transitions. Each of the other arrays has a value for each transition.

    The ids are always NumPy's. The rest are on the batch's device.
    """

    batch: Any
    #: The id of its first row, which is the one that has its priority.
    ids: NDArray[np.int64]
    last_ids: NDArray[np.int64]
    #: Fewer than `n_step` at the end of an episode, or at a stream's newest row.
    steps: Any
    #: `gamma ** steps`.
    discount: Any
    #: Importance weights, which are 1 unless the draw was by priority.
    weights: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Sequences:
    """A batch of sequences. `ids`, `mask` and `starts` have a value for each step of each.

    The ids are always NumPy's. The rest are on the batch's device.
    """

    batch: Any
    #: -1 after the last row of a short sequence.
    ids: NDArray[np.int64]
    #: Whether the step has a row. If not, its fields are zeros.
    mask: Any
    #: Whether its row is the first of an episode.
    starts: Any
    #: An importance weight for each sequence, which is 1 unless the draw was by priority.
    weights: Any


def restore(saved: bytes) -> "ReplayBuffer":
    """Pickles name this function and its module, so neither name may change."""
    from batchwire._native import ReplayBuffer

    return ReplayBuffer.load(io.BytesIO(saved))
