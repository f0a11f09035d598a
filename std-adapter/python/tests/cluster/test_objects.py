"""`put`, `get` and `get_concat`, and `get_and_free`, on two nodes."""

import atexit
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
import ray
from batchwire.ray import _freeing, get, get_and_free, get_concat, put
from ray.exceptions import GetTimeoutError, ObjectFreedError, RayTaskError
from ray.experimental import get_object_locations
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from samples import assert_same, frames, is_aligned, noise

# Ray sends a task's result of up to 100 KiB in its reply, and a larger one through the store.
LARGE = 200_000


def rows(seed, count=4):
    return {"obs": frames(count, seed), "extra": (noise((count, 3), "f4", seed), None)}


@ray.remote(num_cpus=0)
class Peer:
    """Another process, which runs what it is sent, and keeps refs."""

    def __init__(self):
        self.kept = []

    def call(self, function, *arguments):
        return function(*arguments)

    def put(self, values):
        self.kept = [put(value) for value in values]
        return self.kept

    def keep(self, refs):
        self.kept = refs

    def get_kept(self, recovery_seconds=60):
        _freeing.RECOVERY_SECONDS = recovery_seconds
        return get(self.kept, timeout=20)


@pytest.fixture(scope="module")
def peers(nodes):
    actors = [Peer.options(**nodes.on("other")).remote() for _ in range(2)]
    yield actors
    for actor in actors:
        ray.kill(actor)


@pytest.fixture(autouse=True)
def empty_queue(monkeypatch):
    """Each test has a queue of its own, which no time makes due unless the test says so."""
    monkeypatch.delenv(_freeing.SWITCH, raising=False)
    monkeypatch.setattr(_freeing, "MAX_WAIT_SECONDS", 1000.0)
    monkeypatch.setattr(_freeing, "_freers", {})
    yield
    for freer in _freeing._freers.values():
        freer._flush()


def is_freed(ref):
    try:
        ray.get(ref, timeout=30)
    except ObjectFreedError:
        return True
    return False


def wait_until(condition):
    """The test's own time limit ends the wait."""
    while not condition():
        time.sleep(0.05)


def make_the_queue_due():
    get_and_free([put(number) for number in range(101)])


def copies(refs):
    return sum(len(location["node_ids"]) for location in get_object_locations(refs).values())


def test_a_value_comes_back_the_same_on_either_node(peers):
    values = [rows(1), 2.5, np.arange(0), {"large": noise(LARGE)}]
    assert_same(get([put(value) for value in values]), values)
    assert_same(get(ray.get(peers[0].put.remote(values))), values)
    assert_same(get(put(rows(2))), rows(2))
    assert get([]) == [] and get_concat([]) == {}


def test_the_store_holds_the_packet_and_the_arrays_are_the_callers():
    ref = put(rows(1), filter="none")
    assert ray.get(ref).tobytes() == batchwire.pack(rows(1), filter="none")
    first = get(ref)
    assert is_aligned(first["obs"])
    first["obs"][:] = 0
    assert_same(get(ref), rows(1))
    assert_same(get(put(batchwire.pack(rows(3)))), rows(3))


def test_the_keywords_for_packing_and_the_limits_are_passed_on():
    ramp, limits = np.arange(5000) ** 2 // 97 % 23 / 7, batchwire.Limits(decoded_bytes=100)
    for options in [{"level": "small"}, {"readable_by": "0.1.0"}]:
        stored = ray.get(put(ramp, **options)).tobytes()
        assert stored == batchwire.pack(ramp, **options) != batchwire.pack(ramp)
    for call, argument in [(put, ramp), (get_and_free, put(ramp)), (get_concat, [put(ramp)])]:
        with pytest.raises(ValueError, match="decoded_bytes"):
            call(argument, limits=limits)


@pytest.mark.parametrize("size", [10, LARGE])
def test_a_task_returns_a_packet_as_bytes_or_as_an_array(peers, size):
    as_bytes = peers[0].call.remote(lambda: batchwire.pack(noise(size)))
    as_array = peers[0].call.remote(lambda: np.frombuffer(batchwire.pack(noise(size)), np.uint8))
    assert_same(get_and_free((as_bytes, as_array)), [noise(size)] * 2)
    make_the_queue_due()
    assert is_freed(as_bytes) and is_freed(as_array)


def test_get_concat_joins_as_numpy_does(peers):
    parts = [frames(3, seed) for seed in range(4)]
    refs = ray.get(peers[0].put.remote(parts))
    assert_same(get_concat(iter(refs + refs[:1])), np.concatenate(parts + parts[:1]))
    assert_same(get_concat(refs, time_major=True), np.concatenate(parts, axis=1))
    out = np.empty((12, 4, 84, 84), np.uint8)
    assert get_concat(refs, out=out) is out
    assert_same(out, np.concatenate(parts))


def test_a_torch_device_gives_tensors():
    import torch

    ref, cpu = put(frames(2)), torch.device("cpu")
    for found in get(ref, device=cpu), get_concat([ref], device=cpu), get_and_free(ref, device=cpu):
        assert_same(found.numpy(), frames(2))


def test_a_packet_is_decoded_from_shared_memory_with_no_copy():
    value = noise(1 << 20, "u8")
    ref, as_bytes, out = put(value), ray.put(batchwire.pack(value)), np.empty_like(value)

    def peak(call):
        tracemalloc.start()
        call()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(lambda: get_concat([as_bytes], out=out)) > value.nbytes
    out[:] = 0
    # Ray takes 1 MiB to deserialize anything.
    assert peak(lambda: get_concat([ref], out=out)) < value.nbytes / 4
    assert_same(out, value)
    assert peak(lambda: get(ref)) < value.nbytes * 1.25


def test_what_is_no_ref_or_no_packet_is_refused_by_its_number():
    good = put(1)
    with pytest.raises(TypeError, match="ref 1: expected an ObjectRef, not dict"):
        get([good, {}])
    with pytest.raises(TypeError, match="ref 0: expected an ObjectRef, not NoneType"):
        get(None)
    with pytest.raises(TypeError, match="ref 1: expected a packet, not dict: store the value"):
        get([good, ray.put(rows(1))])
    with pytest.raises(TypeError, match="ref 0: expected a packet, not ndarray"):
        get_concat([ray.put(frames(1))])
    with pytest.raises(batchwire.DamageError, match="ref 1: "):
        get([good, ray.put(noise(100))])
    with pytest.raises(ValueError, match="ref 0: .*decoded_bytes"):
        get(put(frames(1)), limits=batchwire.Limits(decoded_bytes=100))
    with pytest.raises(TypeError, match="bytes"):
        put(b"no packet")


def test_refs_are_freed_together_once_over_100_wait():
    refs = [put(number) for number in range(102)]
    assert [get_and_free(ref) for ref in refs[:100]] == list(range(100))
    assert not any(map(is_freed, refs))
    assert get_and_free(refs[100:]) == [100, 101]
    assert [is_freed(ref) for ref in refs] == [True] * 101 + [False]
    for call in get, get_concat, get_and_free:
        with pytest.raises(ObjectFreedError):
            call(refs[:1])


def test_a_ref_that_is_repeated_or_waits_already_is_freed_once(monkeypatch):
    calls, free = [], ray.internal.free
    monkeypatch.setattr(ray.internal, "free", lambda refs: (calls.append(refs), free(refs)))
    ref = put(7)
    assert get_and_free([ref] * 200) == [7] * 200
    assert get_and_free(ref) == get(ref) == 7
    make_the_queue_due()
    assert [call.count(ref) for call in calls] == [1] and is_freed(ref)


def test_an_idle_process_frees_what_waits_and_then_has_no_thread(monkeypatch):
    monkeypatch.setattr(_freeing, "MAX_WAIT_SECONDS", 0.5)
    for _ in range(2):
        ref = put(frames(1))
        get_concat([ref], free=True)
        wait_until(lambda ref=ref: is_freed(ref))
        wait_until(lambda: "batchwire-free" not in [it.name for it in threading.enumerate()])


def test_a_failed_get_frees_nothing(peers):
    refs = [put(frames(1)) for _ in range(101)]
    damaged = bytearray(batchwire.pack(frames(1)))
    damaged[-20] ^= 1
    with pytest.raises(batchwire.DamageError):
        get_and_free([*refs, ray.put(bytes(damaged))])
    with pytest.raises(ZeroDivisionError):
        get_and_free([*refs, peers[0].call.remote(lambda: 1 / 0)])
    with pytest.raises(GetTimeoutError):
        get_and_free([*refs, peers[0].call.remote(time.sleep, 1)], timeout=0.05)
    with pytest.raises(ValueError, match="out"):
        get_concat(refs, out=frames(1), free=True)
    make_the_queue_due()
    assert not any(map(is_freed, refs))


def test_a_get_waits_for_a_slow_task(peers, monkeypatch):
    monkeypatch.setattr(_freeing, "PATIENCE_SECONDS", 0.02)
    slow = peers[0].call.remote(lambda: time.sleep(0.3) or batchwire.pack(noise(LARGE)))
    assert_same(get(slow), noise(LARGE))


def test_a_freed_ref_is_an_error_for_its_owner_and_for_a_bystander(peers):
    owner, bystander = peers
    refs = ray.get(owner.put.remote([noise(LARGE), 1]))
    ray.get(bystander.keep.remote(refs))
    assert ray.get(bystander.get_kept.remote())[1] == 1
    get_and_free(refs)
    make_the_queue_due()
    wait_until(lambda: ray.get(owner.call.remote(lambda: is_freed(refs[0]))))
    # Where an earlier test has removed a node, a bystander first gives Ray time to recover.
    recovery_seconds = 60 if all(node["Alive"] for node in ray.nodes()) else 1
    for peer in peers:
        with pytest.raises(RayTaskError) as caught:
            ray.get(peer.get_kept.remote(recovery_seconds))
        assert isinstance(caught.value.cause, ObjectFreedError)
        assert caught.value.cause.object_ref_hex in [ref.hex() for ref in refs]


def test_a_result_that_ray_makes_again_is_not_taken_for_a_freed_one(cluster, peers, tmp_path):
    @ray.remote(num_cpus=0)
    def make():
        if (tmp_path / "made").exists():
            time.sleep(4 * _freeing.PATIENCE_SECONDS)
        (tmp_path / "made").touch()
        return batchwire.pack(noise(LARGE))

    cluster.add_node("brief")
    on_brief = NodeAffinitySchedulingStrategy(cluster.node_id("brief"), soft=True)
    ref = make.options(scheduling_strategy=on_brief).remote()
    ray.wait([ref], fetch_local=False)
    assert get_object_locations([ref])[ref]["node_ids"] == [cluster.node_id("brief")]
    ray.get(peers[0].keep.remote([ref]))
    cluster.remove_node("brief")
    assert_same(ray.get(peers[0].get_kept.remote()), [noise(LARGE)])


def test_the_switch_makes_it_a_plain_get(monkeypatch):
    refs = [put(number) for number in range(101)]
    monkeypatch.setenv(_freeing.SWITCH, "0")
    assert get_and_free(refs) == get_concat(refs, free=True).tolist() == list(range(101))
    assert not any(map(is_freed, refs))
    monkeypatch.setenv(_freeing.SWITCH, "never")
    with pytest.raises(ValueError, match="BATCHWIRE_EXPLICIT_FREE must be 0 or 1, not 'never'"):
        get_and_free(refs)


def test_a_ray_that_cannot_free_gives_a_plain_get_and_a_warning(monkeypatch):
    monkeypatch.delattr(ray.internal, "free")
    refs = [put(number) for number in range(101)]
    with pytest.warns(RuntimeWarning, match="drop the refs") as caught:
        assert get_and_free(refs) == list(range(101))
    assert caught[0].filename == __file__
    assert not any(map(is_freed, refs)) and not _freeing._freers


def test_threads_share_the_queue():
    refs = [put(number) for number in range(505)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get_and_free, refs)) == list(range(505))
    assert all(map(is_freed, refs))


def test_no_node_keeps_a_copy_though_the_refs_are_held(peers):
    held = ray.get(peers[0].put.remote([noise(1000)] * 101))
    get(held)
    wait_until(lambda: copies(held) == 2 * 101)
    get_and_free(held)
    wait_until(lambda: copies(held) == 0)


ANOTHER_DRIVER = """
import sys, time
import ray
from batchwire.ray import _freeing, get, get_and_free, put

_freeing.MAX_WAIT_SECONDS = 0.2
ray.init(address=sys.argv[1])
get_and_free([put(1), put(2)])
ray.shutdown()

_freeing.MAX_WAIT_SECONDS = 1000
ray.init(address=sys.argv[1], namespace="exit")
kept = put(3)
time.sleep(0.6)
assert get(kept) == 3
owner = ray.get_actor("owner")
assert get_and_free(ray.get(owner.put.remote([4]))) == [4]
"""


def test_a_process_frees_what_waits_as_it_exits_and_nothing_of_an_ended_session(cluster):
    owner = Peer.options(name="owner", namespace="exit").remote()
    command = [sys.executable, "-c", ANOTHER_DRIVER, cluster.address]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    with pytest.raises(RayTaskError, match="manually freed"):
        ray.get(owner.get_kept.remote())
    ray.kill(owner)


@pytest.mark.timeout(30)
def test_an_actor_that_exits_while_refs_wait_still_runs_its_exit_handlers(tmp_path):
    def get_and_exit():
        atexit.register((tmp_path / "ran").touch)
        get_and_free(put(1))
        ray.actor.exit_actor()

    actor = Peer.remote()
    actor.call.remote(get_and_exit)
    wait_until((tmp_path / "ran").exists)
