"""The shards and the coordinator as Ray's actors. No other part of the buffer calls Ray."""

import concurrent.futures
import functools
import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from batchwire.ray import _slices
from batchwire.ray._bulletin import Bulletin
from batchwire.ray._coordinator import Coordinator, report_seconds
from batchwire.ray._messages import ShardStatus, Unreachable
from batchwire.ray._shard import Blueprint, Shard

#: Calls depend on these options' values.
_FIXED_OPTIONS = {
    "allow_out_of_order_execution",
    "get_if_exists",
    "lifetime",
    "max_concurrency",
    "max_pending_calls",
    "max_task_retries",
    "name",
}
#: The ways in which Ray says that an actor, or its answer, is gone.
_LOSSES = (
    exceptions.RayActorError,
    exceptions.ActorUnschedulableError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
)


class ReplayCoordinator(Coordinator):
    """Ray shows an actor by the name of its class."""


class ReplayShard(Shard):
    def __init__(self, blueprint: Blueprint, index: int, coordinator: Any) -> None:
        super().__init__(blueprint, index, ray.get(coordinator.recall.remote()))
        self._has_news = threading.Event()
        self._tell(coordinator)
        threading.Thread(target=self._keep_telling, args=[coordinator], daemon=True).start()

    def extend_from_slices(self, *slices: bytes) -> tuple[int, ShardStatus]:
        added = self.extend(*_slices.join(slices))
        self._has_news.set()
        return added

    def draw_in_slices(self, count: int, arguments: bytes) -> bytes | list[bytes]:
        slices = _slices.cut(self.draw(*_slices.join([arguments])), count)
        return slices if count > 1 else slices[0]

    def _tell(self, coordinator: Any) -> None:
        known = self.exchange(Bulletin())
        self.exchange(ray.get(coordinator.exchange.remote(known, self._index)))

    def _keep_telling(self, coordinator: Any) -> None:
        pause, wait = report_seconds(self._blueprint.settings.shards)
        while True:
            self._has_news.wait(wait)
            self._has_news.clear()
            try:
                self._tell(coordinator)
            except exceptions.RayActorError:
                # Ray retries these calls through a restart, so the buffer has been closed.
                return
            time.sleep(pause)


class Call:
    """A call that is under way."""

    def __init__(self, ref: Any) -> None:
        self._ref = ref
        self._future: concurrent.futures.Future[Any] | None = None

    def fetch(self) -> "Call":
        """Has Ray bring the result to this process as soon as there is one."""
        self._future = self._ref.future()
        return self

    def done(self) -> bool:
        """Only for a call that is fetched."""
        assert self._future
        return self._future.done()

    def result(self, seconds: float) -> Any:
        """Raises what the method raised, `Unreachable`, or `TimeoutError`."""
        timeout = None if seconds == math.inf else seconds
        try:
            if self._future:
                return self._future.result(timeout)
            return ray.get(self._ref, timeout=timeout)
        except exceptions.RayTaskError as error:
            raise error.cause from None
        except (exceptions.GetTimeoutError, concurrent.futures.TimeoutError):
            raise TimeoutError from None
        except _LOSSES as error:
            raise Unreachable from error


class _SlicedCall(Call):
    """Its slices come together, but for the last, which may be in the object store."""

    def __init__(self, refs: list[Any], note_size: Callable[[int], None]) -> None:
        super().__init__(refs[-1])
        self._others, self._note_size = refs[:-1], note_size
        self._result = None

    def result(self, seconds: float) -> Any:
        if self._result is None:
            last = super().result(seconds)
            slices = [*(Call(self._others).result(seconds) if self._others else []), last]
            self._note_size(sum(map(len, slices)))
            self._result = _slices.join(slices)
        return self._result


class Actors:
    """Ray restarts each of them without limit, and ends them with the process that made them."""

    def __init__(self, blueprint: Blueprint, options: Mapping[str, Any]) -> None:
        if fixed := sorted(_FIXED_OPTIONS & set(options)):
            raise ValueError(f"actor_options: the buffer sets {fixed[0]} itself")
        # On the creator's node, since the loss of that ends the buffer in any case.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.coordinator = (
            ray.remote(ReplayCoordinator)
            .options(
                num_cpus=0,
                scheduling_strategy=here,
                max_restarts=-1,
                max_task_retries=-1,
                # Each writer and learner that the limiter holds back is one call.
                max_concurrency=1 << 16,
            )
            .remote(blueprint.settings)
        )
        defaults = {
            "num_cpus": 0,
            "memory": blueprint.settings.shard_bytes,
            "scheduling_strategy": "SPREAD",
            "max_restarts": -1,
            # With no retries, a call to a shard that is down fails at once instead of waiting.
            "max_task_retries": 0,
        }
        shard = ray.remote(ReplayShard).options(**{**defaults, **options})
        indices = range(blueprint.settings.shards)
        self.shards = [shard.remote(blueprint, index, self.coordinator) for index in indices]
        #: The bytes of each shard's last draw, from which those of its next are guessed.
        self._draw_bytes = [0] * len(indices)

    def call_coordinator(self, method: str, *arguments: Any) -> Call:
        """Ray repeats the call until there is an answer, or the actor is dead for good."""
        return Call(getattr(self.coordinator, method).remote(*arguments))

    def call_shard(self, shard: int, method: str, *arguments: Any, retry: bool = False) -> Call:
        """With `retry`, Ray repeats the call as it does the coordinator's."""
        if method == "draw":
            return self._draw(shard, arguments)
        if method == "extend":
            method, arguments = "extend_from_slices", tuple(_slices.cut(arguments))
        remote = getattr(self.shards[shard], method)
        return Call((remote.options(max_task_retries=-1) if retry else remote).remote(*arguments))

    def _draw(self, shard: int, arguments: tuple[Any, ...]) -> Call:
        count = _slices.count_for(self._draw_bytes[shard] * 4 // 3)
        draw = self.shards[shard].draw_in_slices.options(num_returns=count)
        refs = draw.remote(count, *_slices.cut(arguments, 1))
        note_size = functools.partial(self._draw_bytes.__setitem__, shard)
        return _SlicedCall(refs if count > 1 else [refs], note_size)

    def kill(self) -> None:
        for actor in [*self.shards, self.coordinator]:
            ray.kill(actor)
