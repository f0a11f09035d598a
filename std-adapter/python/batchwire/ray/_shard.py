"""One shard: a local buffer that takes packets and returns packets."""

import contextlib
import logging
import math
import threading
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchwire._native import (
    ReplayBuffer,
    pack,
    priority_totals,
    raise_top_priority,
    tags_of,
    unpack,
    whole_priority_total,
)
from batchwire.ray import _ids, _manifest
from batchwire.ray._arguments import raw_bytes, template_of
from batchwire.ray._bulletin import LOADED, Bulletin
from batchwire.ray._manifest import ShardFile
from batchwire.ray._messages import LIMITS, Part, Query, Report, Run, ShardStatus, Update
from batchwire.ray._reshard import Source, load_file, load_shard
from batchwire.ray._settings import Settings

#: A shard knows a repeated call from any of this many writers, the last that it has heard from.
MAX_RECEIPTS = 1 << 14
#: Samples are decoded and packed about this many raw bytes at a time, while they are in the cache.
_PIECE_BYTES = 4 << 20

logger = logging.getLogger("batchwire.ray")


@dataclass(frozen=True)
class Blueprint:
    """What every life of every shard starts from."""

    #: A random name, by which a shard knows its own buffer's checkpoints.
    buffer: str
    settings: Settings
    seed: int | None
    source: Source | None


class Shard:
    """One thread makes all calls but `exchange`."""

    def __init__(self, blueprint: Blueprint, index: int, known: Bulletin) -> None:
        """`known` is what the other processes know."""
        has_lived = any(shard == index for shard, _ in known.added)
        self._blueprint, self._index = blueprint, index
        self._base = _ids.new_base(index, blueprint.settings.shards)
        self._bulletin, self._lock = known, threading.Lock()
        #: For each writer, its last serial and the local id of that call's first row.
        self._receipts: OrderedDict[int, tuple[int, int]] = OrderedDict()
        self._added = self._restored = 0
        self._failure: Exception | None = None
        try:
            self._buffer = self._restore()
        except (OSError, ValueError) as error:
            logger.warning("shard %d cannot load its checkpoint, and is empty: %s", index, error)
            self._buffer, self._failure = self._empty(), error
        if has_lived or blueprint.source:
            self._buffer.branch(self._base)
        #: The raw bytes of a row, once there is a schema.
        self._row_bytes: int | None = None
        if len(self._buffer):
            self._note_schema()
        self.exchange(Bulletin(top=priority_totals(self._buffer)[2]))

    def _empty(self) -> ReplayBuffer:
        settings, seed = self._blueprint.settings, self._blueprint.seed
        rows = settings.shard_rows(self._index)
        buffer = ReplayBuffer(settings.shard_bytes, max_rows=rows, seed=seed, alpha=settings.alpha)
        buffer.branch(self._index)
        return buffer

    def _restore(self) -> ReplayBuffer:
        saves, directory = self._bulletin.checkpoint
        if not saves:
            if not (source := self._blueprint.source):
                return self._empty()
            directory = source.directory
        try:
            return self._load_own(directory) if saves else self._load_source()
        except FileNotFoundError:
            # A save may have replaced the manifest, and its files, since it was read.
            if _manifest.read(directory).buffer != self._blueprint.buffer:
                raise
            return self._load_own(directory)

    def _load_source(self) -> ReplayBuffer:
        source = self._blueprint.source
        assert source
        buffer = load_shard(source, self._blueprint.settings, self._index)
        self._restored = len(buffer)
        self.exchange(Bulletin(top=source.manifest.top, added={(self._index, LOADED): len(buffer)}))
        return buffer

    def _load_own(self, directory: str) -> ReplayBuffer:
        manifest = _manifest.read(directory)
        if manifest.buffer != self._blueprint.buffer:
            raise ValueError(f"another buffer has saved to {directory}")
        file = manifest.files[self._index]
        buffer = load_file(directory, file)
        self._restored = file.kept
        self._receipts.update((writer, (serial, first)) for writer, serial, first in file.receipts)
        return buffer

    def started(self) -> ShardStatus:
        """For the creator, to whom a checkpoint that could not be loaded is an error."""
        if self._failure:
            raise self._failure
        return self.status()

    def exchange(self, news: Bulletin) -> Bulletin:
        """Takes in `news`, and returns all that it knows."""
        with self._lock:
            life = self._index, self._base
            known = self._bulletin | news | Bulletin(added={life: self._added})
            earlier = known.rows_added(self._index) - known.added[life]
            self._bulletin = known | Bulletin(lost={self._index: max(0, earlier - self._restored)})
            return self._bulletin

    def status(self, query: Query | None = None) -> ShardStatus:
        odds, least, top = priority_totals(self._buffer)
        rows = len(self._buffer)
        if query and query.options.get("whole"):
            length, across = query.options["length"], query.options["across_episodes"]
            odds = whole_priority_total(self._buffer, length, across, query.prioritized)
        elif not (query and query.prioritized):
            odds = rows
        return ShardStatus(self._base, self._added, rows, odds, least, max(top, self._bulletin.top))

    def report(self, news: Bulletin) -> Report:
        return Report(self.exchange(news), len(self._buffer), self._buffer.nbytes)

    def extend(self, part: Part) -> tuple[int, ShardStatus]:
        """Returns the global id of the first row."""
        _, writer, offset = part.route
        serial, first = self._receipts.get(writer, (0, 0))
        if part.serial > serial:
            if self._row_bytes is None:
                self._adopt(part.template)
            streams, ends, priorities = unpack(part.tags, limits=LIMITS)
            raise_top_priority(self._buffer, self._bulletin.top)
            # Each life has streams of its own, so that none goes on across rows that were lost.
            streams += np.uint64((offset + self._base) % 2**64)
            ids = self._buffer.extend(
                part.rows, limits=LIMITS, streams=streams, ends=ends, priorities=priorities
            )
            first = ids.start
            self._added += len(ids)
            self._receipts[writer] = part.serial, first
            self._receipts.move_to_end(writer)
            if len(self._receipts) > MAX_RECEIPTS:
                self._receipts.popitem(last=False)
        return self._base + first, self.status()

    def _adopt(self, template: bytes) -> None:
        """Fixes the schema. `like=` would too, but would also have arrays cast."""
        self._buffer.extend(template, limits=LIMITS)
        self._note_schema()
        self._buffer.clear()

    def _note_schema(self) -> None:
        row = self._buffer.get(self._buffer.ids[-1:])
        self._row_bytes = raw_bytes(row)
        self.exchange(Bulletin(template_of(row)))

    def update(self, update: Update) -> ShardStatus:
        self._apply(update)
        return self.status()

    def _apply(self, update: Update) -> None:
        ids = _ids.to_local(update.ids, self._base, self._buffer.ids)
        self._buffer.update_priorities(ids, update.priorities)

    def draw(
        self, query: Query, counts: list[int], update: Update | None = None
    ) -> tuple[ShardStatus, list[Run]]:
        """Applies `update`, and returns a run for each count, or none if nothing can be drawn."""
        if update:
            self._apply(update)
        status = self.status(query)
        return status, [self._run(query, count) for count in counts if status.odds]

    def _run(self, query: Query, count: int) -> Run:
        sample_bytes = (self._row_bytes or 1) * query.options.get("length", 1)
        pieces = min(count, math.ceil(count * sample_bytes / _PIECE_BYTES))
        drawn = [self._piece(query, (count + at) // pieces) for at in range(pieces)]
        return Run([batch for batch, _ in drawn], [beside for _, beside in drawn])

    def _piece(self, query: Query, count: int) -> tuple[bytes, bytes]:
        buffer, (kind, prioritized, options) = self._buffer, query
        beside: dict[str, Any] = {}
        if kind == "transitions":
            found = buffer.sample_transitions(count, prioritized=prioritized, **options)
            batch, ids = found.batch, found.ids
            beside["last_ids"] = _ids.to_global(found.last_ids, self._base)
            beside |= {"steps": found.steps, "discount": found.discount}
        elif kind == "sequences":
            sequences = buffer.sample_sequences(count, prioritized=prioritized, **options)
            batch, ids = sequences.batch, sequences.ids
            beside |= {"mask": sequences.mask, "starts": sequences.starts}
        elif prioritized:
            batch, ids, _ = buffer.sample_prioritized(count, **options)
        else:
            batch, ids = buffer.sample(count, return_ids=True, **options)
        beside["ids"] = _ids.to_global(ids, self._base)
        if prioritized:
            beside["scaled"] = tags_of(buffer, ids[:, 0] if kind == "sequences" else ids)[3]
        return pack(batch, limits=LIMITS), pack(beside, limits=LIMITS)

    def save(self, directory: str, save: str) -> tuple[ShardFile, ShardStatus]:
        path = Path(directory, _manifest.file_name(self._index, save))
        path.parent.mkdir(parents=True, exist_ok=True)
        with _manifest.durable(path) as out:
            self._buffer.save(out, compact=True)
        receipts = [[writer, *receipt] for writer, receipt in self._receipts.items()]
        rows, kept = len(self._buffer), self._restored + self._added
        return ShardFile(path.name, path.stat().st_size, rows, kept, receipts), self.status()

    def discard(self, directory: str, save: str) -> None:
        """Removes its file of a save that will never be committed."""
        with contextlib.suppress(OSError):
            Path(directory, _manifest.file_name(self._index, save)).unlink()
