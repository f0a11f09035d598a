"""The sharded replay buffer on Ray. Its logic is tested without Ray, in ../test_sharded_*.py.

An actor takes a second to start, so each test makes few buffers and checks several things.
"""

import contextlib
import dataclasses
import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
import ray
from batchwire.ray import ReplayBuffer, _manifest
from sharded import actors, another_handle, chain, differ, numbered, steps


def start(shards=2, **options):
    return ReplayBuffer(shards=shards, max_bytes=64 << 20, seed=1, **{"timeout": 30} | options)


def inside(actor, function):
    return ray.get(actor.__ray_call__.remote(function), timeout=30)


def pid_of(actor):
    return inside(actor, lambda _: os.getpid())


def crash(actor):
    os.kill(pid_of(actor), signal.SIGKILL)


def wait_until(condition):
    while not condition():
        time.sleep(0.05)


@ray.remote(num_cpus=0)
class Process:
    """Runs functions, which may keep things in a dict."""

    def __init__(self):
        self.kept = {}

    def run(self, function, *arguments):
        return function(self.kept, *arguments)


def test_samples_with_scaled_priorities_a_thousandfold_apart_pass_a_chi_square_test():
    streams, priorities = np.repeat([0, 1], 10), np.outer([1, 1000], range(1, 11)).ravel()
    local = batchwire.ReplayBuffer(1 << 22, seed=2, alpha=1)
    local.extend(numbered(0, 20), streams=streams, priorities=priorities)
    with start(alpha=1) as replay:
        replay.extend(numbered(0, 20), streams=streams, priorities=priorities)
        assert replay.status().rows == (10, 10)
        drawn = []
        for s in itertools.islice(replay.transitions(4096, prioritized=True, beta=1), 100):
            drawn.append(numbers := s.batch["number"])
            np.testing.assert_allclose(s.weights, 1 / priorities[numbers], rtol=1e-6)
            replay.update_priorities(s.ids, priorities[numbers])
    ours = np.concatenate(drawn)
    assert not differ(ours, local.sample_prioritized(len(ours))[0]["number"])


def test_a_schema_that_differs_is_refused_and_tensors_come_and_go():
    torch = pytest.importorskip("torch")
    with start() as replay:
        replay.extend(numbered(0, 1))
        with pytest.raises(TypeError, match='"next"') as refusal:
            another_handle(replay).extend(numbered(1, 2) | {"next": np.ones(1)})
        assert type(refusal.value) is TypeError and replay.status().rows == (1, 0)

        rows = {name: torch.from_numpy(array) for name, array in numbered(1, 5).items()}
        replay.extend(rows, streams=torch.tensor([0, 1, 0, 1]))
        s = next(replay.transitions(200, prioritized=True, device=torch.device("cpu")))
        assert all(map(torch.is_tensor, [s.batch["next"], s.steps, s.discount, s.weights]))
        errors = (s.batch["number"] == 3).bfloat16().requires_grad_()
        replay.update_priorities(s.ids, errors[:, None])
        assert set(replay.sample_prioritized(50)[0]["number"]) == {3}


def test_rows_and_batches_of_any_size_arrive_whole_and_dropping_the_handle_ends_the_actors():
    frames = np.random.default_rng(0).integers(256, size=(120, 100_000), dtype=np.uint8)
    replay = start(shards=1)
    # In slices, and through the object store.
    ids = np.concatenate([replay.extend({"frame": it}) for it in np.split(frames, [5])])
    for count in (1, 5, 5, 20, 1, 120, 120, 2):
        batch, drawn = replay.sample(count, return_ids=True)
        assert len(drawn) == count and (batch["frame"] == frames[drawn - ids[0]]).all()
    pids = [pid_of(actors(replay).coordinator), pid_of(actors(replay).shards[0])]
    del replay
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in pids))


def write(kept, replay, first, calls):
    """Adds ten rows at a time to the process's stream 0."""
    replay = kept.setdefault("replay", replay)
    for start in range(first, first + 10 * calls, 10):
        frames = np.random.default_rng(start).integers(256, size=(10, 4096), dtype=np.uint8)
        replay.extend(numbered(start, start + 10) | {"frame": frames})


def learn(kept, replay, batches):
    kept["batches"] = replay.transitions(80, n_step=2, from_last="next", prefetch=4)
    drawn = [s.batch for s in itertools.islice(kept["batches"], batches)]
    return {gap for batch in drawn for gap in (batch["next"] - batch["number"]).tolist()}


def test_a_learner_that_stops_or_dies_holds_the_writers_back_and_leaves_nothing_hanging(cluster):
    writer, learner = Process.options(**cluster.on("other")).remote(), Process.remote()
    with start(samples_per_insert=8, min_rows=20, tolerance=0) as replay:
        # Both processes write to their stream 0. Each batch makes room for one call of a writer.
        learning = learner.run.remote(learn, replay, 10)
        writing = writer.run.remote(write, replay, 0, 6)
        write(kept := {}, replay, 1000, 6)
        assert ray.get([learning, writing]) == [{0, 1}, None]

        write(kept, replay, 1060, 1)
        replay.timeout = 0.2
        with pytest.raises(TimeoutError, match="the writers are ahead"):
            write(kept, replay, 1070, 1)
        assert len(replay) == 130

        # The learner takes what it is owed, and dies in its wait for more.
        ray.get(learner.run.remote(learn, replay, 2))
        replay.timeout = 30
        assert not ray.wait([learner.run.remote(learn, replay, 1)], timeout=0.3)[0]
        ray.kill(learner)
        replay.timeout = 0.2
        writing, batches = writer.run.remote(write, replay, 60, 6), replay.batches(80, prefetch=4)
        while not ray.wait([writing], timeout=0)[0]:
            with contextlib.suppress(TimeoutError):
                next(batches)
        assert ray.get(writing) is None and len(replay) == 190

        waiting = writer.run.remote(write, replay, 120, 10)
        assert not ray.wait([waiting], timeout=0.3)[0]
    with pytest.raises(RuntimeError, match="was closed"):
        ray.get(waiting, timeout=10)
    for call in (len, ReplayBuffer.status, lambda replay: replay.sample(1)):
        with pytest.raises(RuntimeError, match="was closed"):
            call(replay)
    ray.kill(writer)


def test_a_killed_shard_comes_back_from_its_checkpoint_though_the_coordinator_died_too(tmp_path):
    with start() as replay:
        old = replay.extend(numbered(0, 4), streams=[0, 1, 0, 1])
        replay.save(tmp_path)
        old = [*old, *replay.extend(numbered(4, 8), streams=[0, 1, 0, 1])]
        batches = replay.batches(100, prefetch=3)
        next(batches)
        crash(actors(replay).coordinator)
        crash(actors(replay).shards[1])
        wait_until(lambda: set(next(batches)["number"]) == {0, 2, 4, 6})
        wait_until(lambda: None not in replay.status().rows)
        replay.extend(numbered(8, 10), streams=[0, 1])
        assert steps(replay) == chain([0, 2, 4, 6, 8]) | chain([1, 3]) | chain([9])
        status = another_handle(replay).status()
        assert (status.rows, status.rows_lost, status.restarts) == ((5, 3), 2, 1)
        replay.update_priorities(old, np.zeros(8))
        assert set(replay.sample_prioritized(200)[0]["number"]) == {1, 3, 8, 9}


def test_rays_retry_of_a_call_that_had_added_its_rows_adds_none_and_damage_fails_a_load(tmp_path):
    def save_and_die_before_answering(shard):
        def status():
            del shard.status
            file, _ = shard.save(str(tmp_path), "0" * 16)
            _manifest.commit(tmp_path, dataclasses.replace(_manifest.read(tmp_path), files=[file]))
            os._exit(1)

        shard.status = status

    with start(shards=1) as replay:
        replay.extend(numbered(0, 1))
        replay.save(tmp_path)
        inside(actors(replay).shards[0], save_and_die_before_answering)
        ids = replay.extend(numbered(1, 3))
        batch, drawn = replay.sample(100, return_ids=True)
        assert (ids[0] - 1 + batch["number"] == drawn).all()
        status = replay.status()
        assert (status.rows, status.rows_lost, status.restarts) == ((3,), 0, 1)

    next(tmp_path.glob("shard-*")).write_bytes(bytes(_manifest.read(tmp_path).files[0].bytes))
    with pytest.raises(batchwire.DamageError, match="shard-0-0000000000000000.bwire"):
        ReplayBuffer.load(tmp_path)


def test_the_others_go_on_without_a_removed_node_and_its_shard_comes_back_on_a_new_one(
    cluster, tmp_path
):
    # Each node has room for one shard.
    memory = min(node["Resources"]["memory"] for node in ray.nodes() if node["Alive"])
    with start(actor_options={"memory": int(0.6 * memory)}) as replay:
        here = lambda _: ray.get_runtime_context().get_node_id()  # noqa: E731
        lost = [inside(shard, here) for shard in actors(replay).shards].index(
            cluster.node_id("other")
        )
        kept, streams = 1 - lost, [0, 1, 0, 1]
        replay.extend(numbered(0, 4), streams=streams)
        replay.save(tmp_path)
        replay.extend(numbered(4, 8), streams=streams)
        batches = another_handle(replay).batches(100_000, prioritized=True, prefetch=4)
        next(batches)

        cluster.remove_node("other")
        wait_until(lambda: set(next(batches)[0]["number"]) == set(range(kept, 8, 2)))
        assert another_handle(replay).status().rows[lost] is None
        replay.extend(numbered(8 + kept, 9 + kept), streams=kept)
        replay._client.shard_timeout = 0.5
        with pytest.raises(TimeoutError, match=f"shard {lost} did not answer"):
            replay.extend(numbered(8 + lost, 9 + lost), streams=lost)
        replay._client.shard_timeout = 60
        another_handle(replay).extend(numbered(20, 22), streams=[0, 1])

        cluster.add_node("other")
        replay.extend(numbered(8 + lost, 9 + lost), streams=lost)
        expected = chain(range(kept, 10, 2)) | chain([lost, lost + 2]) | chain([8 + lost])
        assert steps(replay) == expected | chain([20]) | chain([21]) and len(replay) == 10
        assert replay.status().rows_lost == 2


def test_the_buffer_ends_with_the_process_that_made_it():
    creator = Process.remote()
    replay = ray.get(creator.run.remote(lambda kept: kept.setdefault("replay", start(shards=1))))
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(replay.sample, 1)
        ray.kill(creator)
        with pytest.raises(RuntimeError, match="the process that made it has ended"):
            waiting.result(20)
    with pytest.raises(RuntimeError, match="the process that made it has ended"):
        replay.extend(numbered(0, 1))


def test_an_option_that_the_buffer_depends_on_is_refused():
    with pytest.raises(ValueError, match="the buffer sets lifetime itself"):
        start(actor_options={"lifetime": "detached"})
