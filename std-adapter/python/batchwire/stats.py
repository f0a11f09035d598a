"""Training stats: windows, throughput, merging across workers, and checkpoints.

>>> from batchwire.stats import Mean
>>> reward = Mean(window=2)
>>> reward.extend([9, 1, 2])
>>> reward.reduce(), reward.peek()
(1.5, None)
>>> recent = Mean(window=100, keep=True)  # a reduce does not clear it
>>> recent.extend([1, 2])
>>> recent.reduce(), recent.peek()
(1.5, 1.5)
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from batchwire._native import Logger, Stat, Summary, append_json_line

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "Ema",
    "Item",
    "ItemSeries",
    "LifetimeSum",
    "Logger",
    "Max",
    "Mean",
    "Min",
    "Percentiles",
    "Stat",
    "Std",
    "Sum",
    "Summary",
    "append_json_line",
    "flatten",
]


class Sum(Stat):
    """The sum of the last `window` values, or of all. NaN is ignored, and an empty sum is 0."""

    __slots__ = ()

    def __new__(
        cls, window: int | None = None, *, throughput: bool = False, keep: bool = False
    ) -> "Self":
        return super().__new__(cls, "sum", window=window, throughput=throughput, keep=keep)


class Mean(Stat):
    """The mean of the last `window` values, or of all. A merge weighs each part by its count."""

    __slots__ = ()

    def __new__(cls, window: int | None = None, *, keep: bool = False) -> "Self":
        return super().__new__(cls, "mean", window=window, keep=keep)


class Std(Stat):
    """The standard deviation of the last `window` values, or of all, like `numpy.std`."""

    __slots__ = ()

    def __new__(cls, window: int | None = None, *, keep: bool = False) -> "Self":
        return super().__new__(cls, "std", window=window, keep=keep)


class Min(Stat):
    """The minimum of the last `window` values, or of all."""

    __slots__ = ()

    def __new__(cls, window: int | None = None, *, keep: bool = False) -> "Self":
        return super().__new__(cls, "min", window=window, keep=keep)


class Max(Stat):
    """The maximum of the last `window` values, or of all."""

    __slots__ = ()

    def __new__(cls, window: int | None = None, *, keep: bool = False) -> "Self":
        return super().__new__(cls, "max", window=window, keep=keep)


class Ema(Stat):
    """An exponential moving average. A new value has the weight `coefficient`, by default 0.01."""

    __slots__ = ()

    def __new__(cls, coefficient: float | None = None) -> "Self":
        return super().__new__(cls, "ema", coefficient=coefficient)


class LifetimeSum(Stat):
    """A sum that a reduce does not clear. It ships its growth since the last reduce."""

    __slots__ = ()

    def __new__(cls, *, throughput: bool = False) -> "Self":
        return super().__new__(cls, "lifetime_sum", throughput=throughput)


class Percentiles(Stat):
    """Percentiles of the last `window` values, or of all, as a dict with keys such as "99.9"."""

    __slots__ = ()

    def __new__(
        cls,
        window: int | None = None,
        *,
        percentiles: Sequence[float] | None = None,
        keep: bool = False,
    ) -> "Self":
        return super().__new__(
            cls, "percentiles", window=window, percentiles=percentiles, keep=keep
        )


class Item(Stat):
    """The latest number, bool or text."""

    __slots__ = ()

    def __new__(cls) -> "Self":
        return super().__new__(cls, "item")


class ItemSeries(Stat):
    """The last `window` numbers, bools or texts, or all, as a list."""

    __slots__ = ()

    def __new__(cls, window: int | None = None, *, keep: bool = False) -> "Self":
        return super().__new__(cls, "item_series", window=window, keep=keep)


def flatten(results: Mapping[str, Any], *, separator: str = "/") -> dict[str, Any]:
    """Nested results under keys such as "episode/return", as TensorBoard and W&B take them.

    Stats that have no value are left out.

    >>> flatten({"episode": {"return": 21.0, "length": None}, "steps": 500.0})
    {'episode/return': 21.0, 'steps': 500.0}
    """
    flat: dict[str, Any] = {}

    def add(prefix: str, level: Mapping[str, Any]) -> None:
        for name, value in level.items():
            key = f"{prefix}{name}"
            if isinstance(value, Mapping):
                add(key + separator, value)
            elif value is not None:
                if key in flat:
                    raise ValueError(f"two results flatten to {key!r}: choose another separator")
                flat[key] = value

    add("", results)
    return flat
