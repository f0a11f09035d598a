"""The numeric filter, from docs/format.md. It is part of reader.py."""

import struct

import numpy as np
from cursor import Cursor, need


def unzigzag(code: int) -> int:
    return code >> 1 ^ -(code & 1)


def read_set(data: Cursor, is_mask: bool, count: int) -> list[int]:
    if is_mask:
        mask = data.number(4)
        positions = [at for at in range(32) if mask >> at & 1]
    else:
        positions, byte = [], 0x80
        while byte >= 0x80:
            byte = data.number(1)
            positions.append(byte & 0x7F)
    need(positions == sorted(set(positions) & set(range(count))), "a bad set")
    return positions


def read_packed(data: Cursor, count: int, width: int) -> list[int]:
    whole, odd = divmod(width, 8)
    lows = [data.number(whole) for _ in range(count)]
    tops = data.number((count * odd + 7) // 8)
    return [low | (tops >> odd * at) % (1 << odd) << 8 * whole for at, low in enumerate(lows)]


def read_codes(data: Cursor, first: int, count: int) -> list[int]:
    need(first < 0x80, "a part that is unknown or out of place")
    if first <= 64:
        return read_packed(data, count, first)
    width = first - 65
    codes = read_packed(data, count, width)
    is_mask, more = divmod(data.number(1), 0x80)
    need(1 <= more <= 64 - width, "a bad width of patches")
    positions = read_set(data, bool(is_mask), count)
    for at, patch in zip(positions, read_packed(data, len(positions), more), strict=True):
        codes[at] |= patch << width
    return codes


def read_constant(data: Cursor, is_offset: bool = False) -> float:
    raw = data.take(8)
    [number] = struct.unpack("<d", raw)
    in_range = 2.0**-64 <= (abs(number) if is_offset else number) < 2.0**64
    need(in_range or (is_offset and not any(raw)), "a constant out of range")
    return float(number)


class Model:
    """The numeric filter's prediction and mapping."""

    def __init__(self, data: Cursor, size: int) -> None:
        byte = data.number(1)
        self.size, self.order, self.mapping, self.single = size, byte & 3, byte >> 2 & 3, byte & 16
        need(byte < (0x10 if self.mapping < 2 else 0x80), "an unknown model")
        if self.mapping == 0:
            self.origin, self.stride = data.number(size), data.varint()
        elif self.mapping == 1:
            self.shift = data.number(1)
            need(self.shift < 64, "a bad shift")
        else:
            need(size == 8 or (size == 4 and self.single), "a scale for another size")
            self.scale = read_constant(data)
            self.offset = read_constant(data, is_offset=True) if byte & 32 else 0.0
            self.rounder = 1.5 * 2.0 ** (data.number(1) - 64) if byte & 64 else 0.0
            need(self.rounder < 2.0**64, "a bad rounder")
        state = [unzigzag(data.varint()) for _ in range([1, 2, 2, 3][self.order])]
        self.last, self.step, self.bend = [*state, 0, 0][:3]

    def integer(self, r: int) -> int:
        if self.order == 0:
            return (self.last + r) % 2**64
        self.bend += r if self.order == 3 else 0
        self.step += r if self.order == 2 else self.bend
        self.last += self.step + (r if self.order == 1 else 0)
        return self.last % 2**64

    def bits(self, n: int) -> int:
        if self.mapping == 0:
            return int(self.origin + n * self.stride)
        if self.mapping == 1:
            return int(n >> 1 << self.shift ^ (n & 1) << 8 * self.size - 1)
        x = float((n + 2**51) % 2**52 - 2**51)
        x = (x * self.scale if self.mapping == 2 else x / self.scale) + self.offset
        x = x + self.rounder - self.rounder
        x = float(np.float32(x)) if self.single else x
        return int.from_bytes(struct.pack("<f" if self.size == 4 else "<d", x), "little")


def read_channel(data: Cursor, rows: int, size: int) -> list[int]:
    model, fill = Model(Cursor(bytes([1, *[0] * size, 1, 0, 0])), size), 0
    values: list[int] = []
    while left := rows - len(values):
        first, count = data.number(1), min(left, 32)
        if first == 0xC0:
            model = Model(data, size)
        elif first == 0xC1:
            need(model.mapping >= 2, "a scale for a model with none")
            model.scale = read_constant(data)
        elif first == 0xC2:
            fill = data.number(size)
        elif first in (0xC5, 0xC6):
            groups = data.varint()
            need(1 <= groups <= (left + 31) // 32, "a bad run")
            for _ in range(min(left, 32 * groups)):
                values.append(model.bits(model.integer(0)) if first == 0xC5 else fill)
        else:
            holes = []
            if first in (0xC3, 0xC4):
                holes, first = read_set(data, first == 0xC4, count), data.number(1)
            corrections = [0] * (count - len(holes))
            if 0x80 <= first < 0xC0:
                codes = read_codes(data, data.number(1), len(corrections))
                corrections = [unzigzag(code) << first - 0x80 for code in codes]
                first = data.number(1)
            pairs = zip(read_codes(data, first, len(corrections)), corrections, strict=True)
            dense = (model.bits(model.integer(unzigzag(code))) + more for code, more in pairs)
            values += [fill if at in holes else next(dense) for at in range(count)]
    return [value % (1 << 8 * size) for value in values]


def undo_numeric(block: bytes, length: int, row: int, size: int) -> bytes:
    data = Cursor(block)
    channels = [read_channel(data, length // row, size) for _ in range(row // size)]
    need(not data, "bytes after the last channel")
    return np.array(channels, f"<u{size}").T.tobytes()
