"""Every argument that names a field takes the same forms."""

import io
import types

import batchwire
import numpy as np
import pytest
from batchwire import Dataset, Meaning, ReplayBuffer

GRAMS = Meaning(unit="g")
# Field number n is n + 1 in row n, and else 0.
FIELDS = np.diag(np.arange(1.0, 6.0))[:4]
ROWS = {"a": {"b": FIELDS[0]}, "a/b": FIELDS[1], "pair": (FIELDS[2], FIELDS[3])}
KEYS = [("a", "b"), "a/b", ("pair", 0), ("pair", 1)]
# A value, a name, the key that results have for that field, and its number.
CASES = [
    (ROWS, ("a", "b"), ("a", "b"), 0),
    (ROWS, "a/b", "a/b", 1),
    (ROWS, "pair/0", ("pair", 0), 2),
    (ROWS, ("pair", 1), ("pair", 1), 3),
    (tuple(FIELDS), 1, 1, 1),
    (tuple(FIELDS), "2", 2, 2),
    (FIELDS[0], "array", "array", 0),
]
each_case = pytest.mark.parametrize(("rows", "name", "key", "number"), CASES)


def arrays(value):
    if isinstance(value, dict | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in arrays(item)]
    return [] if value is None else [value.tolist()]


def written(path, rows, **options):
    with batchwire.Writer(path, whole=True, **options) as writer:
        writer.write(rows)
    return path


@each_case
def test_a_meaning_goes_to_the_field_that_is_named(tmp_path, rows, name, key, number):
    path = written(tmp_path / "a", rows, meanings={name: GRAMS})
    buffer = ReplayBuffer(1 << 20, meanings=types.MappingProxyType({name: GRAMS}))
    buffer.extend(rows)
    with batchwire.open(path) as reader:
        next(reader)
    for owner in [Dataset(path), batchwire.describe(path)[0], reader.description, buffer]:
        assert list(owner.meanings) == list(buffer.usage())
        assert [it for it, meaning in owner.meanings.items() if meaning == GRAMS] == [key]
        assert list(owner.meanings).index(key) == number
    assert Dataset(written(tmp_path / "b", rows, meanings=buffer.meanings)).meanings[key] == GRAMS


@each_case
def test_a_buffer_reads_and_sums_the_field_that_is_named(rows, name, key, number):
    buffer = ReplayBuffer(1 << 20)
    ids = buffer.extend(rows)
    assert arrays(buffer.get(ids, fields=[name])) == [FIELDS[number].tolist()]
    found = buffer.get_transitions([0], n_step=5, gamma=1, reward=name, from_last=[], fields=[key])
    assert arrays(found.batch) == [[number + 1]]


@each_case
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_dataset_takes_the_field_that_is_named(tmp_path, rows, name, key, number, in_memory):
    data = Dataset(written(tmp_path / "a", rows), fields=[name], time=name, in_memory=in_memory)
    assert list(data.meanings) == [key] and arrays(data[:]) == [FIELDS[number].tolist()]
    assert (data.times() / np.timedelta64(1, "s")).tolist() == FIELDS[number].tolist()
    assert data.episodes(ends=[name]).lengths.tolist() == [number + 1, 4 - number]


def test_a_filter_goes_to_the_field_that_is_named():
    ramp = np.arange(1000)
    rows = {"a": {"b": ramp}, "a/b": ramp, "pair": (ramp, ramp)}

    def packed(*names):
        return batchwire.pack(rows, filter=dict.fromkeys(names, "none"))

    assert len({packed(key) for key in KEYS}) == 4
    assert packed(("a", "b")) == packed("a") and packed("pair/0", ("pair", 1)) == packed("pair")


def test_a_tuple_that_may_be_one_path_or_two_keys_is_refused(tmp_path):
    rows = {"next": {"done": FIELDS[0]}, "done": FIELDS[1]}
    path, buffer = written(tmp_path / "a", rows), ReplayBuffer(1 << 20)
    buffer.extend(rows)
    for call in [
        lambda names: buffer.get([0], fields=names),
        lambda names: Dataset(path, fields=names),
        lambda names: Dataset(path).windows(1, ends=names),
    ]:
        call(("done", "next"))
        with pytest.raises(ValueError, match="may be one nested name"):
            call(("next", "done"))


@pytest.mark.parametrize(
    ("meanings", "error", "words"),
    [
        ({"pair": GRAMS}, ValueError, "pair.*lacks"),
        ({("pair", 2): GRAMS}, ValueError, "pair/2.*lacks"),
        ({1.5: GRAMS}, TypeError, "meanings: "),
        ({"a/b": "g"}, TypeError, r"meanings\['a/b'\]: expected a Meaning"),
        ([GRAMS], TypeError, "meanings: expected a mapping"),
    ],
)
def test_a_writer_and_a_buffer_refuse_bad_meanings_alike(meanings, error, words):
    with pytest.raises(error, match=words):
        written(io.BytesIO(), ROWS, meanings=meanings)
    with pytest.raises(error, match=words):
        ReplayBuffer(1 << 20, meanings=meanings).extend(ROWS)
