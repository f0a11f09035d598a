"""Prints docs/codec.svg, the README's chart, from the codec's table in docs/benchmarks.md."""

from pathlib import Path
from statistics import geometric_mean

CONTENDERS = ["batchwire", "liblz4", "lz4_flex", "blosc2", "zstd -1"]
# Each panel's title, and the place of its figure in a cell of the table.
PANELS = [("Encode, GB/s", 1), ("Decode, GB/s", 2), ("Compression ratio", 0)]
NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR, TOP, PITCH = 96, 228, 170, 44, 26


def read_cases(page: str) -> list[dict[str, list[float]]]:
    """Each contender's three figures, for each row of the first table of cases."""
    table = page[page.index("| case ") :].split("\n\n")[0]
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")[2:-1]] for line in table.split("\n")
    )
    return [
        {name: [*map(float, cell.split("/"))] for name, cell in zip(head, row, strict=True)}
        for row in rows
    ]


def panel(left: int, title: str, figures: list[float]) -> list[str]:
    shapes = [f'<text x="{left}" y="28" font-weight="bold">{title}</text>']
    for row, figure in enumerate(figures):
        top, width = TOP + row * PITCH, round(LONGEST_BAR * figure / max(figures))
        colour = "#b4bcc6" if row else "#1f6feb"
        shapes.append(f'<rect x="{left}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
        shapes.append(f'<text x="{left + width + 6}" y="{top + 14}">{figure:.1f}</text>')
    return shapes


def chart(cases: list[dict[str, list[float]]]) -> str:
    width, bottom = NAMES_WIDTH + PANEL_WIDTH * len(PANELS), TOP + PITCH * len(CONTENDERS)
    note = f"Atari frames on one thread with AVX2: geometric means of {len(cases)} cases."
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 34}" '
        'font-family="sans-serif" font-size="14" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="{bottom + 20}" font-size="12">{note} Longer is better.</text>',
    ]
    for row, name in enumerate(CONTENDERS):
        shapes.append(f'<text x="12" y="{TOP + row * PITCH + 14}">{name}</text>')
    for column, (title, place) in enumerate(PANELS):
        figures = [geometric_mean(case[name][place] for case in cases) for name in CONTENDERS]
        shapes += panel(NAMES_WIDTH + column * PANEL_WIDTH, title, figures)
    return "\n".join([*shapes, "</svg>"])


if __name__ == "__main__":
    print(chart(read_cases((Path(__file__).parents[1] / "docs/benchmarks.md").read_text())))
