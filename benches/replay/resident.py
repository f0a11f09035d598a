"""Measuring resident memory."""

import ctypes
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def resident() -> int:
    """The anonymous memory of this process, once the allocator has given back what it can."""
    ctypes.CDLL(None).malloc_trim(0)
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def in_own_process(work: Callable[[], Result]) -> Result:
    """Calls `work` in a fork, so that no contender reuses memory that another has freed."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    result: Result = receiver.recv()
    child.join()
    return result
