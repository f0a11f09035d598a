"""A cluster of two nodes on this machine, and what the kernel has counted of its work.

It runs inside tests/setup/loopback-ray, where the only processes and the only traffic are its own.
"""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

#: Options for an actor on the node that this process is not on.
FAR = {"num_cpus": 0, "resources": {"far": 1}}
# Enough that plain arrays are never spilled to disk.
STORE_BYTES = 1 << 30


@contextlib.contextmanager
def two_nodes() -> Iterator[None]:
    if os.environ.get("BATCHWIRE_RAY_NETWORK") != os.readlink("/proc/self/ns/net"):
        raise SystemExit("error: this starts Ray, so run it through tests/setup/loopback-ray")
    # With no TPU resource given, Ray may ask a metadata address for one.
    node = {"num_cpus": 1, "object_store_memory": STORE_BYTES}
    logging.getLogger("ray").setLevel(logging.ERROR)
    head = node | {"resources": {"TPU": 0}, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        # A driver joins any node that has its address, so it connects while there is only one.
        ray.init(address=cluster.address, logging_level="ERROR", log_to_driver=False)
        cluster.add_node(**node, resources={"TPU": 0, "far": 100})
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


def network_bytes() -> int:
    """All bytes sent so far, with TCP's headers and Ray's own messages, within a node too."""
    lines = Path("/proc/net/dev").read_text().splitlines()
    [counts] = [line.partition(":")[2] for line in lines if line.strip().startswith("lo:")]
    return int(counts.split()[0])


def _processes() -> Iterator[tuple[Path, str]]:
    """Each process's folder, and its program's name. Ray names a worker after its actor's class."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            program = (folder / "cmdline").read_text().partition("\0")[0]
            yield folder, Path(program).name.partition(".")[0].strip()


def cpu_ticks() -> Counter[tuple[int, str]]:
    """The user and system time of each process so far, by its id and its program's name."""
    ticks: Counter[tuple[int, str]] = Counter()
    for folder, name in _processes():
        with contextlib.suppress(OSError):
            fields = (folder / "stat").read_text().rpartition(")")[2].split()
            ticks[int(folder.name), name] = int(fields[11]) + int(fields[12])
    return ticks


def store_bytes() -> int:
    """The shared memory that the object stores have ever touched. They give none back."""
    files = {}
    for folder, name in _processes():
        for link in (folder / "fd").iterdir() if name == "raylet" else ():
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith("/dev/shm/plasma"):
                    files[os.readlink(link)] = link.stat().st_blocks * 512
    assert len(files) == 2, f"expected a store for each node, not {list(files)}"
    return sum(files.values())
