from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, final, overload

from _typeshed import ReadableBuffer, StrPath
from numpy import float32, int64
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Self

_Out = TypeVar("_Out")
_FilterName: TypeAlias = Literal["auto", "none", "delta", "sensor"]
_Filter: TypeAlias = _FilterName | dict[str, _FilterName]

__all__ = [
    "DamageError",
    "Limits",
    "ReplayBuffer",
    "__version__",
    "aligned_array",
    "concat_aligned",
    "pack",
    "set_num_threads",
    "unpack",
    "unpack_concat",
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
    ) -> Self: ...
    def add(self, row: object) -> int: ...
    def extend(self, rows: object, *, limits: Limits | None = None) -> range: ...
    def sample(self, rows: int, *, out: object = None) -> Any: ...
    def sample_runs(self, runs: int, length: int, *, out: object = None) -> Any: ...
    def sample_prioritized(
        self, rows: int, beta: float = 0.4, *, out: object = None
    ) -> tuple[Any, NDArray[int64], NDArray[float32]]: ...
    def get(self, ids: ArrayLike, *, out: object = None) -> Any: ...
    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None: ...
    def branch(self, number: int) -> None: ...
    def save(self, path: StrPath) -> None: ...
    @staticmethod
    def load(
        path: StrPath, *, max_bytes: int | None = None, evict: bool = False
    ) -> ReplayBuffer: ...
    @property
    def ids(self) -> range: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def max_bytes(self) -> int: ...
    def __len__(self) -> int: ...

def set_num_threads(threads: int) -> None: ...
def pack(
    value: object, *, filter: _Filter | None = None, limits: Limits | None = None
) -> bytes: ...
def unpack(packet: ReadableBuffer, *, limits: Limits | None = None) -> Any: ...
@overload
def unpack_concat(
    packets: Iterable[ReadableBuffer],
    out: None = None,
    time_major: bool = False,
    *,
    limits: Limits | None = None,
) -> Any: ...
@overload
def unpack_concat(
    packets: Iterable[ReadableBuffer],
    out: _Out,
    time_major: bool = False,
    *,
    limits: Limits | None = None,
) -> _Out: ...
def aligned_array(
    size: SupportsIndex | tuple[SupportsIndex, ...], dtype: DTypeLike, align: int = 64
) -> NDArray[Any]: ...
def concat_aligned(items: Iterable[object], time_major: bool | None = False) -> NDArray[Any]: ...
