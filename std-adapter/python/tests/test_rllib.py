"""`batchwire.rllib`, against Ray's own modules. They are only imported: nothing starts Ray."""

import base64
import inspect
import json
import os
import pickle
import warnings

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, rllib
from samples import DTYPES, assert_same, frames, is_aligned, noise

os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    theirs = pytest.importorskip("ray.rllib.utils.compression")
    from ray.air._internal.json import SafeFallbackEncoder
    from ray.rllib.offline import json_reader, json_writer
    from ray.rllib.policy import rnn_sequencing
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


@pytest.mark.parametrize("name", [it for it in rllib.__all__ if hasattr(theirs, it)])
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
    with pytest.raises(TypeError, match="must hold numeric arrays"):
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
        (lambda: rllib.unpack(""), DamageError, "the payload is empty"),
        (lambda: rllib.unpack(b"\n"), DamageError, "the payload is empty"),
        (lambda: rllib.unpack(memoryview(b"")), DamageError, "the payload is empty"),
        (lambda: rllib.unpack(frames(2)), TypeError, "the array is not packed"),
        (lambda: rllib.unpack(np.zeros(0)), TypeError, "the array is not packed"),
        (lambda: rllib.unpack(np.float32(1)), TypeError, "the array is not packed"),
        (lambda: rllib.unpack(np.array([rllib.pack(1)])), TypeError, "an array of them"),
        (lambda: rllib.unpack(np.frombuffer(batchwire.pack(1)[:-1], "u1")), DamageError, "trunc"),
        (lambda: rllib.unpack(1), TypeError, "expected str or bytes, not int"),
        (lambda: rllib.unpack(theirs.pack({"a": "text"})), TypeError, "numeric arrays"),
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


def through_json(batch, compress_columns):
    line = json_writer._to_json(batch, compress_columns)
    return json_reader.from_json_data(json.loads(line), None)


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("compress_columns", [[], ["obs", "new_obs"]])
def test_compressed_columns_come_back_from_rllibs_json(patched, bulk, compress_columns):
    batch = SampleBatch(columns()).compress(bulk)
    assert_holds(through_json(batch, compress_columns).decompress_if_needed(), columns())
    several = through_json(MultiAgentBatch({"policy": batch}, 6), compress_columns)
    assert_holds(several.decompress_if_needed()["policy"], columns())
    assert_holds(batch.decompress_if_needed(), columns())


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("compress_columns", [[], ["obs", "new_obs"]])
def test_that_json_is_read_without_the_patch(patched, bulk, compress_columns):
    plain = {"obs": frames(3), "new_obs": np.arange(3.0)}
    read = through_json(SampleBatch(plain).compress(bulk), compress_columns)
    rllib.unpatch()
    assert_holds(read.decompress_if_needed(), plain)


def test_rows_that_rllibs_encoder_has_quoted_are_read(patched):
    obs = noise((40, 9))
    line = json.dumps(SampleBatch({"obs": obs}).compress()["obs"], cls=SafeFallbackEncoder)
    assert_same(SampleBatch({"obs": json.loads(line)}).decompress_if_needed()["obs"], obs)


def recurrent(obs):
    states = {"state_in_0": np.zeros((3, 2)), "state_out_0": np.zeros((8, 2))}
    episodes = np.array([0] * 5 + [1] * 3)
    return SampleBatch(obs=obs, eps_id=episodes, seq_lens=np.array([4, 1, 3]), **states)


def in_sequences(batch, length=6):
    return rnn_sequencing.timeslice_along_seq_lens_with_overlap(
        batch, zero_pad_max_seq_len=length, pre_overlap=2
    )


def for_training(batch):
    rnn_sequencing.pad_batch_to_sequences_of_same_size(batch, 4, feature_keys=["obs"])
    return batch


PADDINGS = {
    "before": lambda batch: in_sequences(batch, 0)[2],
    "before and after": lambda batch: in_sequences(batch)[2],
    "after": lambda batch: batch.right_zero_pad(5),
    "after, and then sliced": lambda batch: batch.right_zero_pad(5)[4:8],
    "joined, as a replay buffer does": lambda batch: concat_samples(in_sequences(batch)),
    "for training": for_training,
    "for training, with none needed": lambda batch: for_training(batch[0:4]),
    "and then written": lambda batch: through_json(in_sequences(batch, 0)[0], ["obs"]),
}


@pytest.mark.parametrize("pad", PADDINGS.values(), ids=PADDINGS)
@pytest.mark.parametrize("obs", [noise((8, 3, 2)), np.arange(1.0, 9)], ids=["arrays", "numbers"])
@pytest.mark.parametrize("by_rllib", [False, True])
def test_padding_among_compressed_rows_comes_back_as_zeros(patched, pad, obs, by_rllib):
    rllib.unpatch()
    expected, batch = pad(recurrent(obs))["obs"], recurrent(obs)
    if by_rllib:
        batch.compress()
    rllib.patch()
    assert_same(pad(batch.compress()).decompress_if_needed()["obs"], expected)


def test_nested_columns_are_padded_too(patched):
    def padded(compress):
        batch = SampleBatch(obs={"a": frames(3), "b": np.ones(3)}, seq_lens=np.array([2, 1]))
        return (batch.compress() if compress else batch).right_zero_pad(4)

    assert_same(padded(True).decompress_if_needed()["obs"], padded(False)["obs"])


@pytest.mark.parametrize("bulk", [False, True])
def test_a_list_of_columns_is_not_taken_for_rows(patched, bulk):
    obs = {"cameras": [frames(3), frames(3, 1)]}
    assert_same(SampleBatch({"obs": obs}).compress(bulk).decompress_if_needed()["obs"], obs)


def test_a_piece_that_cannot_be_decompressed_is_refused(patched):
    with pytest.raises(ValueError, match="in bulk cannot be cut"):
        SampleBatch({"obs": frames(3)}).compress(bulk=True)[1:2].decompress_if_needed()
    burn_in = in_sequences(recurrent(frames(8)).compress(), 0)[0]["obs"][:2]
    with pytest.raises(ValueError, match="only padding"):
        SampleBatch({"obs": burn_in}).decompress_if_needed()


def replaced():
    methods = (SampleBatch.compress, SampleBatch.decompress_if_needed, SampleBatch.right_zero_pad)
    return (*methods, json_writer._to_jsonable)


def test_the_patch_has_rllibs_signatures_and_can_be_undone():
    originals = replaced()
    rllib.patch()
    rllib.patch()
    ours = replaced()
    rllib.unpatch()
    rllib.unpatch()
    assert replaced() == originals and not set(originals) & set(ours)
    for pair in zip(ours, originals, strict=True):
        found, expected = (inspect.signature(it).parameters.values() for it in pair)
        assert [(it.name, it.default) for it in found] == [(it.name, it.default) for it in expected]
    assert type(SampleBatch({"obs": frames(1)}).compress(bulk=True)["obs"]) is str
