"""Keeps the arrays that JAX has taken until it has finished with them.

The stream that JAX gives to `__dlpack__` only tells it when an array is ready. It computes on
another, and calls DLPack's deleter as soon as that work is queued. So an array that it has
returned is kept until a later computation on that other stream is done.
"""

import os
import sys
import threading
from collections import deque
from types import FrameType
from typing import Any


class _Loans:
    """What JAX has returned on one device."""

    def __init__(self, ordinal: int) -> None:
        self.jax = jax = sys.modules["jax"]
        devices = jax.local_devices(backend="cuda")
        device = next(device for device in devices if device.local_hardware_id == ordinal)
        # The caller may be inside a function that is being traced.
        with jax.ensure_compile_time_eval():
            self.operand, self.negate = jax.device_put(0, device), jax.jit(jax.lax.neg)
        self.returned: list[object] = []
        self.waiting: deque[tuple[Any, list[object]]] = deque()
        self.lock, self.process = threading.Lock(), os.getpid()

    def release_finished(self) -> None:
        if os.getpid() != self.process or not self.lock.acquire(blocking=False):
            return
        try:
            if arrays := self.returned[:]:
                with self.jax.ensure_compile_time_eval():
                    self.waiting.append((self.negate(self.operand), arrays))
                del self.returned[: len(arrays)]
            while self.waiting and self.waiting[0][0].is_ready():
                self.waiting.popleft()
        finally:
            self.lock.release()


class _Loan:
    def __init__(self, loans: _Loans, array: object) -> None:
        self.loans, self.array = loans, array

    def __del__(self) -> None:
        self.loans.returned.append(self.array)


_BY_DEVICE: dict[int, _Loans] = {}


def release_finished(ordinal: int | None) -> None:
    """Lets go of the arrays of this device that JAX has finished with. It does not wait."""
    if ordinal in _BY_DEVICE:
        _BY_DEVICE[ordinal].release_finished()


def lend(ordinal: int, array: object) -> object:
    """If JAX is the caller of `__dlpack__`, what its capsule must hold to keep `array`."""
    frame: FrameType | None = sys._getframe() if "jax" in sys.modules else None
    while frame and frame.f_globals.get("__name__") != "jax._src.dlpack":
        frame = frame.f_back
    if not frame:
        return None
    release_finished(ordinal)
    return _Loan(_BY_DEVICE.get(ordinal) or _BY_DEVICE.setdefault(ordinal, _Loans(ordinal)), array)
