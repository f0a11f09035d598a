"""Reads the files that RLlib records for offline training."""

import contextlib
import functools
import itertools
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from batchwire import _files
from batchwire._native import DamageError, Limits
from batchwire._writer import Writer
from batchwire.rllib import _columns, _nests

if TYPE_CHECKING:
    from typing_extensions import TypedDict, Unpack

    class _Options(TypedDict, total=False):
        columns: Collection[str] | None
        policy: str | None
        observation_space: object
        action_space: object
        limits: Limits | None


_SUFFIXES = (".json", ".jsonl", ".parquet")
_PARQUET_MAGIC = b"PAR1"
# How many records are read at once, where each is a step.
_STEPS = 256
_OBSERVATIONS, _ACTIONS = ("obs", "new_obs"), ("actions", "prev_actions")


def read_offline(
    source: _files.Path | Iterable[_files.Path],
    *,
    columns: Collection[str] | None = None,
    policy: str | None = None,
    observation_space: object = None,
    action_space: object = None,
    limits: Limits | None = None,
) -> Iterator[dict[str, Any]]:
    """Batches from RLlib's JSON and Parquet files, or folders of them, with no unpickling.

    A batch has RLlib's columns, but for `infos`, or else those in `columns`. An `eps_id` of text
    becomes a number, from 0 in the order of appearance. `policy` picks one of several in the old
    stack's multi-agent files. The spaces restore the dtypes and tuples that a file did not keep.
    """
    spaces = dict.fromkeys(_OBSERVATIONS, observation_space) | dict.fromkeys(_ACTIONS, action_space)
    names = [columns] if isinstance(columns, str) else columns
    return _Recording(names, policy, spaces, limits).batches(_paths(source))


def convert_offline(
    source: _files.Path | Iterable[_files.Path],
    file: _files.Path | _files.Writable,
    **options: "Unpack[_Options]",
) -> None:
    """Writes what `read_offline` reads as one stream. A path is replaced only if all of it is."""
    with Writer(file, whole=True, limits=options.get("limits")) as writer:
        for batch in read_offline(source, **options):
            writer.write(batch)


def _paths(source: _files.Path | Iterable[_files.Path]) -> list[Path]:
    paths = []
    for path in map(Path, [source] if isinstance(source, str | os.PathLike) else source):
        if not path.is_dir():
            paths.append(path)
            continue
        # Names that start so are other programs' notes, such as the "._" files of macOS.
        found = [it for it in path.rglob("[!._]*") if it.suffix in _SUFFIXES and it.is_file()]
        if not found:
            raise FileNotFoundError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")
        paths += sorted(found, key=_as_numbered)
    return paths


def _as_numbered(path: Path) -> list[int | str]:
    """RLlib numbers its files with no leading zeros."""
    parts = re.split("([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error that the data caused."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = next(it for it in (DamageError, TypeError, ValueError) if isinstance(error, it))
        raise kind(f"{place}: {error}") from None
    except (LookupError, AttributeError, RecursionError) as error:
        raise DamageError(f"{place}: it is not as RLlib writes it ({error!r})") from error


# For each column, a call that reads it. Those that are not wanted may hold anything.
_Table = dict[str, Callable[[], Any]]


def _ready(columns: dict[str, Any]) -> _Table:
    return {name: functools.partial(columns.__getitem__, name) for name in columns}


@dataclass
class _Recording:
    columns: Collection[str] | None
    policy: str | None
    spaces: dict[str, object]
    limits: Limits | None
    episode_numbers: dict[str, int] = field(default_factory=dict)
    policies: set[str] = field(default_factory=set)
    # Whether each column of JSON has been a tuple, since that is inferred from its shape.
    is_tuple: dict[str, bool] = field(default_factory=dict)

    def batches(self, paths: list[Path]) -> Iterator[dict[str, Any]]:
        for path in paths:
            with path.open("rb") as file:
                is_parquet = file.read(4) == _PARQUET_MAGIC
            with _at(str(path)):
                yield from self._parquet(path) if is_parquet else self._json(path)
        if self.policy is not None and self.policy not in self.policies:
            raise ValueError(f"no batch is of the policy {self.policy!r}: {sorted(self.policies)}")

    def _json(self, path: Path) -> Iterator[dict[str, Any]]:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            records = itertools.starmap(_record, lines)
            for number, record in records:
                if "type" in record:
                    with _at(f"line {number}"):
                        yield from self._sample_batch(record)
                    continue
                steps = [record, *(it for _, it in itertools.islice(records, _STEPS - 1))]
                with _at(f"from line {number}"):
                    if any(step.keys() != record.keys() for step in steps):
                        raise ValueError("the steps differ in their columns")
                    yield self._batch(_ready({key: [it[key] for it in steps] for key in record}))

    def _parquet(self, path: Path) -> Iterator[dict[str, Any]]:
        from batchwire.rllib import _parquet

        row = 0
        for count, table in _parquet.tables(path, _STEPS, self.limits):
            if "type" in table or list(table) == ["item"]:
                # Each row is a whole batch or a whole episode.
                wanted = {key: read() for key, read in table.items() if self._may_want(key)}
                for place in range(count):
                    with _at(f"row {row + place}"):
                        yield from self._whole(_nests.cut(wanted, place))
            else:
                with _at(f"from row {row}"):
                    yield self._batch(table)
            row += count

    def _may_want(self, name: str) -> bool:
        return name != "infos" or name in (self.columns or ())

    def _whole(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if "type" in record:
            yield from self._sample_batch(record)
        elif steps := _episode_steps(record["item"]):
            yield self._batch(_ready(steps))

    def _sample_batch(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        kind = record.pop("type")
        if kind not in ("SampleBatch", "MultiAgentBatch"):
            raise ValueError(f"its type is {kind!r}, which is no batch of RLlib's")
        batches = {"default_policy": record} if kind == "SampleBatch" else record["policy_batches"]
        self.policies.update(name for name, batch in batches.items() if batch)
        if self.policy is None and len(self.policies) > 1:
            raise ValueError(
                f"there are several policies: pass policy= one of {sorted(self.policies)}"
            )
        for name, batch in batches.items():
            if batch and self.policy in (None, name):
                counted = batch.get("rewards", batch.get("t"))
                rows = None if counted is None else len(self._arrays("rewards", counted, None))
                if rows != 0:
                    yield self._batch(_ready(batch), rows)

    def _batch(self, table: _Table, rows: int | None = None) -> dict[str, Any]:
        if self.columns is None and "obs" not in table:
            raise ValueError(f"there is no column 'obs' among {list(table)}: name some in columns=")
        batch = {}
        for name in filter(self._may_want, table) if self.columns is None else self.columns:
            if name not in table:
                raise ValueError(f"there is no column {name!r} among {list(table)}")
            with _at(f"the column {name!r}"):
                column = table[name]()
                # A single agent's steps have an `agent_id` and a `module_id` of None.
                is_absent = isinstance(column, list) and all(it is None for it in column)
                if self.columns is not None or not is_absent:
                    batch[name] = self._arrays(name, column, rows)
        return batch

    def _arrays(self, name: str, column: Any, rows: int | None) -> Any:
        if isinstance(column, list) and not column:
            return np.empty(0)
        if name == "eps_id" and isinstance(column, list) and isinstance(column[0], str):
            numbers = self.episode_numbers
            return np.array([numbers.setdefault(it, len(numbers)) for it in column], np.int64)
        rows = rows if name in self.spaces else None
        found = _columns.arrays(column, self.spaces.get(name), self.limits, rows)
        if self.is_tuple.setdefault(name, isinstance(found, tuple)) != isinstance(found, tuple):
            raise ValueError(
                "it reads as a tuple in some batches and as an array in others: "
                "pass observation_space= and action_space="
            )
        # An environment may return an int for some rewards and a float for others.
        is_whole = name == "rewards" and found.dtype.kind != "f"
        return found.astype(np.float64) if is_whole else found


def _record(number: int, line: str) -> tuple[int, dict[str, Any]]:
    try:
        record = json.loads(line)
    except ValueError as error:
        raise DamageError(f"line {number} is cut short or is not JSON: {error}") from None
    if not isinstance(record, dict):
        raise DamageError(f"line {number} is not a JSON object")
    return number, record


def _episode_steps(packed: bytes) -> dict[str, Any] | None:
    """The columns of an episode's state, which RLlib packs with msgpack and msgpack-numpy."""
    import msgpack

    state = msgpack.unpackb(packed, object_hook=_numpy, use_list=False, strict_map_key=False)
    if not (count := state["t"] - state["t_started"]):
        return None
    terminated, truncated = np.zeros((2, count), bool)
    terminated[-1], truncated[-1] = state["is_terminated"], state["is_truncated"]
    extras = state["extra_model_outputs"] or {}
    return {
        "eps_id": [state["id_"]] * count,
        "t": np.arange(state["t_started"], state["t"]),
        "obs": _steps(state["observations"], 0, count),
        "actions": _steps(state["actions"], 0, count),
        "rewards": _steps(state["rewards"], 0, count),
        "new_obs": _steps(state["observations"], 1, count),
        "terminateds": terminated,
        "truncateds": truncated,
        "infos": _steps(state["infos"], 0, count),
        **{name: _steps(buffer, 0, count) for name, buffer in extras.items()},
    }


def _steps(buffer: dict[str, Any], first: int, count: int) -> Any:
    """Some steps of a lookback buffer's state, counted from the end of its lookback."""

    def cut(column: Any) -> Any:
        steps = column[start : start + count]
        if len(steps) != count:
            raise DamageError(f"the episode has {count} steps, but a column has {len(steps)}")
        return steps

    start = buffer["lookback"] + first
    if not buffer["finalized"]:
        return cut(list(buffer["data"]))
    return _nests.map_leaves(cut, _unlisted(buffer["data"], buffer["space"]))


def _unlisted(data: Any, space: dict[str, Any] | None) -> Any:
    """Ray 2.47 stores each array of a Dict or a Tuple as lists, in a batch of one."""
    if space is None or isinstance(data, np.ndarray):
        return data
    if space["space"] == "dict":
        return {key: _unlisted(it, space["spaces"][key]) for key, it in data.items()}
    if space["space"] == "tuple":
        return tuple(itertools.starmap(_unlisted, zip(data, space["spaces"], strict=True)))
    return np.array(data[0], space.get("dtype")) if isinstance(data, tuple) else data


def _numpy(item: dict[Any, Any]) -> Any:
    """msgpack-numpy's own decoder would unpickle an array of objects, which here stays a dict."""
    if b"nd" not in item or item.get(b"kind"):
        return item
    elements = np.frombuffer(item[b"data"], item[b"type"])
    return elements.reshape(item[b"shape"]) if item[b"nd"] else elements[0]
