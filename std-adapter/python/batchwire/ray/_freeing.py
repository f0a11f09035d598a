"""Freeing objects whose refs are still held, and finding out that another process has.

This is the only module that uses what is not Ray's public API. It does so only under a Ray that
has `ray.internal.free`, which later versions have removed.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import threading
import time
import warnings
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectFreedError, RayError, RaySystemError
from ray.experimental import get_object_locations

from batchwire._native import FreeQueue

SWITCH = "BATCHWIRE_EXPLICIT_FREE"
MAX_WAIT_SECONDS = 10.0
IDLE_POLL_SECONDS = 0.25
# How long a get waits before it looks for freed objects.
PATIENCE_SECONDS = 0.5
# An object that Ray is making again, or reading back from remote storage, is on no node either.
RECOVERY_SECONDS = 60.0

# One connection to Ray: a process id, and the `Node` that each `ray.init` makes anew.
_Session = tuple[int, object]


def _ray_can_free() -> bool:
    return hasattr(getattr(ray, "internal", None), "free")


def is_enabled() -> bool:
    """Whether to free. The switch has the values that it has in Rust."""
    value = os.environ.get(SWITCH, "").lower()
    if value in ("0", "false", "off", "no"):
        return False
    if value not in ("", "1", "true", "on", "yes"):
        raise ValueError(f"{SWITCH} must be 0 or 1, not {os.environ[SWITCH]!r}")
    if not _ray_can_free():
        message = (
            f"Ray {ray.__version__} cannot free an object while it has refs, so this is a plain "
            f"get: drop the refs to release the memory. {SWITCH}=0 turns this warning off"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return False
    return True


def _session() -> _Session:
    # Asking for an id instead would abort an actor that is exiting.
    return os.getpid(), ray.get_runtime_context().worker.node


class _Freer:
    """One session's refs that wait to be freed. A thread polls them for as long as any do."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._queue = FreeQueue(MAX_WAIT_SECONDS)
        # Held while freeing, so that Ray's own exit handler cannot overtake the thread.
        self._lock = threading.Lock()
        self._is_polled = False
        # Ray registered its handler on import, so it runs after this one. A worker has left the
        # cluster before any handler runs, and freeing then would abort it.
        if ray.get_runtime_context().worker.mode == ray.SCRIPT_MODE:
            atexit.register(self._flush)

    def push(self, refs: list[ray.ObjectRef]) -> None:
        with self._lock:
            self._free(self._queue.push(dict.fromkeys(refs)))
            if len(self._queue) and not self._is_polled:
                threading.Thread(target=self._poll, name="batchwire-free", daemon=True).start()
                self._is_polled = True

    def _poll(self) -> None:
        # Ray raises if another thread shuts it down meanwhile.
        with contextlib.suppress(RaySystemError):
            while True:
                time.sleep(IDLE_POLL_SECONDS)
                with self._lock:
                    self._is_polled = False
                    if _session() != self._session or not threading.main_thread().is_alive():
                        return
                    self._free(self._queue.poll())
                    if not len(self._queue):
                        return
                    self._is_polled = True

    def _flush(self) -> None:
        if _session() == self._session:
            with self._lock:
                self._free(self._queue.drain())

    @staticmethod
    def _free(due: list[ray.ObjectRef]) -> None:
        if due:
            ray.internal.free(list(dict.fromkeys(due)))


# An ended session keeps its freer, with up to 100 refs. Ray aborts the process if it is asked to
# free them, and dropping them could release a later session's objects, which reuse their ids.
_freers: dict[_Session, _Freer] = {}


def free_later(refs: list[ray.ObjectRef]) -> None:
    session = _session()
    (_freers.get(session) or _freers.setdefault(session, _Freer(session))).push(refs)


def get_unless_freed(refs: list[ray.ObjectRef], timeout: float | None) -> list[Any]:
    """As `ray.get`, but it raises `ObjectFreedError` in every process.

    Ray tells only an object's owner and the process that freed it. Any other would go on trying to
    fetch it, so a get that has to wait asks the owners whether any node still has a copy.
    """
    if not _ray_can_free() or (timeout is not None and timeout < 0):
        return list(ray.get(refs, timeout=timeout))
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    patience = PATIENCE_SECONDS
    give_up_at: dict[ray.ObjectRef, float] = {}
    while True:
        try:
            return list(ray.get(refs, timeout=max(0, min(patience, deadline - time.monotonic()))))
        except GetTimeoutError:
            if time.monotonic() >= deadline:
                raise
        now = time.monotonic()
        graces = _without_copies(refs)
        give_up_at = {ref: give_up_at.get(ref, now + grace) for ref, grace in graces.items()}
        for ref, moment in give_up_at.items():
            if now >= moment:
                raise ObjectFreedError(ref.hex(), ref.owner_address(), ref.call_site())
        # A get that times out cancels its transfers, so each waits longer than the last.
        patience = PATIENCE_SECONDS if give_up_at else 2 * patience


def _without_copies(refs: list[ray.ObjectRef]) -> dict[ray.ObjectRef, float]:
    """Other processes' objects that were made and are on no node, and how long to wait for each."""
    this_worker = bytes.fromhex(ray.get_runtime_context().get_worker_id())
    borrowed = list({ref for ref in refs if this_worker not in ref.owner_address()})
    try:
        locations = get_object_locations(borrowed, timeout_ms=1000) if borrowed else {}
    except RayError:
        # An owner is slow or dead, and the next get says which.
        return {}
    spilled = {
        ref: location["did_spill"]
        for ref, location in locations.items()
        if location["object_size"] is not None and not location["node_ids"]
    }
    lost_a_node = bool(spilled) and not all(node["Alive"] for node in ray.nodes())
    return {
        ref: RECOVERY_SECONDS if did_spill or lost_a_node else PATIENCE_SECONDS
        for ref, did_spill in spilled.items()
    }
