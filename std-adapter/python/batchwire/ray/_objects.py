"""Packets in Ray's object store.

A packet is stored as a `uint8` array, which Ray keeps out of band and lends from shared memory.
It would copy `bytes` at each get.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import ray

from batchwire._native import Limits, Sealed, is_packet, pack, unpack, unpack_concat
from batchwire.ray import _freeing

if TYPE_CHECKING:
    from batchwire._native import _Filter, _Level, _Release


def put(
    value: object,
    *,
    filter: _Filter | None = None,
    level: _Level | None = None,
    readable_by: _Release | None = None,
    limits: Limits | None = None,
) -> ray.ObjectRef:
    """Packs `value` into the object store. The `bytes` of a packet are stored as they are."""
    if not (isinstance(value, bytes) and is_packet(value)):
        value = pack(value, filter=filter, level=level, readable_by=readable_by, limits=limits)
    return ray.put(np.frombuffer(value, np.uint8))


def get(
    refs: ray.ObjectRef | Iterable[ray.ObjectRef],
    *,
    timeout: float | None = None,
    limits: Limits | None = None,
    device: object = None,
) -> Any:
    """Returns the value of one ref's packet, or a list of those of several.

    A ref may come from `put`, or from a task that returns a packet. The arrays are new and
    writable. After `timeout` seconds of waiting, it raises Ray's `GetTimeoutError`.
    """
    values = []
    for number, packet in enumerate(_packets(_listed(refs), timeout)):
        try:
            values.append(unpack(packet, limits=limits, device=device))
        except ValueError as error:
            raise type(error)(f"ref {number}: {error}") from None
    return values[0] if isinstance(refs, ray.ObjectRef) else values


def get_concat(
    refs: Iterable[ray.ObjectRef],
    *,
    out: object = None,
    time_major: bool = False,
    free: bool = False,
    timeout: float | None = None,
    limits: Limits | None = None,
    device: object = None,
) -> Any:
    """Decodes the refs' packets straight into one batch, as `batchwire.unpack_concat` does.

    With `free`, it then frees them, as `get_and_free` does.
    """
    refs = _listed(refs)
    free = free and _freeing.is_enabled()
    packets = _packets(refs, timeout)
    batch = unpack_concat(packets, out=out, time_major=time_major, limits=limits, device=device)
    if free:
        _freeing.free_later(refs)
    return batch


def get_and_free(
    refs: ray.ObjectRef | Iterable[ray.ObjectRef],
    *,
    timeout: float | None = None,
    limits: Limits | None = None,
    device: object = None,
) -> Any:
    """As `get`, and then frees the packets on every node, whoever still holds their refs.

    They are freed when over 100 wait, or after 10 seconds. A get that fails frees nothing.
    `BATCHWIRE_EXPLICIT_FREE=0` makes this a plain get. So does a Ray that can no longer free
    objects, such as 2.61, with a warning.
    """
    listed = _listed(refs)
    free = _freeing.is_enabled()
    values = get(listed, timeout=timeout, limits=limits, device=device)
    if free:
        _freeing.free_later(listed)
    return values[0] if isinstance(refs, ray.ObjectRef) else values


def _listed(refs: ray.ObjectRef | Iterable[ray.ObjectRef]) -> list[ray.ObjectRef]:
    listed = list(refs) if isinstance(refs, Iterable) else [refs]
    for number, ref in enumerate(listed):
        if not isinstance(ref, ray.ObjectRef):
            raise TypeError(f"ref {number}: expected an ObjectRef, not {type(ref).__name__}")
    return listed


def _packets(refs: list[ray.ObjectRef], timeout: float | None) -> list[bytes | Sealed]:
    packets: list[bytes | Sealed] = []
    for number, stored in enumerate(_freeing.get_unless_freed(refs, timeout)):
        if isinstance(stored, bytes):
            packets.append(stored)
        elif isinstance(stored, np.ndarray) and (stored.dtype, stored.ndim) == (np.uint8, 1):
            packets.append(Sealed(stored))
        else:
            raise TypeError(
                f"ref {number}: expected a packet, not {type(stored).__name__}: store the value "
                "with batchwire.ray.put, or return batchwire.pack(value) from the task"
            )
    return packets
