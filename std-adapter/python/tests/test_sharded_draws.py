"""Draws from a sharded buffer are those of one local buffer with the same rows."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from sharded import actors, another_handle, buffer, differ, in_this_process, numbered  # noqa: F401


def twins(lengths, priorities, **options):
    """A sharded and a local buffer, with a stream of each length on a shard of its own."""
    replay = buffer(len(lengths), **options)
    local = batchwire.ReplayBuffer(1 << 22, seed=2, alpha=options.get("alpha", 0.6))
    streams = np.repeat(range(len(lengths)), lengths)
    for each in (local, replay):
        ids = each.extend(numbered(0, len(streams)), streams=streams, priorities=priorities)
    assert replay.status().rows == tuple(lengths)
    return replay, local, ids


def take(batches, count):
    return list(itertools.islice(batches, count))


@pytest.mark.parametrize("prefetch", [0, 3])
def test_samples_with_scaled_priorities_a_thousandfold_apart_pass_a_chi_square_test(prefetch):
    priorities = np.tile(np.arange(1, 11), 3) * np.repeat([1, 30, 1000], 10)
    replay, local, _ = twins([10, 10, 10], priorities, alpha=1)
    batches = take(replay.batches(4096, prioritized=True, prefetch=prefetch), 100)
    ours = np.concatenate([batch["number"] for batch, _, _ in batches])
    theirs = local.sample_prioritized(len(ours))[0]["number"]
    assert not differ(ours, theirs)
    # The lightest shard has 400 of the draws, and the test would notice if it had none.
    assert differ(np.where(ours < 10, theirs.max(), ours), theirs)


def test_uniform_draws_from_unequal_shards_pass_a_chi_square_test():
    replay, local, _ = twins([1, 20, 200], np.arange(221))
    ours = np.concatenate([batch["number"] for batch in take(replay.batches(500), 100)])
    assert not differ(ours, local.sample(len(ours))["number"])


def test_each_position_in_a_batch_is_a_fair_draw():
    replay, local, _ = twins([1, 3, 12], None)
    ours = np.stack([batch["number"] for batch in take(replay.batches(6), 1500)])
    for position in ours.T:
        assert not differ(position, local.sample(len(position))["number"])


@pytest.mark.parametrize("prioritized", [False, True])
def test_whole_sequences_are_drawn_by_the_rows_that_start_one(prioritized):
    replay, local, _ = twins([4, 6, 30], np.arange(40, 0, -1))
    options = {"whole": True, "prioritized": prioritized}
    ours = replay.sample_sequences(20_000, 5, **options)
    theirs = local.sample_sequences(20_000, 5, **options)
    assert ours.mask.all()
    assert not differ(ours.batch["number"][:, 0], theirs.batch["number"][:, 0])


def test_weights_are_those_of_one_buffer_though_the_least_priority_is_on_a_shard_not_drawn():
    replay, local, _ = twins([1, 5, 5], [1e-12, 0, *range(1, 10)])
    batch, ids, weights = local.sample_prioritized(2000, beta=0.7)
    expected = dict(zip(ids, weights, strict=True))
    batches = replay.batches(50, prioritized=True, beta=0.7)
    for batch, _, weights in [*take(batches, 4), replay.sample_prioritized(50, beta=0.7)]:
        assert weights.dtype == np.float32
        np.testing.assert_allclose(weights, [expected[n] for n in batch["number"]], rtol=1e-6)
    batches.beta = 0
    assert (next(batches)[2] == 1).all()


@pytest.mark.parametrize("by", ["update", "extend"])
def test_a_new_row_has_the_highest_priority_of_any_shard(by):
    replay, _, ids = twins([1, 1], None, alpha=1)
    writer = another_handle(replay)
    if by == "update":
        replay.update_priorities(ids[:1], [8])
    else:
        ids = replay.extend(numbered(2, 3), priorities=[8])
    replay.update_priorities(ids[:1], [1])
    # A new handle has heard of no priority, and its two streams go to both shards.
    writer.extend(numbered(10, 12), streams=[0, 1])
    batch, _, weights = replay.sample_prioritized(500, beta=1)
    assert dict(zip(batch["number"], weights, strict=True)).items() >= {(10, 1 / 8), (11, 1 / 8)}


def test_an_update_of_an_evicted_row_does_not_raise_a_new_rows_priority():
    replay = buffer(2, max_rows=4, alpha=1)
    ids = replay.extend(numbered(0, 8), streams=np.arange(8) % 2)
    replay.update_priorities(ids[:2], [100, 100])
    replay.extend(numbered(8, 10), streams=[0, 1])
    assert (replay.sample_prioritized(100)[2] == 1).all()


def episodes():
    random = np.random.default_rng(3)
    replay, local = buffer(3), batchwire.ReplayBuffer(1 << 22)
    ids = []
    for start in range(0, 300, 30):
        rows = numbered(start, start + 30) | {"reward": random.random(30, np.float32)}
        rows["nested"] = (random.integers(9, size=(30, 2, 40), dtype=np.uint8), None)
        tags = {"streams": random.integers(-2, 5, 30), "ends": random.random(30) < 0.2}
        local.extend(rows, **tags)
        ids += replay.extend(batchwire.pack(rows) if start % 60 else rows, **tags).tolist()
    return replay, local, np.array([*ids, -1])


def assert_same(ours, theirs, ids):
    assert type(ours) is type(theirs)
    for name in [field.name for field in dataclasses.fields(theirs)]:
        expected = getattr(theirs, name)
        expected = ids[expected] if name.endswith("ids") else expected
        assert batchwire.pack(getattr(ours, name)) == batchwire.pack(expected), name


def test_transitions_are_those_of_one_buffer():
    replay, local, ids = episodes()
    options = {"n_step": 3, "gamma": 0.5, "from_last": ["next", ("nested", 0)]}
    for ours in take(replay.transitions(200, **options), 4):
        assert_same(ours, local.get_transitions(ours.batch["number"], **options), ids)


@pytest.mark.parametrize("across_episodes", [False, True])
def test_sequences_are_those_of_one_buffer(across_episodes):
    replay, local, ids = episodes()
    options = {"across_episodes": across_episodes, "fields": ["number", "nested"]}
    for ours in take(replay.sequences(100, 7, **options), 4):
        assert_same(ours, local.get_sequences(ours.batch["number"][:, 0], 7, **options), ids)


def test_a_batch_that_the_shards_pack_in_pieces_is_whole():
    replay = buffer(2, max_bytes=64 << 20)
    frames = np.arange(8, dtype=np.uint8).repeat(1 << 18).reshape(8, 512, 512)
    ids = replay.extend({"frame": frames}, streams=np.arange(8) % 2)
    batch, drawn = replay.sample(101, return_ids=True)
    assert (batch["frame"] == frames[[ids.tolist().index(it) for it in drawn]]).all()
    assert len(drawn) == 101


def test_transitions_and_sequences_take_a_local_buffers_options():
    replay, _, ids = twins([5, 5], np.repeat([1, 4], 5), alpha=1)
    assert isinstance(replay.status(), batchwire.ray.Status)
    out = {"number": np.empty(64, "f4")}
    found = next(replay.transitions(64, reward="number", fields=["number"], prefetch=0, out=out))
    numbers = [ids.tolist().index(it) for it in found.ids]
    assert found.batch is out and out["number"].tolist() == numbers
    out = {"number": np.empty((64, 5), int)}
    options = {"whole": True, "prioritized": True, "beta": 1, "fields": ["number"]}
    found = next(replay.sequences(64, 5, prefetch=0, out=out, **options))
    assert found.batch is out and set(out["number"][:, 0]) == {0, 5}
    assert found.weights.tolist() == pytest.approx(np.where(out["number"][:, 0], 0.25, 1))


def test_a_batch_is_decoded_into_out():
    replay, _, ids = twins([5, 5], None)
    out = {"number": np.full(64, -1)}
    batches = replay.batches(64, fields=iter(["number"]), out=out, return_ids=True)
    for batch, drawn in itertools.islice(batches, 4):
        assert batch is out and (ids[out["number"]] == drawn).all()


def test_updates_reach_their_rows_in_the_shape_of_sequences():
    replay, _, ids = twins([3, 3], None)
    drawn = replay.sample_sequences(100, 4)
    replay.update_priorities(drawn.ids, np.where(drawn.mask, drawn.batch["number"] == 4, np.nan))
    assert set(replay.sample_prioritized(100)[1]) == {ids[4]}


def test_a_step_of_training_makes_one_call_to_each_shard():
    replay, _, _ = twins([500, 500], None)
    batches = replay.transitions(32, prioritized=True, prefetch=2)
    replay.update_priorities(next(batches).ids, np.full(32, 0.9))
    actors(replay).calls.clear()
    seen = set()
    for drawn in itertools.islice(batches, 10):
        replay.update_priorities(drawn.ids, np.zeros(32))
        seen |= set(drawn.ids)
    assert actors(replay).calls == ["draw"] * 20
    assert not seen & set(replay.sample_prioritized(5000)[1])


def test_an_update_leaves_an_iterator_alone_while_another_thread_takes_a_batch():
    replay, _, ids = twins([2, 2], None)
    run = actors(replay).run

    def update_meanwhile(*call):
        actors(replay).run = run
        learner.submit(replay.update_priorities, ids[:3], np.zeros(3)).result()
        run(*call)

    with ThreadPoolExecutor(1) as learner:
        next(batches := learner.submit(replay.batches, 8, prefetch=2).result())
        actors(replay).run = update_meanwhile
        actors(replay).calls.clear()
        next(batches)
    assert actors(replay).calls == ["draw", "update", "update", "draw"]
    assert set(replay.sample_prioritized(50)[1]) == {ids[3]}


def test_a_prefetched_batch_is_drawn_again_if_the_shares_had_moved():
    replay, _, _ = twins([1, 1], None)
    batches = replay.batches(1000, prefetch=1)
    next(batches)
    replay.extend(numbered(2, 1000), streams=1)
    # The first was drawn before those rows came. The second was split by the shares of then.
    assert [(batch["number"] == 0).sum() > 10 for batch in take(batches, 2)] == [True, False]


def test_a_learner_with_nothing_to_draw_is_told_why_and_can_go_on():
    replay = buffer(2, min_rows=4)
    batches = replay.batches(8, prioritized=True)
    ids = replay.extend(numbered(0, 3), priorities=[0, 0, 0])
    with pytest.raises(TimeoutError, match="has 3 rows, and min_rows is 4"):
        next(batches)
    replay.extend(numbered(3, 4), priorities=[0])
    with pytest.raises(TimeoutError, match="every row has a priority of 0"):
        next(batches)
    with pytest.raises(TimeoutError, match="starts a whole sequence of 5 rows"):
        replay.sample_sequences(1, 5, whole=True)
    replay.update_priorities(ids[1], 1)
    assert (next(batches)[1] == ids[1]).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r, _: r.sample(0), ValueError, "rows must be at least 1"),
        (lambda r, _: r.sample(2, fields="none"), ValueError, 'no field "none"'),
        (lambda r, _: r.sample_transitions(2, n_step=2), ValueError, "from_last"),
        (lambda r, _: r.batches(2, prioritized=True, beta=-1), ValueError, "beta must be finite"),
        (lambda r, _: r.batches(2, device="tpu"), ValueError, "device"),
        (lambda r, ids: r.update_priorities(ids, [5, np.nan]), ValueError, "priority nan"),
        (lambda r, ids: r.update_priorities(ids, [5, -1]), ValueError, "priority -1"),
        (lambda r, ids: r.update_priorities(ids, [5, 1e300]), ValueError, "too large"),
        (lambda r, ids: r.update_priorities(ids, [5]), ValueError, "each id needs one"),
        (lambda r, ids: r.update_priorities(ids / 1, [5, 5]), TypeError, "ids: the dtype"),
        (lambda r, ids: r.update_priorities([ids[0], -2], [5, 5]), IndexError, "the id -2"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(call, error, message):
    replay, _, ids = twins([1, 1], None)
    with pytest.raises(error, match=message):
        call(replay, ids)
    assert (replay.sample_prioritized(50)[2] == 1).all()
