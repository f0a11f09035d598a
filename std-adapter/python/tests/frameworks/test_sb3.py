"""`batchwire.sb3.ReplayBuffer` on its own, beside the buffers of Stable-Baselines3."""

import copy
import pickle
import re
import struct
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from batchwire import DamageError, _native, sb3
from batchwire.sb3 import ReplayBuffer
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from stable_baselines3.common import buffers
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

VECTOR, IMAGE = Box(-9, 9, (3,)), Box(0, 255, (4, 12, 12), np.uint8)
MIXED = Dict({"pixels": IMAGE, "state": VECTOR, "room": Discrete(5), "a/b": MultiBinary(2)})
OBSERVATIONS = {
    "vector": VECTOR,
    "float64": Box(-1, 1, (17,), np.float64),
    "float16": Box(-1, 1, (1,), np.float16),
    "bool": Box(0, 1, (9, 9), np.bool_),
    "image": IMAGE,
    "channels last": Box(0, 255, (12, 12, 3), np.uint8),
    "Discrete": Discrete(7, start=-2),
    "MultiDiscrete": MultiDiscrete([3, 4]),
    "MultiBinary": MultiBinary([2, 3]),
    "Dict": MIXED,
}
ACTIONS = {
    "float64": Box(-1, 1, (2,), np.float64),
    "matrix": Box(-1, 1, (2, 3)),
    "scalar": Box(-1, 1, ()),
    "MultiDiscrete": MultiDiscrete([3, 4]),
    "MultiBinary": MultiBinary(3),
}


def steps(buffer, count, seed=1):
    """Arguments of `add`, as a vector environment gives them, with ends and timeouts."""
    rng, envs = np.random.default_rng(seed), buffer.n_envs
    observations, actions = (
        gymnasium.vector.utils.batch_space(space, envs)
        for space in [buffer.observation_space, buffer.action_space]
    )
    observations.seed(seed), actions.seed(seed)
    for _ in range(count):
        done = rng.random(envs) < 0.25
        infos = [{"TimeLimit.truncated": it and rng.random() < 0.5} for it in done]
        rewards = rng.normal(0, 5, envs)
        yield observations.sample(), observations.sample(), actions.sample(), rewards, done, infos


def filled(buffer, count, seed=1):
    for step in steps(buffer, count, seed):
        buffer.add(*step)
    return buffer


def draw(buffer, env=None, rows=48):
    """A sample, and the generator's next number."""
    np.random.seed(3)
    return buffer.sample(rows, env), np.random.random()


def assert_equal(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_equal(found[key], expected[key])
    elif expected is None:
        assert found is None
    else:
        assert found.dtype == expected.dtype and torch.equal(found, expected)


def assert_same_draws(ours, theirs, env=None):
    (found, our_next), (expected, their_next) = draw(ours, env), draw(theirs, env)
    assert type(found) is type(expected) and our_next == their_next
    assert_equal(found._asdict(), expected._asdict())
    assert (ours.pos, ours.full, ours.size()) == (theirs.pos, theirs.full, theirs.size())


def assert_same_throughout(ours, theirs, env=None):
    """From the first step until both have wrapped twice."""
    for step in steps(ours, 2 * ours.buffer_size + 2):
        ours.add(*step), theirs.add(*step)
        assert_same_draws(ours, theirs, env)


def pair(size, observations=VECTOR, actions=None, **options):
    arguments = size, observations, actions or Discrete(4)
    peer = buffers.DictReplayBuffer if isinstance(observations, Dict) else buffers.ReplayBuffer
    peer = buffers.NStepReplayBuffer if "n_steps" in options else peer
    return ReplayBuffer(*arguments, **options), peer(*arguments, **options)


def normalizer(space, **options):
    """One that has seen some data, and clips often."""
    env = gymnasium.Env()
    env.observation_space, env.action_space = space, Discrete(4)
    env = VecNormalize(DummyVecEnv([lambda: env]), clip_obs=1.0, clip_reward=1.5, **options)
    env.ret_rms.update(np.array([1.0, -4.0, 2.5]))
    if env.norm_obs:
        for moments in env.obs_rms.values() if isinstance(space, Dict) else [env.obs_rms]:
            moments.update(np.random.default_rng(1).normal(1, 3, (5, *moments.mean.shape)))
    return env


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("space", OBSERVATIONS)
def test_each_observation_space_gives_sb3s_samples(space, n_envs):
    assert_same_throughout(*pair(5 * n_envs + 2, OBSERVATIONS[space], n_envs=n_envs))


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("space", ACTIONS)
def test_each_action_space_gives_sb3s_samples(space, n_envs):
    assert_same_throughout(*pair(9, VECTOR, ACTIONS[space], n_envs=n_envs))


@pytest.mark.parametrize("timeouts", [True, False])
@pytest.mark.parametrize("n_steps", [2, 3, 20])
@pytest.mark.parametrize(("size", "n_envs"), [(1, 2), (9, 1), (40, 3)])
def test_n_step_returns_are_sb3s_bit_for_bit(size, n_envs, n_steps, timeouts):
    options = {"n_steps": n_steps, "gamma": 0.93, "handle_timeout_termination": timeouts}
    assert_same_throughout(*pair(size, n_envs=n_envs, **options))


def test_a_timeout_is_a_done_if_timeouts_are_not_handled():
    assert_same_throughout(*pair(12, n_envs=2, handle_timeout_termination=False))


def test_n_steps_of_a_dict_are_those_of_each_of_its_parts():
    options = {"n_envs": 2, "n_steps": 3, "gamma": 0.9}
    ours = ReplayBuffer(20, MIXED, Discrete(4), **options)
    peers = {key: pair(20, MIXED[key], **options)[1] for key in MIXED}
    for obs, next_obs, *rest in steps(ours, 15):
        ours.add(obs, next_obs, *rest)
        for key, peer in peers.items():
            peer.add(obs[key], next_obs[key], *rest)
    found = draw(ours)[0]._asdict()
    for key, peer in peers.items():
        part = {name: it[key] if isinstance(it, dict) else it for name, it in found.items()}
        assert_equal(part, draw(peer)[0]._asdict())


def test_a_later_episodes_infinite_reward_stays_out_of_a_return():
    buffer = ReplayBuffer(9, Discrete(2), Discrete(2), n_steps=2, gamma=0.5)
    for state, reward in enumerate([1.0, np.inf]):
        buffer.add(*[np.array([state])] * 3, np.array([reward]), np.array([True]), [{}])
    batch = draw(buffer)[0]
    assert set(batch.rewards[batch.observations == 0].tolist()) == {1.0}


@pytest.mark.parametrize(
    ("space", "normalized", "options"),
    [
        (VECTOR, {}, {}),
        (OBSERVATIONS["float64"], {"norm_reward": False}, {}),
        (IMAGE, {"norm_obs": False}, {}),
        (VECTOR, {}, {"n_steps": 4, "gamma": 0.9}),
        (MIXED, {"norm_obs_keys": ["state"]}, {}),
        (MIXED, {"norm_obs_keys": []}, {}),
        (Dict({"a": VECTOR, "b": VECTOR}), {}, {}),
    ],
)
def test_vec_normalize_gives_sb3s_samples(space, normalized, options):
    env = normalizer(copy.deepcopy(space), **normalized)
    assert_same_throughout(*pair(10, space, n_envs=2, **options), env)


def test_optimize_memory_usage_draws_the_steps_that_sb3s_does():
    options = {"optimize_memory_usage": True, "handle_timeout_termination": False}
    ours, theirs = pair(12, n_envs=2, **options)
    all_steps = list(steps(ours, 16))
    for (obs, _, *rest), (next_obs, *_) in zip(all_steps, all_steps[1:], strict=False):
        for buffer in [ours, theirs]:
            buffer.add(obs, next_obs, *rest)
            if buffer.pos == 4:
                buffer.dones[3] = True
        assert_same_draws(ours, theirs)


def test_after_a_reset_it_draws_as_a_new_buffer_does():
    ours, theirs = pair(14, IMAGE, n_envs=2, n_steps=3, gamma=0.9)
    filled(ours, 10, seed=2).reset()
    assert (ours.size(), ours.pos, ours.full, len(ours.storage)) == (0, 0, False, 0)
    with pytest.raises(ValueError, match="no step to sample"):
        ours.sample(1)
    assert_same_throughout(ours, theirs)


@pytest.mark.parametrize("space", [IMAGE, MIXED], ids=["image", "Dict"])
def test_a_pickled_buffer_goes_on_as_sb3s_does(space):
    ours, theirs = pair(14, space, n_envs=2)
    filled(ours, 3).reset()
    ours, theirs = pickle.loads(pickle.dumps(filled(ours, 9, seed=2))), filled(theirs, 9, seed=2)
    assert_same_draws(ours, theirs)
    assert_same_throughout(ours, theirs)


def test_a_pickle_of_a_later_format_is_refused():
    state = ReplayBuffer(4, VECTOR, Discrete(2)).__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match="saved in version 2"):
        ReplayBuffer.__new__(ReplayBuffer).__setstate__(state)


def test_a_pickle_whose_settings_are_damaged_is_refused():
    saved = pickle.dumps(filled(ReplayBuffer(9, VECTOR, Discrete(2), n_steps=2, gamma=0.93), 4))
    with pytest.raises(DamageError, match="settings"):
        pickle.loads(saved.replace(struct.pack(">d", 0.93), struct.pack(">d", 0.465)))


def test_it_copies_what_it_is_given_and_what_it_returns():
    ours, theirs = pair(9, IMAGE)
    for step in steps(ours, 3):
        ours.add(*step), theirs.add(*step)
        for array in [*step[:5], *ours.sample(4)[:5]]:
            array[...] = 0
    assert_same_draws(ours, theirs)


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # SB3's copy of a tensor
def test_values_of_other_dtypes_and_layouts_are_cast_as_sb3_casts_them():
    ours, theirs = pair(9, IMAGE, n_envs=2)
    for obs, next_obs, action, reward, done, infos in steps(ours, 3):
        action = torch.from_numpy(action).float()
        step = obs * 0.7, np.asfortranarray(next_obs), action, list(reward), done * 1, infos
        ours.add(*step), theirs.add(*step)
    assert_same_draws(ours, theirs)


def test_max_bytes_leaves_whole_steps_and_each_is_drawn():
    envs, space = 7, Box(0, 1 << 30, (300,), np.int32)
    buffer = ReplayBuffer(
        7000, space, Discrete(2), "cpu", envs, n_steps=2, gamma=1, max_bytes=10**5
    )
    rng, never, parts = np.random.default_rng(1), np.zeros(envs, bool), 0
    for step in range(30):
        obs, next_obs = rng.integers(1 << 30, size=(2, envs, 300))
        obs[:, 0], next_obs[:, 0] = step * envs + np.arange(envs) + [[0], [envs]]
        buffer.add(obs, next_obs, np.zeros(envs), np.ones(envs), never, [{}] * envs)
        parts += len(buffer.storage) % envs != 0
        assert buffer.storage.nbytes <= 10**5 and buffer.size() == len(buffer.storage) // envs
        batch, stop = draw(buffer, rows=600)[0], (step + 1) * envs
        first, last = batch.observations[:, 0], batch.next_observations[:, 0]
        assert set(first.tolist()) == set(range(stop - buffer.size() * envs, stop))
        taken = torch.where(first + envs < stop, 2, 1)
        assert (last == first + taken * envs).all() and (batch.rewards[:, 0] == taken).all()
    assert parts > 0 and buffer.size() < 10


@pytest.mark.parametrize(("space", "n_envs"), [(VECTOR, 400), (IMAGE, 40), (MIXED, 300)])
def test_the_least_max_bytes_that_it_names_holds_a_step_of_noise(space, n_envs):
    with pytest.raises(ValueError, match=f"max_bytes is 30000.*{n_envs} environments") as error:
        ReplayBuffer(10**6, space, Box(0, 1, (4,)), n_envs=n_envs, max_bytes=30_000)
    least = int(re.search(r"at least (\d+)", str(error.value))[1])
    buffer = ReplayBuffer(10**6, space, Box(0, 1, (4,)), n_envs=n_envs, max_bytes=least)
    for step in steps(buffer, 6):
        buffer.add(*step)
        assert buffer.size() >= 1


def test_with_no_max_bytes_it_takes_what_the_rows_need_and_keeps_each_frame_once():
    buffer = ReplayBuffer(10**9, Box(0, 255, (4, 84, 84), np.uint8), Discrete(2))
    frames = np.random.default_rng(1).integers(256, size=(1, 504, 84, 84), dtype=np.uint8)
    for step in range(500):
        stacks = frames[:, step : step + 4], frames[:, step + 1 : step + 5]
        buffer.add(*stacks, *np.zeros((3, 1)), [{}])
    assert buffer.size() == 500 and buffer.storage.nbytes < frames.nbytes + (1 << 20)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (Tuple([VECTOR]), VECTOR, "observation_space is Tuple"),
        (Dict({"a": Dict({"b": VECTOR})}), VECTOR, r"observation_space\['a'\] is Dict"),
        (Dict({"note": Text(4)}), VECTOR, r"observation_space\['note'\] is Text"),
        (Dict(), VECTOR, "observation_space is Dict"),
        (MultiDiscrete([[2, 2], [3, 3]]), VECTOR, "(?s)observation_space is Multi.*one axis"),
        (VECTOR, Dict({"a": VECTOR}), "action_space is Dict"),
        (VECTOR, MultiBinary([2, 2]), "action_space is MultiBinary.*one axis"),
    ],
)
def test_a_space_that_it_cannot_serve_is_refused_by_name(observations, actions, message):
    with pytest.raises(ValueError, match=message):
        ReplayBuffer(10, observations, actions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_steps": 3}, "n_steps=3 needs gamma"),
        ({"buffer_size": 1e6}, "buffer_size must be an integer"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"n_steps": 2.5, "gamma": 0.9}, "n_steps must be"),
        ({"n_steps": 2, "gamma": float("nan")}, "gamma must be"),
        ({"max_bytes": -1}, "max_bytes"),
        ({"max_bytes": "1 GB"}, "max_bytes"),
        ({"goal_selection_strategy": "future"}, "goal_selection_strategy"),
    ],
)
def test_an_option_that_it_cannot_serve_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ReplayBuffer(observation_space=VECTOR, action_space=VECTOR, **{"buffer_size": 9} | options)


def test_a_step_of_the_wrong_shape_is_refused_by_name_and_changes_nothing():
    ours, theirs = (filled(it, 2) for it in pair(12, MIXED, n_envs=2))
    [(obs, next_obs, *rest)] = steps(ours, 1)
    with pytest.raises(ValueError, match=r"next_obs\['pixels'\].*\(2,12,12,4\)"):
        ours.add(obs, next_obs | {"pixels": obs["pixels"].transpose(0, 2, 3, 1)}, *rest)
    with pytest.raises(ValueError, match="made for n_envs=2"):
        ours.add(*next(steps(ReplayBuffer(4, MIXED, Discrete(4)), 1)))
    assert_same_throughout(ours, theirs)


def test_pos_cannot_be_assigned_to_no_effect():
    with pytest.raises(AttributeError):
        ReplayBuffer(4, VECTOR, VECTOR).pos = 0


@pytest.mark.parametrize("options", [{}, {"n_steps": 3, "gamma": 0.9}])
def test_samples_reach_a_device_that_batchwire_cannot_decode_on(options):
    buffer = filled(ReplayBuffer(9, IMAGE, VECTOR, **options), 4)
    buffer.device = "meta"
    assert {it.device.type for it in buffer.sample(2) if it is not None} == {"meta"}


def test_on_a_gpu_only_what_numpy_must_work_on_is_decoded_on_the_host(monkeypatch):
    """The CPU plays the GPU's part, so this shows only what is asked of the storage."""
    buffer = filled(ReplayBuffer(9, MIXED, VECTOR, "cpu", n_steps=2, gamma=0.9), 5)
    env = normalizer(copy.deepcopy(MIXED), norm_obs_keys=["state"])
    expected, storage, on_the_host = draw(buffer, env)[0], buffer.storage, set()

    def get(ids, fields, device=None):
        on_the_host.update([] if device == buffer.device else fields)
        return storage.get(ids, fields=fields, device=device)

    monkeypatch.setattr(sb3, "_decodes_on", lambda _: True)
    buffer.storage = SimpleNamespace(get=get, ids=storage.ids)
    assert_equal(draw(buffer, env)[0]._asdict(), expected._asdict())
    states = {("observations", "state"), ("next_observations", "state")}
    assert on_the_host == {"rewards", "ends", *states}


def test_a_gpu_that_batchwire_cannot_open_is_one_warning_with_the_cause():
    device = torch.device("cuda", 99)
    with pytest.raises(RuntimeError) as cause:
        _native.unpack(_native.pack(np.zeros(1)), device=device)
    with pytest.warns(UserWarning, match="decodes on the CPU.*" + re.escape(str(cause.value))):
        assert not sb3._decodes_on(device)
    assert not sb3._decodes_on(device)
