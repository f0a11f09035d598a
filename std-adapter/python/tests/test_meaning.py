"""Units, scales, names and labels."""

import io
import pickle

import batchwire
import numpy as np
import pytest
from batchwire import Description, Meaning

ACCEL = Meaning(unit="g", scale=0.25, offset=1, channel_names=["x", "y"], rate_hz=50)
GAIT = Meaning(labels={2: "run", 0: "sit"})
BATCH = {"imu": {"accel": np.int16([[4, -2]])}, "gait": np.uint8([2]), "step": np.int64([7])}


def written(**options):
    file = io.BytesIO()
    with batchwire.Writer(file, whole=True, **options) as writer:
        writer.write(BATCH)
        writer.write(BATCH)
    return file.getvalue()


def test_a_meaning_comes_back_and_the_values_stay_as_stored(tmp_path):
    path = tmp_path / "a.bwire"
    meaning = {("imu", "accel"): ACCEL, "gait": GAIT}
    path.write_bytes(written(source=3, source_name="wrist", meanings=meaning) + written())
    described = batchwire.describe(path)
    assert described[3] == Description(source_name="wrist", meanings=meaning | {"step": Meaning()})
    assert described[0] == Description(
        source_name=None, meanings=dict.fromkeys([*meaning, "step"], Meaning())
    )
    assert len({ACCEL, GAIT, ACCEL}) == len(set(described.values())) == 2
    assert batchwire.Dataset(path, source=3).source_name == "wrist"
    assert batchwire.Dataset(path, source=0).source_name is None
    assert pickle.loads(pickle.dumps(described)) == described

    batch = batchwire.load(path, source=3)
    assert batch["imu"]["accel"].tolist() == [[4, -2], [4, -2]]
    assert ACCEL.scaled(batch["imu"]["accel"]).tolist() == [[2.0, 0.5], [2.0, 0.5]]
    assert Meaning(offset=1).scaled(np.int32([2**24]), np.float64).tolist() == [2**24 + 1]
    assert GAIT.label_names([[2, 1], [0, 2]]).tolist() == [["run", None], ["sit", "run"]]


@pytest.mark.parametrize(
    ("meaning", "words"),
    [
        ({"typo": GAIT}, "typo.*lacks"),
        ({"gait": ACCEL}, "gait.*one channel name for each"),
        ({"gait": Meaning(labels={256: "over"})}, "does not fit"),
        ({"step": Meaning(scale=0)}, "scale"),
    ],
)
def test_a_meaning_that_does_not_fit_its_field_is_refused(meaning, words):
    with pytest.raises(ValueError, match=words):
        written(meanings=meaning)


def test_rows_whose_scales_differ_are_never_given_one_meaning():
    stream = b"".join(written(meanings={"step": Meaning(scale=scale)}) for scale in (1, 2))
    for read in (batchwire.describe, batchwire.load):
        with pytest.raises(ValueError, match="step"):
            read(io.BytesIO(stream))


def test_a_reader_describes_each_batch_as_it_comes():
    stream = written(source=1, source_name="wrist", meanings={"gait": GAIT}) + written(source=2)
    with batchwire.open(io.BytesIO(stream)) as reader:
        assert reader.description is None
        found = [reader.description for _ in reader]
    assert found[1:3] == list(batchwire.describe(io.BytesIO(stream)).values())
    assert (found[1].source_name, found[1].meanings["gait"]) == ("wrist", GAIT)


@pytest.mark.parametrize("how", ["packet", "arrays", "like"])
def test_a_replay_buffer_keeps_its_meanings_when_it_is_saved_or_pickled(tmp_path, how):
    meanings, rows = {("imu", "accel"): ACCEL, "gait": GAIT, "step": Meaning()}, BATCH
    options = {} if how == "packet" else {"meanings": meanings}
    if how == "packet":
        with batchwire.Writer(file := io.BytesIO(), meanings=meanings) as writer:
            writer.write(BATCH)
        rows = file.getvalue()
    elif how == "like":
        options["like"] = {"imu": {"accel": np.int16([0, 0])}, "gait": np.uint8(0), "step": 0}
    buffer = batchwire.ReplayBuffer(1 << 20, **options)
    buffer.extend(rows)
    pickle.loads(pickle.dumps(buffer)).save(tmp_path / "buffer")
    data = batchwire.Dataset(tmp_path / "buffer")
    assert buffer.meanings == data.meanings == meanings
    assert data.scaled()[0]["imu"]["accel"].tolist() == [2.0, 0.5]


@pytest.mark.parametrize("read", [batchwire.describe, batchwire.Dataset])
@pytest.mark.parametrize("limit", ["fields", "packet_bytes"])
def test_a_packet_over_a_limit_is_refused_and_not_left_out(tmp_path, read, limit):
    (path := tmp_path / "a.bwire").write_bytes(written())
    with pytest.raises(ValueError, match=f"Limits.{limit}="):
        read(path, limits=batchwire.Limits(**{limit: 2}))


def test_no_flipped_bit_changes_a_description():
    stream = written(meanings={"gait": GAIT})
    expected = batchwire.describe(io.BytesIO(stream))
    for bit in range(8 * len(stream)):
        damaged = bytearray(stream)
        damaged[bit // 8] ^= 1 << bit % 8
        assert batchwire.describe(io.BytesIO(damaged)) == expected
