"""The one actor that decides for all shards. No row passes through it."""

import asyncio
import contextlib

from batchwire.ray import _manifest
from batchwire.ray._bulletin import Bulletin
from batchwire.ray._limiter import Limiter, Side
from batchwire.ray._placement import place
from batchwire.ray._settings import Settings


def report_seconds(shards: int) -> tuple[float, float]:
    """A shard's pause after it reports, and how much longer it waits if no rows have come.

    The coordinator gets at most ten reports a second, however many shards there are.
    """
    return shards / 10, 1.0


class Coordinator:
    """It starts as if after a crash, and waits for the shards to tell it what it knew."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bulletin = Bulletin()
        self._streams = [0] * settings.shards
        self._limiter = Limiter(settings, settings.min_rows)
        self._unheard = set(range(settings.shards))
        self._heard_all, self._saving = asyncio.Event(), asyncio.Lock()

    async def begin(self, rows: int) -> None:
        """The creator calls this to say that the buffer is new, and has `rows` rows."""
        self._limiter = Limiter(self._settings, rows)
        self._unheard.clear()
        self._heard_all.set()

    async def exchange(self, news: Bulletin, shard: int | None = None) -> Bulletin:
        self._bulletin |= news
        self._unheard -= {shard}
        if not self._unheard:
            self._heard_all.set()
        return self._bulletin

    async def recall(self) -> Bulletin:
        """All that is known. After a restart, that waits for the shards that are alive."""
        if self._unheard:
            with contextlib.suppress(asyncio.TimeoutError):
                longest = sum(report_seconds(self._settings.shards))
                await asyncio.wait_for(self._heard_all.wait(), 3 * longest)
            self._unheard.clear()
        return self._bulletin

    async def join(self, template: bytes, streams: int) -> tuple[bytes, list[int]]:
        """For a new writer: the schema, which the first to ask fixes, and its streams' shards."""
        await self.recall()
        self._bulletin |= Bulletin(template)
        return self._bulletin.template or template, place(self._streams, streams)

    async def admit(self, side: Side, rows: int, seconds: float) -> bool:
        return await self._limiter.admit(side, rows, seconds)

    async def refund(self, rows: int) -> None:
        self._limiter.refund(rows)

    async def need(self, rows: int) -> None:
        self._limiter.need(rows)

    async def commit(
        self, directory: str, manifest: _manifest.Manifest, news: Bulletin
    ) -> Bulletin:
        """Ends a save. Commits are serialised, so none removes the files of a later one."""
        await self.recall()
        async with self._saving:
            await asyncio.to_thread(_manifest.commit, directory, manifest)
            saves = self._bulletin.checkpoint[0] + 1
            self._bulletin |= news | Bulletin(checkpoint=(saves, directory))
        return self._bulletin
