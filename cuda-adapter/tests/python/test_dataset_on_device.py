"""A dataset's batches on a device."""

import batchwire
import numpy as np
import pytest
from games import transitions


def assert_on_device(found, expected):
    assert found.keys() == expected.keys()
    for name, array in found.items():
        assert isinstance(array, batchwire.DeviceArray)
        assert np.array_equal(np.asarray(array), expected[name])


@pytest.mark.parametrize("in_memory", [False, True])
def test_rows_windows_and_epochs_are_those_of_the_host(tmp_path, in_memory):
    with batchwire.Writer(tmp_path / "game.bwire") as writer:
        writer.write(transitions(6))
        writer.write(transitions(5))
    rows = batchwire.Dataset(tmp_path / "game.bwire", in_memory=in_memory)
    for data in [rows, rows.windows(2, stride=3)]:
        for ids in [slice(None), [3, 0, 3]]:
            assert_on_device(data.get(ids, device="cuda"), data.get(ids))
        for found, expected in zip(data.batches(3, device="cuda"), data.batches(3), strict=True):
            assert_on_device(found, expected)
    assert_on_device(rows.episodes().get(0, device="cuda"), rows[:])


def test_a_file_that_is_cut_is_named(tmp_path):
    (path := tmp_path / "game.bwire").write_bytes(batchwire.pack(transitions(2)))
    data = batchwire.Dataset(path)
    path.write_bytes(b"")
    with pytest.raises(batchwire.DamageError, match="game.bwire"):
        data.get([0], device="cuda")
