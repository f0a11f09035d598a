"""Timing calls in turns, and printing a table of results for each game."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from transitions import GAMES, Recording

ROUNDS = 15

Line = list[str]
Measure = Callable[[str, Recording], Iterator[Line]]


def seconds(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def race(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median seconds of each call, taken in turns. Each turn starts with an untimed call."""

    def turn(call: Callable[[], object]) -> float:
        call()
        return seconds(call, 3)

    rounds = [{name: turn(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def print_table(title: str, headings: list[str], lines: Iterable[Line]) -> None:
    print(f"### {title}\n")
    print("|", " | ".join(headings), "|\n|" + " --- |" * len(headings))
    for line in lines:
        print("|", " | ".join(line), "|", flush=True)
    print()


def print_tables(tables: Mapping[Measure, list[str]]) -> None:
    """The arguments are the recordings' folder, and then may name one table and some games."""
    folder, chosen = Path(sys.argv[1]), sys.argv[2:]
    for measure, headings in tables.items():
        if chosen and measure.__name__ != chosen[0]:
            continue
        games = chosen[1:] or GAMES
        lines = ([game, *it] for game in games for it in measure(game, Recording(folder, game)))
        print_table(measure.__name__, ["game", *headings], lines)
