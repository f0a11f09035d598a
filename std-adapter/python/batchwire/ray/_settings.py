"""A sharded buffer's settings, checked once and then shared by all of its processes."""

import math
import operator
from dataclasses import dataclass
from numbers import Real
from typing import Any

MAX_SHARDS = 4096


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an int, not {type(value).__name__}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def finite_number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name}: expected a number, not {type(value).__name__}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite, and 0 or more, not {value}")
    return float(value)


def seconds(name: str, value: float | None) -> float:
    """A timeout, in which None stands for no limit."""
    return math.inf if value is None or value == math.inf else finite_number(name, value)


@dataclass
class Settings:
    """What a checkpoint keeps of the constructor's arguments."""

    shards: int
    max_bytes: int
    max_rows: int | None = None
    alpha: float = 0.6
    min_rows: int = 1
    samples_per_insert: float | None = None
    tolerance: int | None = None

    def __post_init__(self) -> None:
        self.shards = whole_number("shards", self.shards, 1)
        if self.shards > MAX_SHARDS:
            raise ValueError(f"shards must be at most {MAX_SHARDS}, not {self.shards}")
        self.max_bytes = whole_number("max_bytes", self.max_bytes, self.shards)
        self.alpha = finite_number("alpha", self.alpha)
        self.min_rows = whole_number("min_rows", self.min_rows, 1)
        if self.max_rows is not None:
            self.max_rows = whole_number("max_rows", self.max_rows, self.shards)
            if self.min_rows > self.max_rows:
                raise ValueError(f"min_rows is {self.min_rows}, over max_rows of {self.max_rows}")
        if self.samples_per_insert is not None:
            self.samples_per_insert = finite_number("samples_per_insert", self.samples_per_insert)
            if not self.samples_per_insert:
                raise ValueError("samples_per_insert must be over 0, or None for no rate limiter")
        if self.tolerance is not None:
            self.tolerance = whole_number("tolerance", self.tolerance, 0)

    @property
    def shard_bytes(self) -> int:
        return self.max_bytes // self.shards

    def shard_rows(self, shard: int) -> int | None:
        if self.max_rows is None:
            return None
        return self.max_rows // self.shards + (shard < self.max_rows % self.shards)
