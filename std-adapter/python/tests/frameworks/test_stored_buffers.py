"""The frameworks' saved buffers, which every later release must read."""

import pickle
import shutil
from pathlib import Path

import batchwire
import numpy as np
import torch
from stable_baselines3.common.save_util import load_from_pkl

STORED = Path(__file__).parents[4] / "tests/data/stored/v2"
RAMP = np.arange(128, dtype=np.uint8).reshape(8, 16)


def test_sb3s_saved_buffer_has_its_steps_and_its_settings():
    # Environment `e` saw RAMP + 10 * e + t at step t, with the action e and the reward t.
    buffer = load_from_pkl(STORED / "sb3-buffer.pickle")
    assert (buffer.size(), buffer.pos, buffer.full) == (6, 2, True)
    np.random.seed(0)
    sample = buffer.sample(200)
    starts = sample.observations[:, 0, 0].numpy()
    step, is_newest = starts % 10, starts % 10 == 7
    assert set(starts) == {*range(2, 8), *range(12, 18)}
    np.testing.assert_array_equal(sample.observations, RAMP + starts[:, None, None])
    ends = starts + np.where(is_newest, 1, 2)
    np.testing.assert_array_equal(sample.next_observations, RAMP + ends[:, None, None])
    np.testing.assert_array_equal(sample.actions[:, 0], starts // 10)
    np.testing.assert_array_equal(sample.rewards[:, 0], np.where(is_newest, 7, 1.5 * step + 0.5))


def assert_has_the_stored_rows(storage):
    # Row t has the pixels RAMP + t and the reward t.
    rows = torch.tensor([6, 7, 2, 50, 4, 5], dtype=torch.uint8)
    assert torch.equal(storage[:]["pixels"], torch.from_numpy(RAMP) + rows[:, None, None])
    assert torch.equal(storage[:]["next", "reward"], rows.float())


def test_torchrls_saved_storage_has_its_rows_in_their_slots(tmp_path):
    shutil.copy(STORED / "torchrl-storage.zip", tmp_path / "batchwire.zip")
    storage = batchwire.torchrl.Storage(6)
    storage.loads(tmp_path)
    assert_has_the_stored_rows(storage)


def test_torchrls_pickled_storage_and_its_state_dict_have_those_rows():
    unpickled, state = pickle.loads((STORED / "torchrl-storage.pickle").read_bytes())
    restored = batchwire.torchrl.Storage(6)
    restored.load_state_dict(state)
    assert_has_the_stored_rows(unpickled)
    assert_has_the_stored_rows(restored)
