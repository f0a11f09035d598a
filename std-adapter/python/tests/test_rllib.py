"""`batchwire.rllib`, against Ray's own modules. They are only imported: nothing starts Ray."""

import base64
import inspect
import pickle
import warnings

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, rllib
from samples import DTYPES, assert_same, frames, is_aligned, noise

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    theirs = pytest.importorskip("ray.rllib.utils.compression")
    from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch, concat_samples

ARRAYS = [noise((5, 3), dtype) for dtype in DTYPES] + [
    frames(8),
    np.array(1.5),
    np.zeros((0, 3), "u1"),
    np.asfortranarray(noise((4, 5), "i4")),
    noise((4, 5, 6)).transpose(1, 0, 2),
    np.arange(20, dtype=">i2")[::3],
]


def native(array):
    return array.astype(array.dtype.newbyteorder("="), order="C")


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_payloads_go_both_ways(array):
    for payload in [theirs.pack(array), theirs.pack(array).encode(), rllib.pack(array)]:
        found = rllib.unpack(payload)
        assert_same(found, native(array))
        assert found.flags.writeable and is_aligned(found) and rllib.is_compressed(payload)
    assert_same(theirs.unpack(rllib.pack(array, rllib_form=True)), native(array))


def test_pack_gives_our_packet_in_base64_for_any_nested_value():
    value = {"obs": (frames(2), None), "step": 1}
    text = rllib.pack(value)
    assert type(text) is str and base64.b64decode(text) == batchwire.pack(value)
    assert_same([rllib.unpack(text), rllib.unpack(batchwire.pack(value))], [value, value])


@pytest.mark.parametrize("name", sorted(set(rllib.__all__) - {"patch", "unpatch"}))
def test_each_call_has_rllibs_parameters(name):
    ours = inspect.signature(getattr(rllib, name)).parameters.values()
    needed = [it.name for it in ours if it.kind is not it.KEYWORD_ONLY or it.default is it.empty]
    assert needed == list(inspect.signature(getattr(theirs, name)).parameters)


def test_only_arrays_are_packed_if_needed_and_only_payloads_unpacked():
    assert rllib.compression_supported() is True
    assert_same(rllib.unpack_if_needed(rllib.pack_if_needed(np.arange(3))), np.arange(3))
    for other in ["left", "", "\ud800", b"left", 1, np.float32(1), [1], None]:
        assert rllib.pack_if_needed(other) is other and rllib.unpack_if_needed(other) is other


def test_a_pickle_that_would_call_something_is_refused_and_not_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    payload = theirs.pack(Toucher())
    with pytest.raises(TypeError, match="must hold one numeric NumPy array"):
        rllib.unpack(payload)
    assert not (tmp_path / "ran").exists()
    theirs.unpack(payload)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: rllib.unpack("left"), DamageError, "not an RLlib payload"),
        (lambda: rllib.unpack(theirs.pack(frames(2))[:-40]), DamageError, "truncated"),
        (lambda: rllib.unpack(rllib.pack(frames(2))[:-40]), DamageError, "truncated"),
        (lambda: rllib.unpack(1), TypeError, "expected str or bytes, not int"),
        (lambda: rllib.unpack(theirs.pack({"a": 1})), TypeError, "one numeric NumPy array"),
        (lambda: rllib.pack({"a": 1}, rllib_form=True), TypeError, "one array .* not dict"),
        (lambda: rllib.pack(np.zeros(1, "m8[s]"), rllib_form=True), TypeError, "times cannot"),
        (
            lambda: rllib.unpack(theirs.pack(frames(2)), limits=Limits(decoded_bytes=99)),
            ValueError,
            "over the limit of 99",
        ),
    ],
)
def test_a_refusal_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.fixture
def patched():
    rllib.patch()
    yield
    rllib.unpatch()


def columns(rows=6):
    obs = {"pixels": frames(rows), "more": (noise((rows, 3), "f4"), np.arange(rows))}
    return {"obs": obs, "new_obs": np.zeros((rows, 5), "u1"), "actions": np.arange(rows)}


def assert_holds(batch, expected):
    assert batch.keys() == expected.keys()
    for key, column in expected.items():
        assert_same(batch[key], column)


@pytest.mark.parametrize("bulk", [False, True])
def test_a_sample_batch_is_compressed_to_raw_packets_and_comes_back(patched, bulk):
    batch = SampleBatch(columns())
    assert batch.compress(bulk=bulk).compress(bulk=bulk) is batch
    stored, plain = batch["new_obs"], columns()["new_obs"]
    if bulk:
        assert stored == batchwire.pack(plain)
    else:
        assert stored.dtype == object and list(stored) == [batchwire.pack(row) for row in plain]
        assert stored[0].endswith(b"\0")
    assert_same(batch["actions"], columns()["actions"])

    sent = pickle.loads(pickle.dumps(batch))
    assert sent.decompress_if_needed().decompress_if_needed() is sent
    assert_holds(sent, columns())
    assert is_aligned(sent["obs"]["pixels"])


def test_compressed_rows_can_be_sliced_and_joined_as_a_replay_buffer_does(patched):
    obs = frames(6)
    steps = SampleBatch({"obs": obs}).compress().timeslices(1)
    sample = concat_samples([steps[4], steps[0], steps[4]]).decompress_if_needed()
    assert_same(sample["obs"], obs[[4, 0, 4]])
    assert_same(rllib.unpack_if_needed(next(steps[2].rows())["obs"]), obs[2])


def test_rows_that_rllib_compressed_are_read_too_even_among_ours():
    per_row, bulk = (SampleBatch({"obs": frames(3)}).compress(bulk=it) for it in [False, True])
    rllib.patch()
    try:
        mixed = concat_samples([SampleBatch({"obs": frames(3)}).compress(), per_row])
        for batch, copies in [(mixed, 2), (per_row, 1), (bulk, 1)]:
            assert_same(batch.decompress_if_needed()["obs"], np.concatenate([frames(3)] * copies))
    finally:
        rllib.unpatch()


def test_rows_of_different_shapes_are_refused(patched):
    parts = [SampleBatch({"obs": np.zeros((1, width))}).compress() for width in [3, 2, 4]]
    with pytest.raises(ValueError, match="the shape is"):
        concat_samples(parts).decompress_if_needed()


def test_only_the_chosen_columns_of_a_multi_agent_batch_change(patched):
    batch = MultiAgentBatch({"policy": SampleBatch(columns())}, 6)
    batch.compress(columns={"actions"})
    assert (batch["policy"]["actions"].dtype, batch["policy"]["new_obs"].dtype) == (object, "u1")
    assert_holds(batch.decompress_if_needed({"actions"})["policy"], columns())


@pytest.mark.parametrize("column", [np.zeros((0, 3), "u1"), np.array(["left", "right"])])
@pytest.mark.parametrize("bulk", [False, True])
def test_empty_and_text_columns_come_back_as_they_were(patched, column, bulk):
    assert_same(SampleBatch({"obs": column}).compress(bulk).decompress_if_needed()["obs"], column)


def test_the_patch_has_rllibs_signatures_and_can_be_undone():
    originals = (SampleBatch.compress, SampleBatch.decompress_if_needed)
    rllib.patch()
    rllib.patch()
    ours = (SampleBatch.compress, SampleBatch.decompress_if_needed)
    rllib.unpatch()
    rllib.unpatch()
    assert (SampleBatch.compress, SampleBatch.decompress_if_needed) == originals != ours
    for pair in zip(ours, originals, strict=True):
        found, expected = (inspect.signature(it).parameters.values() for it in pair)
        assert [(it.name, it.default) for it in found] == [(it.name, it.default) for it in expected]
    assert type(SampleBatch({"obs": frames(1)}).compress(bulk=True)["obs"]) is str
