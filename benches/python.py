"""Times the Python package beside RLlib's calls and python-lz4's: `python.py RECORDINGS`.

Ray's modules are only imported. Everything runs on one thread.
"""

import importlib
import logging
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import batchwire
import numpy as np
from cli import table
from numpy.typing import NDArray

ROUNDS = 15
TURN_SECONDS = 0.004
GAMES = ["Pong", "Breakout", "MsPacman", "Seaquest"]
LAYOUTS = ["84x84", "4x84x84", "84x84x4"]
PACKETS, ROWS = 16, 32

# These have no type stubs, and the lint stage does not install Ray.
block = importlib.import_module("lz4.block")
rllib = importlib.import_module("ray.rllib.utils.compression")
rllib_numpy = importlib.import_module("ray.rllib.utils.numpy")

# Does its work once, and returns the timed seconds.
Contender = Callable[[], float]


def interleaved(*contenders: Contender) -> list[float]:
    """The median seconds of each. They take turns, and each turn starts with an untimed call."""

    def turn(contender: Contender) -> float:
        contender()
        total, calls = 0.0, 0
        while total < TURN_SECONDS:
            total, calls = total + contender(), calls + 1
        return total / calls

    rounds = [[turn(contender) for contender in contenders] for _ in range(ROUNDS)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def each(call: Callable[[Any], object], arguments: Sequence[Any]) -> Contender:
    def contender() -> float:
        start = time.perf_counter()
        for argument in arguments:
            call(argument)
        return time.perf_counter() - start

    return contender


def each_fresh(call: Callable[[Any], object], parts: Sequence[NDArray[Any]]) -> Contender:
    """Each part is first copied to one buffer, untimed, so it is in the cache as fresh rows are."""
    buffer = np.empty_like(parts[0])
    timed = each(call, [buffer])

    def contender() -> float:
        seconds = 0.0
        for part in parts:
            buffer[...] = part
            seconds += timed()
        return seconds

    return contender


def rllib_concat(payloads: Sequence[str]) -> Any:
    return rllib_numpy.concat_aligned([rllib.unpack(payload) for payload in payloads])


def atari(recording: NDArray[Any]) -> list[float]:
    """How many times better we are, in the order of `ATARI`."""
    whole = recording[: PACKETS * ROWS]
    parts, out = np.split(whole, PACKETS), batchwire.aligned_array(whole.shape, whole.dtype)
    packets, payloads = list(map(batchwire.pack, parts)), list(map(rllib.pack, parts))
    blocks = list(map(block.compress, parts))
    assert np.array_equal(batchwire.unpack_concat(packets, out=out), whole)
    assert np.array_equal(rllib_concat(payloads), whole)

    pack, by_rllib, by_lz4 = interleaved(
        *(each_fresh(call, parts) for call in [batchwire.pack, rllib.pack, block.compress])
    )
    unpack, from_lz4 = interleaved(each(batchwire.unpack, packets), each(block.decompress, blocks))
    into_out, into_new, from_rllib = interleaved(
        each(lambda packets: batchwire.unpack_concat(packets, out=out), [packets]),
        each(batchwire.unpack_concat, [packets]),
        each(rllib_concat, [payloads]),
    )
    smaller = sum(map(len, payloads)) / sum(map(len, packets))
    joins = [from_rllib / into_out, from_rllib / into_new]
    return [by_rllib / pack, *joins, smaller, by_lz4 / pack, from_lz4 / unpack]


# Each measure's heading for one case, its name, and its target.
ATARI = [
    ("pack", "`pack` over RLlib's", 3),
    ("into `out`", "16 packets into `out`, over RLlib's `unpack` and `concat_aligned`", 4),
    ("into a new array", "the same into a new array", None),
    ("bytes", "RLlib's bytes over ours", 1.8),
    ("pack, lz4", "`pack` over python-lz4's block `compress`", 2.3),
    ("unpack, lz4", "`unpack` over python-lz4's block `decompress`", 1.5),
]


def target(measure: str, least: float | None, measured: float) -> list[str]:
    if least is None:
        return [measure, "", f"{measured:.3g}", ""]
    return [measure, f"at least {least}", f"{measured:.3g}", "yes" if measured >= least else "NO"]


def four_floats() -> list[list[str]]:
    array = np.array([0.03, -0.41, 0.02, 0.57], np.float32)
    ours, theirs = interleaved(
        each(lambda it: batchwire.unpack(batchwire.pack(it)), [array] * 100),
        each(lambda it: rllib.unpack(rllib.pack(it)), [array] * 100),
    )
    smaller = len(rllib.pack(array)) / len(batchwire.pack(array))
    return [
        target("a round trip of four float32s, speed over RLlib's", 1, theirs / ours),
        target("the same, microseconds", None, ours / 100 * 1e6),
        target("the same, RLlib's bytes over ours", 1, smaller),
    ]


def ones() -> list[list[str]]:
    array = np.ones((32, 80, 80, 4))
    pack, by_rllib = interleaved(each(batchwire.pack, [array]), each(rllib.pack, [array]))
    unpack, from_rllib = interleaved(
        each(batchwire.unpack, [batchwire.pack(array)]), each(rllib.unpack, [rllib.pack(array)])
    )
    return [
        target("ones of shape 32x80x80x4, `pack` over RLlib's", 3, by_rllib / pack),
        target("the same, `unpack` over RLlib's", 3, from_rllib / unpack),
    ]


def main() -> None:
    # RLlib says that `concat_aligned` is deprecated.
    logging.disable(logging.WARNING)
    batchwire.set_num_threads(1)
    names = [f"{game}-{layout}" for layout in LAYOUTS for game in GAMES]
    cases = {name: atari(np.load(Path(sys.argv[1]) / f"{name}.npy")) for name in names}
    means = map(statistics.geometric_mean, zip(*cases.values(), strict=True))
    rows = [target(name, least, mean) for (_, name, least), mean in zip(ATARI, means, strict=True)]
    table(["measure", "target", "measured", "met"], rows + four_floats() + ones())
    by_case = [[name, *(f"{ratio:.3g}" for ratio in ratios)] for name, ratios in cases.items()]
    table(["case", *(heading for heading, *_ in ATARI)], by_case)


if __name__ == "__main__":
    main()
