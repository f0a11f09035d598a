"""RLlib's own algorithms on the cluster, with our serializer, buffer and readers."""

import os
import warnings

import batchwire
import numpy as np
import pytest
from batchwire import rllib
from batchwire.rllib import _episodes, _spaces

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    # conda's torch needs its own libstdc++, and pyarrow would load the system's older one first.
    import torch  # noqa: F401

    # isort: split
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray
    from gymnasium.spaces import Box, Discrete
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.algorithms.bc import BCConfig
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.algorithms.sac import SACConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode
    from ray.rllib.offline import json_reader, offline_prelearner
    from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner
    from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

# RLlib, Gymnasium and torch warn of much that is their own.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.timeout(240)]
NO_LOGS = {"type": "ray.tune.logger.NoopLogger"}


@pytest.fixture
def arrivals(monkeypatch):
    """The length of each episode that has reached this process as a packet."""

    def joined(*arguments):
        lengths.append(len(episode := original(*arguments)))
        return episode

    lengths, original = [], _episodes._joined
    monkeypatch.setattr(_episodes, "_joined", joined)
    yield lengths
    for kind in [SingleAgentEpisode, MultiAgentEpisode]:
        ray.util.deregister_serializer(kind)


def small(config, env, runners):
    config.environment(env).debugging(seed=1, logger_config=NO_LOGS)
    config.env_runners(num_env_runners=runners, rollout_fragment_length=16)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=64)
    config.rl_module(model_config={"fcnet_hiddens": [16], "head_fcnet_hiddens": [16]})
    return config.training(
        num_steps_sampled_before_learning_starts=32, train_batch_size_per_learner=16
    )


def pid_of(runner):
    return ray.get(runner.apply.options(max_task_retries=-1).remote(lambda _: os.getpid()))


def weights_drawn(buffer):
    return {it.get_extra_model_outputs("weights", 0) for it in buffer.sample(64, beta=1.0)}


def test_dqn_trains_on_packets_from_runners_that_restart_and_resumes_with_its_buffer(
    arrivals, tmp_path
):
    # The learner is local, since torch.distributed asks the name server about a remote one.
    config = small(DQNConfig(), "CartPole-v1", runners=2)
    config.training(n_step=3, store_buffer_in_checkpoints=True)
    config.fault_tolerance(delay_between_env_runner_restarts_s=0)
    algorithm = rllib.use_replay_buffer(rllib.send_packed_episodes(config)).build_algo()
    try:
        for _ in range(3):
            result = algorithm.train()
        buffer = algorithm.local_replay_buffer
        assert type(buffer) is rllib.EpisodeReplayBuffer
        sampled = result["env_runners"]["num_env_steps_sampled_lifetime"]
        assert sum(arrivals) == len(buffer) == sampled >= 192
        assert result["replay_buffer"]["num_env_steps_sampled"] > 0
        assert np.isfinite(result["learners"]["default_policy"]["total_loss"])
        # The learner's TD errors have become priorities.
        assert len(weights_drawn(buffer)) > 10

        runner = algorithm.env_runner_group._worker_manager.actors()[1]
        first = pid_of(runner)
        ray.kill(runner, no_restart=False)
        while pid_of(runner) == first:
            pass
        arrivals.clear()
        ray.get(runner.sample.remote(num_timesteps=5))
        assert sum(arrivals) == 5
        # Samples go to an actor as they would to a remote learner. Only unpacking reads a space.
        reads = runner.apply.remote(lambda *_: _spaces.read.cache_info().hits, buffer.sample(8))
        assert ray.get(reads) >= 8

        algorithm.save_to_path(tmp_path)
        held, expected = len(buffer), [it.get_observations() for it in buffer.sample(32)]
    finally:
        algorithm.stop()

    # With no actors, which take seconds to start.
    config.env_runners(num_env_runners=0)
    restored = Algorithm.from_checkpoint(str(tmp_path), config=config)
    try:
        buffer = restored.local_replay_buffer
        assert np.array_equal([it.get_observations() for it in buffer.sample(32)], expected)
        assert len(buffer) == held
        restored.train()
        assert len(buffer) > held
    finally:
        restored.stop()


def test_sac_trains_with_a_range_of_n_step_from_a_config_that_went_through_a_dict():
    config = small(SACConfig(), "Pendulum-v1", runners=0).training(n_step=(1, 4))
    # Tune passes a config on so.
    algorithm = config.algo_class(rllib.use_replay_buffer(config, max_bytes=1 << 20).to_dict())
    try:
        for _ in range(2):
            result = algorithm.train()
        buffer = algorithm.local_replay_buffer
        assert type(buffer) is rllib.EpisodeReplayBuffer and len(buffer) >= 128
        assert 1 < result["replay_buffer"]["actual_n_step"] < 3
        assert np.isfinite(result["learners"]["default_policy"]["qf_loss"])
        assert len(weights_drawn(buffer)) > 10
        assert "batchwire_replay_buffer" not in algorithm.get_state()
    finally:
        algorithm.stop()


def test_the_learners_connector_makes_the_same_batch_of_our_samples_as_of_rllibs():
    config = small(SACConfig(), "Pendulum-v1", runners=0).env_runners(
        num_envs_per_env_runner=2, env_to_module_connector=lambda *_, **__: MeanStdFilter()
    )
    runner = SingleAgentEnvRunner(config=config)
    ours, peer = rllib.EpisodeReplayBuffer(seed=0), PrioritizedEpisodeReplayBuffer()
    for _ in range(4):
        fragments = runner.sample(num_timesteps=4)
        peer.add(fragments)
        ours.add([rllib.unpack_episode(rllib.pack_episode(it)) for it in fragments])
    by_action = {it.get_actions(0).item(): it for it in ours.sample(400, n_step=3)}
    theirs = peer.sample(16, n_step=3)
    env = runner.env
    connector = config.build_learner_connector(
        env.single_observation_space, env.single_action_space
    )
    # A step that was drawn twice would share one episode, and with that its id.
    pairs = {it.get_actions(0).item(): it for it in theirs}
    found, expected = (
        connector(rl_module=runner.module.as_multi_rl_module(), batch={}, episodes=episodes)
        for episodes in ([by_action[action] for action in pairs], list(pairs.values()))
    )
    found, expected = found["default_policy"], expected["default_policy"]
    assert found.keys() == expected.keys() >= {"obs", "new_obs", "weights", "n_step"}
    for name, column in expected.items():
        torch.testing.assert_close(found[name], column, rtol=1e-12, atol=0, msg=name)


def test_a_stateful_module_is_refused_when_the_algorithm_is_built():
    config = small(DQNConfig(), "CartPole-v1", runners=0)
    config.rl_module(model_config={"use_lstm": True, "max_seq_len": 4})
    with pytest.raises(ValueError, match="use_lstm"):
        rllib.use_replay_buffer(config).build_algo()


@pytest.mark.parametrize("as_episodes", [False, True], ids=["columns", "episodes"])
def test_what_rllibs_recorder_writes_through_ray_data_is_read_exactly(as_episodes, tmp_path):
    config = DQNConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.offline_data(output=f"local://{tmp_path}", output_write_episodes=as_episodes)
    runner = OfflineSingleAgentEnvRunner(config=config)
    episodes = runner.sample(num_timesteps=40, explore=False)
    rllib.convert_offline(tmp_path, tmp_path / "run.bwire")
    found = batchwire.load(tmp_path / "run.bwire")
    for name, column in [
        ("obs", [it.get_observations()[:-1] for it in episodes]),
        ("new_obs", [it.get_observations()[1:] for it in episodes]),
        ("actions", [it.get_actions() for it in episodes]),
        ("rewards", [it.get_rewards() for it in episodes]),
        ("eps_id", [np.full(len(it), number) for number, it in enumerate(episodes)]),
    ]:
        np.testing.assert_array_equal(found[name], np.concatenate(column), strict=True)
    assert found["terminateds"].sum() == sum(it.is_terminated for it in episodes)


def test_the_opt_in_reaches_the_actors_that_read_offline_data(tmp_path, monkeypatch):
    for reader in [json_reader, offline_prelearner]:
        monkeypatch.setattr(reader, "unpack_if_needed", reader.unpack_if_needed)
    # RLlib's own `unpack` cannot read these, since they hold no pickle.
    observations = [rllib.pack(np.full(4, step / 64, np.float32)) for step in range(64)]
    steps = {"actions": [0] * 64, "rewards": [1.0] * 64, "terminateds": [False] * 64}
    table = pa.table({"obs": observations, "new_obs": observations} | steps)
    pq.write_table(table, tmp_path / "steps.parquet")
    config = BCConfig().environment(observation_space=Box(0, 1, (4,)), action_space=Discrete(2))
    config.offline_data(
        input_=[str(tmp_path)],
        dataset_num_iters_per_learner=1,
        map_batches_kwargs={"concurrency": 1},
    )
    config.training(train_batch_size_per_learner=32).debugging(logger_config=NO_LOGS)
    algorithm = rllib.patch_readers(config).build_algo()
    try:
        assert np.isfinite(algorithm.train()["learners"]["default_policy"]["policy_loss"])
    finally:
        algorithm.stop()
