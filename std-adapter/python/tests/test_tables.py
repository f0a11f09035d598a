"""Datasets as tables of pandas and Arrow, and back, through Parquet too."""

from datetime import date, datetime
from pathlib import Path

import batchwire
import numpy as np
import pytest
from batchwire import Dataset, Meaning, write_table
from samples import assert_same

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

ROWS = {
    "accel": np.int16([[1, 2], [3, 4], [5, 6]]),
    "at": np.datetime64("2025-01-01T00:00:00.000") + np.arange(3),
    "gait": np.uint8([1, 0, 1]),
    "heat": np.float32([0.5, np.nan, 2]),
    "on": np.array([True, False, True]),
}


def recorded(path, rows, **meanings):
    with batchwire.Writer(path, meanings=meanings) as writer:
        writer.write(rows)
    return Dataset(path)


@pytest.fixture
def data(tmp_path):
    accel = Meaning(scale=0.5, channel_names=["x", "y"])
    return recorded(
        tmp_path / "log", ROWS, accel=accel, gait=Meaning(labels={0: "sit", 1: "=walk"})
    )


def test_a_table_has_a_column_for_each_channel_with_labels_as_categories_and_times_as_times(data):
    expected = pd.DataFrame({"accel.x": ROWS["accel"][:, 0], "accel.y": ROWS["accel"][:, 1]})
    expected = expected.assign(at=ROWS["at"], heat=ROWS["heat"], on=ROWS["on"])
    expected.insert(3, "gait", pd.Categorical(["=walk", "sit", "=walk"], ["sit", "=walk"]))
    pd.testing.assert_frame_equal(data.to_pandas(), expected)
    pd.testing.assert_frame_equal(data.to_arrow().to_pandas(), expected)
    assert data.scaled().to_arrow()["accel.y"].to_pylist() == [1, 2, 3]
    assert data.subset(0, 0).to_pandas().shape == data.subset(0, 0).to_arrow().shape == (0, 6)
    windows = data.windows(2).to_pandas(time_column="start")
    assert list(windows)[:4] == ["start", "accel[0].x", "accel[0].y", "accel[1].x"]
    assert list(windows["start"]) == list(expected["at"][:2])
    with pytest.raises(ValueError, match="two columns would have the name 'at'"):
        data.to_pandas(time_column="at")


def test_unnamed_channels_nested_fields_days_and_values_with_no_label_have_columns_too(tmp_path):
    rows = {"a": (np.eye(2)[:, None], np.arange(2).astype("M8[D]")), "b": np.int8([7, -1])}
    table = recorded(tmp_path / "log", rows, b=Meaning(labels={7: "same", 8: "same"})).to_arrow()
    assert table.column_names == ["a/0[0][0]", "a/0[0][1]", "a/1", "b"]
    assert (
        table["b"].to_pylist() == ["same", "-1"] and str(table["a/1"][1]) == "1970-01-02 00:00:00"
    )


@pytest.mark.parametrize("read", [pd.read_parquet, pq.read_table])
def test_a_dataset_goes_to_parquet_and_comes_back(data, tmp_path, read):
    pq.write_table(data.to_arrow(), tmp_path / "parquet", row_group_size=2)
    table = read(tmp_path / "parquet")
    write_table(tmp_path / "back", table, channels={"accel": ["accel.x", "accel.y"]})
    back = Dataset(tmp_path / "back")
    assert_same(back[:], ROWS)
    assert back.meanings["gait"] == data.meanings["gait"]
    assert back.meanings["accel"].channel_names == ("x", "y")


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.Table.from_pandas])
def test_text_becomes_labels_and_what_no_field_can_hold_is_refused_by_column(tmp_path, convert):
    noon = pd.to_datetime(["2025-01-01 12:00+02:00"] * 2)
    frame = pd.DataFrame({"who": ["b", "a"], "n": pd.array([1, 2], "Int16"), "at": noon})
    write_table(path := tmp_path / "table", convert(frame))
    found = Dataset(path).to_pandas()
    assert list(found["who"]) == ["b", "a"] and found["n"].dtype == np.int16
    assert found["at"][0] == pd.Timestamp("2025-01-01 10:00")
    for column, message in [
        (["a", None], "missing"),
        (pd.array([1, None], "Int8"), "missing"),
        ([b"1", b"2"], "numbers, times or text"),
        ([[1], [2, 3]], "different lengths"),
        ([["a"], ["b"]], "not of numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"column 'bad' .*{message}"):
            write_table(path, convert(frame.assign(bad=column)))
    for fields in [{"x": ["absent"]}, {"x": "n"}, {"x": ["n", "who"]}, {"who": ["n"]}]:
        with pytest.raises((TypeError, ValueError), match="channels: "):
            write_table(path, convert(frame), channels=fields)
    assert len(Dataset(path)) == 2


def test_an_index_is_kept_unless_it_only_numbers_the_rows(tmp_path):
    frame = pd.DataFrame({"x": [1, 2]}, pd.to_datetime([5, 7]))
    for table, names in [
        (frame, ["index", "x"]),
        (frame.rename_axis("at").set_index("x", append=True), ["at", "x"]),
        (frame.set_index("x", drop=False), ["x"]),
        (frame.reset_index(drop=True)[::-1], ["x"]),
    ]:
        write_table(tmp_path / "table", table)
        assert list(Dataset(tmp_path / "table").meanings) == names
    write_table(tmp_path / "table", frame)
    assert Dataset(tmp_path / "table").between(pd.Timestamp(6), None)["x"].tolist() == [2]
    with pytest.raises(ValueError, match="two columns would have the name 'x'"):
        write_table(tmp_path / "table", frame.groupby("x").agg({"x": "count"}))


@pytest.mark.parametrize("backend", [{}, {"dtype_backend": "pyarrow"}])
def test_missing_dates_and_categories_are_stored_from_either_backend_of_pandas(tmp_path, backend):
    who = pa.array(["a", "b"]).dictionary_encode()
    pq.write_table(pa.table({"day": [date(2025, 1, 1), None], "who": who}), tmp_path / "parquet")
    write_table(tmp_path / "table", pd.read_parquet(tmp_path / "parquet", **backend))
    expected = {"day": np.array(["2025-01-01", "NaT"], "M8[D]"), "who": np.uint8([0, 1])}
    assert_same(Dataset(tmp_path / "table")[:], expected)


def test_a_column_of_python_objects_is_stored_exactly_or_refused(tmp_path):
    rows = {"n": np.int64([2**60 + 1, 2]), "on": np.array([True, False]), "x": np.float64([0.1, 2])}
    write_table(path := tmp_path / "table", pd.DataFrame(rows).astype(object))
    assert_same(Dataset(path)[:], rows)
    for column in [
        [2**60 + 1, None],
        [[2**63 + 1], [1]],
        [date(2025, 1, 1), datetime(2025, 1, 1, 9)],
    ]:
        with pytest.raises((TypeError, ValueError), match="column 'bad'"):
            write_table(path, pd.DataFrame({"bad": column}, dtype=object))


def test_text_comes_back_as_it_was_or_is_refused_by_column(tmp_path):
    texts, path = ["a\0b", "a\0c", "", "NA", "1"], tmp_path / "table"
    for table in [pd.DataFrame({"s": texts}), pa.table({"s": pa.array(texts, pa.string_view())})]:
        write_table(path, table)
        assert Dataset(path).to_arrow()["s"].to_pylist() == Dataset(path).to_pandas()["s"].tolist()
        assert Dataset(path).to_arrow()["s"].to_pylist() == texts
    for column, message in [
        (pa.array(["a", None]).dictionary_encode(null_encoding="encode"), "missing"),
        ([f"{number:2000}" for number in range(600)], "too many"),
    ]:
        with pytest.raises(ValueError, match=f"column 's' has {message}"):
            write_table(path, pa.table({"s": column}))


@pytest.mark.parametrize("read", [pd.read_parquet, pq.read_table])
def test_with_its_meanings_a_table_becomes_the_dataset_that_it_was(tmp_path, read):
    rows = {
        "accel": ROWS["accel"],
        "gear": np.int8([-1, 7, 9]),
        "grid": np.arange(12).reshape(3, 2, 2),
        "hands": np.uint8([[0, 5], [5, 7], [0, 0]]),
    }
    accel = Meaning(unit="g", scale=0.5, channel_names=["x", "y"])
    gear, hands = Meaning(labels={-1: "R", 0: "7"}), Meaning(labels={0: "open", 5: "shut"})
    data = recorded(tmp_path / "log", rows, accel=accel, gear=gear, hands=hands)
    assert list(data.to_pandas()["gear"]) == ["R", "7 (no label)", "9"]
    for own in [data, data.scaled()]:
        own.to_pandas().to_parquet(tmp_path / "parquet")
        write_table(tmp_path / "back", read(tmp_path / "parquet"), meanings=own.meanings)
        back = Dataset(tmp_path / "back")
        assert_same(back.scaled()[:], data.scaled()[:])
        assert back.meanings == own.meanings
    with pytest.raises(ValueError, match="'gear' has 'N', which is none of its labels"):
        write_table(tmp_path / "back", data.to_pandas().assign(gear="N"), meanings=data.meanings)


@pytest.mark.parametrize("read", [pd.read_parquet, pq.read_table])
def test_a_parquet_column_of_lists_or_dates_is_a_field_of_that_shape_or_unit(tmp_path, read):
    rows = {"state": np.float32([[1, 2], [3, 4], [5, 6]]), "grid": np.arange(12).reshape(3, 2, 2)}
    rows["day"] = np.arange(3).astype("M8[D]")
    state = pa.FixedSizeListArray.from_arrays(rows["state"].ravel(), 2)
    table = pa.table({"state": state, "grid": rows["grid"].tolist(), "day": rows["day"]})
    pq.write_table(table, tmp_path / "parquet", row_group_size=2)
    write_table(tmp_path / "back", read(tmp_path / "parquet"))
    assert_same(Dataset(tmp_path / "back")[:], rows)


def test_a_boards_count_of_ticks_is_a_duration_and_a_date_in_utc_keeps_its_zone():
    stored = Path(__file__).parents[3] / "tests/data/stored"
    data = Dataset(stored / "v1/firmware-rust.uart", salvage=True).subset(0, 5)
    [(name, ticks), *_] = data[:].items()
    assert ticks.dtype.kind == "u"
    assert list(data.to_pandas()[name]) == list(pd.to_timedelta(ticks, "us"))
    noted = Dataset(stored / "v2/arrivals.bwire", wall_clock=True)
    assert str(noted.to_pandas(time_column="at")["at"].dt.tz) == "UTC"
    assert noted.to_arrow(time_column="at")["at"].type == pa.timestamp("ns", "UTC")


def test_a_nested_fields_meaning_goes_to_its_column(tmp_path):
    accel = Meaning(unit="g", channel_names=["x", "y"])
    data = recorded(tmp_path / "log", {"imu": (ROWS["accel"],)}, **{"imu/0": accel})
    assert data.meanings == {("imu", 0): accel}
    write_table(tmp_path / "back", data.to_pandas(), meanings=data.meanings)
    assert Dataset(tmp_path / "back").meanings == {"imu/0": accel}
