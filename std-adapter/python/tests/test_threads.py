"""The codec's threads, Python's threads, and `fork`."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from batchwire import concat_aligned, pack, unpack, unpack_concat
from samples import assert_same, frames, noise

# Enough for three threads, in fields of every size.
LARGE = {
    "a": frames(250),
    "none": np.zeros(0),
    "few": noise(9),
    "b": frames(220, 1),
    "n": noise(5000),
}
PACKET = pack(LARGE)
TWICE = {key: np.concatenate([array] * 2) for key, array in LARGE.items()}


@pytest.fixture
def three_threads():
    batchwire.set_num_threads(3)
    yield
    batchwire.set_num_threads(1)


def check_round_trip():
    assert pack(LARGE) == PACKET
    assert_same(unpack_concat([PACKET] * 2), TWICE)


def test_more_threads_give_the_same_packet_and_batch(three_threads):
    check_round_trip()
    out = {key: np.zeros_like(array) for key, array in TWICE.items()}
    assert_same(unpack_concat([PACKET] * 2, out=out), TWICE)


def test_pythons_threads_can_pack_and_unpack_at_once():
    values = [frames(20 + seed, seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda value: unpack(pack(value)), values)), values)


def lets_another_thread_run(call):
    """With the switch interval out of reach, only a release of the GIL lets the other in."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                call()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    ("call", "releases"),
    [
        (lambda: pack(LARGE), True),
        (lambda: unpack(PACKET), True),
        (lambda: unpack_concat([PACKET] * 2), True),
        (lambda: concat_aligned([LARGE["a"]] * 2), True),
        (lambda: unpack(pack(LARGE["few"])), False),
    ],
    ids=["pack", "unpack", "unpack_concat", "concat_aligned", "a tiny round trip"],
)
def test_heavy_calls_release_the_gil(call, releases):
    assert lets_another_thread_run(call) == releases


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_threads_are_at_work_can_use_threads(three_threads):
    stop = threading.Event()

    def work():
        while not stop.is_set():
            unpack(pack(LARGE))

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(work)
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(target=check_round_trip)
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
    busy.result()
