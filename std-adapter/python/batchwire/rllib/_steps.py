"""An episode as rows of the replay buffer, and sampled transitions as episodes."""

from typing import Any

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from batchwire._replay import Transitions
from batchwire.rllib import _nests

#: The fields that a transition of several steps takes from its last.
FROM_LAST = ["new_obs", "terminated", "truncated"]


def of_episode(episode: Any) -> dict[str, Any]:
    # Each of an episode's buffers is a list of steps until it is made arrays.
    observations, actions = (
        _nests.stack(steps) if type(steps) is list else steps
        for steps in (episode.get_observations(), episode.get_actions())
    )
    terminated, truncated = np.zeros((2, len(episode)), bool)
    terminated[-1], truncated[-1] = episode.is_terminated, episode.is_truncated
    return {
        "obs": _nests.cut(observations, slice(-1)),
        "new_obs": _nests.cut(observations, slice(1, None)),
        "action": actions,
        "reward": np.asarray(episode.get_rewards(), np.float64).reshape(len(episode)),
        "terminated": terminated,
        "truncated": truncated,
        "t": np.arange(episode.t_started, episode.t),
    }


def as_episodes(drawn: Transitions, observation_space: Any, action_space: Any) -> list[Any]:
    """An episode of one step for each transition.

    RLlib's constructor takes longer than decoding an Atari transition does. So it makes one model,
    and the episodes are copies of that with other data.
    """
    model = SingleAgentEpisode(
        observations=[None, None],
        observation_space=observation_space,
        actions=[None],
        action_space=action_space,
        rewards=[None],
        extra_model_outputs={"weights": [None], "n_step": [None]},
        len_lookback_buffer=0,
    )
    slots = [(name, getattr(model, name)) for name in SingleAgentEpisode.__slots__]
    extras = model.extra_model_outputs
    fields, count = drawn.batch, len(drawn.ids)
    nests = (_nests.rows(fields[name], count) for name in ["obs", "new_obs", "action", "reward"])
    numbers = (fields["terminated"], fields["truncated"], fields["t"], drawn.weights, drawn.steps)
    rows = zip(*nests, *(column.tolist() for column in numbers), strict=True)
    episodes = []
    for place, (obs, new_obs, action, reward, terminated, truncated, t, weight, steps) in enumerate(
        rows
    ):
        episode = SingleAgentEpisode.__new__(SingleAgentEpisode)
        for name, value in slots:
            setattr(episode, name, value)
        # The learner groups steps by their episode's id, so equal ids would reorder its TD errors.
        episode.id_ = f"{model.id_}-{place}"
        episode.observations = _with_data(model.observations, [obs, new_obs])
        episode.infos = _with_data(model.infos, [{}, {}])
        episode.actions = _with_data(model.actions, [action])
        episode.rewards = _with_data(model.rewards, [reward])
        episode.extra_model_outputs = {
            "weights": _with_data(extras["weights"], [weight]),
            "n_step": _with_data(extras["n_step"], [steps]),
        }
        episode.is_terminated, episode.is_truncated = terminated, truncated
        episode.t_started, episode.t = t, t + 1
        episode._custom_data = {}
        episodes.append(episode)
    return episodes


def _with_data(buffer: Any, data: list[Any]) -> Any:
    copy = object.__new__(type(buffer))
    copy.__dict__ = {**buffer.__dict__, "data": data}
    return copy
