"""Timing calls in turns, and printing a table of results for each game."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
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


def print_tables(tables: Mapping[Measure, list[str]]) -> None:
    """The arguments are the recordings' folder, and then may name one table and some games."""
    folder, chosen = Path(sys.argv[1]), sys.argv[2:]
    for measure, headings in tables.items():
        if chosen and measure.__name__ != chosen[0]:
            continue
        print(f"### {measure.__name__}\n")
        print("| game |", " | ".join(headings), "|\n|" + " --- |" * (1 + len(headings)))
        for game in chosen[1:] or GAMES:
            for line in measure(game, Recording(folder, game)):
                print("|", " | ".join([game, *line]), "|", flush=True)
        print()
