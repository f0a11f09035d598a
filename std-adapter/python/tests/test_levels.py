"""`level=` and `readable_by=`."""

import io
from pathlib import Path
from typing import Any

import batchwire
import lz4.frame
import numpy as np
import pytest

RANDOM = np.random.default_rng(1)
# Four values in no order, which only an entropy code shrinks to two bits each.
STATES = np.array([3, 90, 17, 201], np.uint8)[RANDOM.integers(4, size=50_000)]
READINGS = (RANDOM.integers(-3, 4, 4000).cumsum() / 100).astype(np.float32)


def test_small_is_smaller_comes_back_and_does_not_outlast_its_call() -> None:
    fast = batchwire.pack(STATES)
    small = batchwire.pack(STATES, level="small")
    assert len(small) < 0.7 * len(fast)
    assert batchwire.pack(STATES) == batchwire.pack(STATES, level="fast") == fast
    np.testing.assert_array_equal(batchwire.unpack_concat([small, fast]), np.tile(STATES, 2))


def test_no_filter_stays_plain_lz4_at_the_small_level() -> None:
    packet = batchwire.pack(STATES, filter="none", level="small")
    assert packet == batchwire.pack(STATES, filter="none")
    assert lz4.frame.decompress(packet[packet.index(b"\x04\x22\x4d\x18") :]) == STATES.tobytes()


def test_a_writer_takes_the_level() -> None:
    fast, small = io.BytesIO(), io.BytesIO()
    batchwire.Writer(fast).write(STATES)
    batchwire.Writer(small, level="small").write(STATES)
    assert len(small.getvalue()) < 0.7 * len(fast.getvalue())
    [batch] = batchwire.open(io.BytesIO(small.getvalue()))
    np.testing.assert_array_equal(batch, STATES)


def test_a_packet_for_the_last_release_is_one_that_its_filters_make() -> None:
    old = [batchwire.pack(READINGS, filter=name) for name in ("none", "delta", "sensor")]
    assert batchwire.pack(READINGS, readable_by="0.1.0") in old
    assert batchwire.pack(READINGS) not in old


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"level": "tiny"}, ValueError, 'no level is called "tiny"; there are: fast, small'),
        ({"level": 9}, TypeError, "the name of a level"),
        ({"readable_by": "0.0.1"}, ValueError, "no release is called"),
        ({"readable_by": "0.1.0", "level": "small"}, ValueError, "cannot read that level"),
        ({"readable_by": "0.1.0", "filter": {"x": "image"}}, ValueError, '"x".*that filter'),
    ],
)
def test_bad_options_are_refused_before_a_file_is_made(
    options: dict[str, Any], error: type[Exception], words: str, tmp_path: Path
) -> None:
    with pytest.raises(error, match=words):
        batchwire.pack({"x": STATES}, **options)
    with pytest.raises(error, match=words):
        batchwire.Writer(tmp_path / "a.bwire", **options)
    assert not list(tmp_path.iterdir())
