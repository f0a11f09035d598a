"""Adding rows to a sharded buffer: streams, schemas, retries and the rate limiter."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sharded import (  # noqa: F401
    actors,
    another_handle,
    buffer,
    chain,
    in_this_process,
    numbered,
    steps,
)

from batchwire.ray import _client, _placement  # isort: skip
from batchwire.ray._limiter import Limiter  # isort: skip
from batchwire.ray._settings import Settings  # isort: skip


def test_each_copy_of_a_handle_has_its_own_stream_0_which_its_threads_share():
    replay = buffer(1)
    other = another_handle(replay)
    with ThreadPoolExecutor(1) as thread:
        for step in range(0, 6, 2):
            replay.extend(numbered(step, step + 1))
            other.extend(numbered(10 + step, 11 + step))
            thread.submit(replay.extend, numbered(step + 1, step + 2)).result()
    assert steps(replay) == chain(range(6)) | chain([10, 12, 14])


def test_threads_that_add_at_once_keep_their_streams_whole():
    replay = buffer(2)

    def write(stream):
        for number in range(100 * stream, 100 * stream + 20):
            replay.extend(numbered(number, number + 1), streams=stream)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert steps(replay) == set().union(*(chain(range(n, n + 20)) for n in range(0, 400, 100)))


@pytest.mark.parametrize(("writers", "streams"), [(1, 8), (4, 1), (3, 4), (200, 8)])
def test_streams_spread_evenly_whatever_their_numbers(writers, streams):
    replay = buffer(4)
    for _ in range(writers):
        actors(replay).calls.clear()
        another_handle(replay).extend(numbered(0, streams), streams=np.arange(streams) * 4)
    assert np.allclose(replay.status().rows, writers * streams / 4, rtol=1 / 8)
    assert writers < 200 or actors(replay).calls.count("extend") == 1


def test_streams_that_come_later_spread_evenly_and_stay_where_they_are(monkeypatch):
    monkeypatch.setattr(_placement, "MAX_REMEMBERED", 8)
    replay = buffer(4)
    for start in (0, 1):
        for stream in range(0, 400, 4):
            replay.extend(numbered(stream + start, stream + start + 1), streams=stream)
    assert np.allclose(replay.status().rows, 50, rtol=1 / 8)
    assert steps(replay) == set().union(*(chain([n, n + 1]) for n in range(0, 400, 4)))


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(
    "change",
    [{"next": np.zeros(3, np.int32)}, {"next": np.zeros((3, 2), int)}, {"more": np.ones(3)}],
)
def test_a_schema_that_differs_is_refused_on_every_shard_even_an_empty_one(change, restarted):
    replay = buffer(3)
    replay.extend(numbered(0, 1))
    if restarted:
        actors(replay).restart_coordinator()
        actors(replay).restart(1)
    for writer in (replay, another_handle(replay)):
        with pytest.raises((TypeError, ValueError), match=next(iter(change))):
            writer.extend(numbered(1, 4) | change, streams=[0, 1, 2])
    assert replay.status().rows == (1, 0, 0)


def test_fields_in_another_order_come_back_in_the_first():
    replay = buffer(2)
    replay.extend(numbered(0, 1))
    another_handle(replay).extend(dict(reversed(numbered(1, 500).items())))
    assert list(replay.sample(1)) == ["number", "next", "reward"]


def test_first_rows_that_no_shard_could_hold_fix_no_schema():
    replay = buffer(2, max_bytes=1 << 20)
    with pytest.raises(ValueError, match="needs a buffer of"):
        replay.extend({"frame": np.zeros((1, 1 << 20), np.uint8)})
    assert len(replay.extend(numbered(0, 0))) == 0 and len(replay.extend(numbered(0, 2))) == 2


@pytest.mark.parametrize(
    ("rows", "tags", "error", "message"),
    [
        ({"next": np.arange(3)}, {}, ValueError, "'number' has 2, and 'next' has 3"),
        ({"next": 1}, {}, ValueError, "'next' has no axis of rows"),
        ({"next": [1, 2]}, {}, TypeError, "field 'next': expected an array"),
        ({"next": np.zeros(2, np.int8)}, {}, TypeError, "next"),
        ({}, {"streams": [0, 1, 2]}, ValueError, "streams: there are 3 values for 2 rows"),
        ({}, {"streams": [0.0, 1.0]}, TypeError, "streams: the dtype"),
        ({}, {"ends": [True]}, ValueError, "ends: there are 1 values"),
        ({}, {"streams": 0, "ends": True}, ValueError, "ends: a stream has several"),
        ({}, {"priorities": [1, np.nan]}, ValueError, "priority nan"),
    ],
)
def test_refused_rows_are_on_no_shard_and_no_transition_crosses_them(rows, tags, error, message):
    replay = buffer(2)
    replay.extend(numbered(0, 4), streams=[0, 1, 0, 1])
    with pytest.raises(error, match=message):
        replay.extend(numbered(4, 6) | rows, **{"streams": [0, 1]} | tags)
    replay.extend(numbered(6, 10), streams=[0, 1, 0, 1])
    assert steps(replay) == chain([0, 2]) | chain([1, 3]) | chain([6, 8]) | chain([7, 9])


def test_one_end_and_one_priority_may_stand_for_all_the_rows():
    replay = buffer(2)
    replay.extend(numbered(0, 4), streams=[0, 1, 0, 1], ends=False, priorities=0)
    last = replay.extend(numbered(4, 6), streams=[0, 1], ends=True, priorities=2)
    replay.extend(numbered(6, 10), streams=[0, 1, 0, 1], priorities=0)
    assert steps(replay) == chain([0, 2, 4]) | chain([1, 3, 5]) | chain([6, 8]) | chain([7, 9])
    assert set(replay.sample_prioritized(100)[1]) == set(last)


def test_a_call_whose_answer_is_lost_adds_its_rows_once():
    replay = buffer(2)
    actors(replay).instead_of_answer[1] = lambda: None
    ids = replay.extend(numbered(0, 4), streams=[0, 1, 0, 1])
    batch, drawn = replay.sample(100, return_ids=True)
    assert len(replay) == 4 and (ids[batch["number"]] == drawn).all()


def test_the_same_extend_after_a_timeout_adds_its_rows_once():
    replay = buffer(2, shard_timeout=0.05)
    replay.extend(numbered(0, 2), streams=[0, 1])
    actors(replay).stop(1)
    for _ in range(2):
        with pytest.raises(TimeoutError, match="shard 1 did not answer"):
            replay.extend(numbered(2, 4), streams=[0, 1])
    # The rows wait in Ray's queue once, however often the call is made.
    assert actors(replay).calls.count("extend") == 4
    actors(replay).start(1)
    replay.extend(numbered(2, 4), streams=[0, 1])
    replay.extend(numbered(4, 6), streams=[0, 1])
    assert replay.status().rows == (3, 2) and steps(replay) == chain([0, 2, 4]) | chain([3, 5])


def test_a_writer_goes_on_without_a_shard_that_timed_out_and_may_repeat_that_call_later():
    replay = buffer(2, shard_timeout=0.05)
    replay.extend(numbered(0, 2), streams=[0, 1])
    actors(replay).stop(1)
    with pytest.raises(TimeoutError, match="shard 1 did not answer"):
        replay.extend(numbered(2, 4), streams=[0, 1])
    replay.extend(numbered(4, 8), streams=[0, 1, 0, 1])
    actors(replay).start(1)
    ids = replay.extend(numbered(2, 4), streams=[0, 1])
    replay.extend(numbered(8, 10), streams=[0, 1])
    streams = [0, 2], [3], [4, 6], [5, 7], [8], [9]
    assert steps(replay) == set().union(*map(chain, streams)) and replay.status().rows == (7, 2)
    batch, drawn = replay.sample(500, return_ids=True)
    assert [set(batch["number"][drawn == it]) for it in ids] == [{2}, {3}]


def test_streams_go_round_a_shard_that_is_out_of_reach_and_none_crosses_its_detour():
    replay = buffer(2)
    shard, streams = actors(replay).shards[1], []
    for start in (0, 6):
        replay.extend(numbered(start, start + 2), streams=[0, 1])
        actors(replay).stop(1)
        assert replay.status().rows[1] is None
        replay.extend(numbered(start + 2, start + 4), streams=[0, 1])
        replay.extend(numbered(start + 4, start + 6), streams=[0, 1])
        # It comes back with its rows, as after a fault of the network.
        actors(replay).start(1, shard)
        streams += [[start + 1], [start + 3, start + 5]]
    assert steps(replay) == set().union(chain(range(0, 12, 2)), *map(chain, streams))
    assert replay.status().rows == (10, 2)


def test_a_new_writer_does_not_wait_for_a_shard_that_is_down():
    replay = buffer(2, shard_timeout=0.05)
    actors(replay).stop(1)
    replay.extend(numbered(0, 4), streams=[0, 1, 0, 1])
    assert steps(replay) == chain([0, 2]) | chain([1, 3])


def test_a_learner_goes_on_without_a_shard_that_has_hung():
    replay = buffer(2, shard_timeout=0.05)
    replay.extend(numbered(0, 2), streams=[0, 1])
    run = actors(replay).run
    actors(replay).run = lambda future, shard, *call: shard or run(future, shard, *call)
    with pytest.raises(TimeoutError, match="shard 1 did not answer"):
        replay.sample(50)
    assert set(replay.sample(50)["number"]) == {0}


def test_equal_rows_are_added_again_if_the_first_call_returned():
    replay = buffer(1)
    assert replay.extend(numbered(0, 1)) != replay.extend(numbered(0, 1)) and len(replay) == 2


@pytest.mark.parametrize(
    ("then", "expected"), [(2, chain([0, 1, 2])), (3, chain([0, 1]) | chain([3]))]
)
def test_a_stream_goes_on_after_the_limiters_timeout_only_if_the_rows_come_again(then, expected):
    replay = buffer(1, samples_per_insert=500)
    replay.extend(numbered(0, 2))
    with pytest.raises(TimeoutError, match="the writers are ahead"):
        replay.extend(numbered(2, 3))
    replay.sample(500)
    replay.extend(numbered(then, then + 1))
    assert steps(replay) == expected


def until_held_back(call):
    for count in range(1000):
        try:
            call()
        except TimeoutError:
            return count


def test_the_limiter_counts_every_shard_and_handle_and_no_prefetched_batch():
    replay = buffer(3, samples_per_insert=4, min_rows=100, tolerance=20)
    writers = itertools.cycle([another_handle(replay) for _ in range(3)])
    batches = replay.batches(8, prefetch=16)
    # The last call starts at 120 rows, and the last batch at 4 * (130 - 100 + 20) samples.
    assert until_held_back(lambda: next(writers).extend(numbered(0, 10))) == 13
    assert until_held_back(lambda: next(batches)) == 26
    with pytest.raises(TimeoutError, match="the learners are ahead"):
        replay.sample(1)
    assert until_held_back(lambda: next(writers).extend(numbered(0, 10))) == 5
    assert until_held_back(lambda: replay.sample_sequences(5, 8)) == 5


def test_refused_rows_do_not_count_for_the_limiter():
    replay = buffer(1, samples_per_insert=1, min_rows=10)
    replay.extend(numbered(0, 1))
    with pytest.raises(ValueError, match="next"):
        replay.extend({"number": np.arange(500)})
    assert until_held_back(lambda: replay.extend(numbered(0, 1))) == 11


@pytest.mark.parametrize(("rows", "samples"), [(1, 300), (300, 7)])
def test_threads_keep_the_ratio_with_calls_far_larger_than_the_tolerance(rows, samples):
    replay = buffer(2, samples_per_insert=2, tolerance=0, timeout=20)

    def write():
        for _ in range(600 // rows):
            replay.extend(numbered(0, rows))

    # With nothing to draw yet, the learner might let a writer go on that is ahead.
    replay.extend(numbered(0, 1))
    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(write) for _ in range(2)]
        batches = replay.batches(samples, prefetch=4)
        for taken in range(0, 2 * 1200 + 1, samples):
            next(batches)
            assert (
                taken <= 2 * (len(replay) + 2 * rows)
                and 2 * (len(replay) - 1 - rows) <= taken + samples
            )
        assert [writer.result() for writer in writers] == [None, None]


def test_a_learner_that_a_loss_has_left_nothing_to_draw_lets_the_writers_go_on():
    replay = buffer(1, samples_per_insert=1, min_rows=100, timeout=20)
    replay.extend(numbered(0, 1000))
    actors(replay).restart(0)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: [replay.extend(numbered(0, 5)) for _ in range(20)])
        assert replay.sample(4)["number"].max() < 5
    # The writer did not wait for the learner before each of its calls.
    assert actors(replay).calls.count("need") < 10


def test_writers_that_are_ahead_add_the_rows_that_a_learner_needs_and_no_more():
    async def run():
        limiter = Limiter(Settings(1, 1, samples_per_insert=1), rows=1)
        assert await limiter.admit("insert", 1000, 0)
        limiter.need(500)
        assert not await limiter.admit("insert", 10, 0)
        waiting = asyncio.create_task(limiter.admit("insert", 10, 30))
        await asyncio.sleep(0)
        limiter.need(35)
        return [await waiting] + [await limiter.admit("insert", 10, 0) for _ in range(4)]

    assert asyncio.run(run()) == [True, True, True, True, False]


def test_waiting_calls_go_in_their_order_and_one_that_gave_up_is_not_counted():
    async def run():
        limiter = Limiter(Settings(1, 1, samples_per_insert=1), rows=1)
        assert await limiter.admit("insert", 5, 0) and not await limiter.admit("insert", 100, 0.001)
        first, second = (asyncio.create_task(limiter.admit("insert", 1, 0.05)) for _ in range(2))
        await asyncio.sleep(0)
        assert await limiter.admit("sample", 5, 0)
        return await first, await second

    assert asyncio.run(run()) == (True, False)


def test_updates_wait_once_a_shard_has_too_many_unanswered():
    replay = buffer(1, shard_timeout=0.05)
    ids = replay.extend(numbered(0, 1))
    actors(replay).run = lambda *_: None
    assert until_held_back(lambda: replay.update_priorities(ids, [1])) == _client.MAX_UNANSWERED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 0}, "shards must be at least 1"),
        ({"max_bytes": 1e9}, "max_bytes: expected an int"),
        ({"max_rows": 10, "min_rows": 11}, "over max_rows"),
        ({"samples_per_insert": 0}, "samples_per_insert must be over 0"),
        ({"alpha": float("nan")}, "alpha must be finite"),
        ({"timeout": -1}, "timeout must be finite"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        buffer(**{"shards": 2} | options)
