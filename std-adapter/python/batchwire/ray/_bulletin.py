"""The little that all of a buffer's processes must know.

Every shard and the coordinator hold a copy, so it outlives any of them. Each part only grows, so
copies can be merged in any order and any number of times.
"""

from dataclasses import dataclass, field
from typing import TypeVar

Key = TypeVar("Key")

#: Stands for a life in `Bulletin.added`, for the rows that `load` gave a shard.
LOADED = 0


@dataclass(frozen=True)
class Bulletin:
    #: A packet of one row, which has the schema.
    template: bytes | None = None
    #: The highest scaled priority that any row has had.
    top: float = 1.0
    #: The number of saves, and the directory of the last.
    checkpoint: tuple[int, str] = (0, "")
    #: The rows that were added in each life of each shard, by (shard, life).
    added: dict[tuple[int, int], int] = field(default_factory=dict)
    #: For each shard, the rows of its earlier lives that it did not come back with.
    lost: dict[int, int] = field(default_factory=dict)

    def __or__(self, other: "Bulletin") -> "Bulletin":
        return Bulletin(
            self.template or other.template,
            max(self.top, other.top),
            max(self.checkpoint, other.checkpoint),
            _larger(self.added, other.added),
            _larger(self.lost, other.lost),
        )

    def rows_added(self, shard: int) -> int:
        return sum(rows for (own, _), rows in self.added.items() if own == shard)

    def restarts(self) -> int:
        lives = [shard for shard, life in self.added if life != LOADED]
        return len(lives) - len(set(lives))


def _larger(ours: dict[Key, int], theirs: dict[Key, int]) -> dict[Key, int]:
    return ours | {key: rows for key, rows in theirs.items() if rows > ours.get(key, -1)}
