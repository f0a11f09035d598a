"""Reads a saved replay buffer of either version, as docs/stored.md says, and checks its hints."""

import json
import struct

import lz4.block
import numpy as np
from cursor import Cursor, need
from filter_image import undo_image

CODINGS = ["raw", "block", "patch", "image"]
STREAM = np.dtype([("stream", "<u8"), ("flags", "u1")])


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


def decode(log, at, coding, size):
    """The plane of `size` bytes that is `at` this place in the log."""
    need(at >= 0, "a link to before the log")
    if coding == 0:
        return bytes(log[at : at + size])
    length, back = struct.unpack_from("<II", log, at)
    coded = bytes(log[at + 8 : at + 8 + length])
    if coding == 1:
        return lz4.block.decompress(coded, uncompressed_size=size)
    if coding == 3:
        return undo_image(coded, size, back)
    need(back <= at, "a key frame before the log")
    plane, done = bytearray(log[at - back :][:size]), 0
    while coded:
        skip, more = divmod(int.from_bytes(coded[:2], "little"), 16)
        plane[done + skip : done + skip + more + 1] = coded[2 : more + 3]
        done, coded = done + skip + more + 1, coded[more + 3 :]
    return bytes(plane)


def append(log, hints, plane):
    """Returns the kind of the next hint, and the place and the coding of its plane."""
    (back, coding), end = divmod(hints.varint(), 4), len(log)
    if back:
        return "link", end - back, coding
    if coding == 0:
        log += plane.tobytes()
    elif coding != 2:
        block = hints.sized()
        log += struct.pack("<II", len(block), plane.itemsize if coding == 3 else 0) + block
    else:
        length, back = hints.varint(), hints.varint()
        log += struct.pack("<II", length, back) + patch(log[end - back :], plane.tobytes())
        need(len(log) == end + 8 + length, "a patch's length")
    return CODINGS[coding], end, coding


def cut_of_version_1(row):
    shape, size = row.shape, row.nbytes
    if size < 64:
        return "plain"
    while shape:
        part = size // shape[0]
        is_image = part >= 4096 and len(shape) >= 3 and shape[2] > 16
        if not (shape[0] <= 16 and part >= 64 or is_image):
            break
        shape, size = shape[1:], part
    if size == row.nbytes and shape and 2 <= shape[-1] <= 16 and size // shape[-1] >= 64:
        return {"channels": shape[-1]}
    return {"planes": row.nbytes // size}


def planes_of(row, cut):
    """Views of a row's planes."""
    if cut == "plain":
        return []
    return list(
        row.reshape(cut["planes"], -1) if "planes" in cut else row.reshape(-1, cut["channels"]).T
    )


def replay_row(log, hints, planes):
    """Appends a row's planes as its hints say. Returns the kinds of those."""
    placed = [append(log, hints, plane) for plane in planes]
    for (kind, at, coding), plane in zip(placed, planes, strict=True):
        need(decode(log, at, coding, plane.nbytes) == plane.tobytes(), f"a false {kind}")
    if any(kind != "raw" for kind, _, _ in placed):
        for _, at, coding in placed:
            log += struct.pack("<I", 4 * (len(log) - at) + coding)
    return {kind for kind, _, _ in placed}


def find_row(log, hints, planes, is_compact):
    """Finds a row's planes in a whole log, and fills or checks them. Returns their codings."""
    (at, is_linked), kinds = divmod(int.from_bytes(hints.take(8), "little"), 2), set()
    for plane in planes:
        back, coding = divmod(struct.unpack_from("<I", log, at)[0], 4) if is_linked else (0, 0)
        found = np.frombuffer(decode(log, at - back, coding, plane.nbytes), plane.dtype)
        if is_compact:
            plane[:] = found
        need(found.tobytes() == plane.tobytes(), "a false link")
        kinds.add(CODINGS[coding] if is_linked else "unlinked")
        at += 4 if is_linked else plane.nbytes
    return kinds


def read_buffer(stream):
    """For a lone array or a flat dict. Returns the settings, the rows as a list for each field with
    their `scaled` priority, `stream` and `flags`, and the kinds of hint that there were."""
    first, *rest = stream.packets
    settings = json.loads(first.metadata)
    need(
        settings["replay_buffer"] in (1, 2) and settings["hints"]["version"] in (1, 2), "a version"
    )
    outline, is_compact = settings["hints"], settings.get("compact", False)

    def fields(packet):
        return packet.value if isinstance(packet.value, dict) else {"": packet.value}

    blank = {key: np.zeros(it.shape[1:], it.dtype) for key, it in fields(first).items()}
    cuts = outline.get("cuts") or [cut_of_version_1(row) for row in blank.values()]
    cuts = dict(zip(blank, cuts if outline["log_bytes"] else ["plain"] * len(blank), strict=True))
    log, kinds = bytearray(), set()
    rows = {key: [] for key in [*blank, "scaled", "stream", "flags"]}
    for packet in rest:
        if not packet.rows:
            log += packet.metadata or b""
            kinds |= {"inherited"} if packet.metadata else set()
            continue
        hints = Cursor(packet.metadata)
        rows["scaled"] += list(np.frombuffer(hints.take(4 * packet.rows), "<f4"))
        if "streams" in settings:
            streams = np.frombuffer(hints.take(9 * packet.rows), STREAM)
            rows["stream"] += list(streams["stream"])
            rows["flags"] += list(streams["flags"])
        for number in range(packet.rows):
            for key, array in fields(packet).items():
                is_hollow = is_compact and cuts[key] != "plain"
                need(array.shape[1:] == ((0,) if is_hollow else blank[key].shape), "a shape")
                rows[key].append(np.array(blank[key] if is_hollow else array[number]))
            planes = [plane for key in blank for plane in planes_of(rows[key][-1], cuts[key])]
            if outline.get("whole_log"):
                kinds |= find_row(log, hints, planes, is_compact)
            else:
                kinds |= replay_row(log, hints, planes)
        need(not hints, "bytes after the last hint")
    end = outline["offset"] + outline["log_bytes"]
    need(len(log) <= outline["log_bytes"] and end % outline["page_bytes"] == 0, "the log's end")
    need(len(rows["scaled"]) == settings["rows"], "the count of rows")
    return settings, {key: np.array(column) for key, column in rows.items()}, kinds
