"""What `pack` takes, and what `unpack` gives back."""

import collections
import gc
import random
import sys
import tracemalloc
import weakref

import lz4.frame
import ml_dtypes
import numpy as np
import pytest
from batchwire import pack, unpack
from samples import DTYPES, Foreign, assert_same, frames, is_aligned, noise


@pytest.mark.parametrize("dtype", [*DTYPES, "M8[ns]", "M8[D]", "m8[ms]", "m8[m]", "longlong"])
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (5,), (70, 3, 5)])
def test_every_dtype_and_shape_comes_back_bit_for_bit(dtype, shape):
    array = noise(shape, dtype)
    found = unpack(pack(array))
    assert_same(found, array)
    assert found.flags.writeable and found.flags.c_contiguous and is_aligned(found)


def test_a_packet_has_the_bytes_of_the_format_documents_example():
    assert pack({"x": np.array([[1, 2], [3, 4]], "u1")}) == bytes.fromhex(
        "5b2a4d18 2c000000 18 42aada5e 0000 00000000 000000 00000000 0200 00000000 1300 13658960"
        "8d7c 0208 07 020478 00 02 0102 00 00 04224d18604082 04000080 01020304 00000000"
    )


LAYOUTS = {
    "strided": lambda array: array[::2, 1::3],
    "reversed": lambda array: array[::-1],
    "fortran": np.asfortranarray,
    "permuted": lambda array: array.transpose(1, 0, 2),
    "broadcast": lambda array: np.broadcast_to(array[0], array.shape),
    "big-endian": lambda array: array.astype(">f4"),
    "big-endian 0-d": lambda array: np.array(array[1, 2, 3], ">f4"),
    "read-only": lambda array: np.frombuffer(array.tobytes(), "f4"),
    "misaligned": lambda array: np.frombuffer(b"x" + array.tobytes(), "f4", offset=1),
    "subclass": lambda array: array.view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_comes_back_row_major_and_native(layout):
    array = layout(np.arange(6 * 7 * 8, dtype="f4").reshape(6, 7, 8))
    assert_same(unpack(pack(array)), np.array(array.tolist(), "f4"))


def test_nested_values_come_back_as_they_were():
    value = {
        "z": (noise((4, 2)), {"a/b": noise(9, "f8"), "": np.array(3, "i2")}, ()),
        "a": {},
        "numbers": (True, False, 0, -(2**63), 2**64 - 1, 0.1, -0.0, float("nan"), None),
        "é": tuple(range(12)),
    }
    assert_same(unpack(pack(value)), value)


@pytest.mark.parametrize("value", [None, {}, (), 1, 2.5, True])
def test_a_lone_value_that_is_no_array_comes_back(value):
    assert_same(unpack(pack(value)), value)


def test_random_nested_values_come_back():
    rng = random.Random(1)

    def draw(depth):
        kind, width = rng.randrange(5 if depth else 3), rng.randrange(4)
        if kind == 0:
            return rng.choice([None, True, rng.randrange(-99, 99), rng.random()])
        if kind < 3:
            return noise([rng.randrange(5) for _ in range(width)], rng.choice(DTYPES))
        items = [draw(depth - 1) for _ in range(width)]
        return tuple(items) if kind == 3 else dict(zip(rng.sample("abc", 3), items, strict=False))

    for _ in range(500):
        value = draw(4)
        assert_same(unpack(pack(value)), value)


def test_numpy_scalars_come_back_as_0_d_arrays_of_their_dtype():
    scalars = (np.float64(1.5), np.float32(2), np.uint8(3), np.bool_(True))
    assert_same(unpack(pack(scalars)), tuple(map(np.asarray, scalars)))


def test_subclasses_of_dict_and_tuple_come_back_plain_and_in_their_own_order():
    ordered = collections.OrderedDict(a=collections.namedtuple("Pair", "x y")(1, 2), b=3)
    ordered.move_to_end("a")
    assert_same(unpack(pack(ordered)), {"b": 3, "a": (1, 2)})


def test_bfloat16_goes_through_ml_dtypes(monkeypatch):
    array = noise((5, 3), ml_dtypes.bfloat16)[::2]
    packet = pack({"w": array})
    assert_same(unpack(packet), {"w": array})
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match='field "w": NumPy has no bf16: install ml_dtypes'):
        unpack(packet)


def test_a_tensor_that_offers_dlpack_is_packed_as_its_array():
    array = noise((6, 4), "f4")
    assert pack({"x": Foreign(array), "y": Foreign(array.T)}) == pack({"x": array, "y": array.T})


@pytest.mark.parametrize(("see", "copies"), [(np.asarray, 0), (Foreign, 0), (np.asfortranarray, 1)])
def test_only_input_that_is_not_contiguous_is_copied(see, copies):
    array = frames(256)
    value = see(array)
    tracemalloc.start()
    pack(value)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert round(peak / array.nbytes) == copies


@pytest.mark.parametrize("kind", [bytearray, memoryview, lambda it: np.frombuffer(it, "u1")])
def test_a_packet_can_be_any_buffer(kind):
    assert_same(unpack(kind(pack(np.arange(5)))), np.arange(5))


def test_each_result_keeps_its_own_memory_alive_and_no_others():
    batch = unpack(pack({"obs": frames(4), "reward": np.arange(4.0)}))
    memory = {key: weakref.ref(array.base) for key, array in batch.items()}
    reward = batch["reward"][1:]
    del batch
    gc.collect()
    assert memory["obs"]() is None and memory["reward"]() is not None
    assert reward.tolist() == [1, 2, 3]


def test_calls_leak_no_references():
    array = np.arange(4, dtype="m8[s]")
    packet = pack(array)
    watched = (array, array.dtype, packet, np.dtype("u1"))
    before = [sys.getrefcount(it) for it in watched]
    for _ in range(100):
        unpack(packet), pack({"x": (array, array[::2])})
    assert [sys.getrefcount(it) for it in watched] == before


def test_with_no_filter_liblz4_gives_the_arrays_own_bytes():
    signal = np.cumsum(noise((4000, 3)) % 3, axis=0, dtype="i4")
    plain = pack({"x": signal}, filter="none")
    body = plain[8 + int.from_bytes(plain[4:8], "little") :]
    assert lz4.frame.decompress(body) == signal.tobytes()
    assert pack({"x": signal}, filter={"x": "none"}) == plain
    assert len(pack({"x": signal})) < len(plain) / 2
