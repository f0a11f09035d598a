"""A reader of streams, written from docs/format.md and not from the library's source.

It is here to show that the document is enough. It is strict, and makes no attempt at speed.
"""

import math
import struct
import zlib
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import lz4.block
import numpy as np
from small import Stage

MAGIC = bytes.fromhex("5b2a4d18")
KINDS = ["standalone", "recording", "file", "end"]
# The bytes of the source, boot id, sequence number, time, rows, dropped rows and body length.
NARROW, WIDE = [2, 4, 3, 4, 2, 4, 2], [4, 8, 8, 8, 8, 8, 8]
BLOCK_LIMITS = {
    b"\x40\x82": 1 << 16,
    b"\x50\xfb": 1 << 18,
    b"\x60\x51": 1 << 20,
    b"\x70\x73": 1 << 22,
}
FILTERS = {0: "none", 1: "delta", 2: "sensor", 3: "image", 4: "numeric"}
DTYPES = dict(enumerate("bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64".split(), 1))
# NumPy has no bf16, so that comes as its bits.
NUMPY = dict(zip(DTYPES.values(), "? u1 u2 u4 u8 i1 i2 i4 i8 f2 u2 f4 f8".split(), strict=True))
UNITS, EPOCHS = "ns us ms s m h D".split(), ["unknown", "utc", "local"]
ARRAY, ZERO_D, NUMBER, NONE, EMPTY_DICT, EMPTY_TUPLE = range(6)
END_SCHEMA = bytes.fromhex("020004")


class Refused(Exception):
    pass


def need(condition, what):
    if not condition:
        raise Refused(what)


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, count):
        need(self.at + count <= len(self.data), "cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        value = 0
        for shift in range(0, 64, 7):
            byte = self.number(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                need((byte or not shift) and value < 1 << 64, "a bad varint")
                return value
        raise Refused("a bad varint")

    def sized(self):
        return self.take(self.varint())


@dataclass
class Leaf:
    path: tuple
    kind: int
    dtype: str | None = None
    shape: tuple = ()
    time: tuple | None = None
    meaning: dict = field(default_factory=dict)


def read_meaning(leaf, tag, content):
    """Adds one attribute to the leaf's meaning, unless it is not of its tag's form."""
    with suppress(UnicodeDecodeError, Refused):
        if tag in (4, 16):
            leaf.meaning["unit" if tag == 4 else "source name"] = bytes(content).decode()
        elif tag in (6, 8, 12) and len(content) == 8:
            [number] = np.frombuffer(content, "<f8").tolist()
            if np.isfinite(number) and {6: number != 0, 8: True, 12: number > 0}[tag]:
                leaf.meaning[{6: "scale", 8: "offset", 12: "rate"}[tag]] = number
        elif tag == 10:
            name = bytes(content).decode()
            leaf.meaning.setdefault("channels", []).append(name)
        elif tag == 14 and leaf.dtype and leaf.dtype[0] in "ui":
            label = Cursor(content)
            code = label.varint()
            value, name = code >> 1 ^ -(code & 1), bytes(content[label.at :]).decode()
            bounds = np.iinfo(NUMPY[leaf.dtype])
            if bounds.min <= value <= bounds.max:
                leaf.meaning.setdefault("labels", {})[value] = name


def read_schema(data):
    leaves, entries = [], Cursor(data)
    while entries:
        entry = Cursor(entries.sized())
        segments, path = Cursor(entry.sized()), []
        while segments:
            n, k = divmod(segments.varint(), 4)
            need(k < 2, "an unknown segment")
            path.append(n if k else segments.take(n).decode())
        leaf = Leaf(tuple(path), entry.number(1))
        need(leaf.kind <= EMPTY_TUPLE, "an unknown kind of leaf")
        if leaf.kind <= NUMBER:
            leaf.dtype = DTYPES.get(entry.number(1))
            need(leaf.dtype, "an unknown dtype")
        if leaf.kind == ARRAY:
            dimensions = Cursor(entry.sized())
            while dimensions:
                leaf.shape += (dimensions.varint(),)
        while entry:
            tag, content = entry.varint(), entry.sized()
            need(tag % 2 == 0, f"attribute {tag}")
            if tag == 2 and len(content) == 2 and content[0] < 7 and content[1] < 3:
                need(leaf.dtype and leaf.dtype[0] in "ui", "time that is no integer")
                leaf.time = UNITS[content[0]], EPOCHS[content[1]]
            read_meaning(leaf, tag, content)
        if len(leaf.meaning.get("channels", [])) != np.prod(leaf.shape, dtype=object):
            leaf.meaning.pop("channels", None)
        leaves.append(leaf)
    need(leaves, "an empty schema")
    return leaves


def nest(pairs):
    """The tree that (path, value) pairs spell."""
    if not all(path for path, _ in pairs):
        need(len(pairs) == 1, "paths that are no tree")
        return pairs[0][1]
    groups = groupby(pairs, lambda pair: pair[0][0])
    children = [(key, nest([(path[1:], value) for path, value in group])) for key, group in groups]
    keys = [key for key, _ in children]
    if keys == list(range(len(keys))):
        return tuple(child for _, child in children)
    unique = len(set(keys)) == len(keys)
    need(unique and all(isinstance(key, str) for key in keys), "paths that are no tree")
    return dict(children)


def run_of_bytes(data):
    total = 0
    while (byte := data.number(1)) == 255:
        total += 255
    return total + byte


def read_sequences(data, length, read_extra):
    sequences, out = Cursor(data), bytearray()

    def run(nibble):
        return nibble + read_extra(sequences) if nibble == 15 else nibble

    while True:
        token = sequences.number(1)
        out += sequences.take(run(token >> 4))
        if not sequences:
            break
        offset, count = sequences.number(2), run(token & 15) + 4
        need(0 < offset <= len(out) and len(out) + count <= length, "a bad match")
        out += (out[-offset:] * (count // offset + 1))[:count]
    return out


def undo_delta(data, length, distance):
    out = read_sequences(data, length, Cursor.varint)
    plain = np.frombuffer(out, np.uint8)
    for at in range(distance, len(plain), distance):
        piece = plain[at : at + distance]
        piece ^= plain[at - distance :][: len(piece)]
    return bytes(out)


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


@dataclass
class Entry:
    leaf: Leaf
    rows: int
    filter: str
    is_small: bool
    distance: int | None
    # The decoded length of each block, and then how each was found to be coded.
    lengths: list
    codings: list = field(default_factory=list)


def sizes(leaf):
    """The bytes of an element, and of a row."""
    size = np.dtype(NUMPY[leaf.dtype]).itemsize
    return size, size * math.prod(leaf.shape)


def cut(total, length):
    return [min(length, total - at) for at in range(0, total, length)]


def read_entry(directory, leaf, header_rows):
    byte = directory.number(1)
    need(byte & 31 in FILTERS, f"filter {byte & 31}")
    need(leaf.kind == ARRAY or not byte & 64, "a 0-d value with rows")
    rows = directory.varint() if byte & 64 else header_rows if leaf.kind == ARRAY else 1
    length = directory.varint() if byte & 128 else None
    distance = directory.varint() if byte & 31 == 1 else None
    need(distance != 0, "a distance of 0")
    name, (size, row) = FILTERS[byte & 31], sizes(leaf)
    if rows * row == 0:
        return Entry(leaf, rows, name, bool(byte & 32), distance, [])
    length = rows * row if length is None else length
    need(0 < length <= 1 << 22, "a bad block length")
    if length < row:
        need(length % size == 0 and name not in ("sensor", "numeric"), "a bad block length")
        lengths = cut(row, length) * rows
    else:
        need(length % row == 0, "a bad block length")
        lengths = cut(rows * row, length)
    return Entry(leaf, rows, name, bool(byte & 32), distance, lengths)


def unfilter(data: bytes, entry: Entry, length: int) -> bytes:
    need(entry.filter != "none", "a short block with no filter")
    size, row = sizes(entry.leaf)
    if entry.filter == "delta":
        return undo_delta(data, length, entry.distance)
    if entry.filter == "image":
        return undo_image(data, length, size)
    if entry.filter == "numeric":
        return undo_numeric(data, length, row, size)
    return undo_sensor(data, length, row, size)


def read_block(body, limit, entry, length):
    stored, n = divmod(body.number(4), 1 << 31)
    need(0 < n <= limit and length <= limit, "a block's size")
    data = body.take(n)
    if not stored:
        # liblz4 lets an offset of 0 pass, which its own format forbids.
        read_sequences(data, length, run_of_bytes)
        coding, data = "lz4", lz4.block.decompress(data, uncompressed_size=length)
    elif n >= length:
        coding = "plain"
    elif entry.is_small:
        block = Cursor(data)
        stage = Stage(block, need, entry.codings)
        coding, data = "small", stage.block(length, n, lambda data: unfilter(data, entry, length))
        need(not block, "bytes after a small block")
    else:
        coding, data = entry.filter, unfilter(data, entry, length)
    need(len(data) == length, "a block's decoded length")
    entry.codings.append(coding)
    return data


def read_body(data, entries):
    """The bytes of each entry."""
    if not any(entry.lengths for entry in entries):
        need(not data, "a body with no blocks")
        return [b""] * len(entries)
    body = Cursor(data)
    need(body.take(5) == bytes.fromhex("04224d1860"), "no LZ4 frame")
    limit = BLOCK_LIMITS.get(body.take(2))
    need(limit, "an unknown descriptor")
    fields = [b"".join(read_block(body, limit, e, n) for n in e.lengths) for e in entries]
    need(body.number(4) == 0 and not body, "bytes after the last block")
    return fields


@dataclass
class Packet:
    kind: str
    wide: bool
    source: int
    boot: int
    sequence: int
    time: int
    rows: int
    dropped: int
    checksum: int
    has_schema: bool = False
    metadata: bytes | None = None
    # The index of its first row, and the time of each, if it states them.
    index: int | None = None
    times: list | None = None
    # A note's checksum and time; or, in the packet that it is about, the time alone.
    note: tuple | None = None
    arrival: int | None = None
    leaves: list = field(default_factory=list)
    entries: list = field(default_factory=list)
    value: object = None


def read_items(directory):
    items = {}
    while tag := directory.varint():
        need(tag % 2 == 0, f"item {tag}")
        items[tag] = directory.sized()
    return items


def read_position(item, rows):
    item = Cursor(item)
    index = item.varint()
    need(index + rows < 1 << 64, "an index over 64 bits")
    if not item:
        return index, None
    need(rows, "a time for no row")
    times = [item.varint()]
    while left := rows - len(times):
        start, micros, count = times[-1], item.varint(), left
        if item:
            count = item.varint()
            need(0 < count < left, "a span's rows")
        times += [start + k * micros // count for k in range(1, count + 1)]
    need(not item and times[-1] < 1 << 64, "a bad position")
    return index, times


def read_packet(stream, schemas):
    """`schemas` holds those that the stream has given so far, by source and hash."""
    start = stream.at
    need(stream.take(4) == MAGIC, "no packet")
    frame, flags = stream.number(4), stream.number(1)
    need(flags >> 4 == 1, f"version {flags >> 4}")
    schema_hash = stream.number(4)
    *numbers, body_length = [stream.number(size) for size in (WIDE if flags & 4 else NARROW)]
    summed = stream.data[start : stream.at]
    checksum = stream.number(4)
    expected = zlib.crc32(stream.data[start : stream.at]) & 0xFFFF
    need(stream.number(2) == expected, "the header check")
    need(start + 8 + frame >= stream.at, "a frame shorter than its header")
    directory, body = Cursor(stream.take(start + 8 + frame - stream.at)), stream.take(body_length)
    need(zlib.crc32(directory.data + body + summed) == checksum, "the packet checksum")

    packet = Packet(KINDS[flags & 3], bool(flags & 4), *numbers, checksum)
    items = read_items(directory) if flags & 8 else {}
    packet.has_schema, packet.metadata = 2 in items, items.get(4)
    if 6 in items:
        packet.index, packet.times = read_position(items[6], packet.rows)
    if (packet.kind, packet.source) == ("end", 65_535) and directory.data[:2] == b"\x08\x0c":
        packet.note = struct.unpack("<Iq", directory.data[2:14])
    if packet.has_schema:
        need(zlib.crc32(items[2]) == schema_hash, "the schema's hash")
        schemas[packet.source, schema_hash] = items[2]
    if packet.kind == "end":
        need(schema_hash == zlib.crc32(END_SCHEMA), "an end mark's hash")
        packet.leaves = read_schema(END_SCHEMA)
    else:
        need((packet.source, schema_hash) in schemas, "no schema")
        packet.leaves = read_schema(schemas[packet.source, schema_hash])

    with_data = [leaf for leaf in packet.leaves if leaf.kind <= NUMBER]
    packet.entries = [read_entry(directory, leaf, packet.rows) for leaf in with_data]
    need(not directory, "bytes after the last entry")
    counts = [entry.rows for entry in packet.entries if entry.leaf.kind == ARRAY]
    need(packet.rows == (counts[0] if counts else min(len(with_data), 1)), "the header's rows")

    fields = zip(packet.entries, read_body(body, packet.entries), strict=True)

    def value(leaf):
        if leaf.kind > NUMBER:
            return {NONE: None, EMPTY_DICT: {}, EMPTY_TUPLE: ()}[leaf.kind]
        entry, data = next(fields)
        array = np.frombuffer(data, "<" + NUMPY[leaf.dtype])
        if leaf.kind == ARRAY:
            return array.reshape(entry.rows, *leaf.shape)
        return array.reshape(()) if leaf.kind == ZERO_D else array.item()

    packet.value = nest([(leaf.path, value(leaf)) for leaf in packet.leaves])
    return packet


@dataclass
class Stream:
    """The packets, less repeats and end marks, and each (what, source, count) between them."""

    packets: list = field(default_factory=list)
    facts: list = field(default_factory=list)


def moduli(packet):
    """Those of the sequence number and of the dropped rows."""
    return (1 << 64, 1 << 64) if packet.wide else (1 << 24, 1 << 32)


def rise(before, after, modulus):
    """None if the number goes back."""
    step = (after - before) % modulus
    return step if step < modulus // 2 else None


def room(before, after):
    """The rows between two packets, or 0 if either states no index."""
    return 0 if None in (before.index, after.index) else after.index - before.index - before.rows


class Source:
    def __init__(self):
        self.last, self.recent = None, deque(maxlen=32)
        # Each number of this boot that has not come, and among how many of the last it is recent.
        self.gaps = {}

    def follow(self, packet):
        """What happened to the source between the packet before and `packet`."""
        last, (sequences, drops) = self.last, moduli(packet)
        recorded = packet.kind == "recording"
        if last and last.kind == ("recording" if recorded else "file") and last.boot == packet.boot:
            missing = rise(last.sequence + 1, packet.sequence, sequences)
            dropped = rise(last.dropped, packet.dropped, drops)
            if None not in (missing, dropped) and room(last, packet) >= 0:
                need(recorded or not missing, "a gap in a file")
                self.go_on(packet, missing, 64)
                lost = max(room(last, packet) - dropped, 0) if missing else 0
                return [("missing", missing), ("dropped", dropped), ("lost", lost)]
            behind = (last.sequence - packet.sequence) % sequences
            fits = rise(packet.dropped, last.dropped, drops) is not None and room(packet, last) >= 0
            if fits and behind < self.gaps.pop(packet.sequence, 0):
                return [("late", 1), ("lost", 0 if packet.index is None else -packet.rows)]
        need(not last or last.kind != "file", "a file with no end")
        need(recorded or not packet.sequence, "a gap in a file")
        rebooted = recorded and last is not None and last.kind == "recording"
        self.gaps = {}
        self.go_on(packet, packet.sequence, 4)
        lost = packet.index - packet.dropped if packet.sequence and packet.index else 0
        facts = [("reboot", rebooted), ("joined", packet.sequence), ("dropped", packet.dropped)]
        return [*facts, ("lost", lost)]

    def go_on(self, packet, absent, recent):
        self.last = packet
        self.gaps.pop(packet.sequence, None)
        for back in range(1, min(absent, recent) + 1):
            self.gaps[(packet.sequence - back) % moduli(packet)[0]] = recent


def pass_padding(stream):
    start = stream.at
    while stream and stream.data[stream.at] == 0xFF:
        stream.at += 1
    return stream.at > start


def read_stream(data):
    stream, out, schemas, sources = Cursor(data), Stream(), {}, defaultdict(Source)
    # Whether padding may follow the packet before, and that packet if a note may be about it.
    in_recording, noted = None, None
    while True:
        padded = pass_padding(stream)
        if not stream:
            need(not padded or in_recording is not False, "padding outside a recording")
            break
        packet, before = read_packet(stream, schemas), in_recording
        in_recording = packet.kind == "recording" or packet.note is not None
        need(not padded or before or in_recording, "padding outside a recording")
        about, noted = noted, None
        if packet.note:
            if about and about.checksum == packet.note[0]:
                about.arrival = packet.note[1]
            continue
        if packet.kind != "standalone":
            source = sources[packet.source]
            identity = packet.boot, packet.sequence, packet.checksum
            if identity in source.recent:
                out.facts.append(("repeat", packet.source, 1))
                continue
            if packet.kind == "end" or source.last and source.last.kind == "end":
                source.recent.clear()
            source.recent.append(identity)
            facts, noted = source.follow(packet), packet
            out.facts += [(name, packet.source, int(count)) for name, count in facts if count]
        if packet.kind != "end":
            out.packets.append(packet)
    need(all(source.last.kind != "file" for source in sources.values()), "a file with no end")
    return out
