"""The episodes and the buffer's state that an earlier release stored, under Ray 2.61."""

import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from batchwire import rllib
from rllib_samples import SPACES
from samples import assert_same

STORED = Path(__file__).parents[3] / "tests/data/stored/v2"


def test_a_stored_episode_is_unpacked():
    episode = rllib.unpack_episode((STORED / "rllib-episode.bwire").read_bytes())
    assert (episode.id_, episode.t_started, episode.t, episode.is_terminated) == ("one", 1, 4, True)
    assert episode.observation_space == SPACES["image"]
    frames = [np.full((12, 12, 4), t, np.uint8) for t in range(5)]
    assert_same(episode.get_observations(slice(-1, None), neg_index_as_lookback=True), frames)
    assert_same(episode.get_rewards(), [0.5, 1.0, 1.5])
    assert episode.get_infos() == [{"lives": t, "note": "text"} for t in range(1, 5)]


def test_a_stored_episodes_pickled_object_is_unpacked():
    packet = (STORED / "rllib-episode-pickled.bwire").read_bytes()
    episode = rllib.unpack_episode(packet, allow_pickle=True)
    assert (episode.get_observations(), episode.get_rewards()) == ([0, 1], [0.5])
    assert episode.get_infos() == [{}, {"share": Fraction(1, 3)}]


def test_a_stored_multi_agent_episode_is_unpacked():
    episode = rllib.unpack_episode((STORED / "rllib-multi-agent.bwire").read_bytes())
    assert {agent: len(it) for agent, it in episode.agent_episodes.items()} == {
        "a": 5,
        7: 2,
        ("c", 1): 2,
    }
    assert episode.get_actions(-1) == {"a": 0, 7: 0, ("c", 1): 0}
    assert episode.module_for("new") == "default_policy"


@pytest.mark.parametrize(
    "name",
    [
        "_config\nInEveryProcess",
        "_config\ninstall_buffer",
        "_config\nreplace_unpack",
        "_episodes\nreceived",
        "_episodes\nregister",
    ],
)
def test_a_name_that_checkpoints_have_pickled_is_still_found(name):
    assert callable(pickle.loads(f"cbatchwire.rllib.{name}\n.".encode()))


def test_a_stored_buffer_is_restored():
    buffer = rllib.EpisodeReplayBuffer(9, alpha=0.5)
    names = ["index", "steps"]
    buffer.set_state({it: (STORED / f"rllib-buffer-{it}.bwire").read_bytes() for it in names})
    assert (len(buffer), buffer.get_num_episodes()) == (3, 1)
    drawn = {(it.t_started, it.get_return(), it.is_terminated) for it in buffer.sample(50)}
    assert drawn == {(1, 0.5, False), (2, 1.0, False), (3, 1.5, True)}
