"""A handle's calls to the actors, and what it has learned from their answers."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from batchwire.ray._bulletin import Bulletin
from batchwire.ray._limiter import Side
from batchwire.ray._messages import Query, ShardStatus, Unreachable
from batchwire.ray._settings import Settings

if TYPE_CHECKING:
    from batchwire.ray._actors import Actors, Call

#: A wait for the limiter is renewed after this many seconds, so that of a dead process soon ends.
_LIMITER_WAIT = 5.0
#: How many calls to each shard may be under way with nothing waiting for them.
MAX_UNANSWERED = 8
_GONE = "the replay buffer was closed, or the process that made it has ended"

logger = logging.getLogger("batchwire.ray")


class Client:
    """The threads of one handle share it. Whatever they race to store here is only a hint."""

    def __init__(
        self, actors: "Actors", settings: Settings, timeout: float, shard_timeout: float
    ) -> None:
        self.actors, self.settings = actors, settings
        self.timeout, self.shard_timeout = timeout, shard_timeout
        #: The highest scaled priority that it has heard of.
        self.top = 1.0
        self._latest: dict[int, ShardStatus] = {}
        #: The rows that it knows were added in the lives that have ended.
        self._ended = Bulletin()
        #: For each shard that is down, a call that Ray repeats until the shard is back.
        #: None once Ray has given up.
        self._probes: dict[int, Call | None] = {}
        self._unanswered: list[deque[Call]] = [deque() for _ in range(settings.shards)]

    def ask_coordinator(self, method: str, *arguments: Any, waits: float = 0) -> Any:
        """`waits` is how long the method itself may wait."""
        try:
            call = self.actors.call_coordinator(method, *arguments)
            return call.result(waits + self.shard_timeout)
        except Unreachable as error:
            raise RuntimeError(_GONE) from error.__cause__
        except TimeoutError:
            raise self._late("the coordinator") from None

    def admit(self, side: Side, rows: int, deadline: float) -> None:
        """Waits for the rate limiter, if there is one."""
        while self.settings.samples_per_insert:
            left = max(0.0, deadline - time.monotonic())
            wait = min(left, _LIMITER_WAIT)
            if self.ask_coordinator("admit", side, rows, wait, waits=wait):
                return
            if wait == left:
                ahead, behind = ("writers", "learners")[:: 1 if side == "insert" else -1]
                raise TimeoutError(
                    f"the rate limiter held this call back for the timeout of {self.timeout:g} s: "
                    f"the {ahead} are ahead of the {behind}, or these have stopped"
                )

    def insist(self, shard: int, call: "Call") -> Any:
        """The result of a call that Ray retries. A shard that returns none is noted as down."""
        try:
            result = call.result(self.shard_timeout)
        except Unreachable as error:
            self._leave_out(shard)
            raise RuntimeError(f"shard {shard} is dead for good, or {_GONE}") from error.__cause__
        except TimeoutError:
            self._leave_out(shard)
            raise self._late(f"shard {shard}") from None
        self._probes.pop(shard, None)
        return result

    def gather(self, calls: Mapping[int, "Call"]) -> dict[int, Any]:
        """The results of calls that are not retried. A shard that fails is noted as down."""
        results = {}
        for shard, call in calls.items():
            try:
                results[shard] = call.result(self.shard_timeout)
            except Unreachable:
                self._leave_out(shard)
            except TimeoutError:
                self._leave_out(shard)
                raise self._late(f"shard {shard}") from None
        return results

    def _leave_out(self, shard: int) -> None:
        if shard not in self._probes:
            logger.warning("shard %d is down, and is left out until it is back", shard)
            self._probes[shard] = self.actors.call_shard(shard, "status", retry=True).fetch()
            # It may not have told the coordinator of its last rows, and this process may end first.
            self.actors.call_coordinator("exchange", self.known())

    def ask_all(self, method: str, *arguments: Any) -> dict[int, Any]:
        """The answers of the shards that are up."""
        answers = self.gather(
            {at: self.actors.call_shard(at, method, *arguments) for at in self.up()}
        )
        if not answers:
            # This raises if the buffer is gone, unlike after a restart of every shard.
            self.ask_coordinator("exchange", Bulletin())
        return answers

    def statuses(self, query: Query | None = None) -> dict[int, ShardStatus]:
        statuses = self.ask_all("status", query)
        for shard, status in statuses.items():
            self.note(shard, status)
        return statuses

    def send(self, shard: int, method: str, *arguments: Any) -> None:
        """Makes a call without waiting for it, unless too many are under way."""
        unanswered = self._unanswered[shard]
        with contextlib.suppress(IndexError):
            if len(unanswered) >= MAX_UNANSWERED:
                self.gather({shard: unanswered[0]})
                unanswered.popleft()
        unanswered.append(self.actors.call_shard(shard, method, *arguments))

    def up(self) -> list[int]:
        for shard, probe in list(self._probes.items()):
            if probe and probe.done():
                try:
                    self.note(shard, probe.result(0))
                except Unreachable:
                    self._probes[shard] = None
                else:
                    self._probes.pop(shard, None)
                    self._unanswered[shard].clear()
        return [shard for shard in range(self.settings.shards) if shard not in self._probes]

    def note(self, shard: int, status: ShardStatus) -> None:
        self.top = max(self.top, status.top)
        last = self._latest.get(shard, status)
        self._latest[shard] = (
            status if last.life != status.life or status.added > last.added else last
        )
        if last.life != status.life:
            # The shard may have died before it told the coordinator of its last rows.
            self._ended |= Bulletin(added={(shard, last.life): last.added})
            self.actors.call_coordinator("exchange", self._ended)

    def known(self) -> Bulletin:
        latest = dict(self._latest).items()
        added = {(shard, status.life): status.added for shard, status in latest}
        return self._ended | Bulletin(top=self.top, added=added)

    def spread_top(self, before: float) -> None:
        """If the highest priority has risen, every shard knows so when this returns."""
        if self.top > before:
            self.ask_all("exchange", Bulletin(top=self.top))

    def _late(self, who: str) -> TimeoutError:
        return TimeoutError(
            f"{who} did not answer within the shard_timeout of {self.shard_timeout:g} s: "
            "it is busy, or no node has the memory and other resources to start it"
        )
