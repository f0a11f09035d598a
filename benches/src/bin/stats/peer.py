"""Runs numpy.nansum and math.fsum for the stats benchmark, which takes turns with it.

Each request is a line, and each answer is a line with one float.
"""

import math
import sys

import numpy as np


def main() -> None:
    requests = sys.stdin.buffer
    values = np.empty(0)
    while line := requests.readline():
        match line.decode().split():
            case ["load", dtype, size]:
                # The copy is NumPy's own allocation, with its usual alignment and page size.
                values = np.frombuffer(requests.read(int(size)), dtype).copy()
                answer = float(values.size)
            case ["nansum", dtype, calls]:
                accumulator = np.dtype(dtype)
                for _ in range(int(calls)):
                    total = np.nansum(values, dtype=accumulator)
                answer = float(total)
            case ["fsum"]:
                answer = math.fsum(values.tolist())
            case _:
                sys.exit(f"unknown request: {line!r}")
        print(answer, flush=True)


if __name__ == "__main__":
    main()
