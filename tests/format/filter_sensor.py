"""The sensor filter, from docs/format.md. It is part of reader.py."""

import numpy as np
from cursor import Cursor, need


def read_group(data, width):
    if width > 32:
        low, high = read_group(data, 32), read_group(data, width - 32)
        return [a | b << 32 for a, b in zip(low, high, strict=True)]
    packed = data.number(width)
    return [packed >> (width * i) & (1 << width) - 1 for i in range(8)]


def read_steps(data, count, size):
    mode = data.number(1)
    first = data.number(size)
    if mode in (0x40, 0x80):
        return first, [data.number(size) if mode == 0x80 else 0] * count
    need(mode < 8 * size, "an unknown mode")
    codes = []
    while len(codes) < count:
        widths = [data.number(1)]
        if size <= 2:
            widths = [16 if nibble == 15 else nibble for nibble in (widths[0] & 15, widths[0] >> 4)]
        for width in widths:
            need(width <= 8 * size, "a group that is too wide")
            need(len(codes) < count or width == 0, "a width for no group")
            codes += read_group(data, width)
    return first, [(code >> 1 ^ -(code & 1)) << mode for code in codes[:count]]


def undo_sensor(data, length, row, size):
    data, rows = Cursor(data), length // row
    channels = []
    for _ in range(row // size):
        first, steps = read_steps(data, rows - 1, size)
        channels.append([first])
        for step in steps:
            channels[-1].append((channels[-1][-1] + step) % (1 << 8 * size))
    need(not data, "bytes after the last channel")
    return np.array(channels, f"<u{size}").T.tobytes()
