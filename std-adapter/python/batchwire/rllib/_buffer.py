"""RLlib's episode replay buffer, built on ours."""

import bisect
import io
import json
import operator
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

from batchwire import _native
from batchwire.rllib import _nests, _spaces, _steps

_STATE_VERSION = 1
# Memory is taken as rows come, so this only leaves `capacity` as the one bound.
_NO_BUDGET = 1 << 40
# RLlib's floor, which keeps a step with no error from never being drawn again.
_MIN_PRIORITY = 1e-12


class _Unfinished(NamedTuple):
    """An episode whose next fragment may still come."""

    stream: int
    next_t: int
    last_id: int


# RLlib passes priorities only to a subclass of this one.
class EpisodeReplayBuffer(PrioritizedEpisodeReplayBuffer):
    """Holds the latest `capacity` steps of single-agent episodes, and samples n-step transitions.

    `alpha` of 0 draws uniformly. With `max_bytes`, the oldest steps are also evicted to stay within
    that. Infos and extra model outputs are not kept.
    """

    __module__ = "batchwire.rllib"

    def __init__(
        self,
        capacity: int = 10_000,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
        max_bytes: int | None = None,
        seed: int | None = None,
        batch_size_B: int = 16,
        batch_length_T: int | None = 1,
        metrics_num_episodes_for_smoothing: int = 100,
        **others: object,
    ) -> None:
        _refuse(**dict.fromkeys(others, True), batch_length_T=(batch_length_T or 1) > 1)
        if capacity < 1 or capacity != int(capacity):
            raise ValueError(f"capacity must be a positive whole number, not {capacity!r}")
        # The direct base would allocate sum trees for the whole capacity.
        super(PrioritizedEpisodeReplayBuffer, self).__init__(
            int(capacity),
            batch_size_B=batch_size_B,
            batch_length_T=1,
            metrics_num_episodes_for_smoothing=metrics_num_episodes_for_smoothing,
        )
        self._alpha, self._beta, self._seed = float(alpha), beta, seed
        self._max_bytes = _NO_BUDGET if max_bytes is None else max_bytes
        self._rows = self._new_rows(like=None)
        # Both are in the order of their last rows, which is the order of their eviction.
        self._unfinished: OrderedDict[str, _Unfinished] = OrderedDict()
        self._finished_last_ids: deque[int] = deque()
        self._spaces: tuple[Any, Any] = (None, None)
        self._last_sampled: NDArray[np.int64] = np.empty(0, np.int64)
        self.sampled_timesteps: int = 0
        # Logging costs more than a short add, so counts wait here until they are asked for.
        self._added: Counter[str] = Counter()
        self._sampled: Counter[str] = Counter()

    def _new_rows(self, like: object) -> _native.ReplayBuffer:
        return _native.ReplayBuffer(
            self._max_bytes, max_rows=self.capacity, alpha=self._alpha, seed=self._seed, like=like
        )

    @property
    def nbytes(self) -> int:
        """The memory that the steps and their priorities take."""
        return self._rows.nbytes

    def add(self, episodes: Any, weight: float | None = None) -> None:
        """Copies one episode or several. A fragment that continues an earlier one is joined to it.

        `weight` is the priority of the new steps, and by default the highest so far.
        """
        for episode in episodes if isinstance(episodes, list | tuple) else [episodes]:
            if not isinstance(episode, SingleAgentEpisode):
                raise TypeError(f"expected a SingleAgentEpisode, not {type(episode).__qualname__}")
            if len(episode):
                self._add(episode, weight)
            elif episode.is_done:
                self._end(episode)

    def _end(self, episode: Any) -> None:
        """A fragment with no steps says that the last one of its episode was the end."""
        earlier = self._unfinished.get(episode.id_)
        if earlier and earlier.next_t == episode.t_started:
            flags = {"terminated": episode.is_terminated, "truncated": episode.is_truncated}
            rows = {name: np.array([flag], bool) for name, flag in flags.items()}
            self._rows.update([earlier.last_id], rows)

    def _add(self, episode: Any, weight: float | None) -> None:
        rows, held = _steps.of_episode(episode), self._rows.ids
        if held.stop == 0:
            # With `like`, a later fragment's int64 actions are cast to the first one's int32.
            self._rows = self._new_rows(like=_nests.cut(rows, 0))
        earlier = self._unfinished.get(episode.id_)
        # After a lost fragment the episode starts anew, so that no transition spans the gap.
        is_joined = earlier is not None and earlier.next_t == episode.t_started
        stream = earlier.stream if earlier and is_joined else held.stop
        ids = self._rows.extend(
            rows,
            streams=stream,
            ends=rows["terminated"] | rows["truncated"],
            priorities=None if weight is None else np.full(len(episode), weight),
        )
        self._spaces = (episode.observation_space, episode.action_space)
        if earlier:
            del self._unfinished[episode.id_]
            if not is_joined:
                bisect.insort(self._finished_last_ids, earlier.last_id)
        if episode.is_done:
            self._finished_last_ids.append(ids[-1])
        else:
            self._unfinished[episode.id_] = _Unfinished(stream, episode.t, ids[-1])
        self._added["steps_added"] += len(ids)
        self._added["episodes_added"] += not is_joined
        self._added["steps_evicted"] += self._rows.ids.start - held.start
        self._added["episodes_evicted"] += self._forget_evicted()

    def _forget_evicted(self) -> int:
        """Forgets the episodes that have no row left, and returns their number."""
        oldest, before = self._rows.ids.start, self.get_num_episodes()
        while self._finished_last_ids and self._finished_last_ids[0] < oldest:
            self._finished_last_ids.popleft()
        while self._unfinished and next(iter(self._unfinished.values())).last_id < oldest:
            self._unfinished.popitem(last=False)
        return before - self.get_num_episodes()

    def sample(
        self,
        num_items: int | None = None,
        *,
        batch_size_B: int | None = None,
        batch_length_T: int | None = None,
        n_step: int | tuple[int, int] | None = None,
        beta: float | None = None,
        gamma: float = 0.99,
        include_infos: bool = False,
        include_extra_model_outputs: bool = False,
        sample_episodes: bool = True,
        to_numpy: bool = False,
        lookback: int = 0,
        min_batch_length_T: int = 0,
    ) -> list[Any]:
        """Episodes of one step each, with `weights` and `n_step` as their extra model outputs.

        As in RLlib, a pair for `n_step` is a range that leaves out its end. A transition is shorter
        where its episode ends, and its `n_step` says so.
        """
        _refuse(
            batch_length_T=(batch_length_T or 1) > 1,
            include_infos=include_infos,
            include_extra_model_outputs=include_extra_model_outputs,
            sample_episodes=not sample_episodes,
            lookback=lookback,
            min_batch_length_T=min_batch_length_T,
        )
        if num_items is not None and batch_size_B is not None:
            raise ValueError("give num_items or batch_size_B, not both")
        drawn = self._rows.sample_transitions(
            num_items or batch_size_B or self.batch_size_B,
            n_step=range(*n_step) if isinstance(n_step, tuple | list) else n_step or 1,
            gamma=gamma,
            from_last=_steps.FROM_LAST,
            prioritized=self._alpha > 0,
            beta=self._beta if beta is None else beta,
        )
        self._last_sampled = drawn.ids
        self.sampled_timesteps += len(drawn.ids)
        self._sampled["steps"] += len(drawn.ids)
        self._sampled["n_steps"] += int(drawn.steps.sum())
        self._sampled["distinct_steps"] += len(set(drawn.ids.tolist()))
        self._sampled["episodes"] += len(set(_native.tags_of(self._rows, drawn.ids)[0].tolist()))
        episodes = _steps.as_episodes(drawn, *self._spaces)
        return [episode.to_numpy() for episode in episodes] if to_numpy else episodes

    def update_priorities(self, priorities: ArrayLike, module_id: object = None) -> None:
        """Sets the priorities of the last sample, in its order. Evicted steps are ignored."""
        # RLlib never passes priorities to its own uniform buffer, so their number is not checked.
        if self._alpha == 0:
            return
        floored = np.maximum(np.asarray(priorities, np.float64), _MIN_PRIORITY).reshape(-1)
        if len(floored) != len(self._last_sampled):
            raise ValueError(
                f"got {len(floored)} priorities, but {len(self._last_sampled)} steps of the last "
                "sample are waiting for theirs"
            )
        self._rows.update_priorities(self._last_sampled, floored)
        self._last_sampled = self._last_sampled[:0]

    def get_num_episodes(self, module_id: object = None) -> int:
        """The episodes of which any step is held."""
        return len(self._unfinished) + len(self._finished_last_ids)

    def get_num_timesteps(self, module_id: object = None) -> int:
        return len(self._rows)

    def get_added_timesteps(self, module_id: object = None) -> int:
        return self._rows.ids.stop

    def get_metrics(self) -> Any:
        """RLlib's own metrics, under its own keys."""
        if added := self._added:
            self._update_add_metrics(
                num_episodes_added=added["episodes_added"],
                num_episodes_evicted=added["episodes_evicted"],
                num_env_steps_added=added["steps_added"],
                num_env_steps_evicted=added["steps_evicted"],
                **_by_agent_and_module((f"num_{name}", it) for name, it in added.items()),
            )
        if sampled := self._sampled:
            shared = {
                "num_episodes_per_sample": sampled["episodes"],
                "sampled_n_step": sampled["n_steps"] / sampled["steps"],
                "num_resamples": 0,
            }
            steps, distinct = sampled["steps"], sampled["distinct_steps"]
            own = {"num_steps_sampled": steps, "num_steps_per_sample": distinct}
            self._update_sample_metrics(
                num_env_steps_sampled=steps,
                num_env_steps_per_sample=distinct,
                **shared,
                **_by_agent_and_module((shared | own).items()),
            )
        added.clear()
        sampled.clear()
        return super().get_metrics()

    def get_state(self) -> dict[str, Any]:
        """Two strings of bytes, each with checksums, which pickle and msgpack can both store."""
        saved = io.BytesIO()
        self._rows.save(saved, compact=True)
        notes = {
            "capacity": self.capacity,
            "alpha": self._alpha,
            "sampled_timesteps": self.sampled_timesteps,
            "spaces": [_spaces.describe(space) for space in self._spaces],
            "unfinished": [[id_, *map(int, it)] for id_, it in self._unfinished.items()],
        }
        index = {
            "rllib_buffer": _STATE_VERSION,
            "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8),
            "finished": np.array(self._finished_last_ids, np.int64),
            "last_sampled": self._last_sampled,
        }
        return {"index": _native.pack(index), "steps": saved.getvalue()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes the state of a buffer with the same `capacity` and `alpha`, or changes nothing."""
        if not {"index", "steps"} <= state.keys():
            raise ValueError("the state is not that of a batchwire.rllib.EpisodeReplayBuffer")
        index = _native.unpack(state["index"])
        try:
            self._restore(index, state["steps"])
        except (AttributeError, LookupError, TypeError) as error:
            # The checksums held, so another writer made this.
            raise _native.DamageError(f"the state's index cannot be read: {error!r}") from error

    def _restore(self, index: Any, steps: bytes) -> None:
        if (version := index["rllib_buffer"]) != _STATE_VERSION:
            raise ValueError(f"the state is of version {version}, which is not known here")
        notes = json.loads(index["notes"].tobytes())
        for name, own in [("capacity", self.capacity), ("alpha", self._alpha)]:
            if notes[name] != own:
                raise ValueError(f"the state's {name} is {notes[name]}, and this buffer's is {own}")
        rows = _native.ReplayBuffer.load(io.BytesIO(steps), max_bytes=self._max_bytes, evict=True)
        unfinished = OrderedDict((id_, _Unfinished(*it)) for id_, *it in notes["unfinished"])
        finished = deque(index["finished"].tolist())
        # An older index would join the next fragment to the wrong step.
        newest = max([*finished, *(it.last_id for it in unfinished.values())], default=-1)
        if newest != rows.ids.stop - 1:
            raise ValueError("the state's index and steps were not saved together")
        observations, actions = (text and _spaces.read(text) for text in notes["spaces"])
        last_sampled, sampled = index["last_sampled"], operator.index(notes["sampled_timesteps"])
        self._rows, self._spaces = rows, (observations, actions)
        self._unfinished, self._finished_last_ids = unfinished, finished
        self._last_sampled, self.sampled_timesteps = last_sampled, sampled
        self._forget_evicted()


def _refuse(**options: object) -> None:
    if names := [name for name, is_given in options.items() if is_given]:
        raise ValueError(
            f"{', '.join(names)}: not supported, since this buffer samples single-agent "
            "transitions, with no sequences, infos or extra model outputs"
        )


def _by_agent_and_module(counts: Iterable[tuple[str, float]]) -> dict[str, dict[str, float]]:
    owners = {"agent": DEFAULT_AGENT_ID, "module": DEFAULT_MODULE_ID}
    return {f"{kind}_to_{name}": {id_: it} for name, it in counts for kind, id_ in owners.items()}
