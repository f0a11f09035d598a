"""The calls of `ray.rllib.utils.compression`, with no unpickling."""

from typing import Any

import numpy as np

from batchwire import _native
from batchwire._native import DamageError, Limits


def compression_supported() -> bool:
    """Always true: the codec is built in."""
    return True


def pack(data: object, *, rllib_form: bool = False, limits: Limits | None = None) -> str:
    """Our packet in base64, or with `rllib_form` one array as RLlib's own `unpack` reads it."""
    return _native.pack_payload(data, limits) if rllib_form else _native.pack_text(data, limits)


def unpack(data: str | bytes, *, limits: Limits | None = None) -> Any:
    """Reads our packets, raw or in base64, and RLlib's payloads of arrays and numbers."""
    try:
        return _native.unpack_any(data, limits)
    except DamageError:
        if refusal := _never_packed(data):
            raise refusal from None
        raise


def _never_packed(data: Any) -> Exception | None:
    """The error for `data` if it is not a payload at all, as opposed to a damaged one."""
    if isinstance(data, str | bytes | bytearray):
        return None if data.strip() else DamageError("the payload is empty")
    if isinstance(data, np.ndarray) and data.size > 0 and is_compressed(data.flat[0]):
        return TypeError("expected one payload, not an array of them: unpack each")
    # Any buffer may hold a packet, so an array is taken for one if it starts as one.
    content = memoryview(data).tobytes()
    if isinstance(data, np.ndarray | np.generic) and not is_compressed(content):
        return TypeError("the array is not packed: unpack_if_needed passes such values through")
    return _never_packed(content)


def is_compressed(data: object) -> bool:
    """Whether `data` starts as something that `unpack` reads. Other text does not."""
    return _native.is_compressed(data)


def pack_if_needed(data: Any) -> Any:
    """Packs a NumPy array, and returns anything else as it is."""
    return pack(data) if isinstance(data, np.ndarray) else data


def unpack_if_needed(data: Any) -> Any:
    """Unpacks data for which `is_compressed` is true, and returns anything else as it is."""
    return unpack(data) if is_compressed(data) else data
