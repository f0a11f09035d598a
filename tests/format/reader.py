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
from cursor import Cursor, Refused, cut, need
from filter_delta import read_sequences, run_of_bytes, undo_delta
from filter_image import undo_image
from filter_numeric import undo_numeric
from filter_sensor import undo_sensor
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
