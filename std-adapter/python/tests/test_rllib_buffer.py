"""`rllib.EpisodeReplayBuffer` beside RLlib's own, as plain objects: nothing starts Ray."""

import collections
import copy
import pickle
import types

import numpy as np
import pytest
from batchwire import DamageError, rllib
from rllib_samples import SPACES, SingleAgentEpisode, episode_of, laid_bare, play, spaces, turns
from samples import assert_same

from ray.rllib.algorithms.dqn import DQNConfig  # isort: skip
from ray.rllib.utils import replay_buffers as theirs  # isort: skip
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger  # isort: skip
from ray.rllib.utils.replay_buffers.utils import (  # isort: skip
    update_priorities_in_episode_replay_buffer,
)

Ours, Theirs = rllib.EpisodeReplayBuffer, theirs.PrioritizedEpisodeReplayBuffer
# RLlib's own code warns of its deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray.*")


def counting(name, start, stop, **options):
    """Steps whose observation is the episode's name and the time, and whose reward is 1 + that."""
    return SingleAgentEpisode(
        str(name),
        observations=[np.array([name, t]) for t in range(start, stop + 1)],
        actions=[0] * (stop - start),
        rewards=[1.0 + t for t in range(start, stop)],
        t_started=start,
        len_lookback_buffer=0,
        **options,
    )


def extra(episode, name):
    return episode.get_extra_model_outputs(name, 0)


def spans(buffer, count=300, **options):
    """The name, first time and last time of each transition that is drawn."""
    pairs = (it.get_observations() for it in buffer.sample(count, **options))
    return {(*first.tolist(), last[1]) for first, last in pairs}


def fragments(space, as_arrays):
    """Three episodes of two fragments each, interleaved. The last has not ended."""
    firsts = [episode_of(space, 4, seed) for seed in range(3)]
    ends = enumerate(["terminated", "truncated", None])
    seconds = [play(firsts[at].cut(len_lookback_buffer=1), 3, 3 + at, end) for at, end in ends]
    for episode in firsts + seconds:
        # They tell the steps apart, whatever the space.
        episode.rewards.data = [reward + 10 for reward in episode.rewards.data]
    return [it.to_numpy() if as_arrays else it for it in firsts + seconds]


def leaves(nest):
    import tree

    return [(path, np.asarray(leaf)) for path, leaf in tree.flatten_with_path(nest)]


@pytest.mark.parametrize("n_step", [1, 3, (1, 4)])
@pytest.mark.parametrize(("space", "as_arrays"), [*((it, False) for it in SPACES), ("image", True)])
def test_every_transition_that_rllib_draws_is_one_of_ours(space, as_arrays, n_step):
    def by_start(episodes):
        return {
            (it.t_started, extra(it, "n_step"), round(it.get_return(), 4)): it for it in episodes
        }

    ours, peer = Ours(100, seed=0), Theirs(100)
    peer.rng = np.random.default_rng(0)
    parts = fragments(space, as_arrays)
    ours.add(parts)
    # RLlib 2.47 cannot join nested observations itself, so it is given whole episodes.
    peer.add([whole(first, second) for first, second in zip(parts[:3], parts[3:], strict=True)])
    assert (len(ours), ours.get_num_episodes()) == (len(peer), peer.get_num_episodes()) == (21, 3)
    found = by_start(ours.sample(500 if n_step == (1, 4) else 150, n_step=n_step, gamma=0.5))
    for key, expected in by_start(peer.sample(40, n_step=n_step, gamma=0.5)).items():
        for get in ["get_observations", "get_actions"]:
            assert_same(leaves(getattr(found[key], get)()), leaves(getattr(expected, get)()))
        for name in ["is_terminated", "is_truncated", "observation_space", "action_space", "t"]:
            assert getattr(found[key], name) == getattr(expected, name)
        assert found[key].get_rewards() == pytest.approx(expected.get_rewards(), rel=1e-12)
        assert list(found[key].extra_model_outputs) == list(expected.extra_model_outputs)


def whole(first, second):
    return SingleAgentEpisode(
        observations=[*first.get_observations(), *second.get_observations(slice(1, None))],
        observation_space=first.observation_space,
        actions=[*first.get_actions(), *second.get_actions()],
        action_space=first.action_space,
        rewards=[*first.get_rewards(), *second.get_rewards()],
        terminated=second.is_terminated,
        truncated=second.is_truncated,
        len_lookback_buffer=0,
    )


def test_nested_episodes_give_the_same_samples_as_lists_and_as_arrays():
    samples = []
    for as_arrays in [False, True]:
        buffer = Ours(100, seed=0)
        buffer.add(fragments("tuple", as_arrays))
        samples.append([it.get_observations() for it in buffer.sample(9, to_numpy=as_arrays)])
    assert_same(samples[1][4][0], np.stack([step[0] for step in samples[0][4]]))


def test_listed_steps_are_not_forced_into_the_first_ones_dtype_or_shape():
    def listed(*observations):
        return SingleAgentEpisode(
            observations=list(observations), actions=[0], rewards=[0.0], len_lookback_buffer=0
        )

    buffer = Ours()
    buffer.add(listed({"x": np.array([0, 1])}, {"x": np.array([0.5, 1.5])}))
    for second in [{"x": np.ones(1)}, {"x": np.ones(2), "y": 1}]:
        with pytest.raises(ValueError, match="shape|keys"):
            buffer.add(listed({"x": np.ones(2)}, second))
    assert len(buffer) == 1
    assert buffer.sample(1)[0].get_observations(1)["x"].tolist() == [0.5, 1.5]


def test_a_transition_is_shorter_at_the_end_of_an_episode_and_says_so():
    buffer = Ours(seed=0)
    buffer.add([counting(0, 0, 4, terminated=True), counting(1, 0, 2)])
    assert spans(buffer, n_step=3) == {
        (0, 0, 3),
        (0, 1, 4),
        (0, 2, 4),
        (0, 3, 4),
        (1, 0, 2),
        (1, 1, 2),
    }
    for it in buffer.sample(50, n_step=3, gamma=0.5):
        (name, first), (_, last) = it.get_observations()
        assert (extra(it, "n_step"), it.is_terminated) == (last - first, (name, last) == (0, 4))
        assert it.get_return() == sum((1 + t) * 0.5 ** (t - first) for t in range(first, last))


def test_a_range_of_n_step_leaves_out_its_end_as_rllibs_does():
    for buffer in [Ours(seed=0), Theirs()]:
        buffer.add(counting(0, 0, 60))
        early = {last - first for _, first, last in spans(buffer, 90, n_step=(2, 4)) if first < 50}
        assert early == {2, 3}


def test_no_transition_spans_a_lost_fragment():
    buffer = Ours(seed=0)
    buffer.add([counting(0, 0, 1), counting(0, 1, 2), counting(0, 5, 6), counting(0, 6, 7)])
    assert spans(buffer, n_step=9) == {(0, 0, 2), (0, 1, 2), (0, 5, 7), (0, 6, 7)}


def test_a_fragment_that_comes_late_or_twice_makes_no_wrong_transition():
    buffer = Ours(seed=0)
    buffer.add([counting(0, start, start + 2) for start in [0, 4, 2, 2, 4, 6]])
    assert len(buffer) == 12
    for it in buffer.sample(200, n_step=9, gamma=1.0):
        (_, first), (_, last) = it.get_observations()
        assert extra(it, "n_step") == last - first
        assert it.get_return() == sum(range(first + 1, last + 1))


def test_a_fragment_with_no_steps_can_end_its_episode():
    buffer = Ours(seed=0)
    buffer.add([SingleAgentEpisode(), counting(0, 0, 2), counting(0, 2, 2, terminated=True)])
    assert {(it.t_started, it.is_terminated) for it in buffer.sample(50)} == {(0, False), (1, True)}


def test_the_oldest_steps_are_evicted_and_their_episodes_forgotten():
    rng, buffer, added, times = np.random.default_rng(0), Ours(20, seed=0), [], {}
    for name in rng.integers(4, size=200) + np.arange(200) // 5:
        start, count = times.get(name, 0), int(rng.integers(1, 4))
        buffer.add(counting(name, start, start + count))
        times[name] = start + count
        added += [(name, t, t + 1) for t in range(start, start + count)]
        assert buffer.get_num_episodes() == len({step[0] for step in added[-20:]})
    assert spans(buffer) == set(added[-20:])
    assert (len(buffer), buffer.get_added_timesteps()) == (20, len(added))


@pytest.mark.parametrize("module_id", [None, "default_policy"])
def test_the_counts_are_rllibs_for_any_module(module_id):
    ours, peer = Ours(6), Theirs(6)
    for buffer in [ours, peer]:
        for name in range(3):
            buffer.add(counting(name, 0, 3, terminated=True))
    for get, count in [("num_timesteps", 6), ("added_timesteps", 9), ("num_episodes", 2)]:
        assert getattr(peer, f"get_{get}")() == count
        assert getattr(ours, f"get_{get}")(module_id=module_id) == count
    assert ours.get_num_timesteps() == len(ours)


def test_a_sample_takes_its_size_and_beta_from_the_buffer_unless_it_is_given_them():
    buffer = Ours(seed=0, beta=1.0, batch_size_B=50, batch_length_T=1)
    buffer.add(counting(0, 0, 1), weight=1.0)
    buffer.add(counting(0, 1, 2), weight=4.0)
    for drawn, size, weight in [
        (buffer.sample(), 50, 0.25),
        (buffer.sample(batch_size_B=40, batch_length_T=1, beta=0.5), 40, 0.5),
    ]:
        weights = {it.t_started: extra(it, "weights") for it in drawn}
        assert (len(drawn), weights) == (size, pytest.approx({0: 1, 1: weight}))
    with pytest.raises(ValueError, match="num_items or batch_size_B, not both"):
        buffer.sample(3, batch_size_B=3)


@pytest.mark.parametrize("smoothing", [1, 2])
def test_the_metrics_are_smoothed_as_rllibs_are(smoothing):
    stored = []
    for kind in [Ours, Theirs]:
        buffer = kind(100, metrics_num_episodes_for_smoothing=smoothing)
        for name, steps in enumerate([2, 4]):
            buffer.add(counting(name, 0, steps))
            metrics = buffer.get_metrics()
        stored.append(metrics["num_env_steps_stored"].peek())
    # Ray 2.47 averages over calls of `get_metrics`, and 2.61 starts again at each.
    assert stored in ([6, 6], [4, 4])


def test_max_bytes_bounds_the_memory():
    buffer = Ours(10**6, max_bytes=200_000)
    buffer.add([episode_of("image", 100, seed, "terminated") for seed in range(6)])
    assert 0 < len(buffer) < 600 and 100_000 < buffer.nbytes <= 200_000


def test_draws_and_weights_follow_the_priorities_as_rllibs_do():
    priorities, results = np.array([0.5, 1, 2, 8]), []
    for buffer in [Ours(8, alpha=0.6, seed=0), Theirs(8, alpha=0.6)]:
        buffer.rng = np.random.default_rng(0)
        buffer.add(counting(0, 0, 4))
        errors = priorities[[it.t_started for it in buffer.sample(64)]]
        update_priorities_in_episode_replay_buffer(
            replay_buffer=buffer, td_errors={"default_policy": {"td_error": errors}}
        )
        # It gets the highest priority so far.
        buffer.add(counting(0, 4, 5))
        buffer.add(counting(0, 5, 6), weight=3.0)
        drawn = buffer.sample(1500 if type(buffer) is Ours else 200, beta=0.4)
        results.append({it.t_started: extra(it, "weights") for it in drawn})
        if type(buffer) is Ours:
            counts = np.bincount([it.t_started for it in drawn])
    assert results[0] == pytest.approx(results[1], rel=1e-5) and len(results[0]) == 6
    scaled = np.array([*priorities, 8, 3]) ** 0.6
    expected = 1500 * scaled / scaled.sum()
    assert ((counts - expected) ** 2 / expected).sum() < 20.5  # Chi-square, at a level of 0.001.


def test_an_error_of_zero_leaves_a_step_drawable_and_the_count_must_match():
    buffer = Ours(seed=0)
    buffer.add(counting(0, 0, 1))
    buffer.sample(2)
    with pytest.raises(ValueError, match="3 priorities, but 2 steps"):
        buffer.update_priorities([1, 1, 1])
    buffer.update_priorities([0, 0])
    assert len(buffer.sample(1)) == 1


def test_the_priority_of_an_evicted_step_goes_to_no_other():
    buffer = Ours(4, seed=0)
    buffer.add(counting(0, 0, 4))
    errors = [[100.0, 100.0, 0.5, 0.25][it.t_started] for it in buffer.sample(64)]
    buffer.add(counting(0, 4, 6))
    buffer.update_priorities(errors)
    weights = {it.t_started: extra(it, "weights") for it in buffer.sample(200, beta=1.0)}
    assert weights == {2: 0.5, 3: 1.0, 4: 0.25, 5: 0.25}


def test_with_an_alpha_of_zero_priorities_change_nothing():
    buffer = Ours(alpha=0, seed=0)
    buffer.add(counting(0, 0, 4))
    buffer.update_priorities([1000.0**it.t_started for it in buffer.sample(40)])
    drawn = buffer.sample(400, beta=1.0)
    # A learner that takes minibatches reports only the last one's errors.
    buffer.update_priorities([1.0])
    assert min(collections.Counter(it.t_started for it in drawn).values()) > 70
    assert {extra(it, "weights") for it in drawn} == {1.0}


def test_samples_have_ids_of_their_own_and_outlive_the_next_sample():
    buffer = Ours(seed=0)
    buffer.add(episode_of("image", 3))
    first = buffer.sample(8)
    kept = copy.deepcopy([it.get_observations() for it in first])
    assert len({it.id_ for it in first + buffer.sample(8)}) == 16
    assert_same([it.get_observations() for it in first], kept)


def test_a_sample_is_what_rllibs_constructor_makes_and_shares_no_container():
    buffer = Ours(seed=0)
    buffer.add(episode_of("dict", 1, end="truncated"))
    first, second = buffer.sample(2)
    made = SingleAgentEpisode(
        first.id_,
        observations=first.get_observations(),
        observation_space=SPACES["dict"],
        actions=first.get_actions(),
        action_space=first.action_space,
        rewards=first.get_rewards(),
        truncated=True,
        extra_model_outputs={"weights": [1.0], "n_step": [1]},
        len_lookback_buffer=0,
    )
    assert_same(laid_bare(first), laid_bare(made))
    for name in first.__slots__:
        if (value := getattr(first, name)) is getattr(second, name):
            assert isinstance(value, int | str | spaces.Space | None), name


def test_the_metrics_have_rllibs_keys_and_its_counts():
    results = []
    for buffer in [Ours(8, seed=0), Theirs(8)]:
        buffer.add([counting(0, 0, 4, terminated=True), counting(1, 0, 2)])
        buffer.add([counting(1, 2, 4), counting(2, 0, 4)])
        buffer.sample(200)
        logger = MetricsLogger(root=True)
        logger.aggregate([buffer.get_metrics()], key="buffer")
        results.append(logger.peek("buffer"))
    ours, peer = results
    assert ours.keys() == peer.keys()
    counts = [key for key in peer if key.startswith(("num_env_steps", "num_episodes", "actual"))]
    counts = [key for key in counts if "stored" not in key]
    assert {key: ours[key] for key in counts} == {key: peer[key] for key in counts}
    assert (ours["num_env_steps_evicted"], ours["num_env_steps_stored"]) == (4, 8)


def test_a_restored_buffer_draws_the_same_and_joins_the_next_fragment():
    def used(buffer):
        buffer.update_priorities(np.arange(5.0))
        drawn = buffer.sample(1)
        buffer.add(counting(1, 3, 5, observation_space=space))
        drawn += buffer.sample(60, n_step=3, beta=0.5)
        assert (1, 2, 5) in spans(buffer, n_step=3)
        counts = buffer.get_num_episodes(), buffer.get_sampled_timesteps(), len(buffer)
        return counts, [
            (it.get_observations(), extra(it, "weights"), it.action_space) for it in drawn
        ]

    space, buffer, restored = spaces.Box(0, 9, (2,), np.int64), Ours(9, seed=0), Ours(9)
    buffer.add(
        [counting(0, 0, 8, truncated=True), counting(1, 0, 3, action_space=spaces.Discrete(2))]
    )
    buffer.sample(5)
    state = buffer.get_state()
    assert set(map(type, state.values())) == {bytes}
    restored.set_state(pickle.loads(pickle.dumps(state)))
    assert_same(used(restored), used(buffer))


def test_the_state_of_an_empty_buffer_empties_another():
    buffer = Ours()
    buffer.add(counting(0, 0, 2))
    buffer.set_state(Ours().get_state())
    assert (len(buffer), buffer.get_num_episodes()) == (0, 0)
    buffer.add(episode_of("image", 1))
    assert len(buffer.sample(1)) == 1


def test_a_state_that_does_not_fit_changes_nothing():
    buffer, state = Ours(9), Ours(9).get_state()
    buffer.add(counting(0, 0, 1))
    for wrong, kind, message in [
        (Ours(8).get_state(), ValueError, "capacity is 8, and this buffer's is 9"),
        (Ours(9, alpha=0.5).get_state(), ValueError, "alpha is 0.5"),
        (state | {"steps": buffer.get_state()["steps"]}, ValueError, "not saved together"),
        (Theirs(9).get_state(), ValueError, "not that of a batchwire"),
        (state | {"steps": state["steps"][:-5]}, DamageError, None),
        (state | {"index": state["index"][:-5]}, DamageError, None),
    ]:
        with pytest.raises(kind, match=message):
            buffer.set_state(wrong)
    assert spans(buffer, 1) == {(0, 0, 1)}


@pytest.mark.parametrize(
    "option",
    [{"batch_length_T": 20}, {"replay_mode": "lockstep"}, {"capacity": 0}, {"alpha": -1.0}],
    ids=str,
)
def test_an_option_that_cannot_be_served_is_refused_when_the_buffer_is_made(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Ours(**option)


def test_a_sample_that_cannot_be_served_is_refused_by_name():
    buffer = Ours()
    with pytest.raises(ValueError, match="has 0 rows"):
        buffer.sample(1)
    buffer.add(counting(0, 0, 1))
    asked = {"batch_length_T": 20, "lookback": 1, "min_batch_length_T": 2, "sample_episodes": False}
    for name, value in (
        asked | {"include_infos": True, "include_extra_model_outputs": True}
    ).items():
        with pytest.raises(ValueError, match=name):
            buffer.sample(1, **{name: value})


def test_an_episode_that_does_not_fit_is_refused_and_nothing_is_lost():
    buffer = Ours()
    with pytest.raises(TypeError, match="obs"):
        buffer.add(episode_of(spaces.Text(3), 2))
    buffer.add(counting(0, 0, 1))
    with pytest.raises(TypeError, match="not MultiAgentEpisode"):
        buffer.add(turns(2))
    with pytest.raises((TypeError, ValueError), match="obs"):
        buffer.add(episode_of("image", 2))
    assert (spans(buffer, 5), buffer.get_num_episodes()) == ({(0, 0, 1)}, 1)


def initialized(config, buffer, is_stateful=False):
    """Stands for an `Algorithm`, since making one starts Ray. tests/cluster has real ones."""
    algorithm = types.SimpleNamespace(config=config, local_replay_buffer=buffer)
    algorithm.env_runner_group = types.SimpleNamespace(foreach_env_runner=lambda _: [is_stateful])
    for callback in config.callbacks_on_algorithm_init:
        callback(algorithm=algorithm, metrics_logger=None)
    return algorithm


def test_a_config_gets_our_buffer_with_its_own_options_and_keeps_its_callback():
    seen = []
    config = DQNConfig().callbacks(on_algorithm_init=lambda algorithm, **_: seen.append(algorithm))
    rllib.use_replay_buffer(rllib.use_replay_buffer(config), max_bytes=1 << 20)
    config.training(replay_buffer_config={"capacity": 7})
    buffer = initialized(config, Theirs(7)).local_replay_buffer
    assert (type(buffer), buffer.capacity, buffer._alpha, len(seen)) == (Ours, 7, 0.6, 1)
    assert initialized(config, theirs.EpisodeReplayBuffer(7)).local_replay_buffer._alpha == 0


def test_a_config_that_cannot_be_served_is_refused_by_name():
    config = rllib.use_replay_buffer(DQNConfig())
    with pytest.raises(ValueError, match="use_lstm"):
        initialized(config, Theirs(7), is_stateful=True)
    with pytest.raises(ValueError, match="no replay buffer"):
        initialized(config, None)
    with pytest.raises(ValueError, match="MultiAgentEpisodeReplayBuffer"):
        initialized(config, theirs.MultiAgentEpisodeReplayBuffer(7))
    with pytest.raises(ValueError, match="multi_agent"):
        initialized(config.multi_agent(policies={"a", "b"}), Theirs(7))
    with pytest.raises(ValueError, match="old API stack"):
        rllib.use_replay_buffer(DQNConfig().api_stack(False, False))
    with pytest.raises(TypeError, match="AlgorithmConfig, not dict"):
        rllib.use_replay_buffer({})


def test_rllib_finds_the_buffer_by_its_dotted_name():
    from ray.rllib.algorithms.algorithm import Algorithm

    pytest.importorskip("torch", reason="RLlib validates a config only where torch is installed")
    config = DQNConfig().environment("CartPole-v1")
    config.training(replay_buffer_config={"type": "batchwire.rllib.EpisodeReplayBuffer"}).validate()
    algorithm = types.SimpleNamespace(config=config)
    buffer = Algorithm._create_local_replay_buffer_if_necessary(algorithm, config)
    buffer.add(counting(0, 0, 1))
    assert type(buffer) is Ours and spans(buffer, 1, beta=None) == {(0, 0, 1)}
