"""`pack_episode` and `unpack_episode`. RLlib is only imported: nothing starts Ray."""

import collections
import dataclasses
import json
import pickle
import random
import subprocess
import sys

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, rllib
from rllib_samples import (
    SPACES,
    MultiAgentEpisode,
    SingleAgentEpisode,
    episode_of,
    laid_bare,
    play,
    spaces,
    turns,
)
from samples import DTYPES, assert_same, frames, noise


def assert_comes_back(episode):
    before = laid_bare(episode)
    packet = rllib.pack_episode(episode)
    assert "pickle" not in batchwire.unpack(packet)
    found = rllib.unpack_episode(packet)
    assert_same(laid_bare(found), before)
    return found


def with_info(value):
    episode = episode_of("vector", 2)
    episode.infos.data[1] = {"it": value}
    return episode


def rewritten(episode, change):
    """The packet with other JSON in it, and checksums that hold."""
    fields = batchwire.unpack(rllib.pack_episode(episode))
    text = change(fields["structure"].tobytes().decode())
    return batchwire.pack(fields | {"structure": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize("space", SPACES)
def test_an_episode_comes_back_exactly_at_each_point_of_its_life(space, as_arrays):
    first = episode_of(space, 6)
    second = first.cut(len_lookback_buffer=2)
    stages = [episode_of(space, 0), episode_of(space, 1, end="truncated"), first]
    stages += [first.cut(len_lookback_buffer=2), play(second, 70, seed=1, end="terminated")]
    for episode in stages:
        assert_comes_back(episode.to_numpy() if as_arrays else episode)
    assert_comes_back(second[3:9])


def test_episodes_that_were_never_reset_come_back():
    assert not assert_comes_back(SingleAgentEpisode()).is_reset
    assert not assert_comes_back(MultiAgentEpisode()).agent_episodes


def test_an_episode_that_rllib_restored_from_its_state_needs_no_pickle():
    assert_comes_back(SingleAgentEpisode.from_state(episode_of("vector", 3).get_state()))


def test_an_unpacked_episode_can_be_played_on_and_joined():
    first = episode_of("image", 4)
    second = play(assert_comes_back(first.cut(len_lookback_buffer=1)), 3, seed=1)
    joined = assert_comes_back(first)
    joined.concat_episode(second)
    assert len(joined) == 7
    assert assert_comes_back(joined.to_numpy()).observations.data.flags.writeable


@pytest.mark.parametrize("steps", [0, 1, 4, 5])
def test_a_multi_agent_episode_comes_back_with_its_hanging_actions_and_rewards(steps):
    episode = turns(steps)
    assert bool(episode._hanging_actions_end) == (steps % 2 == 1)
    assert_comes_back(episode)
    assert_comes_back(episode.cut(len_lookback_buffer=min(steps, 1)))
    assert_comes_back(episode.to_numpy())


NAN_WITH_PAYLOAD = np.uint64(0x7FF8_0000_0000_1234).view(np.float64).item()
VALUES = [
    *[None, True, -(1 << 80), -0.0, NAN_WITH_PAYLOAD, "naïve \ud800 1.0", b"\0\xff" * 200, b""],
    *[(), [], {}, {1, 2}, frozenset("ab"), {1: 2, "1": 3, (4, None): 5}, ["list", 1, ["dict"]]],
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, a=[1.5, 2]),
    *[noise(shape, dtype) for dtype in DTYPES for shape in [(3,), (2, 150)]],
    *[np.dtype(dtype).type(1) for dtype in [*DTYPES, "c8", "U1"]],
    *[np.array(2.5), np.zeros((0, 3)), np.ones((2,) * 9), np.arange(200, dtype=">i4")],
    *[np.array(["text", "é"]), np.ones(40, "c16"), np.zeros(3, "M8[ms]"), np.datetime64(5, "D")],
    *[np.ones(2, [("x", "f4", (2,)), ("y", "u1")]), noise((20, 30)).T, noise(900)[::3]],
    np.array([[{"a": noise(300)}, None], [[1, 2], "x"]], object),
    # Lists whose items are nearly alike.
    *[[1.0, 1], [np.int32(1), np.int64(1)], [noise(2), noise(3)], [noise(2), noise(2, "i1")]],
    *[[{"a": 1, "b": 2}, {"b": 2, "a": 1}], [{1: 0}, {True: 0}], [(1,), (1, 2)], [(), ()]],
    *[[np.array(1), np.array(2)], [np.zeros(0), np.zeros(0)], [np.ones(2, ">f4")] * 2],
    [np.timedelta64(1, "s"), np.timedelta64(1, "ms")],
    [NAN_WITH_PAYLOAD, -0.0] * 40,
    [noise(256 + size) for size in range(1100)],
]


def test_whatever_infos_usually_hold_comes_back_without_pickle():
    for value in VALUES:
        assert_comes_back(with_info(value))


def test_values_that_are_nested_at_random_come_back():
    def value(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(VALUES[:-1])
        kind, count = rng.randrange(4), rng.randrange(4)
        if kind == 3:
            return [value(depth - 1)] * count
        items = [value(depth - 1) for _ in range(count)]
        return [items, tuple(items), dict(zip("abc", items, strict=False))][kind]

    rng = random.Random(0)
    assert_comes_back(with_info([value(4) for _ in range(150)]))


def test_an_integer_box_keeps_its_infinite_bounds():
    space = spaces.Dict({1: spaces.Box(-np.inf, 5, (2,), np.int32), 0: spaces.MultiBinary([2, 2])})
    assert_comes_back(SingleAgentEpisode(observation_space=space))


@pytest.mark.parametrize("as_arrays", [False, True])
def test_frames_and_their_space_take_a_fiftieth_of_a_pickle(as_arrays):
    episode = SingleAgentEpisode(
        observations=list(frames(51)),
        observation_space=spaces.Box(0, 255, (4, 84, 84), np.uint8),
        actions=[0] * 50,
        rewards=[0.0] * 50,
        len_lookback_buffer=0,
    )
    episode = episode.to_numpy() if as_arrays else episode
    assert len(rllib.pack_episode(episode)) * 50 < len(pickle.dumps(episode))


@dataclasses.dataclass
class Own:
    number: int


def test_only_an_unknown_object_is_pickled_and_it_is_unpickled_only_on_request(monkeypatch):
    packet = rllib.pack_episode(with_info([Own(1), noise(5000)]))
    assert pickle.loads(batchwire.unpack(packet)["pickle"]) == [Own(1)]
    found = rllib.unpack_episode(packet, allow_pickle=True)
    assert_same(found.get_infos(1), {"it": [Own(1), noise(5000)]})
    monkeypatch.setattr(pickle, "loads", None)
    with pytest.raises(TypeError, match="a pickled Own: pass allow_pickle=True"):
        rllib.unpack_episode(packet)


def test_a_space_of_another_kind_is_pickled():
    packet = rllib.pack_episode(SingleAgentEpisode(observation_space=spaces.Text(5)))
    assert rllib.unpack_episode(packet, allow_pickle=True).observation_space == spaces.Text(5)
    with pytest.raises(TypeError, match="a pickled Text"):
        rllib.unpack_episode(packet)


def test_a_mapping_function_that_was_not_unpickled_says_so_when_it_is_needed():
    packet = rllib.pack_episode(turns(2, agent_to_module_mapping_fn=lambda it, _: f"of {it}"))
    assert rllib.unpack_episode(packet, allow_pickle=True).module_for("new") == "of new"
    episode = rllib.unpack_episode(packet)
    assert episode.module_for(7) == "of 7"
    with pytest.raises(RuntimeError, match="'new' has no module.*allow_pickle=True"):
        episode.module_for("new")


def test_what_cannot_be_packed_is_refused_by_name():
    with pytest.raises(TypeError, match="a MultiAgentEpisode, not list"):
        rllib.pack_episode([episode_of("vector", 1)])
    episode = episode_of("vector", 1)
    episode.custom_data["loop"] = [episode]
    with pytest.raises(ValueError, match="holds itself"):
        rllib.pack_episode(episode)


def test_a_packet_that_is_damaged_or_of_another_kind_is_refused():
    packet = rllib.pack_episode(episode_of("vector", 3))
    with pytest.raises(DamageError):
        rllib.unpack_episode(packet[:-9])
    with pytest.raises(ValueError, match="holds no episode"):
        rllib.unpack_episode(batchwire.pack(np.ones(3)))
    with pytest.raises(ValueError, match="version 2"):
        rllib.unpack_episode(batchwire.pack(batchwire.unpack(packet) | {"rllib_episode": 2}))


@pytest.mark.parametrize(
    "node",
    [
        ["named", "eval"],
        ["small", "|O", [1]],
        ["small", "<f8", [1 << 40]],
        ["rows", ["small", "<f8", [1 << 40, 0]]],
        ["tuples", ["small", "<f8", [1 << 40, 0]]],
        ["small", "<f8", ["text", 1 << 40]],
        ["field"],
        ["SingleAgentEpisode", {"__class__": None}],
        ["unheard of"],
    ],
)
def test_a_structure_that_we_would_not_write_is_damage(node):
    packet = rewritten(with_info("here"), lambda text: text.replace('"here"', json.dumps(node)))
    with pytest.raises(DamageError, match="structure cannot be read"):
        rllib.unpack_episode(packet)


def test_spaces_count_towards_the_limit_before_they_are_made():
    packet = rewritten(
        episode_of("image", 1), lambda it: it.replace("[12,12,4]", "[99999,99999]", 1)
    )
    with pytest.raises(ValueError, match="over decoded_bytes"):
        rllib.unpack_episode(packet)
    with pytest.raises(ValueError, match="decoded_bytes"):
        rllib.pack_episode(episode_of("image", 9), limits=Limits(decoded_bytes=1000))
    packet = rllib.pack_episode(episode_of("image", 9))
    with pytest.raises(ValueError, match="decoded_bytes"):
        rllib.unpack_episode(packet, limits=Limits(decoded_bytes=1000))


def test_a_slot_that_the_senders_rllib_lacked_gets_its_default():
    packet = rewritten(
        episode_of("vector", 1), lambda it: it.replace(',"_custom_data":["dict"]', "")
    )
    assert b"_custom_data" not in batchwire.unpack(packet)["structure"].tobytes()
    assert rllib.unpack_episode(packet).custom_data == {}


@pytest.mark.filterwarnings("ignore")
def test_a_config_makes_rays_pickler_send_packets_wherever_it_is_unpickled():
    from ray import cloudpickle
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.util import deregister_serializer

    def sent(episode):
        buffers = []
        return cloudpickle.dumps(episode, 5, buffer_callback=buffers.append), buffers

    def deregister():
        deregister_serializer(SingleAgentEpisode)
        deregister_serializer(MultiAgentEpisode)

    # Tune passes a config on as a dict.
    as_dict = rllib.send_packed_episodes(DQNConfig()).callbacks(None).to_dict()
    config = cloudpickle.dumps(DQNConfig().update_from_dict(as_dict))
    deregister()
    assert len(sent(turns(3))[1]) > 1
    cloudpickle.loads(config)
    try:
        for episode in [turns(3), with_info(Own(1))]:
            stream, [buffer] = sent(episode)
            assert "rllib_episode" in batchwire.unpack(buffer.raw())
            assert_same(laid_bare(pickle.loads(stream, buffers=[buffer])), laid_bare(episode))
    finally:
        deregister()


def test_importing_the_module_imports_no_framework():
    code = "from batchwire.rllib import *; import sys; print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"ray", "gymnasium", "tree", "pyarrow", "msgpack"} & set(found.stdout.split())
