from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict, TypeVar, final, overload

from _typeshed import ReadableBuffer, StrPath
from numpy import bool_, float32, int64, uint64
from numpy import dtype as DType
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Self, Unpack, disjoint_base

from batchwire._files import Read, Readable, Sink, Writable
from batchwire._meaning import Description, Meaning
from batchwire._names import ByName, Name, Names
from batchwire._replay import Sequences, Transitions

_Out = TypeVar("_Out")
_FilterName: TypeAlias = Literal["auto", "none", "delta", "sensor", "image", "numeric"]
_Filter: TypeAlias = _FilterName | dict[Any, _FilterName]
_Level: TypeAlias = Literal["fast", "small"]
_Release: TypeAlias = Literal["0.1.0"]
_Steps: TypeAlias = int | range | tuple[int, int]

__all__ = [
    "DamageError",
    "DeviceArray",
    "FileBatches",
    "FileEpisodes",
    "FileRows",
    "FittedClock",
    "FreeQueue",
    "Limits",
    "Logger",
    "PacketReader",
    "PacketWriter",
    "ReplayBuffer",
    "Report",
    "Sealed",
    "Stamp",
    "Stat",
    "Summary",
    "__version__",
    "aligned_array",
    "append_json_line",
    "concat_aligned",
    "describe_stream",
    "download",
    "evict_before",
    "extend_tagged",
    "is_compressed",
    "is_packet",
    "pack",
    "pack_payload",
    "pack_text",
    "priority_totals",
    "raise_top_priority",
    "set_num_threads",
    "tags_of",
    "unpack",
    "unpack_any",
    "unpack_concat",
    "unpack_pickle",
    "whole_priority_total",
]

__version__: str

class DamageError(ValueError): ...

@final
class Limits:
    def __new__(
        cls,
        *,
        decoded_bytes: int = ...,
        packet_bytes: int = ...,
        schema_bytes: int = ...,
        fields: int = ...,
        rank: int = ...,
        depth: int = ...,
        sources: int = ...,
        held_bytes: int = ...,
    ) -> Self: ...
    @property
    def decoded_bytes(self) -> int: ...
    @property
    def packet_bytes(self) -> int: ...
    @property
    def schema_bytes(self) -> int: ...
    @property
    def fields(self) -> int: ...
    @property
    def rank(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def sources(self) -> int: ...
    @property
    def held_bytes(self) -> int: ...
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, int]]: ...

@final
class ReplayBuffer:
    def __new__(
        cls,
        max_bytes: int,
        *,
        max_rows: int | None = None,
        seed: int | None = None,
        alpha: float = 0.6,
        like: object = None,
        meanings: ByName[Meaning] | None = None,
    ) -> Self: ...
    @property
    def meanings(self) -> dict[Name, Meaning]: ...
    def add(
        self,
        row: object,
        *,
        streams: ArrayLike | None = None,
        ends: ArrayLike | None = None,
        priorities: ArrayLike | None = None,
    ) -> int: ...
    def extend(
        self,
        rows: object,
        *,
        limits: Limits | None = None,
        streams: ArrayLike | None = None,
        ends: ArrayLike | None = None,
        priorities: ArrayLike | None = None,
    ) -> range: ...
    def sample(
        self,
        rows: int,
        *,
        out: object = None,
        device: object = None,
        fields: Names | None = None,
        return_ids: bool = False,
    ) -> Any: ...
    def sample_runs(
        self,
        runs: int,
        length: int,
        *,
        out: object = None,
        device: object = None,
        return_ids: bool = False,
    ) -> Any: ...
    def sample_prioritized(
        self,
        rows: int,
        *,
        beta: float = 0.4,
        out: object = None,
        device: object = None,
        fields: Names | None = None,
    ) -> tuple[Any, NDArray[int64], Any]: ...
    def sample_transitions(
        self,
        rows: int,
        *,
        n_step: _Steps = 1,
        gamma: float = 0.99,
        reward: Name = "reward",
        from_last: Names | None = None,
        prioritized: bool = False,
        beta: float = 0.4,
        fields: Names | None = None,
        out: object = None,
        device: object = None,
    ) -> Transitions: ...
    def get_transitions(
        self,
        ids: ArrayLike,
        *,
        n_step: _Steps = 1,
        gamma: float = 0.99,
        reward: Name = "reward",
        from_last: Names | None = None,
        fields: Names | None = None,
        out: object = None,
        device: object = None,
    ) -> Transitions: ...
    def sample_sequences(
        self,
        sequences: int,
        length: int,
        *,
        across_episodes: bool = False,
        whole: bool = False,
        prioritized: bool = False,
        beta: float = 0.4,
        fields: Names | None = None,
        out: object = None,
        device: object = None,
    ) -> Sequences: ...
    def get_sequences(
        self,
        ids: ArrayLike,
        length: int,
        *,
        across_episodes: bool = False,
        fields: Names | None = None,
        out: object = None,
        device: object = None,
    ) -> Sequences: ...
    def get(
        self,
        ids: ArrayLike,
        *,
        out: object = None,
        device: object = None,
        fields: Names | None = None,
    ) -> Any: ...
    def update(self, ids: ArrayLike, fields: object) -> None: ...
    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None: ...
    def clear(self) -> None: ...
    def usage(self) -> dict[Name, dict[str, float]]: ...
    def branch(self, number: int) -> None: ...
    def save(self, path: StrPath | Writable, *, compact: bool = False) -> None: ...
    @staticmethod
    def load(
        path: StrPath | Readable, *, max_bytes: int | None = None, evict: bool = False
    ) -> ReplayBuffer: ...
    @property
    def ids(self) -> range: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def max_bytes(self) -> int: ...
    @property
    def mirror_nbytes(self) -> int: ...
    max_mirror_bytes: int | None
    def __len__(self) -> int: ...

@final
class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType[Any]: ...
    @property
    def device(self) -> str: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __len__(self) -> int: ...

def download(array: object) -> tuple[NDArray[Any], bool]: ...
def set_num_threads(threads: int) -> None: ...
def pack(
    value: object,
    *,
    filter: _Filter | None = None,
    level: _Level | None = None,
    readable_by: _Release | None = None,
    limits: Limits | None = None,
) -> bytes: ...
def unpack(
    packet: ReadableBuffer | Sealed, *, limits: Limits | None = None, device: object = None
) -> Any: ...
@overload
def unpack_concat(
    packets: Iterable[ReadableBuffer | Sealed],
    *,
    out: None = None,
    time_major: bool | None = False,
    limits: Limits | None = None,
    device: object = None,
) -> Any: ...
@overload
def unpack_concat(
    packets: Iterable[ReadableBuffer | Sealed],
    *,
    out: _Out,
    time_major: bool | None = False,
    limits: Limits | None = None,
    device: object = None,
) -> _Out: ...
def aligned_array(
    size: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike, align: int = 64
) -> NDArray[Any]: ...
def concat_aligned(items: Iterable[object], time_major: bool | None = False) -> NDArray[Any]: ...

# For the package's own modules. Priorities are scaled, that is, raised to the power alpha.

def priority_totals(buffer: ReplayBuffer) -> tuple[float, float, float]: ...
def raise_top_priority(buffer: ReplayBuffer, scaled: float) -> None: ...
def tags_of(
    buffer: ReplayBuffer, ids: ArrayLike
) -> tuple[NDArray[uint64], NDArray[bool_], NDArray[bool_], NDArray[float32]]: ...
def extend_tagged(
    buffer: ReplayBuffer,
    rows: object,
    streams: ArrayLike,
    ends: ArrayLike,
    starts: ArrayLike,
    scaled: ArrayLike,
) -> range: ...
def whole_priority_total(
    buffer: ReplayBuffer, length: int, across_episodes: bool, prioritized: bool
) -> float: ...
def evict_before(buffer: ReplayBuffer, id: int) -> None: ...
@final
class Sealed:
    def __new__(cls, array: NDArray[Any]) -> Self: ...

@final
class FreeQueue:
    def __new__(cls, max_seconds: float = 10.0) -> Self: ...
    def push(self, items: Iterable[object]) -> list[Any]: ...
    def poll(self) -> list[Any]: ...
    def drain(self) -> list[Any]: ...
    def __len__(self) -> int: ...

# Streams

@final
class Report:
    @property
    def packets(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def bytes_skipped(self) -> int: ...
    @property
    def damaged(self) -> int: ...
    @property
    def missing(self) -> int: ...
    @property
    def before_joining(self) -> int: ...
    @property
    def repeated(self) -> int: ...
    @property
    def rows_dropped(self) -> int: ...
    @property
    def reboots(self) -> int: ...
    @property
    def schema_changes(self) -> int: ...
    @property
    def before_schema(self) -> int: ...
    @property
    def unreadable(self) -> int: ...
    @property
    def unfinished(self) -> int: ...
    @property
    def late(self) -> int: ...
    @property
    def rows_lost(self) -> int: ...
    @property
    def padding_bytes(self) -> int: ...
    @property
    def lossless(self) -> bool: ...

@final
class Stamp:
    @property
    def source(self) -> int: ...
    @property
    def boot(self) -> int: ...
    @property
    def sequence(self) -> int: ...
    @property
    def time_us(self) -> int: ...
    @property
    def dropped(self) -> int: ...

@final
class FittedClock:
    def wall_time_us(self, clock_us: int) -> int: ...
    @property
    def drift_ppm(self) -> float: ...
    @property
    def arrivals(self) -> int: ...

@final
class PacketReader:
    def __new__(
        cls, read: Read, size: int | None, options: object, limits: Limits | None
    ) -> Self: ...
    returned: int
    def read(self, returned: int) -> tuple[Any, tuple[Stamp, tuple[Any, ...]], int] | None: ...
    def description(self) -> Description: ...
    def stop_waiting(self) -> None: ...
    def clocks(self) -> dict[tuple[int, int], FittedClock]: ...
    def read_all(self, returned: int) -> tuple[Any, int]: ...
    def report(self) -> Report: ...
    def sources(self) -> dict[int, Report]: ...

def describe_stream(
    read: Read, limits: Limits | None
) -> list[tuple[int, str | None, list[tuple[Name, dict[str, Any]]]]]: ...
@final
class PacketWriter:
    def __new__(
        cls,
        open: Callable[[], Sink | str],
        whole: bool,
        source: tuple[int, str | None, ByName[Meaning] | None],
        filter: _Filter | None,
        level: _Level | None,
        readable_by: _Release | None,
        limits: Limits | None,
    ) -> Self: ...
    def write(self, value: object, unconfirmed: list[object]) -> None: ...
    def finish(self) -> None: ...
    def abandon(self) -> None: ...

# Stats

_Key: TypeAlias = str | tuple[str, ...]
_Kind: TypeAlias = Literal[
    "sum", "mean", "std", "min", "max", "ema", "lifetime_sum", "percentiles", "item", "item_series"
]

class _Options(TypedDict, total=False):
    window: int | None
    coefficient: float | None
    percentiles: Sequence[float] | None
    throughput: bool
    keep: bool

@disjoint_base
class Stat:
    def __new__(cls, kind: _Kind, **options: Unpack[_Options]) -> Self: ...
    def push(self, value: object) -> None: ...
    def extend(self, values: Iterable[object]) -> None: ...
    def peek(self) -> Any: ...
    def peek_latest(self) -> Any: ...
    def reduce(self) -> Any: ...
    def ship(self) -> Summary: ...
    def merge(self, parts: Iterable[Stat | Summary]) -> None: ...
    def throughput(self) -> float | None: ...
    def throughput_since_restore(self) -> float | None: ...
    def __len__(self) -> int: ...
    def __setstate__(self, state: str) -> None: ...

@final
class Summary:
    def __new__(cls, state: str) -> Self: ...

@final
class Logger:
    def __new__(cls, *, root: bool = True) -> Self: ...
    def log(self, key: _Key, kind: _Kind, value: object, **options: Unpack[_Options]) -> None: ...
    def log_map(
        self, prefix: _Key, kind: _Kind, values: dict[str, Any], **options: Unpack[_Options]
    ) -> None: ...
    def time(
        self, key: _Key, kind: _Kind, **options: Unpack[_Options]
    ) -> AbstractContextManager[None, None]: ...
    def peek(self, key: _Key | None = None) -> Any: ...
    def peek_latest(self, key: _Key | None = None) -> Any: ...
    def report(self) -> bytes: ...
    def aggregate(self, reports: Iterable[ReadableBuffer]) -> int: ...
    def compile(self) -> dict[str, Any]: ...
    def save(self, path: StrPath) -> None: ...
    @staticmethod
    def load(path: StrPath) -> Logger: ...

def append_json_line(results: object, path: StrPath) -> None: ...

# The dataset

@final
class FileRows:
    def __new__(
        cls,
        paths: Sequence[StrPath],
        identities: Sequence[tuple[int, int]] | None,
        *,
        source: int | None,
        fields: Names | None,
        time: Name | None,
        wall_clock: bool,
        salvage: bool,
        zero_padding: bool,
        ring: bool,
        in_memory: bool,
        limits: Limits | None,
    ) -> Self: ...
    @property
    def rows(self) -> int: ...
    @property
    def report(self) -> Report: ...
    def meanings(self) -> list[tuple[Name, dict[str, Any]]]: ...
    def identities(self) -> list[tuple[StrPath, tuple[int, int]]]: ...
    def get(self, ids: ArrayLike, out: object, device: object) -> Any: ...
    def slice(self, start: int, rows: int, out: object, device: object) -> Any: ...
    def subset(self, start: int, stop: int) -> FileRows: ...
    def rows_in_doubt(self, queue_rows: int | None) -> int: ...
    def clock(self) -> tuple[str, str]: ...
    def clocks(self) -> list[tuple[str, str] | None]: ...
    @property
    def source_name(self) -> str | None: ...
    def times(self) -> NDArray[int64]: ...
    def between(self, start: int, stop: int) -> FileRows: ...
    def windows(
        self, length: int, stride: int, ends: Names | None, queue_rows: int | None
    ) -> FileRows: ...
    def episodes(self, ends: Names | None, queue_rows: int | None) -> FileEpisodes: ...
    def join(
        self, name: str, other: FileRows, samples: bool, max_age_ns: int | None
    ) -> FileRows: ...
    def batches(
        self,
        *,
        size: int,
        shuffle: bool,
        seed: int,
        epoch: int | None,
        rank: int,
        world_size: int,
        worker: tuple[int, int] | None,
        start: str | None,
        drop_last: bool,
        buffer_bytes: int | None,
    ) -> FileBatches: ...

@final
class FileBatches:
    def read(self, device: object) -> tuple[Any] | None: ...
    @property
    def total(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def used(self) -> int: ...
    def position_after(self, batches: int) -> str: ...
    @property
    def rows_lost(self) -> int: ...

@final
class FileEpisodes:
    def lengths(self) -> NDArray[int64]: ...
    def get(self, number: int, device: object) -> Any: ...

# Packets as text, and RLlib's payloads

def pack_text(value: object, limits: Limits | None) -> str: ...
def pack_payload(array: object, limits: Limits | None) -> str: ...
def unpack_any(data: str | ReadableBuffer, limits: Limits | None) -> Any: ...
def unpack_pickle(data: ReadableBuffer, limits: Limits | None) -> Any: ...
def is_compressed(data: object) -> bool: ...
def is_packet(data: object) -> bool: ...
