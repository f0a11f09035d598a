from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, final, overload

from _typeshed import ReadableBuffer
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Self

_Out = TypeVar("_Out")
_FilterName: TypeAlias = Literal["auto", "none", "delta", "sensor"]
_Filter: TypeAlias = _FilterName | dict[str, _FilterName]

__all__ = [
    "DamageError",
    "Limits",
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
