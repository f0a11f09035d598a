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


def test_each_copy_of_a_handle_and_each_thread_has_its_own_stream_0():
    replay = buffer(1)
    other = another_handle(replay)
    with ThreadPoolExecutor(1) as thread:
        for step in range(3):
            replay.extend(numbered(step, step + 1))
            other.extend(numbered(10 + step, 11 + step))
            thread.submit(replay.extend, numbered(20 + step, 21 + step)).result()
    assert steps(replay) == chain([0, 1, 2]) | chain([10, 11, 12]) | chain([20, 21, 22])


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
    actors(replay).start(1)
    replay.extend(numbered(2, 4), streams=[0, 1])
    assert replay.status().rows == (2, 1) and steps(replay) == chain([0, 2]) | chain([3])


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
    replay = buffer(1, samples_per_insert=1, min_rows=10, timeout=20)
    replay.extend(numbered(0, 1000))
    actors(replay).restart(0)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: [replay.extend(numbered(0, 5)) for _ in range(2)])
        assert replay.sample(4)["number"].max() < 5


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
