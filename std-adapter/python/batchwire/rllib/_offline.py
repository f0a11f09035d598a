"""Reads the files that RLlib records for offline training."""

import contextlib
import functools
import gzip
import itertools
import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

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


_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz", ".parquet")
_PARQUET_MAGIC, _GZIP_MAGIC, _ZIP_MAGIC = b"PAR1", b"\x1f\x8b", b"PK\3\4"
# How many records are read at once, where each is a step.
_STEPS = 256
_OBSERVATIONS, _ACTIONS = ("obs", "new_obs"), ("actions", "prev_actions")
# Other columns may have a row for each sequence, as `seq_lens` and `state_in_0` do.
_FOR_EACH_STEP = (*_OBSERVATIONS, *_ACTIONS, "rewards", "terminateds", "truncateds", "dones")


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
        paths += _recordings(path) if path.is_dir() else [path]
    return paths


def _recordings(folder: Path) -> list[Path]:
    found = {
        path
        for path in folder.rglob("*")
        if path.name.endswith(_SUFFIXES)
        and path.is_file()
        # Other programs keep notes and copies under such names, as in ".ipynb_checkpoints".
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    }
    if not found:
        raise FileNotFoundError(f"{folder} holds no file that ends in {', '.join(_SUFFIXES)}")
    # A file that is there both plain and compressed is read once.
    return sorted(found - {path.with_name(f"{path.name}.gz") for path in found}, key=_as_numbered)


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
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DamageError(f"{place}: {error}") from None
    except (LookupError, AttributeError, RecursionError) as error:
        raise DamageError(f"{place}: it is not as RLlib writes it ({error!r})") from error


# For each column, a call that reads it. Those that are not wanted may hold anything.
_Table = dict[str, Callable[[], Any]]


def _ready(columns: dict[str, Any]) -> _Table:
    return {name: functools.partial(columns.__getitem__, name) for name in columns}


def _first_row(read: Callable[[], Any]) -> Any:
    return _nests.cut(read(), 0)


def _has_whole_rows(columns: Collection[str]) -> bool:
    """Whether each row is a whole batch or episode, and so may take many megabytes."""
    return "type" in columns or list(columns) == ["item"]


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
                magic = file.read(4)
            with _at(str(path)):
                if magic == _PARQUET_MAGIC:
                    yield from self._parquet(path)
                elif magic == _ZIP_MAGIC:
                    raise ValueError("it is a zip archive: extract it first")
                else:
                    yield from self._json(path, is_gzip=magic.startswith(_GZIP_MAGIC))
        if self.policy is not None and self.policy not in self.policies:
            raise ValueError(f"no batch is of the policy {self.policy!r}: {sorted(self.policies)}")

    def _json(self, path: Path, is_gzip: bool) -> Iterator[dict[str, Any]]:
        opened: Callable[..., TextIO] = gzip.open if is_gzip else open
        with opened(path, "rt", encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            records = itertools.starmap(_record, lines)
            for number, record in records:
                if "type" in record:
                    with _at(f"line {number}"):
                        yield from self._sample_batch(_ready(record))
                    continue
                steps = [record, *(it for _, it in itertools.islice(records, _STEPS - 1))]
                with _at(f"from line {number}"):
                    if any(step.keys() != record.keys() for step in steps):
                        raise ValueError("the steps differ in their columns")
                    yield self._batch(_ready({key: [it[key] for it in steps] for key in record}))

    def _parquet(self, path: Path) -> Iterator[dict[str, Any]]:
        from batchwire.rllib import _parquet

        row = 0
        tables = _parquet.tables(path, lambda it: 1 if _has_whole_rows(it) else _STEPS, self.limits)
        for count, table in tables:
            if _has_whole_rows(table):
                cells: _Table = {key: functools.partial(_first_row, table[key]) for key in table}
                with _at(f"row {row}"):
                    yield from self._whole(cells)
            else:
                with _at(f"from row {row}"):
                    yield self._batch(table)
            row += count

    def _whole(self, record: _Table) -> Iterator[dict[str, Any]]:
        if "type" in record:
            yield from self._sample_batch(record)
        elif steps := _episode_steps(record["item"]()):
            yield self._batch(_ready(steps))

    def _sample_batch(self, record: _Table) -> Iterator[dict[str, Any]]:
        kind = record.pop("type")()
        if kind == "SampleBatch":
            tables = {"default_policy": record}
        elif kind == "MultiAgentBatch":
            tables = {name: _ready(it or {}) for name, it in record["policy_batches"]().items()}
        else:
            raise ValueError(f"its type is {kind!r}, which is no batch of RLlib's")
        self.policies.update(name for name, table in tables.items() if table)
        if self.policy is None and len(self.policies) > 1:
            raise ValueError(
                f"there are several policies: pass policy= one of {sorted(self.policies)}"
            )
        for name, table in tables.items():
            if table and self.policy in (None, name):
                counted = table.get("rewards") or table.get("t")
                rows = len(self._arrays("rewards", counted(), None)) if counted else None
                if rows != 0:
                    yield self._batch(table, rows)

    def _batch(self, table: _Table, rows: int | None = None) -> dict[str, Any]:
        if self.columns is None and "obs" not in table:
            raise ValueError(f"there is no column 'obs' among {list(table)}: name some in columns=")
        batch = {}
        for name in [it for it in table if it != "infos"] if self.columns is None else self.columns:
            if name not in table:
                raise ValueError(f"there is no column {name!r} among {list(table)}")
            with _at(f"the column {name!r}"):
                column = table[name]()
                # A single agent's steps have an `agent_id` and a `module_id` of None.
                is_absent = isinstance(column, list) and all(it is None for it in column)
                if self.columns is not None or not is_absent:
                    batch[name] = self._arrays(name, column, rows)
        _check_lengths(batch)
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


def _check_lengths(batch: dict[str, Any]) -> None:
    lengths: dict[int, str] = {}
    for name in filter(batch.__contains__, _FOR_EACH_STEP):
        for leaf in _nests.leaves(batch[name]):
            lengths.setdefault(len(leaf), name)
    if len(lengths) > 1:
        counts = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise DamageError(f"the columns differ in their steps: {counts}")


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
    if "agent_episodes" in state:
        raise ValueError("multi-agent episodes are not supported")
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
