"""The little that all of a buffer's processes must know.

Every shard and the coordinator hold a copy, so it outlives any of them. Each part only grows, so
copies can be merged in any order and any number of times.
"""

from dataclasses import dataclass, field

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

    def __or__(self, other: "Bulletin") -> "Bulletin":
        grown = {key: rows for key, rows in other.added.items() if rows > self.added.get(key, -1)}
        return Bulletin(
            self.template or other.template,
            max(self.top, other.top),
            max(self.checkpoint, other.checkpoint),
            self.added | grown,
        )

    def rows_added(self, shard: int, without: int | None = None) -> int:
        """In all of a shard's lives but `without`."""
        lives = self.added.items()
        return sum(rows for (own, life), rows in lives if own == shard and life != without)

    def restarts(self, shard: int) -> int:
        return max(0, sum(own == shard and life != LOADED for own, life in self.added) - 1)
