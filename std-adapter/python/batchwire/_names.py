"""How an argument names a field: by a key, by text such as `obs/0`, or by a path."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

Value = TypeVar("Value")

Name: TypeAlias = str | int | tuple[str | int, ...]
Names: TypeAlias = str | Iterable[Name]
# A mapping's key type is invariant, so one with `Name` keys would refuse a `dict[str, Value]`.
ByName: TypeAlias = Mapping[Any, Value]


def listed(names: Names | None) -> Any:
    """Names that can be pickled and read twice. A tuple stays one, since it may be a path."""
    if isinstance(names, Iterable) and not isinstance(names, str | tuple):
        return list(names)
    return names


def spelled(name: Name) -> str:
    """With `/` between the steps, as a table's column has it."""
    return "/".join(map(str, name)) if isinstance(name, tuple) else str(name)
