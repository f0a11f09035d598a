"""`ReplayBuffer`, the handle of a buffer whose shards are Ray actors."""

import math
import os
import secrets
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchwire._files import Path
from batchwire._names import Name, Names, listed
from batchwire._replay import Sequences, Transitions
from batchwire.ray import _arguments, _ids, _manifest
from batchwire.ray._actors import Actors
from batchwire.ray._batches import Batches
from batchwire.ray._client import Client
from batchwire.ray._messages import Query, Update
from batchwire.ray._reshard import Source
from batchwire.ray._settings import Settings, seconds, whole_number
from batchwire.ray._shard import Blueprint
from batchwire.ray._writer import Writer

Sample = TypeVar("Sample")


@dataclass(frozen=True, kw_only=True)
class Status:
    """What `ReplayBuffer.status` returns."""

    #: The rows that each shard holds, or None for one that is down.
    rows: tuple[int | None, ...]
    #: The memory that the shards that are up have taken.
    nbytes: int
    #: The rows that were ever added or loaded.
    rows_added: int
    #: Those that a shard was given after the checkpoint that it then came back from.
    rows_lost: int
    restarts: int


class ReplayBuffer:
    """One replay buffer over `shards` Ray actors, in `max_bytes` of memory in all.

    The handle pickles, so any task or actor can add and sample rows. Draws wait for `min_rows`
    rows. With `samples_per_insert`, writers or learners wait whenever they are more than
    `tolerance` rows ahead of that ratio. Those waits end in a TimeoutError after `timeout` seconds,
    and a wait for an actor after `shard_timeout`. `actor_options` are Ray's, for the shards.
    """

    def __init__(
        self,
        *,
        shards: int,
        max_bytes: int,
        max_rows: int | None = None,
        alpha: float = 0.6,
        seed: int | None = None,
        min_rows: int = 1,
        samples_per_insert: float | None = None,
        tolerance: int | None = None,
        timeout: float | None = 300.0,
        shard_timeout: float | None = 300.0,
        actor_options: Mapping[str, Any] | None = None,
    ) -> None:
        settings = Settings(
            shards, max_bytes, max_rows, alpha, min_rows, samples_per_insert, tolerance
        )
        self._start(settings, seed, None, timeout, shard_timeout, actor_options)

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        evict: bool = False,
        timeout: float | None = 300.0,
        shard_timeout: float | None = 300.0,
        actor_options: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> "ReplayBuffer":
        """Starts a buffer from the checkpoint in the directory `path`.

        `settings` replace the saved `shards`, `max_bytes`, `max_rows`, `min_rows`,
        `samples_per_insert` or `tolerance`. If the rows do not all fit, that is a ValueError,
        unless `evict` lets the oldest go.
        """
        if fixed := sorted(settings.keys() - (Settings.__annotations__.keys() - {"alpha"})):
            raise TypeError(f"load() cannot set {fixed[0]}")
        directory = _directory(path)
        source = Source(directory, _manifest.read(directory), evict)
        changed = replace(source.manifest.settings, **settings)
        self = cls.__new__(cls)
        self._start(changed, None, source, timeout, shard_timeout, actor_options)
        return self

    def _start(
        self,
        settings: Settings,
        seed: int | None,
        source: Source | None,
        timeout: float | None,
        shard_timeout: float | None,
        actor_options: Mapping[str, Any] | None,
    ) -> None:
        seed = None if seed is None else whole_number("seed", seed, 0)
        timeouts = seconds("timeout", timeout), seconds("shard_timeout", shard_timeout)
        name = secrets.token_hex(8)
        actors = Actors(Blueprint(name, settings, seed, source), actor_options or {})
        self.__setstate__((name, actors, settings, *timeouts))
        self._random = np.random.default_rng(seed)
        try:
            rows = sum(file.rows for file in source.manifest.files) if source else 0
            self._client.ask_coordinator("begin", rows)
            for shard, status in enumerate(self._insist_on_all("started")):
                self._client.note(shard, status)
        except BaseException:
            self.close()
            raise

    def __getstate__(self) -> tuple[str, Actors, Settings, float, float]:
        client = self._client
        return self._name, client.actors, client.settings, client.timeout, client.shard_timeout

    def __setstate__(self, state: tuple[str, Actors, Settings, float, float]) -> None:
        self._name, self._client = state[0], Client(*state[1:])
        self._random = np.random.default_rng()
        self._writer = Writer(self._client)
        #: The latest iterator that prefetches, whose calls can carry updates.
        self._batches: weakref.ref[Batches[Any]] | None = None

    @property
    def timeout(self) -> float | None:
        """The seconds that this copy of the handle waits for the rate limiter, or for rows."""
        return None if self._client.timeout == math.inf else self._client.timeout

    @timeout.setter
    def timeout(self, timeout: float | None) -> None:
        self._client.timeout = seconds("timeout", timeout)

    def extend(
        self,
        rows: object,
        *,
        streams: ArrayLike | None = None,
        ends: ArrayLike | None = None,
        priorities: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Adds rows, as arrays or as a packet, and returns their ids once they can be sampled.

        Each copy of the handle has streams of its own, which its threads share. After an exception,
        the same call again adds the rows exactly once, and any other call starts the streams anew.
        """
        return self._writer.extend(rows, streams, ends, priorities)

    def batches(
        self,
        rows: int,
        *,
        prioritized: bool = False,
        beta: float = 0.4,
        fields: Names | None = None,
        return_ids: bool = False,
        prefetch: int = 2,
        out: object = None,
        device: object = None,
    ) -> Batches[Any]:
        """Iterates over the results of `sample`, or if `prioritized`, of `sample_prioritized`."""

        def make(batch: Any, ids: Any, weights: Any) -> Any:
            return (batch, ids, weights) if prioritized else (batch, ids) if return_ids else batch

        query = Query("rows", prioritized, {"fields": listed(fields)})
        return self._iterate(query, make, ("rows", rows), beta, prefetch, out, device)

    def transitions(
        self,
        rows: int,
        *,
        n_step: int | range | tuple[int, int] = 1,
        gamma: float = 0.99,
        reward: Name = "reward",
        from_last: Names | None = None,
        prioritized: bool = False,
        beta: float = 0.4,
        fields: Names | None = None,
        prefetch: int = 2,
        out: object = None,
        device: object = None,
    ) -> Batches[Transitions]:
        """Iterates over batches of transitions, of which `prefetch` are sampled ahead of time."""
        options = {"n_step": n_step, "gamma": gamma, "reward": reward}
        names = {"from_last": listed(from_last), "fields": listed(fields)}
        query = Query("transitions", prioritized, {**options, **names})
        return self._iterate(query, Transitions, ("rows", rows), beta, prefetch, out, device)

    def sequences(
        self,
        sequences: int,
        length: int,
        *,
        across_episodes: bool = False,
        whole: bool = False,
        prioritized: bool = False,
        beta: float = 0.4,
        fields: Names | None = None,
        prefetch: int = 2,
        out: object = None,
        device: object = None,
    ) -> Batches[Sequences]:
        """Iterates over batches of sequences, of which `prefetch` are sampled ahead of time."""
        options = {"length": whole_number("length", length, 1), "fields": listed(fields)}
        options |= {"across_episodes": across_episodes, "whole": whole}
        query, count = Query("sequences", prioritized, options), ("sequences", sequences)
        return self._iterate(query, Sequences, count, beta, prefetch, out, device)

    def _iterate(
        self,
        query: Query,
        make: Callable[..., Sample],
        count: tuple[str, int],
        beta: float,
        prefetch: int,
        out: object,
        device: object,
    ) -> Batches[Sample]:
        batches = Batches(
            self._client,
            self._random,
            query,
            make,
            count=whole_number(*count, 1),
            beta=beta,
            prefetch=prefetch,
            out=out,
            device=device,
        )
        if prefetch:
            self._batches = weakref.ref(batches)
        return batches

    def sample(self, rows: int, **options: Any) -> Any:
        """Samples one batch of rows uniformly. The options are those of `batches`."""
        return next(self.batches(rows, prioritized=False, prefetch=0, **options))

    def sample_prioritized(self, rows: int, **options: Any) -> Any:
        """Samples one batch by priority, with their ids and importance weights."""
        return next(self.batches(rows, prioritized=True, prefetch=0, **options))

    def sample_transitions(self, rows: int, **options: Any) -> Transitions:
        """One batch of `transitions`."""
        return next(self.transitions(rows, prefetch=0, **options))

    def sample_sequences(self, sequences: int, length: int, **options: Any) -> Sequences:
        """One batch of `sequences`."""
        return next(self.sequences(sequences, length, prefetch=0, **options))

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Sets a priority for each id. It seldom waits, but this process's next samples see it.

        An id is ignored if its row was evicted, or if its shard is down or has restarted since.
        """
        client = self._client
        ids, priorities = _arguments.read_update(ids, priorities)
        is_record = _arguments.top_scaled(priorities, client.settings.alpha) > (top := client.top)
        shards = _ids.shard_of(ids, client.settings.shards)
        updates = {
            shard: Update(ids[own], priorities[own])
            for shard in client.up()
            if (own := shards == shard).any()
        }
        if is_record:
            calls = {at: client.actors.call_shard(at, "update", updates[at]) for at in updates}
            for shard, status in client.gather(calls).items():
                client.note(shard, status)
            client.spread_top(top)
            return
        batches = self._batches() if self._batches else None
        if not (batches and batches._carry(updates)):
            for shard, update in updates.items():
                client.send(shard, "update", update)

    def save(self, path: Path) -> None:
        """Replaces the checkpoint in the directory `path`, which every node must see, in one step.

        From then on, a shard that restarts comes back from it.
        """
        client, directory, save = self._client, _directory(path), secrets.token_hex(8)
        # While one shard is down, the others should not stop to write files that are of no use.
        self._insist_on_all("status")
        try:
            saved = self._insist_on_all("save", directory, save)
        except BaseException:
            # Otherwise a disk that this save has filled would stay too full for the next.
            for shard in range(client.settings.shards):
                client.actors.call_shard(shard, "discard", directory, save, retry=True)
            raise
        for shard, (_, status) in enumerate(saved):
            client.note(shard, status)
        files = [file for file, _ in saved]
        manifest = _manifest.Manifest(self._name, client.settings, client.top, files)
        known = client.ask_coordinator("commit", directory, manifest, client.known())
        client.ask_all("exchange", known)

    def status(self) -> Status:
        """The rows of each shard, and what has been lost."""
        client, shards = self._client, range(self._client.settings.shards)
        known = client.ask_coordinator("exchange", client.known())
        reports = client.ask_all("report", known)
        for report in reports.values():
            known |= report.known
        return Status(
            rows=tuple(reports[shard].rows if shard in reports else None for shard in shards),
            nbytes=sum(report.nbytes for report in reports.values()),
            rows_added=sum(known.added.values()),
            rows_lost=sum(known.lost.values()),
            restarts=known.restarts(),
        )

    def __len__(self) -> int:
        """The rows on the shards that are up."""
        return sum(status.rows for status in self._client.statuses().values())

    def close(self) -> None:
        """Ends the actors. Every copy of the handle then raises a RuntimeError, even in a wait."""
        self._client.actors.kill()

    def __enter__(self) -> "ReplayBuffer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _insist_on_all(self, method: str, *arguments: Any) -> list[Any]:
        client, shards = self._client, range(self._client.settings.shards)
        calls = [client.actors.call_shard(at, method, *arguments, retry=True) for at in shards]
        return [client.insist(shard, call) for shard, call in enumerate(calls)]


def _directory(path: Path) -> str:
    """Ray's own checkpoints take URLs, which would look like relative paths here."""
    if "://" in (name := os.fsdecode(path)):
        raise ValueError(f"{name} is a URL, and a checkpoint needs a directory that all nodes see")
    return os.path.abspath(name)
