"""The image filter, from docs/format.md. It is part of reader.py."""

import numpy as np
from cursor import Cursor, cut, need


def read_values(data: Cursor, code: int, count: int) -> list[int]:
    width = 8 if code & 7 == 7 else code & 7
    packed = data.number((count * width + 7) // 8)
    values = [packed >> (width * i) & (1 << width) - 1 for i in range(count)]
    return [value - (2 * value & 1 << width) for value in values]


def read_unit(
    data: Cursor, byte: int, pixels: int, size: int, pairs: bool, line: list[int]
) -> None:
    """Adds the residuals of one unit of a plane to those of its `line`."""
    groups = [(byte & 15, min(pixels, 16)), (byte >> 4, max(pixels - 16, 0))]
    for code, count in groups[: 3 - size]:
        if code & 8 and pairs:
            shared = read_values(data, code, (count + 1) // 2)
            line += [shared[i // 2] for i in range(count)]
            continue
        low = read_values(data, code, count)
        high = read_values(data, byte >> 4 if size == 2 else 0, count)
        for a, b in zip(low, high, strict=True):
            line.append(a + 256 * b + (line[-1] if code & 8 and line else 0))


def undo_image(block: bytes, length: int, size: int) -> bytes:
    data = Cursor(block)
    layout, width = data.number(1), data.varint()
    need(layout < 4 and size <= 2, "an unknown layout")
    height = data.varint() if layout == 3 else 1
    distances = [0, data.varint(), data.varint(), 0]
    channels = [[0], [1, 0, 2], [1, 0, 2, 3], [1, 0, 2]][layout]
    planes, count, unit = len(channels), length // size, 32 // size
    frame = width * height * planes
    need(frame and count % frame == 0, "a layout that does not fit")
    modes = data.take(count // (width * planes))
    coded = [[p for p in range(planes) if not mode >> 4 + p & 1] for mode in modes]
    end = len(block) - sum(map(len, coded)) * len(cut(width, unit))
    need(end >= data.at, "cut short")
    groups, codes = Cursor(block[data.at : end]), Cursor(block[end:])

    x = np.zeros(count, np.int64)
    # Where each element is, by line, channel and pixel.
    if layout == 3:
        places = np.arange(count).reshape(-1, 3, height, width).swapaxes(1, 2).reshape(-1, 3, width)
    else:
        places = np.arange(count).reshape(-1, width, planes).swapaxes(1, 2)
    for y, (mode, present) in enumerate(zip(modes, coded, strict=True)):
        need(mode >> 4 + planes == 0 and (not mode & 8 or size == 1 < planes), "a bad mode")
        lines = [[] if p in present else [0] * width for p in range(planes)]
        for pixels in cut(width, unit):
            for p in present:
                read_unit(groups, codes.number(1), pixels, size, p > 0 and mode & 8 > 0, lines[p])
        line, at = np.array(lines), places[y][channels]
        line[1:3] += line[0]
        up = at - (width if layout == 3 else frame)
        if mode & 1:
            need(y % height if layout == 3 else y, "no line above")
            line += x[up]
        if mode & 6:
            back = distances[mode >> 1 & 3]
            need(frame <= back <= int((up if mode & 1 else at).min()), "no earlier frame")
            line += x[at - back] - (x[up - back] if mode & 1 else 0)
        x[at] = line % (1 << 8 * size)
    need(not groups, "bytes after the last group")
    return x.astype(f"<u{size}").tobytes()
