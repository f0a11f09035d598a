"""The order of work with other libraries' streams. The double reports any wait that is missing."""

import ctypes
import sys
import time
import weakref

import batchwire
import numpy as np
import pytest
from batchwire import pack, unpack, unpack_concat
from games import assert_rows, filled, packets

DTYPES = "bool u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()


@pytest.fixture
def others(double):
    import stand_ins

    yield stand_ins
    double["hold"] = double["capturing"] = 0


def first(rows, count):
    return {name: array[:count] for name, array in rows.items()}


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_and_we_read_each_others_capsules(others, dtype):
    array, stream = np.arange(24).reshape(2, 3, 4).astype(dtype), others.Stream()
    taken = stream.take(unpack(pack(array), device="cuda"))
    np.testing.assert_array_equal(stream.read(others.Array(taken)), array, strict=True)
    view = others.Array.empty(array.shape, dtype).view
    view[...] = array
    for part in [view, view.T, view[::-1, 1:, ::-2], view[:0], view[1, 2, 3, ...]]:
        assert pack(others.Array(part)) == pack(part)


@pytest.mark.parametrize("name", ["bfloat16", "bool", "float16", "uint8"])
def test_torch_reads_our_capsules(others, name):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    array = unpack(pack(tensor), device="cuda")
    assert pack(array) == pack(tensor)
    found = torch.from_dlpack(others.on_the_host(array.__dlpack__()))
    assert found.dtype == tensor.dtype and torch.equal(found, tensor)


@pytest.mark.parametrize("is_default", [False, True])
def test_memory_is_not_reused_until_the_consumers_stream_is_done(others, double, is_default):
    (buffer, rows), stream = filled(), others.Stream(is_default)
    double["hold"], waits = 1, double["host_waits"]
    copies = [
        stream.copy(stream.take(buffer.get([row], device="cuda")["obs"])) for row in range(30)
    ]
    assert double["host_waits"] == waits
    stream.synchronize()
    np.testing.assert_array_equal(np.concatenate(copies), rows["obs"][:30])

    double["hold"], addresses, deadline = 0, [], time.monotonic() + 120
    while len(set(addresses)) == len(addresses):
        assert time.monotonic() < deadline, "no memory is ever reused"
        addresses.append(stream.take(buffer.sample(1, device="cuda")["obs"]).ctypes.data)
        time.sleep(0.002)


def test_memory_is_not_reused_or_refilled_while_jax_computes_with_it(others, monkeypatch):
    (buffer, rows), compute = filled(), others.Stream()
    monkeypatch.setitem(sys.modules, "jax", jax := others.jax_on(others.Stream(), compute))
    monkeypatch.setattr(batchwire._jax, "_BY_DEVICE", {})
    copies, addresses = [], set()
    for row in range(30):
        view = jax.from_dlpack(buffer.get([row], device="cuda")["obs"])
        copies.append(compute.copy(view))
        addresses.add(view.ctypes.data)
        time.sleep(0.002)
    jax.finish()
    np.testing.assert_array_equal(np.concatenate(copies), rows["obs"][:30])

    kept, deadline = [], time.monotonic() + 120
    while not kept or kept[-1].ctypes.data not in addresses:
        assert time.monotonic() < deadline, "no memory is ever reused"
        kept.append(compute.take(buffer.sample(1, device="cuda")["obs"]))
        time.sleep(0.01)

    batch = buffer.sample(1, device="cuda")
    jax.from_dlpack(batch["reward"])
    with pytest.raises(TypeError, match='^out: field "reward": JAX has taken the array'):
        buffer.sample(1, out=batch)


def test_a_negative_stride_is_read_as_cupy_writes_it(others):
    view = others.Array.empty(6, "f4").view
    view[...] = range(6)
    array = others.Array(view[::-2])
    capsule = array.__dlpack__(stream=None)
    strides = ctypes.c_void_p.from_address(others.pointer_of(capsule, b"dltensor") + 32)
    ctypes.c_int64.from_address(strides.value).value = (2**64 - 8) // 4
    array.__dlpack__ = lambda stream: capsule
    assert unpack(pack(array)).tolist() == [5, 3, 1]


def test_numpys_view_of_managed_memory_is_filled_by_the_host(others):
    class Managed(np.ndarray):
        def __dlpack_device__(self):
            return 13, 0

    out = (np.zeros(3).view(Managed),)
    assert unpack_concat([pack((np.arange(3.0),))], out=out)[0].tolist() == [0, 1, 2]


def test_filling_our_array_again_is_ordered_with_the_streams_that_have_it(others, double):
    (buffer, rows), stream = filled(), others.Stream()
    batch = buffer.get([0], device="cuda")
    view, copies, waits = stream.take(batch["obs"]), [], double["host_waits"]
    for row in range(1, 5):
        copies.append(stream.copy(view))
        buffer.get([row], out=batch)
    assert double["host_waits"] == waits
    stream.synchronize()
    np.testing.assert_array_equal(np.concatenate(copies), rows["obs"][:4])


def test_a_copy_is_apart_and_the_host_can_be_asked_for(others):
    array, stream = unpack(pack(np.arange(5)), device="cuda"), others.Stream()
    copy = np.from_dlpack(others.on_the_host(array.__dlpack__(stream=stream.ptr, copy=True)))
    stream.synchronize()
    assert copy.tolist() == [0, 1, 2, 3, 4] and copy.ctypes.data != stream.take(array).ctypes.data
    assert np.from_dlpack(others.on_the_host(array.__dlpack__(dl_device=(1, 0)))).sum() == 10
    for options in [{"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}]:
        with pytest.raises(BufferError, match="the array is on cuda:0"):
            array.__dlpack__(**options)
    with pytest.raises(ValueError, match="the stream cannot be -2"):
        array.__dlpack__(stream=-2)


@pytest.mark.parametrize("is_default", [False, True])
def test_torchs_tensors_are_filled_on_its_current_stream(others, double, monkeypatch, is_default):
    (buffer, rows), stream = filled(), others.Stream(is_default)
    monkeypatch.setitem(sys.modules, "torch", torch := others.torch_on(stream))
    waits = double["host_waits"]
    batch = buffer.get(range(4), device=torch.device("cuda"))
    before = stream.copy(batch["obs"].view)
    assert buffer.get(range(4, 8), out=batch) is batch
    weights = buffer.sample_prioritized(4, out=torch.Tensor.like(first(rows, 4)))[2]
    assert double["host_waits"] == waits and isinstance(weights, torch.Tensor)
    assert_rows(batch, buffer.get(range(4, 8)), stream.read)
    np.testing.assert_array_equal(before, rows["obs"][:4])
    assert stream.read(weights).tolist() == [1] * 4
    found = unpack_concat(packets(), device=torch.device("cuda", 0))
    assert_rows(found, unpack_concat(packets()), stream.read)


def test_a_mirror_that_changes_streams_keeps_its_order(others, monkeypatch):
    (buffer, rows), found = filled(), []
    for _ in range(4):
        stream = others.Stream()
        monkeypatch.setitem(sys.modules, "torch", torch := others.torch_on(stream))
        found.append(
            (buffer.get(buffer.extend(first(rows, 2)), device=torch.device("cuda")), stream)
        )
    for batch, stream in reversed(found):
        assert_rows(batch, first(rows, 2), stream.read)


def test_a_graph_capture_is_refused_and_not_spoilt(others, double, monkeypatch):
    (buffer, _), stream = filled(), others.Stream()
    monkeypatch.setitem(sys.modules, "torch", torch := others.torch_on(stream))
    batch = buffer.sample(2, device=torch.device("cuda"))
    double["captured"], double["capturing"] = stream.ptr, 1
    with pytest.raises(RuntimeError, match="during a graph capture"):
        buffer.sample(2, out=batch)


def test_cupys_arrays_are_filled_on_its_stream_which_lives_as_long_as_they(
    others, double, monkeypatch
):
    (buffer, rows), streams = filled(), [others.Stream()]
    monkeypatch.setitem(sys.modules, "cupy", cupy := others.cupy_on(lambda: streams[0]))
    out, waits = cupy.ndarray.like(first(rows, 3)), double["host_waits"]
    buffer.get(range(3), out=out)
    assert double["host_waits"] == waits and out["obs"].streams == [-1]
    assert_rows(out, first(rows, 3), streams[0].read)

    taken = streams[0].take(buffer.sample(1, device="cuda")["obs"])
    stream = weakref.ref(streams.pop())
    assert stream() is not None
    del taken
    len(buffer)
    assert stream() is None


def test_an_unknown_librarys_arrays_are_filled_before_the_call_returns(others, monkeypatch):
    buffer, rows = filled()
    out = others.Array.like(first(rows, 3))
    buffer.get(range(3), out=out)
    assert_rows(out, first(rows, 3), lambda array: array.view)
    assert out["obs"].streams[0] > 2

    strided = others.Array(others.Array.empty(6, "f4").view[::2])
    with pytest.raises(ValueError, match='^out: field "reward": the array must be C-contiguous'):
        buffer.get(range(3), out=out | {"reward": strided})
    monkeypatch.setitem(sys.modules, "torch", torch := others.torch_on(others.Stream()))
    with pytest.raises(ValueError, match="another stream than an earlier array's"):
        buffer.get(range(3), out=out | {"reward": torch.Tensor.empty(3, "f4")})


def test_only_compressed_bytes_cross_the_bus(others, double):
    buffer, sent = filled(400)[0], packets(8)
    buffer.sample(1, device="cuda")
    for fill in [
        lambda: buffer.sample(64, device="cuda"),
        lambda: unpack_concat(sent, device="cuda"),
    ]:
        before, copies = double["uploaded_bytes"], double["cuMemcpyHtoDAsync_v2"]
        decoded = sum(np.asarray(array).nbytes for array in fill().values())
        assert double["uploaded_bytes"] - before < decoded / 25
        assert double["cuMemcpyHtoDAsync_v2"] == copies + 1


def test_each_device_has_its_own_mirror_and_no_room_is_a_memory_error(double):
    buffer, rows = filled()
    for device in ["cuda:1", "cuda:0", "cuda:1"]:
        batch = buffer.get(range(40), device=device)
        assert batch["obs"].device == device
        assert_rows(batch, rows)
    assert buffer.mirror_nbytes > 2 << 20
    with pytest.raises(MemoryError, match="device 0 is out of memory"):
        buffer.sample(1 << 20, device="cuda")
    with pytest.raises(ValueError, match="the buffer has 0 rows"):
        batchwire.ReplayBuffer(1 << 20).sample(1, device="cuda")
