"""Takes an episode apart into JSON, arrays and unknown objects, and puts it together again.

A node of the JSON is null, a bool, an integer or a string, which stands for itself, or a list of a
tag and its arguments. Nodes use up the arrays and the small bytes in order, each once, so what is
built is no more than a constant times what was decoded. `Joiner.value` has every tag.
"""

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer

from batchwire.rllib import _spaces

EPISODES = {"SingleAgentEpisode": SingleAgentEpisode, "MultiAgentEpisode": MultiAgentEpisode}
MAPPING_FN = "agent_to_module_mapping_fn"
# The only callables that a packet can name: the factories of RLlib's defaultdicts, and so on.
_NAMED = {
    "int": int,
    "float": float,
    "list": list,
    "dict": dict,
    "InfiniteLookbackBuffer": InfiniteLookbackBuffer,
    "default_mapping_fn": AlgorithmConfig.DEFAULT_AGENT_TO_MODULE_MAPPING_FN,
}
_NAMES = {id(value): name for name, value in _NAMED.items()}
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_LITERALS = frozenset([type(None), bool, int, str])
# A smaller array costs less among the small bytes than as a field of the packet.
_MIN_FIELD_BYTES = 256
# Within the default limits of a packet.
_MAX_FIELDS, _MAX_RANK = 1000, 8


class Splitter:
    """`node(value)` returns the JSON of a value, and leaves the rest of it in the attributes."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.small = bytearray()
        self.spaces: list[str] = []
        self.objects: list[object] = []
        self._space_nodes: dict[int, list[Any]] = {}

    def node(self, value: Any) -> Any:
        kind = type(value)
        if kind in _LITERALS:
            return value
        if kind is dict:
            return ["dict", *self._pairs(value)]
        if kind is list:
            return self._list(value)
        if kind is InfiniteLookbackBuffer:
            parts = (value.data, value.lookback, value.finalized, value.space)
            return ["buffer", *map(self.node, parts)]
        if kind is np.ndarray and value.dtype == object:
            return ["object_array", value.shape, self._list(list(value.flat))]
        if kind is np.ndarray and not value.dtype.hasobject and value.itemsize:
            return self._array(value)
        if kind is float:
            return ["float", self._array(np.array(value))]
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return ["scalar", self._array(np.array(value))]
        if isinstance(value, Space):
            return self._space(value)
        return self._rare(value)

    def _rare(self, value: Any) -> Any:
        kind = type(value)
        if kind is EPISODES.get(kind.__name__):
            return [kind.__name__, {name: self._slot(value, name) for name in kind.__slots__}]
        if kind in (tuple, set, frozenset):
            return [kind.__name__, *map(self.node, value)]
        if kind is OrderedDict:
            return ["OrderedDict", *self._pairs(value)]
        if kind is defaultdict:
            return ["defaultdict", self.node(value.default_factory), *self._pairs(value)]
        if kind is bytes:
            return ["bytes", self._array(np.frombuffer(value, np.uint8))]
        if id(value) in _NAMES:
            return ["named", _NAMES[id(value)]]
        # `SingleAgentEpisode.from_state` makes this the factory of the extra model outputs.
        if kind is functools.partial and value.func is InfiniteLookbackBuffer and not value.args:
            return ["buffer_factory", self.node(value.keywords)]
        return self._object(value)

    def _slot(self, episode: Any, name: str) -> Any:
        node = self.node(getattr(episode, name))
        is_own_mapping = name == MAPPING_FN and isinstance(node, list) and node[0] == "object"
        return ["mapping_fn", node[1]] if is_own_mapping else node

    def _pairs(self, value: dict[Any, Any]) -> list[Any]:
        return [self.node(part) for pair in value.items() for part in pair]

    def _object(self, value: object) -> list[Any]:
        self.objects.append(value)
        return ["object", len(self.objects) - 1, type(value).__qualname__]

    def _space(self, space: object) -> list[Any]:
        if id(space) not in self._space_nodes:
            if text := _spaces.describe(space):
                self._space_nodes[id(space)] = ["space", len(self.spaces)]
                self.spaces.append(text)
            else:
                self._space_nodes[id(space)] = self._object(space)
        return self._space_nodes[id(space)]

    def _array(self, array: NDArray[Any]) -> list[Any]:
        dtype = array.dtype
        if (
            array.nbytes >= _MIN_FIELD_BYTES
            and dtype.kind in "biuf"
            and dtype.isnative
            and dtype.itemsize <= 8
            and array.ndim <= _MAX_RANK
            and len(self.arrays) < _MAX_FIELDS
        ):
            self.arrays.append(array)
            return ["field"]
        if dtype.isbuiltin == 2:  # Another package's, such as bfloat16: its name would be lost.
            return self._object(array)
        self.small += array.tobytes()
        return ["small", dtype.str if dtype.names is None else dtype_to_descr(dtype), array.shape]

    def _list(self, items: Sequence[Any]) -> list[Any]:
        """Items that are alike become columns, so that each step is coded against the last."""
        kinds = set(map(type, items))
        if kinds <= _LITERALS:
            return ["literals", items]
        if len(kinds) == 1 and len(items) > 1 and (node := self._columns(items)):
            return node
        return ["list", *map(self.node, items)]

    def _columns(self, items: Sequence[Any]) -> list[Any] | None:
        first = items[0]
        kind = type(first)
        if kind is float:
            return ["floats", self._array(np.array(items))]
        if isinstance(first, np.number | np.bool_) and _all_equal(it.dtype for it in items):
            return ["rows", self._array(np.array(items))]
        if kind is np.ndarray and first.ndim and first.size and first.dtype.kind in "biuf":
            if _all_equal((it.dtype, it.shape) for it in items):
                return ["rows", self._array(np.array(items, first.dtype))]
        elif kind is tuple and first and _all_equal(map(len, items)):
            return ["tuples", *map(self._list, zip(*items, strict=True))]
        elif kind is dict and first and _all_equal(map(tuple, items)):
            # Keys of other types can be equal and yet differ, as 1 and True do.
            if all(type(key) is str for key in first):
                columns = zip(*map(dict.values, items), strict=True)
                return ["dicts", list(first), *map(self._list, columns)]
        return None


def _all_equal(values: Iterable[object]) -> bool:
    return len(set(values)) == 1


class NeedsPickle(Exception):
    """The episode holds an object of the class that is named, and `objects` were not given."""


class Joiner:
    """`value(node)` undoes `Splitter.node`. Nothing but `objects` has to be trusted."""

    def __init__(
        self,
        arrays: Iterable[NDArray[Any]],
        small: NDArray[np.uint8],
        spaces: Sequence[Any],
        objects: Sequence[object] | None,
    ) -> None:
        self._arrays = iter(arrays)
        self._small = small
        self._spaces = spaces
        self._objects = objects

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag, *parts = node
        match tag:
            case "buffer":
                data, lookback, finalized, space = map(self.value, parts)
                buffer = InfiniteLookbackBuffer(space=space)
                buffer.data, buffer.lookback, buffer.finalized = data, lookback, finalized
                return buffer
            case "small":
                return self._small_array(*parts)
            case "field":
                return next(self._arrays)
            case "space":
                return self._spaces[parts[0]]
            case "dict":
                return dict(self._pairs(parts))
            case "literals":
                return list(parts[0])
            case "list" | "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](map(self.value, parts))
            case "float":
                return float(self.value(parts[0]))
            case "scalar":
                return self.value(parts[0])[()]
            case "rows":
                return list(self._column(parts[0]))
            case "floats":
                return self._column(parts[0]).tolist()
            case "tuples":
                return list(self._rows(parts))
            case "dicts":
                return [dict(zip(parts[0], row, strict=True)) for row in self._rows(parts[1:])]
            case "SingleAgentEpisode" | "MultiAgentEpisode":
                return self._episode(EPISODES[tag], parts[0])
            case "OrderedDict":
                return OrderedDict(self._pairs(parts))
            case "defaultdict":
                return defaultdict(self.value(parts[0]), self._pairs(parts[1:]))
            case "bytes":
                return self.value(parts[0]).tobytes()
            case "object_array":
                return np.fromiter(self._items(parts[1]), object).reshape(parts[0])
            case "named":
                return _NAMED[parts[0]]
            case "buffer_factory":
                return functools.partial(InfiniteLookbackBuffer, **self.value(parts[0]))
            case "mapping_fn":
                return _mapping_not_loaded if self._objects is None else self._objects[parts[0]]
            case "object":
                if self._objects is None:
                    raise NeedsPickle(parts[1])
                return self._objects[parts[0]]
        raise ValueError(f"the tag {tag!r} is unknown")

    def _pairs(self, nodes: list[Any]) -> Iterable[tuple[Any, Any]]:
        values = list(map(self.value, nodes))
        return zip(values[::2], values[1::2], strict=True)

    def _items(self, node: Any) -> list[Any]:
        items = self.value(node)
        if type(items) is not list:
            raise ValueError("a column is not a list")
        return items

    def _rows(self, columns: list[Any]) -> Iterable[tuple[Any, ...]]:
        return zip(*map(self._items, columns), strict=True)

    def _column(self, node: Any) -> Any:
        array = self.value(node)
        # Empty rows take no bytes, so nothing would bound their number.
        if array.nbytes == 0:
            raise ValueError("a column has empty rows")
        return array

    def _small_array(self, descr: Any, shape: list[int]) -> NDArray[Any]:
        dtype = descr_to_dtype(descr)
        size = _spaces.array_nbytes(dtype, shape)
        data, self._small = self._small[:size], self._small[size:]
        # `view` refuses a dtype that holds objects. The copy is aligned.
        return data.copy().view(dtype).reshape(shape)

    def _episode(self, kind: Any, slots: dict[str, Any]) -> Any:
        if unknown := slots.keys() - kind.__slots__:
            raise ValueError(f"this RLlib's {kind.__name__} has no {min(unknown)!r}")
        # The constructor is slow, and is needed only for slots that the sender's RLlib lacked.
        episode = kind.__new__(kind) if len(slots) == len(kind.__slots__) else kind()
        for name, node in slots.items():
            setattr(episode, name, self.value(node))
        return episode


def _mapping_not_loaded(agent_id: object, episode: object) -> None:
    raise RuntimeError(
        f"the agent {agent_id!r} has no module yet, and the episode's mapping function was not "
        f"unpickled: set its {MAPPING_FN}, or unpack it with allow_pickle=True"
    )
