"""The calls that change an `AlgorithmConfig`. Each returns the config that it was given."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, overload

from batchwire.rllib import _episodes
from batchwire.rllib._compression import unpack_if_needed

_Config = TypeVar("_Config")
# The key of the buffer in an algorithm's state.
_COMPONENT = "batchwire_replay_buffer"
# Whether each of RLlib's buffers that ours can replace draws by priority.
_PRIORITIZED = {"EpisodeReplayBuffer": False, "PrioritizedEpisodeReplayBuffer": True}

# Checkpoints hold a pickled config, which names `InEveryProcess`, `install_buffer`,
# `replace_unpack` and `_episodes.register`. None of these may be renamed or moved.


class InEveryProcess:
    """Calls a function when it is made, and wherever it is unpickled.

    RLlib pickles its config to each actor that it starts or restarts, and to Tune's trials. No
    callback runs in all of those, and a later `config.callbacks(...)` would replace one.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        function()

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return InEveryProcess, (self._function,)

    def __repr__(self) -> str:
        return f"{self._function.__module__}.{self._function.__name__}"


def send_packed_episodes(config: _Config) -> _Config:
    """Makes Ray send episodes as packets, from this process and from each that gets `config`."""
    _checked(config)._batchwire_episodes = InEveryProcess(_episodes.register)
    return config


@overload
def patch_readers(config: None = None) -> None: ...
@overload
def patch_readers(config: _Config) -> _Config: ...
def patch_readers(config: object = None) -> object:
    """Makes RLlib's offline readers use our `unpack`, here and wherever `config` is sent."""
    if config is None:
        replace_unpack()
    else:
        _checked(config)._batchwire_readers = InEveryProcess(replace_unpack)
    return config


def replace_unpack() -> None:
    for name in ["json_reader", "offline_prelearner"]:
        reader: Any = importlib.import_module(f"ray.rllib.offline.{name}")
        if not hasattr(reader, "unpack_if_needed"):
            raise RuntimeError(f"this RLlib's {name} has no unpack_if_needed to replace")
        reader.unpack_if_needed = unpack_if_needed


def use_replay_buffer(config: _Config, *, max_bytes: int | None = None) -> _Config:
    """Makes DQN or SAC use `EpisodeReplayBuffer`, with the options of its `replay_buffer_config`.

    With `store_buffer_in_checkpoints`, the buffer is saved and restored with the algorithm. This
    adds an `on_algorithm_init` function, so call it after you have set any of your own.
    """
    from ray.rllib.utils import force_list

    checked = _checked(config)
    if not checked.enable_env_runner_and_connector_v2:
        raise ValueError("the old API stack has no episodes, so it cannot use this replay buffer")
    others = force_list(checked.callbacks_on_algorithm_init)
    others = [it for it in others if getattr(it, "func", None) is not install_buffer]
    # SAC accepts only RLlib's own names as a `type`, so the buffer is replaced once it is made.
    ours = functools.partial(install_buffer, max_bytes=max_bytes)
    checked.callbacks(on_algorithm_init=[ours, *others])
    return config


def install_buffer(*, algorithm: Any, max_bytes: int | None, **_: object) -> None:
    from batchwire.rllib._buffer import EpisodeReplayBuffer

    config, theirs = algorithm.config, type(algorithm.local_replay_buffer)
    if algorithm.local_replay_buffer is None or algorithm.env_runner_group is None:
        raise ValueError(f"{type(algorithm).__name__} has no replay buffer to replace")
    if config.is_multi_agent:
        raise ValueError("multi_agent is not supported: the buffer holds single-agent episodes")
    if theirs.__name__ not in _PRIORITIZED:
        raise ValueError(f"a replay buffer of the type {theirs.__name__} cannot be replaced")
    # DQN sets its own `_module_is_stateful` only after this callback.
    if any(algorithm.env_runner_group.foreach_env_runner(lambda it: it.module.is_stateful())):
        raise ValueError("a stateful module (use_lstm) is not supported: it needs sequences")
    options = {"seed": config.seed, "max_bytes": max_bytes, **config.replay_buffer_config}
    del options["type"]
    if theirs is not EpisodeReplayBuffer and not _PRIORITIZED[theirs.__name__]:
        options["alpha"] = 0.0
    algorithm.local_replay_buffer = EpisodeReplayBuffer(**options)
    if config.store_buffer_in_checkpoints:
        _checkpoint_buffer(algorithm)


def _checkpoint_buffer(algorithm: Any) -> None:
    """RLlib's default stack ignores `store_buffer_in_checkpoints`, and has no hook on saving."""
    from ray.rllib.utils import force_list

    get_theirs, set_theirs = algorithm.get_state, algorithm.set_state

    def get_state(components: Any = None, *, not_components: Any = None, **options: Any) -> Any:
        state = get_theirs(components, not_components=not_components, **options)
        is_asked_for = components is None or _COMPONENT in force_list(components)
        if is_asked_for and _COMPONENT not in force_list(not_components):
            state[_COMPONENT] = algorithm.local_replay_buffer.get_state()
        return state

    def set_state(state: dict[str, Any]) -> None:
        if _COMPONENT in state:
            algorithm.local_replay_buffer.set_state(state[_COMPONENT])
        set_theirs(state)

    algorithm.get_state, algorithm.set_state = get_state, set_state


def _checked(config: object) -> Any:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

    if not isinstance(config, AlgorithmConfig):
        raise TypeError(f"expected an AlgorithmConfig, not {type(config).__qualname__}")
    return config
