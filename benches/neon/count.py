"""Counts the aarch64 instructions of each step of steps.rs: `count.py PROGRAM FILE.npy...`.

QEMU logs each block of instructions when it translates it, and again each time that it runs.
"""

import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-d", "in_asm,exec,nochain"]
STEPS = ["encode", "decode", "liblz4 encode", "liblz4 decode"]


def count(program: str, path: str) -> list[float]:
    """The instructions of each step, for each byte of the rows."""
    run = subprocess.run([*QEMU, program, path], capture_output=True, text=True, check=True)
    lengths: dict[int, int] = {}
    start = None
    totals = [0]
    for line in run.stderr.splitlines():
        if line.startswith("Trace"):
            if line.endswith("] mark"):
                totals.append(0)
            else:
                totals[-1] += lengths[int(line.split("/")[1], 16)]
        elif line.startswith("IN:"):
            start = None
        elif line.startswith("0x"):
            if start is None:
                start = int(line.partition(":")[0], 16)
                lengths[start] = 0
            lengths[start] += 1
    _, *steps, _ = totals
    if len(steps) != len(STEPS):
        sys.exit(f"QEMU's log shows {len(steps)} steps, and not {len(STEPS)}")
    return [total / int(run.stdout) for total in steps]


def main() -> None:
    program, *paths = sys.argv[1:]
    rows = {Path(path).stem: count(program, path) for path in paths}
    rows["geometric mean"] = [*map(geometric_mean, zip(*rows.values(), strict=True))]
    print("Instructions for each byte of the rows.\n")
    print("| case |", " | ".join(STEPS), "|\n" + "|---" * (1 + len(STEPS)) + "|")
    for name, counts in rows.items():
        print(f"| {name} |", " | ".join(f"{each:.3f}" for each in counts), "|")


if __name__ == "__main__":
    main()
