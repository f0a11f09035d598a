"""The library and the reader that was made from docs/format.md agree on mutated packets."""

import random
import sys
import zlib
from pathlib import Path

import batchwire
import lz4.block
import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[3] / "tests/format"))
from reader import Refused, read_stream  # noqa: E402

HEADER = 40


def resealed(packet):
    """With checksums that pass, so that a reader must judge the content."""
    packet[34:38] = zlib.crc32(packet[HEADER:] + packet[:34]).to_bytes(4, "little")
    packet[38:40] = zlib.crc32(packet[:38]).to_bytes(4, "little")[:2]
    return bytes(packet)


def by_the_library(packet):
    try:
        return batchwire.unpack(packet).tobytes()
    except ValueError:
        return None


def by_the_document(packet):
    try:
        return read_stream(packet).packets[0].value.tobytes()
    except (Refused, lz4.block.LZ4BlockError):
        return None


def walk(dtype, rows):
    steps = np.random.default_rng(rows).integers(-1, 3, (rows, 3)) * [1, 4, 0]
    return steps.cumsum(axis=0).astype(dtype)


def test_a_width_for_a_group_that_is_not_there_is_refused():
    packet = bytearray(batchwire.pack(walk("u2", 9)[:, :1].copy(), filter="sensor"))
    # After the frame's 7 bytes and the block's size come the mode, a value and the pair of widths.
    widths = packet.index(bytes.fromhex("04224d18")) + 7 + 4 + 3
    assert 0 < packet[widths] < 16
    packet[widths] |= 0x10
    with pytest.raises(batchwire.DamageError, match="a width for no group"):
        batchwire.unpack(resealed(packet))


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
@pytest.mark.parametrize("filter", ["sensor", "numeric", "delta", "none"])
def test_both_give_the_same_values_or_both_refuse(filter, dtype):
    rng, outcomes = random.Random(1), set()
    for rows in [17, 23, 41]:
        values = walk(dtype, rows)
        packet = batchwire.pack(
            values // 32 if filter in ("delta", "none") else values, filter=filter
        )
        # The field's entry and the body. A changed schema would be another value.
        start = packet.index(bytes.fromhex("04224d18")) - (2 if filter == "delta" else 1)
        for at in range(start, len(packet)):
            for flips in [1, 0x10, 0x80, rng.randrange(1, 256)]:
                mutated = bytearray(packet)
                mutated[at] ^= flips
                mutated = resealed(mutated)
                found = by_the_library(mutated)
                assert found == by_the_document(mutated), (rows, at, flips)
                outcomes.add(found is None)
    assert outcomes == {True, False}
