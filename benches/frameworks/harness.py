"""What the frameworks' benchmarks share. They run with benches/replay on `PYTHONPATH`.

Usage of each: SCRIPT RECORDINGS [TABLE...] [--small]
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from resident import in_own_process, resident
from timing import Line, print_table
from transitions import ROWS, Recording

Buffer = TypeVar("Buffer")


@dataclass(frozen=True)
class Run:
    recordings: Path
    #: Whether to do a small part of the work, to try a benchmark out.
    small: bool

    @property
    def rows(self) -> int:
        """How many rows of a recording to use."""
        return ROWS // 20 if self.small else ROWS

    def recording(self, game: str = "MsPacman") -> Recording:
        return Recording(self.recordings, game)


def resident_growth(fill: Callable[[], Buffer], check: Callable[[Buffer], object]) -> int:
    """The bytes that the buffer which `fill` makes adds to a process of its own.

    `check` then gets the buffer, and raises unless it holds what it was given.
    """

    def work() -> int:
        before = resident()
        buffer = fill()
        growth = resident() - before
        check(buffer)
        return growth

    return in_own_process(work)


def main(tables: Mapping[Callable[[Run], Iterator[Line]], list[str]]) -> None:
    """Prints the lines of each function under its headings, and its name as the title."""
    names = [measure.__name__ for measure in tables]
    parser = argparse.ArgumentParser()
    parser.add_argument("recordings", type=Path, help="the folder that episodes.py has filled")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--small", action="store_true", help="do a small part of the work")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.tables) - set(names):
        parser.error(f"no table is called {min(unknown)!r}")
    for measure, headings in tables.items():
        if measure.__name__ in (arguments.tables or names):
            lines = measure(Run(arguments.recordings, arguments.small))
            print_table(measure.__name__, headings, lines)
