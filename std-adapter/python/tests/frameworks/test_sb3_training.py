"""Seeded runs of Stable-Baselines3's algorithms, with our buffer and with their own."""

import gymnasium
import numpy as np
import pytest
import torch
from batchwire.sb3 import ReplayBuffer
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

# Each run wraps its buffer twice.
SETTINGS = {"buffer_size": 24, "batch_size": 8, "learning_starts": 12, "train_freq": 4}
STEPS = 64


def cart_pole():
    """Some episodes end, and some time out."""
    return gymnasium.make("CartPole-v1", max_episode_steps=12)


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=7)


def pendulum_in_float64():
    space = Box(-8, 8, (3,), np.float64)
    return TransformObservation(pendulum(), lambda obs: obs.astype(np.float64) / 3, space)


def picture(state):
    frame = np.zeros((36, 36), np.uint8)
    frame[np.arange(4) * 9, (state * 50).astype(int) % 36] = 255
    return frame


def cart_pole_in_pixels():
    frames = TransformObservation(cart_pole(), picture, Box(0, 255, (36, 36), np.uint8))
    return FrameStackObservation(frames, 4)


def cart_pole_as_dict():
    def parts(state):
        return {"pixels": picture(state)[None], "side": int(state[0] > 0), "state": state}

    pixels, env = Box(0, 255, (1, 36, 36), np.uint8), cart_pole()
    space = Dict({"pixels": pixels, "side": Discrete(2), "state": env.observation_space})
    return TransformObservation(env, parts, space)


def make(algorithm, env, is_ours, policy="MlpPolicy", n_envs=1, normalize=None, **options):
    env = make_vec_env(env, n_envs, seed=1)
    env = env if normalize is None else VecNormalize(env, **normalize)
    if is_ours:
        options["replay_buffer_class"] = ReplayBuffer
        if n_steps := options.pop("n_steps", None):
            options["replay_buffer_kwargs"] = {"n_steps": n_steps, "gamma": options["gamma"]}
    network = {"net_arch": [8]}
    return algorithm(policy, env, seed=1, device="cpu", policy_kwargs=network, **SETTINGS | options)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


def assert_same_weights(run):
    """`run` trains a model, and has one argument: whether to use our buffer."""
    ours, theirs = run(True), run(False)
    assert type(ours.replay_buffer) is ReplayBuffer is not type(theirs.replay_buffer)
    assert ours.replay_buffer.full and ours._n_updates >= 5
    assert torch.equal(weights(ours), weights(theirs))


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        (DQN, cart_pole, {}),
        (DQN, cart_pole, {"n_envs": 2, "n_steps": 3, "gamma": 0.9}),
        (DQN, cart_pole_in_pixels, {"policy": "CnnPolicy"}),
        (DQN, lambda: gymnasium.make("FrozenLake-v1"), {"n_envs": 2}),
        (
            DQN,
            cart_pole_as_dict,
            {"policy": "MultiInputPolicy", "n_envs": 2, "normalize": {"norm_obs_keys": ["state"]}},
        ),
        (SAC, pendulum_in_float64, {"n_envs": 2}),
        (SAC, pendulum, {"n_envs": 2, "normalize": {}, "n_steps": 3, "gamma": 0.9}),
        (TD3, pendulum, {"n_envs": 2, "normalize": {"norm_obs": False}}),
    ],
)
def test_a_seeded_run_ends_with_the_weights_that_sb3s_buffer_gives(algorithm, env, options):
    assert_same_weights(lambda is_ours: make(algorithm, env, is_ours, **options).learn(STEPS))


def test_those_weights_depend_on_what_the_buffer_gives():
    options = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
    runs = [weights(make(TD3, pendulum, True, **it).learn(STEPS)) for it in [{}, options]]
    assert not torch.equal(*runs)


# SB3 says this wrongly of its own n-step buffer, on loading.
@pytest.mark.filterwarnings("ignore:`n_steps=3` is ignored.*NStepReplayBuffer")
def test_a_saved_model_and_buffer_go_on_learning_as_with_sb3s(tmp_path):
    def run(is_ours):
        model = make(DQN, cart_pole, is_ours, n_envs=2, n_steps=3, gamma=0.9).learn(40)
        model.save(tmp_path / "model")
        model.save_replay_buffer(tmp_path / "buffer")
        model = DQN.load(tmp_path / "model", make_vec_env(cart_pole, 2, seed=2), "cpu")
        assert isinstance(model.replay_buffer, ReplayBuffer) == is_ours
        assert (model.replay_buffer.n_steps, model.replay_buffer.size()) == (3, 0)
        model.load_replay_buffer(tmp_path / "buffer")
        assert model.replay_buffer.size() == 12
        return model.learn(16, reset_num_timesteps=False)

    assert_same_weights(run)


def test_a_model_that_was_saved_with_sb3s_buffer_loads_with_ours(tmp_path):
    make(DQN, cart_pole, False).save(tmp_path / "model")

    def run(is_ours):
        options = {"replay_buffer_class": ReplayBuffer} if is_ours else {}
        return DQN.load(tmp_path / "model", cart_pole(), "cpu", **options).learn(STEPS)

    assert_same_weights(run)


def test_with_optimize_memory_usage_a_second_learn_ends_the_last_episode_as_with_sb3s():
    def run(is_ours):
        options = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
        model = make(SAC, pendulum, is_ours, optimize_memory_usage=True, **options).learn(32)
        with pytest.warns(UserWarning, match="last trajectory in the replay buffer"):
            return model.learn(20)

    assert_same_weights(run)


def test_the_algorithms_own_n_steps_is_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="`n_steps=3` is ignored.*replay_buffer_kwargs"):
        DQN("MlpPolicy", cart_pole(), n_steps=3, replay_buffer_class=ReplayBuffer)
