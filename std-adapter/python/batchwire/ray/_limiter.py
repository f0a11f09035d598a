"""The rate limiter, which holds back whichever of the writers and the learners are ahead."""

import asyncio
from collections import OrderedDict
from typing import Literal

from batchwire.ray._settings import Settings

Side = Literal["insert", "sample"]


class Limiter:
    """Lets a call of any size go unless its side is already too far ahead.

    The size of the call does not count, and both sides cannot be ahead, so one can always go.
    """

    def __init__(self, settings: Settings, rows: int) -> None:
        """It starts level if the buffer's `rows` are at least `min_rows`."""
        self._ratio = settings.samples_per_insert or 0.0
        tolerance = settings.min_rows // 10 if settings.tolerance is None else settings.tolerance
        self._tolerance = tolerance * self._ratio
        #: The samples that the learners are behind by.
        self._owed = min(0, rows - settings.min_rows) * self._ratio
        #: The rows that writers may add even though they are ahead.
        self._needed = 0
        self._waiting: dict[Side, OrderedDict[asyncio.Future[None], int]] = {
            "insert": OrderedDict(),
            "sample": OrderedDict(),
        }

    async def admit(self, side: Side, rows: int, seconds: float) -> bool:
        """Waits until `rows` may go and counts them, unless that takes over `seconds`."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting[side][turn] = rows
        self._advance()
        try:
            if not turn.done():
                await asyncio.wait([turn], timeout=seconds)
        finally:
            self._waiting[side].pop(turn, None)
        return turn.done()

    def refund(self, rows: int) -> None:
        """Takes back rows that were admitted and then refused."""
        self._owed -= rows * self._ratio
        self._advance()

    def need(self, rows: int) -> None:
        """For learners that cannot catch up until `rows` more have come, as after a loss."""
        if self._waiting["insert"]:
            self._needed = rows
            self._advance()

    def _advance(self) -> None:
        while True:
            if self._waiting["insert"] and (self._owed <= self._tolerance or self._needed):
                self._admit_first("insert")
            elif self._waiting["sample"] and self._owed >= -self._tolerance:
                self._admit_first("sample")
            else:
                return

    def _admit_first(self, side: Side) -> None:
        turn, rows = self._waiting[side].popitem(last=False)
        if side == "insert":
            self._owed += rows * self._ratio
            self._needed = max(0, self._needed - rows)
        else:
            self._owed -= rows
        turn.set_result(None)
