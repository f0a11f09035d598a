"""One Ray cluster of two nodes, which every test in this folder shares.

    tests/setup/loopback-ray PYTHON -m pytest std-adapter/python/tests/cluster

The nodes have the resources "head" and "other", and the driver is on "head". A test kills the
actors that it makes. It has 90 seconds, or those of its `@pytest.mark.timeout(seconds)`.
"""

import os
import signal
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TIMEOUT_SECONDS = 90
STORE_BYTES = 200 << 20

sys.path.append(str(HERE.parent))  # for `samples`


def is_on_loopback():
    network = os.environ.get("BATCHWIRE_RAY_NETWORK")
    return network is not None and network == os.readlink("/proc/self/ns/net")


class SkippedModule(pytest.Module):
    """Stands for a file's tests without importing it, since Ray may not be installed."""

    def collect(self):
        def skip():
            pytest.skip("it starts Ray, which only tests/setup/loopback-ray keeps off the network")

        return [pytest.Function.from_parent(self, name="all", callobj=skip)]


def pytest_pycollect_makemodule(module_path, parent):
    return None if is_on_loopback() else SkippedModule.from_parent(parent, path=module_path)


class Nodes:
    """The cluster. Each node has a resource of its own name."""

    def __init__(self):
        from ray.cluster_utils import Cluster

        settings = {
            # A worker takes a second of CPU to start, so none starts before it is needed.
            "enable_worker_prestart": False,
            "prestart_worker_first_driver": False,
            # A killed node is found in two seconds. A slow one still has ten for each answer.
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "health_check_failure_threshold": 4,
        }
        head = self._arguments("head") | {"include_dashboard": False, "_system_config": settings}
        self._cluster = Cluster(initialize_head=True, head_node_args=head)
        self._nodes = {"head": self._cluster.head_node}
        self.address = self._cluster.address

    @staticmethod
    def _arguments(name):
        # With no TPU resource given, Ray may ask a metadata address for one.
        resources = {"TPU": 0, name: 1000}
        return {"num_cpus": 8, "object_store_memory": STORE_BYTES, "resources": resources}

    @staticmethod
    def on(name):
        """The options that pin a task or an actor to a node: `f.options(**cluster.on("other"))`."""
        return {"resources": {name: 1}}

    def names(self):
        return set(self._nodes)

    def node_id(self, name):
        return self._nodes[name].node_id

    def add_node(self, name):
        """Starts a node, which is removed when the test ends."""
        assert name not in self._nodes
        self._nodes[name] = self._cluster.add_node(**self._arguments(name))

    def remove_node(self, name):
        """Kills a node's processes with no warning. "other" comes back when the test ends."""
        self._cluster.remove_node(self._nodes.pop(name), allow_graceful=False)

    def restore(self):
        for name in self.names() - {"head", "other"}:
            self.remove_node(name)
        if "other" not in self._nodes:
            self.add_node("other")
        self._cluster.wait_for_nodes()

    def shutdown(self):
        for name in [*(self.names() - {"head"}), "head"]:
            self.remove_node(name)


@pytest.fixture(scope="session")
def nodes():
    assert is_on_loopback()
    import ray

    # Workers import what a test's functions refer to.
    paths = [str(HERE), str(HERE.parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    nodes = Nodes()
    # A driver joins any node that has its address, so it connects while there is only one.
    ray.init(address=nodes.address)
    nodes.restore()
    yield nodes
    ray.shutdown()
    nodes.shutdown()


@pytest.fixture(autouse=is_on_loopback())
def cluster(request):
    """The `Nodes`, as they were at first, and a limit on the test's time."""
    nodes = request.getfixturevalue("nodes")
    marker = request.node.get_closest_marker("timeout")
    seconds = marker.args[0] if marker else TIMEOUT_SECONDS
    is_late = False

    def interrupt(*_):
        nonlocal is_late
        is_late = True
        # Ray's blocking calls pass on no other exception from a signal's handler.
        raise SystemExit(f"the test took over {seconds} s")

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(seconds)
    yield nodes
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)
    nodes.restore()
    assert not is_late, f"the test took over {seconds} s"


def pytest_configure(config):
    config.addinivalue_line("markers", "timeout(seconds): the most that a test on Ray may take")
    if is_on_loopback():
        # Ray leaves files for the garbage collector to close.
        config.addinivalue_line("filterwarnings", r"ignore::ResourceWarning:ray\..*")
        config.addinivalue_line("filterwarnings", "ignore:unclosed file.*/dev/null:ResourceWarning")
