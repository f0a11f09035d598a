"""LZ4's sequences and the delta filter, from docs/format.md. It is part of reader.py."""

import numpy as np
from cursor import Cursor, need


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
