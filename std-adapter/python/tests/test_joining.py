"""`unpack_concat`, `concat_aligned` and `aligned_array`, against `numpy.concatenate`."""

import mmap
import tracemalloc

import numpy as np
import pytest
from batchwire import aligned_array, concat_aligned, pack, unpack_concat
from samples import DTYPES, assert_same, frames, is_aligned, noise


def test_arrays_are_joined_on_their_own_rows_and_0_d_values_are_stacked():
    first = {"obs": frames(3), "state": (noise((1, 2), "f4"), None), "step": 7, "done": True}
    second = {"done": False, "step": 8, "state": (noise((4, 2), "f4"), None), "obs": frames(2, 1)}
    batch = unpack_concat(map(pack, [first, second]))
    expected = {
        "obs": np.concatenate([first["obs"], second["obs"]]),
        "state": (np.concatenate([first["state"][0], second["state"][0]]), None),
        "step": np.array([7, 8]),
        "done": np.array([True, False]),
    }
    assert_same(batch, expected)
    assert all(is_aligned(batch[key]) for key in ["obs", "step", "done"])


def test_no_packets_give_an_empty_dict():
    assert unpack_concat([]) == {}


@pytest.mark.parametrize("time_major", [False, True])
def test_out_is_filled_and_returned(time_major):
    parts = [{"a": noise((3, 3, 2), "f4", seed), "b": (noise((3, 3)), None)} for seed in range(4)]
    a = np.concatenate([part["a"] for part in parts], axis=int(time_major))
    b = np.concatenate([part["b"][0] for part in parts], axis=int(time_major))
    out = {"b": (np.zeros_like(b), None), "a": np.zeros_like(a)}
    arrays = (out["a"], out["b"][0])
    assert unpack_concat(map(pack, parts), out=out, time_major=time_major) is out
    assert_same(arrays, (a, b))
    assert_same(unpack_concat(map(pack, parts), time_major=time_major), {"a": a, "b": (b, None)})


def test_out_may_be_a_view_of_other_memory_and_nothing_beside_it_is_touched():
    memory = mmap.mmap(-1, 3 + 8 * 28224 + 64)
    memory.write(b"\xee" * len(memory))
    out = np.frombuffer(memory, "u1", 8 * 28224, offset=3).reshape(8, 4, 84, 84)
    unpack_concat([pack(frames(4))] * 2, out=out)
    assert memory[:] == b"\xee" * 3 + frames(4).tobytes() * 2 + b"\xee" * 64


def test_decoding_into_out_makes_no_array():
    packets, out = [pack(frames(32))] * 4, np.empty((128, 4, 84, 84), "u1")
    tracemalloc.start()
    unpack_concat(packets, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4096


def read_only(array):
    array.flags.writeable = False
    return array


SHARED = np.zeros(32, "u1")
BAD_OUTS = [
    ({"x": np.zeros((4, 2), "f8")}, TypeError, '"x": the dtype is f64, expected f32'),
    ({"x": np.zeros((5, 2), "f4")}, ValueError, r'"x": the shape is \[5, 2\], expected \[4, 2\]'),
    ({"x": np.zeros((4, 2), "f4", order="F")}, ValueError, '"x": the array must be C-contiguous'),
    ({"x": np.zeros((4, 2), ">f4")}, ValueError, '"x": .* native byte order'),
    ({"x": read_only(np.zeros((4, 2), "f4"))}, ValueError, '"x": the array is read-only'),
    ({"x": [0] * 4}, TypeError, '"x": expected an array, not list'),
    ({"x": ...}, ValueError, '"x": the key is missing'),
    ({"z": 1}, ValueError, r"the keys are \['x', 'y', 'z'\]"),
    ({"y": np.zeros(4, "u1")}, TypeError, '"y": expected a tuple, not ndarray'),
    ({"y": (np.zeros(4, "u1"),)}, ValueError, '"y": the tuple has 1 items, expected 2'),
    ({"y": (np.zeros(4, "u1"), 1)}, TypeError, '"y/1": expected None, not int'),
    (
        {"x": SHARED.view("f4").reshape(4, 2), "y": (SHARED[28:], None)},
        ValueError,
        '"y/0": the array shares memory',
    ),
]


@pytest.mark.parametrize(("change", "kind", "message"), BAD_OUTS)
def test_an_out_that_does_not_fit_is_refused_by_name_and_left_alone(change, kind, message):
    packet = pack({"x": np.ones((2, 2), "f4"), "y": (np.ones(2, "u1"), None)})
    out = {"x": np.zeros((4, 2), "f4"), "y": (np.zeros(4, "u1"), None)} | change
    out = {key: value for key, value in out.items() if value is not ...}
    with pytest.raises(kind, match=f"^out: .*{message}"):
        unpack_concat([packet, packet], out=out)
    assert not np.any(out.get("x", 0)) and not np.any(out["y"][0])


@pytest.mark.parametrize(
    ("other", "kind", "message"),
    [
        ({"x": np.zeros((1, 2), "f8")}, TypeError, '"x": the dtype is f64, expected f32'),
        ({"x": np.zeros((1, 3), "f4")}, ValueError, '"x": axis 1 of the shape is 3, expected 2'),
        ({"y": np.zeros((1, 2), "f4")}, ValueError, '"y": the schemas differ'),
    ],
)
def test_packets_that_do_not_fit_together_are_refused_by_input_and_field(other, kind, message):
    with pytest.raises(kind, match=f"^input 1: field {message}"):
        unpack_concat([pack({"x": np.zeros((1, 2), "f4")}), pack(other)])


@pytest.mark.parametrize("dtype", [*DTYPES, "M8[s]"])
@pytest.mark.parametrize("time_major", [None, False, True])
def test_concat_aligned_is_concatenate(dtype, time_major):
    items = [noise((4, 4, 3), dtype), noise((4, 4, 6), dtype, 1)[..., ::2]]
    found = concat_aligned(items, time_major=time_major)
    assert_same(found, np.concatenate(items, axis=1 if time_major else 0))
    assert is_aligned(found) and found.flags.writeable


def test_concat_aligned_copies_a_single_array_only_if_it_must():
    aligned = aligned_array(9, "f4")
    aligned[:] = range(9)
    assert np.shares_memory(concat_aligned([aligned]), aligned)
    for other in [aligned[1:], read_only(aligned[:])]:
        found = concat_aligned([other])
        assert_same(found, other)
        assert is_aligned(found) and found.flags.writeable and not np.shares_memory(found, aligned)


def test_concat_aligned_stacks_0_d_arrays_and_takes_empty_ones():
    assert_same(concat_aligned([np.float32(1), np.array(2, "f4")]), np.array([1, 2], "f4"))
    assert_same(concat_aligned([np.zeros((0, 3))] * 2), np.zeros((0, 3)))
    assert_same(concat_aligned([]), np.zeros(0, "u1"))


@pytest.mark.parametrize("item", [{"x": np.zeros(2)}, (1, 2), [1, 2], None])
def test_concat_aligned_takes_nothing_nested(item):
    with pytest.raises(TypeError, match=f"input 0: expected an array, not {type(item).__name__}"):
        concat_aligned([item])


def test_time_major_may_be_none_as_a_sample_batchs_is():
    part = noise((2, 3))
    found = [unpack_concat([pack(part)] * 2, time_major=None), concat_aligned([part] * 2, None)]
    assert_same(found, [np.concatenate([part] * 2)] * 2)


def test_concat_aligned_never_casts():
    with pytest.raises(TypeError, match="input 1: the dtype is f64, expected f32"):
        concat_aligned([np.zeros(2, "f4"), np.zeros(2, "f8")])


@pytest.mark.parametrize("align", [1, 64, 4096])
@pytest.mark.parametrize("size", [0, 1, 1000, (3, 5), [3, 5], ()])
@pytest.mark.parametrize("dtype", [np.float32, "u1", np.dtype("c16"), None])
def test_aligned_array_is_an_aligned_empty(size, dtype, align):
    array, expected = aligned_array(size, dtype, align), np.ones(size, dtype)
    array[...] = 1
    assert_same(array, expected)
    assert is_aligned(array, align) and array.flags.aligned


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((4, "f4", 3), ValueError, "alignment 3 is not a power of two"),
        ((4, "f4", 0), ValueError, "alignment 0 is not a power of two"),
        (({3: 1}, "f4"), TypeError, "size"),
        ((b"ab", "f4"), TypeError, "size"),
        ((-1, "f4"), ValueError, "size: -1 is negative"),
        ((1.5, "f4"), TypeError, "size: expected an int, not float"),
        ((4, object), TypeError, "the dtype object is not supported"),
        ((2**62, "f8"), ValueError, "overflows"),
        ((2**60, "u1"), MemoryError, "Unable to allocate"),
    ],
)
def test_aligned_array_refuses_what_it_cannot_give(arguments, kind, message):
    with pytest.raises(kind, match=message):
        aligned_array(*arguments)
