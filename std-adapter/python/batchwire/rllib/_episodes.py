"""RLlib's episodes as packets."""

import json
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from batchwire import _native
from batchwire._native import DamageError, Limits

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_VERSION = 1
# What Ray sends comes from the same job, and must not fail where a pickle would have arrived.
_ANY_SIZE = Limits(decoded_bytes=1 << 40, packet_bytes=1 << 41)


def pack_episode(episode: object, *, limits: Limits | None = None) -> bytes:
    """One packet of a `SingleAgentEpisode` or a `MultiAgentEpisode`, in any state.

    Arrays, numbers, text, the built-in containers and the usual spaces are stored as data. Any
    other object, such as one of your own class in an info, is pickled with all that it holds.
    """
    from ray import cloudpickle

    fields, objects = _split(episode)
    if objects:
        fields["pickle"] = np.frombuffer(cloudpickle.dumps(objects), np.uint8)
    return _native.pack(fields, limits=limits)


def unpack_episode(
    packet: "ReadableBuffer", *, allow_pickle: bool = False, limits: Limits | None = None
) -> Any:
    """The episode that `pack_episode` packed.

    Without `allow_pickle` nothing is unpickled, and an episode that needs it is a `TypeError`. The
    exception is a multi-agent episode's own mapping function, which becomes one that raises.
    Unpickling can run any code, so allow it only for a packet that you trust.
    """
    fields = _fields(packet, limits)
    objects = pickle.loads(fields["pickle"]) if allow_pickle and "pickle" in fields else None
    return _joined(fields, objects, limits or Limits())


def register() -> None:
    """Makes Ray send episodes from this process as packets. Receivers need no such call."""
    from ray.util import register_serializer

    from batchwire.rllib._structure import EPISODES

    for kind in EPISODES.values():
        register_serializer(kind, serializer=_sent, deserializer=received)


def _sent(episode: object) -> tuple[NDArray[np.uint8], list[object]]:
    # Ray sends an array out of band. It pickles the objects itself, so it sees any references to
    # its store among them, and sends once what several episodes share.
    fields, objects = _split(episode)
    return np.frombuffer(_native.pack(fields, limits=_ANY_SIZE), np.uint8), objects


def received(sent: tuple[Any, list[object]]) -> Any:
    """Ray's pickles name this function and its module, so neither name may change."""
    packet, objects = sent
    return _joined(_fields(packet, _ANY_SIZE), objects, _ANY_SIZE)


def _split(episode: object) -> tuple[dict[str, Any], list[object]]:
    from batchwire.rllib._structure import EPISODES, Splitter

    if type(episode) not in EPISODES.values():
        raise TypeError(f"expected a {' or a '.join(EPISODES)}, not {type(episode).__qualname__}")
    parts = Splitter()
    try:
        root = parts.node(episode)
        text = json.dumps([parts.spaces, root], separators=(",", ":"), check_circular=False)
    except RecursionError:
        raise ValueError("something in the episode holds itself, or is nested too deep") from None
    fields = {
        "rllib_episode": _VERSION,
        "structure": np.frombuffer(text.encode(), np.uint8),
        "small": np.frombuffer(parts.small, np.uint8),
        "arrays": tuple(parts.arrays),
    }
    return fields, parts.objects


def _fields(packet: "ReadableBuffer", limits: Limits | None) -> dict[str, Any]:
    fields = _native.unpack(packet, limits=limits)
    if not isinstance(fields, dict) or type(version := fields.get("rllib_episode")) is not int:
        raise ValueError("the packet holds no episode: read it with batchwire.unpack")
    if version != _VERSION:
        raise ValueError(f"the episode is of version {version}, and only {_VERSION} is known here")
    return fields


def _joined(fields: dict[str, Any], objects: Sequence[object] | None, limits: Limits) -> Any:
    from batchwire.rllib import _spaces
    from batchwire.rllib._structure import EPISODES, Joiner, NeedsPickle

    try:
        texts, root = json.loads(fields["structure"].tobytes())
        size = sum(map(_spaces.nbytes, texts))
        if size <= limits.decoded_bytes:
            spaces = list(map(_spaces.read, texts))
            episode = Joiner(fields["arrays"], fields["small"], spaces, objects).value(root)
            if type(episode) not in EPISODES.values():
                raise TypeError("its root is no episode")
            return episode
    except NeedsPickle as error:
        raise TypeError(
            f"the episode holds a pickled {error}: pass allow_pickle=True if you trust its source"
        ) from None
    except MemoryError:
        raise
    except Exception as error:
        # The checksums held, so another writer made this. Gymnasium and NumPy refuse in many ways.
        raise DamageError(f"the episode's structure cannot be read: {error!r}") from error
    raise ValueError(
        f"the episode's spaces take {size} bytes, over decoded_bytes of {limits.decoded_bytes}"
    )
