"""What a field's values stand for, and reading that from a stream."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from batchwire import _files
from batchwire._names import Name
from batchwire._native import Limits, describe_stream


def working_dtype(itemsize: int, wanted: np.dtype[Any]) -> np.dtype[Any]:
    """Floats in which to scale values of that size, so that they are not rounded before it."""
    least = np.dtype(np.float32 if itemsize <= 2 else np.float64)
    return wanted if wanted.itemsize > least.itemsize else least


@dataclass(frozen=True, kw_only=True)
class Meaning:
    """What a field's values stand for. Each part is optional.

    `unit` is that of `stored * scale + offset`. `channel_names` has a name for each element of a
    row, in row-major order, and `labels` names some of an integer's values.
    """

    __module__ = "batchwire"

    unit: str | None = None
    scale: float | None = None
    offset: float | None = None
    channel_names: Sequence[str] = ()
    rate_hz: float | None = None
    labels: Mapping[int, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if isinstance(self.channel_names, str):
            raise TypeError("channel_names: expected a sequence of names, not one str")
        if not isinstance(self.labels, Mapping):
            raise TypeError("labels: expected a mapping of values to names")
        object.__setattr__(self, "channel_names", tuple(self.channel_names))
        object.__setattr__(self, "labels", dict(self.labels))

    def scaled(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """A new array of `values * scale + offset`. `dtype` must be one of floats."""
        stored = np.asarray(values)
        result = stored.astype(working_dtype(stored.dtype.itemsize, np.dtype(dtype)))
        if self.scale is not None:
            result *= self.scale
        if self.offset is not None:
            result += self.offset
        return result.astype(dtype, casting="same_kind", copy=False)

    def label_names(self, values: ArrayLike) -> NDArray[np.object_]:
        """An array of each value's label, or of `None` where it has none."""
        array = np.asarray(values)
        distinct, places = np.unique(array, return_inverse=True)
        labels = np.array([self.labels.get(value) for value in distinct.tolist()], dtype=object)
        return labels[places.ravel()].reshape(array.shape)


@dataclass(frozen=True, kw_only=True)
class Description:
    """A source's name, and the meaning of each field. A nested field's key is its path."""

    __module__ = "batchwire"

    source_name: str | None
    meanings: dict[Name, Meaning] = field(hash=False)


def description(name: str | None, fields: Sequence[tuple[Name, dict[str, Any]]]) -> Description:
    """The compiled module calls this too."""
    return Description(source_name=name, meanings={key: Meaning(**parts) for key, parts in fields})


def describe(
    file: _files.Path | _files.Readable, *, limits: Limits | None = None
) -> dict[int, Description]:
    """The description of each source of a stream, by its id.

    It reads to the end, passes over damage, and decodes nothing. If a source changes a field's
    meaning, no one description is true, and that is a `ValueError`. So is a packet that is over
    the `limits`, or that uses a feature that this release lacks.
    """
    if isinstance(file, str | os.PathLike):
        with io.FileIO(os.fspath(file)) as own:
            return describe(own, limits=limits)
    _files.check_is_file(file, "read")
    sources = describe_stream(_files.read_some(file), limits)
    return {source: description(name, fields) for source, name, fields in sources}
