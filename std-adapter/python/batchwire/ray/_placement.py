"""Which shard a stream is on."""

from collections.abc import Iterable

#: A writer remembers the shards of this many streams. Later ones are placed by a hash, which is
#: even for so many.
MAX_REMEMBERED = 1 << 16


def place(counts: list[int], streams: int) -> list[int]:
    """Shards for a new writer's first streams. `counts`, the streams of each shard, is updated.

    Each shard of a writer costs it a call in every `extend`. So its streams stay together, as far
    as that keeps every shard within an eighth of the mean.
    """
    together = max(1, (sum(counts) + streams) // (8 * len(counts)))
    shards: list[int] = []
    while left := streams - len(shards):
        emptiest, run = counts.index(min(counts)), min(left, together)
        counts[emptiest] += run
        shards += [emptiest] * run
    return shards


class Placement:
    """One writer's streams. Those that come after the first ones take the shards in turn."""

    def __init__(self, shards: int, first: dict[int, int]) -> None:
        self._shards = shards
        self._known = first
        self._last = next(reversed(first.values()))

    def shards_of(self, streams: Iterable[int]) -> list[int]:
        return [self._shard_of(stream) for stream in streams]

    def _shard_of(self, stream: int) -> int:
        if (shard := self._known.get(stream)) is not None:
            return shard
        if len(self._known) >= MAX_REMEMBERED:
            # Fibonacci hashing, which also spreads numbers that go up in steps.
            return (stream * 0x9E3779B97F4A7C15 % 2**64 * self._shards) >> 64
        self._known[stream] = self._last = (self._last + 1) % self._shards
        return self._last
