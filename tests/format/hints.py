"""Builds a saved replay buffer's log from its hints, as docs/replay.md says, and checks each."""

import json
import struct

import lz4.block
from reader import Cursor, need


def patch(key, plane):
    spans = []
    for at in (at for at in range(len(plane)) if key[at] != plane[at]):
        if spans and at - spans[-1][1] <= 2:
            spans[-1][1] = at + 1
        else:
            spans.append([at, at + 1])
    runs, done = b"", 0
    for start, end in spans:
        while start - done > 4095:
            done += 4096
            runs += struct.pack("<HB", 16 * 4095, plane[done - 1])
        for at in range(start, end, 16):
            new = plane[at : min(at + 16, end)]
            runs += struct.pack("<H", 16 * (at - done) + len(new) - 1) + new
            done = at + len(new)
    return runs


def holds(log, at, coding, plane):
    if coding == 0:
        return log[at : at + len(plane)] == plane
    length, back = struct.unpack_from("<II", log, at)
    coded = bytes(log[at + 8 : at + 8 + length])
    if coding == 1:
        return lz4.block.decompress(coded, uncompressed_size=len(plane)) == plane
    return back <= at and coded == patch(log[at - back :], plane)


def append(log, hints, plane):
    """Gives the kind of the next hint, and the place and the coding of its plane."""
    (back, coding), end = divmod(hints.varint(), 4), len(log)
    if back:
        need(back <= end, "a link to before the log")
        return "link", end - back, coding
    if coding == 0:
        log += plane
    elif coding == 1:
        block = hints.sized()
        log += struct.pack("<II", len(block), 0) + block
    else:
        length, back = hints.varint(), hints.varint()
        log += struct.pack("<II", length, back) + patch(log[end - back :], plane)
        need(len(log) == end + 8 + length, "a patch's length")
    return ["raw", "block", "patch"][coding], end, coding


def follow_hints(stream, plane_bytes):
    """For rows that are one stack of planes. Gives the kinds of hint that there were."""
    first, *rest = stream.packets
    log, kinds = bytearray(), set()
    for packet in rest:
        if not packet.rows:
            log += packet.metadata or b""
            kinds |= {"inherited"} if packet.metadata else set()
            continue
        hints = Cursor(packet.metadata[4 * packet.rows :])
        for row in packet.value:
            placed = []
            for plane in map(bytes, row.reshape(-1, plane_bytes)):
                kind, at, coding = append(log, hints, plane)
                need(holds(log, at, coding, plane), f"a false {kind}")
                placed.append((kind, at, coding))
                kinds.add(kind)
            if any(kind != "raw" for kind, _, _ in placed):
                for _, at, coding in placed:
                    log += struct.pack("<I", 4 * (len(log) - at) + coding)
        need(not hints, "bytes after the last hint")
    outline = json.loads(first.metadata)["hints"]
    end = outline["offset"] + outline["log_bytes"]
    need(len(log) <= outline["log_bytes"] and end % outline["page_bytes"] == 0, "the log's end")
    return kinds
