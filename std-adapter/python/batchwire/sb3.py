"""A replay buffer for Stable-Baselines3, to be given to an algorithm as `replay_buffer_class`."""

import functools
import numbers
import operator
import struct
import sys
import warnings
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common import buffers
from stable_baselines3.common.preprocessing import get_action_dim, get_obs_shape
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecNormalize

from batchwire import _native

__all__ = ["ReplayBuffer"]

_STATE_VERSION = 1
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# The fields of a row that a sample has under the same names.
_SAMPLED = ["observations", "actions", "next_observations", "dones", "rewards"]

_Ids = NDArray[np.int64]
_Samples: TypeAlias = ReplayBufferSamples | DictReplayBufferSamples


class ReplayBuffer(buffers.ReplayBuffer):
    """Stands in for SB3's `ReplayBuffer`, `DictReplayBuffer` and `NStepReplayBuffer`.

    It returns the same samples as they do, and keeps each distinct frame once, compressed. An
    algorithm passes `handle_timeout_termination` and the later arguments from its
    `replay_buffer_kwargs`.

    :param optimize_memory_usage: Saves nothing more here. It draws as SB3's does with it.
    :param n_steps: The steps of an n-step return. SB3 does not pass on the algorithm's own.
    :param gamma: The algorithm's discount, which more than one step needs.
    :param max_bytes: A budget of memory. The oldest steps are evicted to stay within it, even
        before there are `buffer_size` transitions.
    """

    #: The transitions: a row for each environment at each step. Its `dones` is 0 at a timeout, and
    #: its `ends` is true at the last step of any episode.
    storage: _native.ReplayBuffer

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int = 1,
        gamma: float | None = None,
        max_bytes: int | None = None,
    ) -> None:
        # The parents' constructors are not called: they allocate every row, and assign to `pos`.
        _check_spaces(observation_space, action_space)
        _check_options(buffer_size, n_steps, gamma)
        self.buffer_size = max(buffer_size // n_envs, 1)
        self.observation_space, self.action_space = observation_space, action_space
        self.obs_shape = get_obs_shape(observation_space)
        self.action_dim = get_action_dim(action_space)
        self.device = get_device(device)
        self.n_envs = n_envs
        self.optimize_memory_usage = optimize_memory_usage
        self.handle_timeout_termination = handle_timeout_termination
        self.n_steps, self.gamma = n_steps, gamma
        self._staged = self._new_step()
        self.storage = _native.ReplayBuffer(
            sys.maxsize if max_bytes is None else max_bytes,
            max_rows=self.buffer_size * n_envs,
            like=_map(lambda array: array[0, ...], self._staged),
        )
        self._check_budget()
        # Since the last reset, step `t` of environment `e` has the id `_first_id + t * n_envs + e`.
        self._first_id = 0

    def add(
        self,
        obs: NDArray[Any] | dict[str, NDArray[Any]],
        next_obs: NDArray[Any] | dict[str, NDArray[Any]],
        action: NDArray[Any],
        reward: NDArray[Any],
        done: NDArray[Any],
        infos: list[dict[str, Any]],
    ) -> None:
        """Copies one step of every environment. A step that is refused changes nothing."""
        action = np.asarray(action)
        if action.size != self.n_envs * self.action_dim:
            raise ValueError(
                f"action has the shape {action.shape}, and the replay buffer was made for "
                f"n_envs={self.n_envs} and the action space {self.action_space}"
            )
        step = self._staged
        _stage(step["observations"], obs, "obs")
        _stage(step["next_observations"], next_obs, "next_obs")
        _stage(step["actions"], action.reshape(self.n_envs, -1), "action")
        _stage(step["rewards"], reward, "reward")
        _stage(step["dones"], done, "done")
        step["ends"][:] = step["dones"][:, 0]
        if self.handle_timeout_termination:
            for env, info in enumerate(infos):
                if info.get("TimeLimit.truncated", False):
                    step["dones"][env], step["ends"][env] = 0, True
        self.storage.extend(step)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> _Samples:
        """Samples transitions with NumPy's global generator, and normalises them as `env` does."""
        held = self._held()
        if not held:
            raise ValueError("the replay buffer has no step to sample")
        if self.optimize_memory_usage and len(held) == self.buffer_size > 1:
            # SB3's buffer has overwritten its oldest observation, so it never samples that step.
            slots = np.random.randint(held.start + 1, held.stop, batch_size) % self.buffer_size
        elif len(held) < min(held.stop, self.buffer_size):
            # `max_bytes` has emptied some slots.
            slots = np.random.randint(held.start, held.stop, batch_size) % self.buffer_size
        else:
            slots = np.random.randint(0, len(held), batch_size)
        return self._get_samples(slots, env)

    def size(self) -> int:
        """The steps that it holds of each environment."""
        return len(self._held())

    def reset(self) -> None:
        """Evicts every step, and frees their memory."""
        self.storage.clear()
        self._first_id = self.storage.ids.stop

    @property
    def pos(self) -> int:
        """The slot that the next step would take in SB3's ring of `buffer_size` steps."""
        return self._held().stop % self.buffer_size

    @property
    def full(self) -> bool:
        """Whether `buffer_size` steps have been added. Under `max_bytes` it may hold fewer."""
        return self._held().stop >= self.buffer_size

    @property
    def dones(self) -> "_Dones":
        """With `optimize_memory_usage`, a second `learn` ends the last episode through this."""
        return _Dones(self)

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name != "_staged"}
        return {"version": _STATE_VERSION, "attributes": attributes, "checksum": self._checksum()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _STATE_VERSION:
            raise ValueError(
                f"the replay buffer was saved in version {state['version']} of its format, and "
                f"this release of batchwire reads version {_STATE_VERSION}"
            )
        self.__dict__.update(state["attributes"])
        if self._checksum() != state["checksum"]:
            raise _native.DamageError("the settings of the saved replay buffer are damaged")
        self._staged = self._new_step()

    def _checksum(self) -> int:
        """That of the settings which decide what a sample holds. `storage` has its own."""
        counts = self.buffer_size, self.n_envs, self.n_steps, self._first_id
        flags = self.optimize_memory_usage, self.handle_timeout_termination
        return zlib.crc32(struct.pack("<4q2?d", *counts, *flags, self.gamma or 0))

    def _new_step(self) -> dict[str, Any]:
        """Arrays for one step of every environment, with the shapes and dtypes of SB3's."""

        def zeros(space: spaces.Space[Any]) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: zeros(part) for key, part in space.spaces.items()}
            return np.zeros((self.n_envs, *get_obs_shape(space)), space.dtype)

        action_dtype = self._maybe_cast_dtype(self.action_space.dtype)
        return {
            "observations": zeros(self.observation_space),
            "actions": np.zeros((self.n_envs, self.action_dim), action_dtype),
            "next_observations": zeros(self.observation_space),
            "dones": np.zeros((self.n_envs, 1), np.float32),
            "rewards": np.zeros((self.n_envs, 1), np.float32),
            "ends": np.zeros(self.n_envs, np.bool_),
        }

    def _check_budget(self) -> None:
        """Only whole steps are drawn, so one must fit even if it does not compress."""
        row_bytes = sum(int(field["raw_bytes"]) for field in self.storage.usage().values())
        least = 2 * self.n_envs * row_bytes
        if self.storage.max_bytes < least:
            raise ValueError(
                f"max_bytes is {self.storage.max_bytes}, and must be at least {least}: twice a "
                f"step of {self.n_envs} environments, uncompressed"
            )

    def _held(self) -> range:
        """The steps since the last reset of which no environment's row has been evicted."""
        ids = self.storage.ids
        start, stop = ids.start - self._first_id, ids.stop - self._first_id
        return range(-(-start // self.n_envs), stop // self.n_envs)

    def _ids(self, slots: _Ids | int, envs: _Ids | int) -> _Ids:
        """The ids of the newest rows that SB3's ring would have at `[slots, envs]`."""
        stop, rows = self.storage.ids.stop, self.buffer_size * self.n_envs
        behind = (stop - 1 - self._first_id - envs - slots * self.n_envs) % rows
        return np.asarray(stop - 1 - behind)

    def _get_samples(self, batch_inds: _Ids, env: VecNormalize | None = None) -> _Samples:
        # A draw from one environment would take time, and no number from the generator.
        envs = np.random.randint(0, self.n_envs, len(batch_inds)) if self.n_envs > 1 else 0
        first = self._ids(batch_inds, envs)
        if self.n_steps == 1 and env is None:
            batch = self._read(first, _SAMPLED)
        else:
            last, returns = self._returns(first, env)
            batch = _map(self._to_device, returns)
            batch |= self._read_normalized(first, "observations", "actions", env)
            batch |= self._read_normalized(last, "next_observations", "dones", env)
        is_dict = isinstance(self.observation_space, spaces.Dict)
        return (DictReplayBufferSamples if is_dict else ReplayBufferSamples)(**batch)

    def _returns(self, first: _Ids, env: VecNormalize | None) -> tuple[_Ids, dict[str, Any]]:
        """The last row of each transition, and its `rewards` and any `discounts`.

        `get_transitions` cannot do this: `env` clips each reward before the sum, and to train the
        same weights as with SB3's buffer the sum must be rounded as its is, in float32.
        """
        ids = first[:, None] + np.arange(self.n_steps) * self.n_envs
        stop = self.storage.ids.stop
        rows = self.storage.get(np.where(ids < stop, ids, ids[:, :1]), fields=["rewards", "ends"])
        rewards = self._normalize_reward(rows["rewards"][..., 0], env)
        if self.n_steps == 1:
            return first, {"rewards": rewards}
        assert self.gamma is not None
        is_last = rows["ends"] | (ids + self.n_envs >= stop)
        is_last[:, -1] = True
        steps = is_last.argmax(axis=1)[:, None] + 1
        powers = np.arange(self.n_steps, dtype=np.float32)
        terms = np.where(powers < steps, rewards * self.gamma**powers, np.float32(0))
        returns = terms.sum(axis=1, keepdims=True)
        discounts = self.gamma ** steps.astype(np.float32)
        return first + (steps[:, 0] - 1) * self.n_envs, {"rewards": returns, "discounts": discounts}

    def _read_normalized(
        self, ids: _Ids, obs: str, other: str, env: VecNormalize | None
    ) -> dict[str, Any]:
        """Two fields. `env` normalises with NumPy, so what it changes is decoded on the host."""
        if env is None or not env.norm_obs:
            return self._read(ids, [obs, other])
        if not isinstance(self.obs_shape, dict):
            normalized = env.normalize_obs(self.storage.get(ids, fields=[obs])[obs])
            return {obs: self._to_device(normalized), **self._read(ids, [other])}
        changed = [(obs, key) for key in self.obs_shape if key in env.norm_obs_keys]
        unchanged = [(obs, key) for key in self.obs_shape if key not in env.norm_obs_keys]
        batch = self._read(ids, [*unchanged, other])
        parts = batch.get(obs, {})
        if changed:
            normalized = env.normalize_obs(self.storage.get(ids, fields=changed)[obs])
            parts |= _map(self._to_device, normalized)
        return batch | {obs: {key: parts[key] for key in self.obs_shape}}

    def _read(self, ids: _Ids, fields: list[Any]) -> dict[str, Any]:
        """Tensors on `self.device`, which SB3 changes when it loads a buffer."""
        batch: dict[str, Any]
        if _decodes_on(self.device):
            batch = self.storage.get(ids, fields=fields, device=torch.device(self.device))
        else:
            batch = _map(self._to_device, self.storage.get(ids, fields=fields))
        return batch

    def _to_device(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


class _Dones:
    """Takes `dones[slot] = True`, which is all that SB3 does with that array from outside."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer = buffer

    def __setitem__(self, slot: int, done: bool) -> None:
        ids = self._buffer._ids(operator.index(slot), np.arange(self._buffer.n_envs))
        ends = np.full(len(ids), done, np.bool_)
        self._buffer.storage.update(ids, {"dones": ends[:, None].astype(np.float32), "ends": ends})


def _check_spaces(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
    named = {"observation_space": observation_space}
    if isinstance(observation_space, spaces.Dict) and observation_space.spaces:
        named = {f"observation_space[{key!r}]": it for key, it in observation_space.spaces.items()}
    for name, space in (named | {"action_space": action_space}).items():
        if not isinstance(space, _ARRAY_SPACES):
            raise ValueError(
                f"{name} is {space}, which SB3 cannot store. It must be a Box, Discrete, "
                "MultiDiscrete or MultiBinary, or for observations one Dict of those"
            )
        is_binary_action = name == "action_space" and isinstance(space, spaces.MultiBinary)
        if (isinstance(space, spaces.MultiDiscrete) or is_binary_action) and len(space.shape) != 1:
            raise ValueError(f"{name} is {space}, which SB3 cannot store. It must have one axis")


def _check_options(buffer_size: int, n_steps: int, gamma: float | None) -> None:
    if not isinstance(buffer_size, numbers.Integral):
        raise TypeError(f"buffer_size must be an integer, not {buffer_size!r}")
    if not isinstance(n_steps, numbers.Integral) or n_steps < 1:
        raise ValueError(f"n_steps must be an integer of at least 1, not {n_steps!r}")
    if gamma is None and n_steps > 1:
        raise ValueError(
            f"n_steps={n_steps} needs gamma too, since SB3 does not tell a buffer the algorithm's: "
            f'pass the likes of replay_buffer_kwargs={{"n_steps": {n_steps}, "gamma": 0.99}}'
        )
    if gamma is not None and not 0 <= gamma <= 1:
        raise ValueError(f"gamma must be from 0 to 1, not {gamma!r}")


def _stage(staged: Any, value: Any, name: str) -> None:
    """Copies `value` into `staged`. NumPy's assignment casts and broadcasts it, as in SB3."""
    if isinstance(staged, dict):
        for key, array in staged.items():
            _stage(array, value[key], f"{name}[{key!r}]")
        return
    try:
        value = np.asarray(value)
        # One number for each environment may come without the last axis.
        if value.ndim == 1 and staged.shape[1:] == (1,):
            value = value[:, None]
        staged[...] = value
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _map(function: Callable[[Any], Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _map(function, it) if isinstance(it, dict) else function(it)
        for key, it in arrays.items()
    }


@functools.cache
def _decodes_on(device: torch.device | str) -> bool:
    """Torch runs on more GPUs than we do. Even "cuda" may be ROCm, Windows or an old card."""
    device = torch.device(device)
    if device.type != "cuda":
        return False
    try:
        _native.unpack(_native.pack(np.zeros(1)), device=device)
    except RuntimeError as error:
        warnings.warn(
            f"batchwire decodes on the CPU, and copies to {device}: {error}", stacklevel=2
        )
        return False
    return True
