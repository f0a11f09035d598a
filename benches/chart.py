"""Draws docs/charts from the tables in benches/results. With --check, fails if one is stale."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).parents[1]
NAMES_WIDTH, LONGEST_BAR, FIGURE_WIDTH, TOP, PITCH = 112, 120, 62, 44, 26
PANEL_WIDTH = NAMES_WIDTH + LONGEST_BAR + FIGURE_WIDTH

# A table's cells by the first cell of their row, and then by their heading.
Table = dict[str, dict[str, str]]
# A title, and each contender's figure.
Panel = tuple[str, Mapping[str, float]]

# The places of a codec's figures in its cell.
RATIO, ENCODE, DECODE = range(3)
TUNED_GAMES = ("Pong", "Breakout", "MsPacman", "Seaquest")
CODECS = ["batchwire", "liblz4", "lz4_flex", "blosc2", "zstd -1"]


def table_with(suite: str, row: str, heading: str) -> Table:
    """The suite's first table that has this row and this column."""
    results = (ROOT / f"benches/results/{suite}.md").read_text()
    for text in re.findall(r"(?:^\|.*\n)+", results, re.MULTILINE):
        head, _, *rows = (
            [it.strip() for it in line.split("|")[1:-1]] for line in text.splitlines()
        )
        table = {cells[0]: dict(zip(head, cells, strict=True)) for cells in rows}
        if heading in table.get(row, {}):
            return table
    sys.exit(f"error: no table of {suite} has the row {row!r} and the column {heading!r}")


def mean(rows: Iterable[dict[str, str]], heading: str, place: int = 0) -> float:
    return geometric_mean(float(row[heading].split("/")[place].replace(",", "")) for row in rows)


def atari(title: str, place: int) -> Panel:
    """The games that the encoder was not tuned for."""
    table = table_with("codec", "Qbert-84x84", "liblz4")
    rows = [row for case, row in table.items() if "84x84" in case and case[0].isupper()]
    rows = [row for row in rows if not row["case"].startswith(TUNED_GAMES)]
    return title, {name: mean(rows, name, place) for name in CODECS}


def workload(title: str, kind: str, peer: str, place: int) -> Panel:
    """The cases whose names start with `kind`, and that the peer has a figure for."""
    table = table_with("workloads", "carphone", "liblz4")
    rows = [row for case, row in table.items() if re.match(kind, case) and row["PNG or pcodec"]]
    headings = {"batchwire": "default", "batchwire, small": "small", peer: "PNG or pcodec"}
    headings |= {"zstd -1": "zstd -1", "liblz4": "liblz4"}
    return title, {name: mean(rows, heading, place) for name, heading in headings.items()}


def sensor(title: str, cases: Sequence[str]) -> Panel:
    table = table_with("sensors", "ecg", "heatshrink")
    names = ["batchwire", "pcodec", "zstd -19", "heatshrink", "liblz4"]
    return title, {name: mean((table[case] for case in cases), name) for name in names}


def buffers(title: str, rows: Mapping[str, str]) -> Panel:
    """`rows` has each contender's row, the last of which only this framework's table has."""
    table = table_with("frameworks", [*rows.values()][-1], "resident MB")
    return title, {name: mean([table[row]], "resident MB") for name, row in rows.items()}


def epochs() -> Panel:
    rows = table_with("dataset", "Pong", "Parquet").values()
    ours = mean(rows, "over memmap")
    peers = {name: ours / mean(rows, name) for name in ["HDF5, LZ4", "Parquet", "HDF5, gzip"]}
    held = {"batchwire, RAM": mean(rows, "in memory, over memmap")}
    return "Shuffled rows a second, memmap = 1", {
        "batchwire": ours,
        **held,
        "np.memmap": 1,
        **peers,
    }


def charts() -> dict[str, list[Panel]]:
    sb3 = {
        "batchwire": "ours",
        "SB3, zstd + opt.": "trimmed, `optimize_memory_usage`",
        "SB3, zstd": "the same, trimmed",
        "SB3, optimised": "SB3, `optimize_memory_usage`",
        "SB3": "SB3",
    }
    torchrl = {"batchwire": "ours", "TorchRL, zstd": "the same, with zstd and no nested frames"}
    torchrl |= {"TorchRL": "`LazyTensorStorage`"}
    signals = "humanoid|imu|ecg|temp|ts_"
    return {
        "overview": [
            buffers("Memory for 100,000 Atari steps, MB", sb3),
            atari("Atari frames: compression ratio", RATIO),
            atari("Atari frames: encode, GB/s", ENCODE),
        ],
        "codec": [
            atari("Encode, GB/s", ENCODE),
            atari("Decode, GB/s", DECODE),
            atari("Compression ratio", RATIO),
        ],
        "workloads": [
            workload("One video clip (carphone): ratio", "carphone", "PNG", RATIO),
            workload("Signals: ratio", signals, "pcodec", RATIO),
            workload("Signals: encode, GB/s", signals, "pcodec", ENCODE),
        ],
        "sensors": [
            sensor("IMU: compression ratio", ["imu-walk", "imu-hand"]),
            sensor("ECG: compression ratio", ["ecg"]),
        ],
        "frameworks": [
            buffers("Stable-Baselines3: memory, MB", sb3),
            buffers("TorchRL: memory, MB", torchrl),
        ],
        "dataset": [epochs()],
    }


def shapes_of(left: int, panel: Panel) -> list[str]:
    title, figures = panel
    shapes = [f'<text x="{left + 12}" y="28" font-weight="bold">{escape(title)}</text>']
    bars, largest = left + NAMES_WIDTH + 12, max(figures.values())
    digits = 0 if largest >= 30 else 1 if largest >= 3 else 2
    for row, (name, figure) in enumerate(figures.items()):
        top = TOP + row * PITCH
        width = max(1, round(LONGEST_BAR * figure / largest))
        colour = "#1f6feb" if name.startswith("batchwire") else "#b4bcc6"
        shapes += [
            f'<text x="{bars - 6}" y="{top + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{bars}" y="{top}" width="{width}" height="18" fill="{colour}"/>',
            f'<text x="{bars + width + 6}" y="{top + 14}">{figure:,.{digits}f}</text>',
        ]
    return shapes


def svg(panels: Sequence[Panel]) -> str:
    height = TOP + PITCH * max(len(figures) for _, figures in panels) + 8
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL_WIDTH * len(panels) + 12}" '
        f'height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for column, panel in enumerate(panels):
        shapes += shapes_of(column * PANEL_WIDTH, panel)
    return "\n".join([*shapes, "</svg>\n"])


if __name__ == "__main__":
    for name, panels in charts().items():
        path, drawn = ROOT / f"docs/charts/{name}.svg", svg(panels)
        if sys.argv[1:] != ["--check"]:
            path.write_text(drawn)
        elif path.read_text() != drawn:
            sys.exit(f"error: {path.name} does not show the results. Run benches/chart.py")
