"""Checkpoints of a sharded buffer, and shards that come back from them."""

import json
import os
import zlib
from collections import Counter
from pathlib import Path

import batchwire
import numpy as np
import pytest
from sharded import (  # noqa: F401
    actors,
    another_handle,
    buffer,
    chain,
    in_this_process,
    load,
    numbered,
    steps,
)

from batchwire.ray._shard import Shard  # isort: skip


def filled(shards=3, **options):
    random = np.random.default_rng(5)
    replay = buffer(shards, max_bytes=24 << 20, max_rows=240, **options)
    for start in range(0, 300, 60):
        rows = numbered(start, start + 60) | {"frame": random.integers(3, size=(60, 8, 8))}
        tags = {"ends": random.random(60) < 0.2, "priorities": random.uniform(1, 3, 60)}
        ids = replay.extend(rows, streams=np.arange(60) % 30, **tags)
    replay.update_priorities([ids[0], ids[0]], [50, 2])
    return replay


def contents(replay):
    """All that can be drawn, by each first row: what follows it, where episodes end, its weight."""
    found = {}
    for across in (False, True):
        s = replay.sample_sequences(6000, 3, across_episodes=across, prioritized=True)
        _, firsts = np.unique(s.batch["number"][:, 0], return_index=True)
        for at in firsts:
            arrays = [*s.batch.values(), s.mask, s.starts, s.weights]
            found[across, s.batch["number"][at, 0]] = [array[at].tobytes() for array in arrays]
    return found


@pytest.mark.parametrize("shards", [1, 2, 3, 5, 8])
def test_a_checkpoint_loads_whole_into_any_number_of_shards(shards, tmp_path):
    saved = filled()
    saved.save(tmp_path / "new" / "folder")
    loaded = load(tmp_path / "new" / "folder", shards=shards, max_rows=240 if shards == 3 else None)
    assert len(expected := contents(saved)) == 2 * 240 and contents(loaded) == expected
    status = loaded.status()
    assert (status.rows_added, status.rows_lost, status.restarts) == (240, 0, 0)
    assert np.allclose(status.rows, 240 / shards, atol=8)
    # The highest priority was 50, though no row has that now.
    loaded.extend({name: array[:1] for name, array in loaded.sample(1).items()})
    weights = loaded.sample_prioritized(2000, beta=1)[2]
    assert weights.min() == pytest.approx(50**-0.6, rel=0.02)


def test_a_loaded_buffer_has_the_schema_and_settings_and_starts_its_streams_anew(tmp_path):
    saved = buffer(1, samples_per_insert=1000, min_rows=2)
    saved.extend(numbered(0, 2))
    saved.save(tmp_path)
    loaded = load(tmp_path, shards=4, max_bytes=16 << 20)
    with pytest.raises(ValueError, match="next"):
        loaded.extend({"number": np.arange(4)}, streams=range(4))
    loaded.extend(numbered(2, 4))
    with pytest.raises(TimeoutError, match="rate limiter"):
        loaded.extend(numbered(4, 5))
    assert steps(loaded) == chain([0, 1]) | chain([2, 3])


@pytest.mark.parametrize("shards", [2, 3])
def test_a_checkpoint_that_an_earlier_release_stored_loads(shards):
    replay = load(Path(__file__).parents[3] / "tests/data/stored/v2/sharded", shards=shards)
    episodes = [[0, 4], [8], [1, 5, 9], [2, 6, 10], [3, 7, 11]]
    assert steps(replay) == set().union(*map(chain, episodes))
    # Row n has the priority n + 1, and alpha is 1.
    batch, _, weights = replay.sample_prioritized(100, beta=1)
    np.testing.assert_allclose(weights, 1 / (batch["number"] + 1), rtol=1e-6)


def test_an_empty_buffer_saves_and_loads(tmp_path):
    buffer(2).save(tmp_path)
    for shards in (2, 3):
        loaded = load(tmp_path, shards=shards)
        loaded.extend(numbered(0, 3), streams=range(3))
        assert len(loaded) == 3


def test_rows_that_do_not_fit_are_an_error_or_the_oldest_of_every_shard_go(tmp_path):
    filled().save(tmp_path)
    with pytest.raises(ValueError, match="only 120 of the 240 rows for shard 0 fit"):
        load(tmp_path, shards=1, max_rows=120)
    numbers = load(tmp_path, shards=1, max_rows=120, evict=True).sample(5000)["number"]
    assert set(numbers) == set(range(180, 300))


def test_a_full_buffer_keeps_to_its_total_and_nearly_all_of_it_loads_into_other_shards(tmp_path):
    saved, random = buffer(2, max_bytes=4 << 20), np.random.default_rng(6)
    frames = random.integers(256, size=(4800, 1024), dtype=np.uint8)
    saved.extend({"frame": frames}, streams=np.arange(4800) % 48)
    assert 3 << 20 < saved.status().nbytes <= 4 << 20 and len(saved) < 4800
    saved.save(tmp_path)
    assert len(load(tmp_path)) == len(saved)
    loaded = load(tmp_path, shards=3, evict=True)
    assert len(loaded) > 0.85 * len(saved) and loaded.status().nbytes <= 4 << 20


def test_a_url_is_not_taken_for_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (buffer(1).save, load):
        with pytest.raises(ValueError, match="s3://bucket/run is a URL"):
            call("s3://bucket/run")


def test_a_save_replaces_the_last_and_leaves_other_files_alone(tmp_path):
    (tmp_path / "shard-0-notes.bwire").write_text("mine")
    filled().save(tmp_path)
    replay = buffer(2)
    replay.extend(numbered(0, 5))
    replay.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4 and (tmp_path / "shard-0-notes.bwire").exists()
    assert len(load(tmp_path)) == 5


@pytest.mark.parametrize("fault", ["a shard is down", "a file is elsewhere", "the rename fails"])
def test_a_save_that_fails_leaves_the_last_checkpoint(fault, tmp_path, monkeypatch):
    replay = buffer(2, shard_timeout=0.05)
    replay.extend(numbered(0, 2), streams=[0, 1])
    replay.save(tmp_path)
    old = set(tmp_path.iterdir())
    replay.extend(numbered(2, 4), streams=[0, 1])
    if fault == "a shard is down":
        actors(replay).stop(1)
    elif fault == "a file is elsewhere":
        new = lambda: (set(tmp_path.glob("shard-0-*")) - old).pop()  # noqa: E731
        actors(replay).instead_of_answer[1] = lambda: new().unlink()
    else:
        monkeypatch.setattr(type(tmp_path), "replace", lambda *_: os.rmdir(tmp_path))
    with pytest.raises(OSError, match="did not answer|same directory|not empty"):
        replay.save(tmp_path)
    assert len(load(tmp_path)) == 2


@pytest.mark.parametrize("fault", ["a shard is down", "the disk is full"])
def test_a_save_that_a_shard_fails_leaves_no_file_behind(fault, tmp_path, monkeypatch):
    replay = buffer(2, shard_timeout=0.05)
    replay.save(tmp_path)
    old = set(tmp_path.iterdir())
    if fault == "a shard is down":
        actors(replay).stop(1)
    else:
        errors = [OSError("no space"), None]

        def sync(_):
            if error := errors.pop():
                raise error

        monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="did not answer|no space"):
        replay.save(tmp_path)
    assert set(tmp_path.iterdir()) == old
    assert actors(replay).calls.count("save") == (2 if fault == "a shard is down" else 4)


def test_of_two_saves_at_once_one_fails_and_the_other_is_whole(tmp_path):
    replay = buffer(2)
    replay.extend(numbered(0, 2), streams=[0, 1])
    actors(replay).instead_of_answer[1] = lambda: another_handle(replay).save(tmp_path)
    with pytest.raises(FileNotFoundError, match="one save at a time"):
        replay.save(tmp_path)
    assert len(load(tmp_path)) == 2


def test_damage_to_a_manifest_is_found(tmp_path):
    buffer(1).save(tmp_path)
    whole = (path := tmp_path / "manifest").read_bytes()
    for at in range(0, len(whole) - 1, 3):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(batchwire.DamageError, match="manifest fails its checksum"):
                load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: found.update(sharded_replay_buffer=2), "its version is 2"),
        (lambda found: found.pop("top"), "it has no 'top'"),
        (lambda found: found["files"].pop(), "names 1 files for 2 shards"),
        (lambda found: found["files"][0].update(name="../x"), "not the name of a shard's file"),
        (lambda found: found["files"][0].update(bytes=1), "the manifest says 1"),
        (lambda found: found["files"][0].update(later=1) or found.update(later=1), None),
    ],
)
def test_a_manifest_is_checked_and_keys_of_a_later_release_are_ignored(change, message, tmp_path):
    buffer(2).save(tmp_path)
    found = json.loads((tmp_path / "manifest").read_text().splitlines()[0])
    change(found)
    line = json.dumps(found)
    (tmp_path / "manifest").write_text(f"{line}\n{zlib.crc32(line.encode()):08x}\n")
    if message:
        with pytest.raises(ValueError, match=message):
            load(tmp_path)
    else:
        assert load(tmp_path).status().rows == (0, 0)


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_a_damaged_file_is_named(tmp_path):
    filled().save(tmp_path)
    damage(path := next(tmp_path.glob("shard-1-*")))
    with pytest.raises(batchwire.DamageError, match=path.name):
        load(tmp_path)


def test_a_shard_comes_back_from_its_checkpoint_and_no_transition_crosses_the_loss(tmp_path):
    replay = buffer(2)
    replay.extend(numbered(0, 4), streams=[0, 1, 0, 1])
    replay.save(tmp_path)
    replay.extend(numbered(4, 8), streams=[0, 1, 0, 1])
    batches = replay.batches(100)
    next(batches)
    actors(replay).stop(1)
    assert [set(next(batches)["number"]) for _ in range(4)][-1] == {0, 2, 4, 6}
    assert replay.status().rows == (4, None)
    actors(replay).start(1)
    assert [set(next(batches)["number"]) for _ in range(4)][-1] == {0, 1, 2, 3, 4, 6}
    replay.extend(numbered(8, 10), streams=[0, 1])
    assert steps(replay) == chain([0, 2, 4, 6, 8]) | chain([1, 3]) | chain([9])
    status = another_handle(replay).status()
    assert (status.rows_added, status.rows_lost, status.restarts) == (10, 2, 1)


def test_no_id_names_another_row_after_restarts_and_loads_from_one_checkpoint(tmp_path):
    replay = buffer(1)
    ids = replay.extend(numbered(0, 2)).tolist()
    replay.save(tmp_path)
    for life in range(1, 5):
        ids += replay.extend(numbered(2 * life, 2 * life + 2)).tolist()
        if life < 3:
            actors(replay).restart(0)
        else:
            replay = load(tmp_path)
    newest = replay.extend(numbered(20, 22)).tolist()
    assert len({*ids, *newest}) == 12
    replay.update_priorities(ids, np.zeros(10))
    assert set(replay.sample_prioritized(200)[0]["number"]) == {0, 1, 20, 21}


def test_rows_that_were_saved_before_their_answer_was_lost_are_not_added_again(tmp_path):
    replay = buffer(1)
    other = another_handle(replay)
    actors(replay).instead_of_answer[0] = lambda: (other.save(tmp_path), actors(replay).restart(0))
    ids = replay.extend(numbered(0, 3))
    batch, drawn = replay.sample(100, return_ids=True)
    assert len(replay) == 3 and (ids[batch["number"]] == drawn).all()


def test_what_the_coordinator_knew_outlives_it(tmp_path):
    replay = buffer(2, alpha=1)
    replay.extend(numbered(0, 2), streams=[0, 1])
    replay.save(tmp_path)
    replay.extend(numbered(2, 3), streams=1, priorities=[4])
    actors(replay).heartbeat()
    for _ in range(2):
        actors(replay).restart_coordinator()
        actors(replay).restart(1)
    status = another_handle(replay).status()
    assert (status.rows, status.rows_lost, status.restarts) == ((1, 1), 1, 2)
    replay.extend(numbered(3, 4), streams=1)
    assert replay.sample_prioritized(100, beta=1)[2].min() == 1 / 4
    actors(replay).heartbeat()
    actors(replay).stop(1)
    assert replay.status().rows_lost == 1


def test_a_shard_of_a_loaded_buffer_comes_back_from_what_was_loaded(tmp_path):
    filled().save(tmp_path)
    loaded = load(tmp_path, shards=2)
    expected = contents(loaded)
    actors(loaded).restart(1)
    assert contents(loaded) == expected and loaded.status().rows_lost == 0


def test_a_shard_that_restarts_as_a_save_replaces_what_was_loaded_takes_that_save(tmp_path):
    filled().save(tmp_path)
    loaded = load(tmp_path, shards=2)
    before = actors(loaded).call_coordinator("recall").result(30)
    loaded.save(tmp_path)
    actors(loaded).start(1, Shard(actors(loaded).blueprint, 1, before))
    assert len(loaded) == 240 and loaded.status().rows_lost == 0


def test_rows_that_a_shard_never_reported_are_counted_by_a_handle_that_saw_it_go_down():
    replay = buffer(2)
    writer, learner = another_handle(replay), another_handle(replay)
    writer.extend(numbered(0, 4), streams=[0, 1, 0, 1])
    learner.sample(1)
    actors(replay).stop(1)
    learner.sample(1)
    actors(replay).start(1)
    assert replay.status().rows_lost == 2


@pytest.mark.parametrize("fault", ["damaged", "removed", "replaced"])
def test_a_shard_whose_checkpoint_is_gone_comes_back_empty_and_says_so(fault, tmp_path, caplog):
    replay = filled()
    replay.save(tmp_path)
    path = next(tmp_path.glob("shard-1-*"))
    {"damaged": damage, "removed": os.remove, "replaced": lambda _: filled().save(tmp_path)}[fault](
        path
    )
    actors(replay).restart(1)
    status = replay.status()
    assert (status.rows, status.rows_lost) == ((80, 0, 80), 100)
    assert "shard 1 cannot load its checkpoint" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_every_row_is_held_once_or_counted_as_lost_whatever_restarts(seed, tmp_path):
    random, replay = np.random.default_rng(seed), buffer(3)
    writers, written = [another_handle(replay) for _ in range(3)], 0
    # A row's number is its stream's times 1,000, plus its step in that stream.
    next_step = Counter()
    for action in random.integers(10, size=60):
        if action == 0:
            replay.save(tmp_path)
        elif action == 1:
            actors(replay).heartbeat()
            actors(replay).restart(int(random.integers(3)))
        elif action == 2:
            actors(replay).restart_coordinator()
        else:
            writer, streams, numbers = random.integers(3), random.integers(4, size=5), []
            for stream in 4 * writer + streams:
                numbers.append(1000 * stream + next_step[stream])
                next_step[stream] += 1
            rows = numbered(0, 5) | {"number": np.array(numbers), "next": np.array(numbers)}
            writers[writer].extend(rows, streams=streams)
            written += 5
    pairs, status = steps(replay), replay.status()
    assert status.restarts and {last - first for first, last in pairs} == {0, 1}
    assert len(pairs) == len(replay) == written - status.rows_lost
    assert status.rows_added == written
