"""A sharded buffer's samples on a device. Its shards are in this process, so no Ray is started."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest
from batchwire import DeviceArray, pack, unpack
from games import assert_rows, transitions

# In the bundle, `sharded` lies beside this file.
sys.path.append(str(Path(__file__, "../../../../std-adapter/python/tests").resolve()))

from sharded import buffer, in_this_process  # noqa: E402, F401

DRAWS = {
    "transitions": lambda replay, **options: replay.transitions(
        12, n_step=3, from_last=["next_obs", "done"], **options
    ),
    "sequences": lambda replay, **options: replay.sequences(4, 3, **options),
}


def filled():
    replay, rows = buffer(2, max_bytes=32 << 20), transitions(24)
    replay.extend(rows, streams=np.arange(24) // 12, ends=rows["done"], priorities=rows["reward"])
    return replay


def assert_on_the_device(found, expected):
    assert_rows(found.batch, expected.batch)
    assert all(isinstance(array, DeviceArray) for array in found.batch.values())
    for name in {field.name for field in dataclasses.fields(found)} - {"batch"}:
        ours, theirs = getattr(found, name), getattr(expected, name)
        if name.endswith("ids"):
            # Each buffer has ids of its own.
            assert isinstance(ours, np.ndarray) and ours.shape == theirs.shape
        else:
            assert isinstance(ours, DeviceArray) and ours.device == "cuda:0"
            assert_rows({name: ours}, {name: theirs})


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("kind", DRAWS)
def test_samples_are_those_that_the_host_gets_and_can_be_filled_again(kind, prioritized):
    def first(**options):
        return next(DRAWS[kind](replay, prioritized=prioritized, prefetch=0, **options))

    replay = filled()
    expected = [first(), first()]
    replay = filled()
    assert_on_the_device(found := first(device="cuda"), expected[0])
    assert_on_the_device(again := first(out=found.batch), expected[1])
    assert again.batch is found.batch


def test_rows_and_priorities_may_come_from_the_device():
    replay, rows = buffer(2, max_bytes=32 << 20), transitions(4)
    ids = replay.extend(unpack(pack(rows), device="cuda"), streams=[0, 1, 0, 1])
    replay.update_priorities(ids, unpack(pack(np.array([0, 0, 0, 2], "f4")), device="cuda"))
    batch, drawn, _ = next(replay.batches(2, prioritized=True, device="cuda"))
    assert drawn.tolist() == [ids[3]] * 2
    assert_rows(batch, {name: array[[3, 3]] for name, array in rows.items()})
