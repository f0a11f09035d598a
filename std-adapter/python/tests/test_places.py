"""Each row's index and times, late packets, and dumps of flash."""

import io
import pickle
import warnings
from pathlib import Path

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Writer, load
from samples import assert_same

DATA = Path(__file__).parents[3] / "tests/data"
ARRIVALS = DATA / "stored/v2/arrivals.bwire"
COLUMNS = ["row_index", "row_time_us", "row_wall_time_us", "packet_clock_us"]


class Writes(list[bytes]):
    write = list.append


def packets(count: int) -> list[bytes]:
    with Writer(sent := Writes()) as writer:
        for packet in range(count):
            writer.write({"n": np.arange(2 * packet, 2 * packet + 2)})
    return sent


def in_order(sent: list[bytes], order: list[int]) -> io.BytesIO:
    return io.BytesIO(b"".join(sent[at] for at in order))


def test_rows_have_their_index_and_times_after_losses_as_the_stored_files_page_says() -> None:
    with pytest.warns(RuntimeWarning, match="rows lost: 4.*rows dropped at the source: 3"):
        rows = load(ARRIVALS, reorder_window=1, add=COLUMNS)
    n = np.r_[0:8, 11:23, 27:43]
    assert rows["n"].tolist() == rows["row_index"].tolist() == n.tolist()
    assert rows["row_time_us"].tolist() == (2**32 - 2_000_000 + 100_010 * n).tolist()
    assert rows["packet_clock_us"][-1] == rows["row_time_us"][-1]
    wall = np.datetime64("2026-01-01", "us") + np.timedelta64(100, "ms") * n
    assert abs(rows["row_wall_time_us"] - wall).max() <= np.timedelta64(1, "us")

    with batchwire.open(ARRIVALS, reorder_window=1, add=COLUMNS) as reader:
        batches = list(reader)
    for name in COLUMNS:
        assert np.array_equal(np.concatenate([batch[name] for batch in batches]), rows[name])
    assert reader.placement == batchwire.Placement(
        boot_number=0,
        sequence=9,
        clock_us=rows["packet_clock_us"][-1],
        first_index=39,
        follows_on=True,
        may_have_hole=False,
        is_late=False,
    )
    assert pickle.loads(pickle.dumps(reader.placement)) == reader.placement
    clock = reader.clocks[3, 0]
    assert isinstance(clock, batchwire.FittedClock)
    assert clock.drift_ppm == pytest.approx(100, abs=0.1)
    last_us = clock.wall_time_us(int(rows["row_time_us"][-1]))
    assert abs(np.datetime64(last_us, "us") - wall[-1]) <= np.timedelta64(1, "us")


def test_a_path_is_timed_by_all_its_arrivals_on_a_system_with_no_pread(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    def first_times() -> list[object]:
        with batchwire.open(ARRIVALS, add="packet_wall_time_us") as reader:
            return list(next(reader)["packet_wall_time_us"])

    expected = first_times()
    monkeypatch.delattr("os.pread", raising=False)
    assert first_times() == expected


def test_a_file_object_is_timed_by_the_arrivals_so_far() -> None:
    reader = batchwire.open(io.BytesIO(ARRIVALS.read_bytes()), add="packet_wall_time_us")
    with pytest.warns(RuntimeWarning, match="packet_wall_time_us is NaT in 4 rows"):
        assert np.isnat(next(reader)["packet_wall_time_us"]).all()
    assert not np.isnat(reader.read_all()["packet_wall_time_us"]).any()


def test_an_index_that_the_last_release_leaves_in_doubt_is_not_guessed() -> None:
    reader = batchwire.open(DATA / "faults/queue-overflow.bwire", add=["row_index"])
    with pytest.warns(RuntimeWarning, match="row_index is -1 in 800 rows"):
        assert reader.read_all()["row_index"].tolist() == [*range(100), *[-1] * 800]


def test_a_writers_rows_keep_their_index_after_a_lost_packet() -> None:
    reader = batchwire.open(in_order(packets(3), [0, 2]), add=["row_index"])
    assert reader.read_all()["row_index"].tolist() == [0, 1, 4, 5]
    assert reader.report.rows_lost == 2


def test_a_swap_is_no_loss_and_is_warned_of_unless_a_window_undoes_it() -> None:
    sent = packets(4)
    with pytest.warns(RuntimeWarning, match="out of order.*reorder_window") as caught:
        assert load(in_order(sent, [0, 2, 1, 3]))["n"].tolist() == [0, 1, 4, 5, 2, 3, 6, 7]
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert load(in_order(sent, [0, 2, 1, 3]), reorder_window=1)["n"].tolist() == [*range(8)]


def test_a_window_stops_waiting_when_it_is_told_to() -> None:
    class Quiet(io.BytesIO):
        def read(self, size: int | None = -1) -> bytes:
            if piece := super().read(size):
                return piece
            raise TimeoutError

    reader = batchwire.open(Quiet(in_order(packets(3), [0, 2]).getvalue()), reorder_window=4)
    next(reader)
    pytest.raises(TimeoutError, next, reader)
    reader.stop_waiting()
    assert next(reader)["n"].tolist() == [4, 5]


def test_erased_bytes_are_padding_and_so_on_request_are_zeros() -> None:
    erased, zeroed = (bytes([fill] * 9).join([b"", *packets(2), b""]) for fill in (0xFF, 0))
    pytest.raises(DamageError, load, io.BytesIO(zeroed))
    for dump, allowed in [(erased, False), (zeroed, True)]:
        reader = batchwire.open(io.BytesIO(dump), zero_padding=allowed)
        assert reader.read_all()["n"].tolist() == [0, 1, 2, 3]
        assert reader.report.lossless and reader.report.padding_bytes == 27
    assert load(io.BytesIO(zeroed), zero_padding=True)["n"].tolist() == [0, 1, 2, 3]


def test_a_ring_is_read_in_order_from_a_path_or_a_file_object() -> None:
    path = DATA / "faults/flash-ring.bin"
    for reader in (batchwire.open(it, ring=True) for it in (path, io.BytesIO(path.read_bytes()))):
        assert [reader.stamp and reader.stamp.sequence for _ in reader] == [*range(110, 166)]
    with pytest.warns(RuntimeWarning, match="before joining: 110"):
        assert_same(load(path, ring=True), batchwire.open(path, ring=True).read_all())


def test_a_column_that_cannot_be_added_is_refused_by_name() -> None:
    with pytest.raises(ValueError, match='"index" is not one of .*row_index'):
        load(ARRIVALS, add=["index"])
    with pytest.raises(ValueError, match="reorder_window"):
        load(ARRIVALS, reorder_window=-1)
    for value, error in [
        (np.arange(2), TypeError),
        ({"packet_clock_us": np.arange(2)}, ValueError),
    ]:
        with pytest.raises(error, match="add: .*packet_clock_us"):
            load(io.BytesIO(batchwire.pack(value)), add=["packet_clock_us"])
