"""RLlib's episodes to test with. Importing this skips the test's file if RLlib is missing."""

import functools
import os
import warnings

import batchwire
import numpy as np
import pytest
from samples import assert_same

# Otherwise a call such as `ray.put` would start Ray, which tries outside addresses.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pytest.importorskip("ray.rllib")
    from gymnasium import spaces
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

SPACES = {
    "vector": spaces.Box(np.float32([-1, -2, -np.inf]), np.float32([1, 2, np.inf])),
    "image": spaces.Box(0, 255, (12, 12, 4), np.uint8),
    "discrete": spaces.Discrete(5, start=-1),
    "dict": spaces.Dict(
        [("z", spaces.Box(-1, 1, (70,))), ("a", spaces.Discrete(3)), ("m", spaces.MultiBinary(2))]
    ),
    "tuple": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Dict(k=spaces.MultiDiscrete([3, 4]))]),
}
ACTIONS = spaces.Discrete(4)


def play(episode, steps, seed=0, end=None):
    """Adds random steps, the last of which has the keyword `end` set."""
    episode.observation_space.seed(seed)
    episode.action_space.seed(seed)
    rng = np.random.default_rng(seed)
    if not episode.is_reset:
        episode.add_env_reset(episode.observation_space.sample(), {"lives": np.int64(3)})
    for step in range(steps):
        episode.add_env_step(
            episode.observation_space.sample(),
            episode.action_space.sample(),
            rng.normal(),
            {"lives": np.int64(step)},
            extra_model_outputs={"logits": rng.random(4, np.float32), "weights_seq_no": seed},
            **({end: True} if end and step == steps - 1 else {}),
        )
    return episode


def episode_of(space, steps, seed=0, end=None, actions=ACTIONS):
    episode = SingleAgentEpisode(
        observation_space=SPACES.get(space) if type(space) is str else space
    )
    episode.action_space = actions
    return play(episode, steps, seed, end)


def turns(steps, **options):
    """Three agents: "a" acts at every step, 7 at every other one, and ("c", 1) joins late."""
    rng = np.random.default_rng(0)
    agents = ["a", 7, ("c", 1)]
    episode = MultiAgentEpisode(
        observation_space=dict.fromkeys(agents, spaces.Box(0, 1, (80,))),
        action_space=dict.fromkeys(agents, ACTIONS),
        **options,
    )
    observations = {agent: rng.random(80, np.float32) for agent in agents[:2]}
    episode.add_env_reset(observations=observations)
    for step in range(steps):
        acting, seeing = list(observations), ["a", *[7] * (step % 2), *agents[2:] * (step > 1)]
        observations = {agent: rng.random(80, np.float32) for agent in seeing}
        episode.add_env_step(
            observations,
            {agent: np.int32(step % 4) for agent in acting},
            dict.fromkeys([*acting, 7], rng.normal()),
            extra_model_outputs={agent: {"logp": np.float32(step)} for agent in acting},
        )
    return episode


def steps_of(episodes):
    """What a recording of these episodes, which are still lists, should be read as."""
    import tree

    rows = [
        {
            "obs": episode.get_observations(t),
            "actions": episode.get_actions(t),
            "rewards": episode.get_rewards(t),
            "new_obs": episode.get_observations(t + 1),
            "terminateds": episode.is_terminated and t == len(episode) - 1,
            "truncateds": episode.is_truncated and t == len(episode) - 1,
        }
        for episode in episodes
        for t in range(len(episode))
    ]
    return tree.map_structure(lambda *column: np.array(column), *rows)


def assert_has(batches, expected):
    """The batches, joined, have these columns, with the same structure, dtypes and bits."""
    import tree

    found = batchwire.unpack_concat(map(batchwire.pack, batches))
    found = {name: found[name] for name in expected}
    tree.assert_same_structure(found, expected)
    assert_same(tree.flatten(found), tree.flatten(expected))


def laid_bare(value):
    """All that `value` holds, as what `assert_same` compares."""
    kind = type(value)
    if kind in (SingleAgentEpisode, MultiAgentEpisode):
        return kind, laid_bare({name: getattr(value, name) for name in kind.__slots__})
    if isinstance(value, spaces.Space) or kind.__name__ == "InfiniteLookbackBuffer":
        # A space's random generator is not sent, and it spells its bounds only when printed.
        names = sorted(it for it in vars(value) if it != "_np_random" and "_repr" not in it)
        return kind, laid_bare({name: vars(value)[name] for name in names})
    if isinstance(value, dict):
        return kind, laid_bare([getattr(value, "default_factory", None), *value.items()])
    if kind is functools.partial:
        return value.func, value.keywords
    if kind in (list, tuple):
        return kind(map(laid_bare, value))
    if kind is np.ndarray and value.dtype == object:
        return value.shape, laid_bare(list(value.flat))
    if kind in (set, frozenset):
        return kind, sorted(value)
    return (kind, np.array(value)) if isinstance(value, float | np.generic) else value
