"""Real tensors, in and out."""

import batchwire
import numpy as np
import pytest
from batchwire import pack, stats, unpack, unpack_concat
from samples import DTYPES, assert_same, frames, noise

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_packs_as_its_array_and_torch_takes_the_result_with_no_copy(dtype):
    array = noise((4, 3), dtype)
    assert pack(torch.from_numpy(array)) == pack(array)
    found = unpack(pack(array))
    assert torch.from_numpy(found).data_ptr() == found.ctypes.data


def test_views_and_tensors_that_need_a_gradient_are_packed_by_value():
    tensor = torch.arange(6.0, requires_grad=True).reshape(2, 3)
    negated = torch.complex(tensor, tensor).conj().imag
    for view in [tensor, tensor.T, tensor[0, 1], tensor[:0], tensor[0].expand(4, 3), negated]:
        assert_same(unpack(pack(view)), np.array(view.tolist(), "f4").reshape(view.shape))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_out_may_be_tensors(dtype):
    part = torch.arange(6, dtype=dtype).reshape(2, 3).T
    out = {"x": torch.zeros(6, 2, dtype=dtype)}
    assert unpack_concat([pack({"x": part})] * 2, out=out) is out
    assert torch.equal(out["x"], torch.cat([part, part]))


def test_tensors_that_cannot_be_used_are_refused_by_name():
    for tensor in [torch.ones(2, device="meta"), torch.eye(2).to_sparse(), torch.ones(2) * 1j]:
        with pytest.raises(TypeError, match='^field "x": '):
            pack({"x": tensor})
    with pytest.raises(TypeError, match="out: .* requires a gradient"):
        unpack_concat([pack(torch.ones(2))], out=torch.zeros(2, requires_grad=True))
    with pytest.raises(TypeError, match="the dtype is i16, expected bf16"):
        unpack_concat([pack(torch.ones(2).bfloat16())], out=torch.zeros(2, dtype=torch.int16))


def test_stats_take_0_d_tensors():
    series = stats.ItemSeries()
    for value in [torch.ones(3, requires_grad=True).sum(), torch.tensor(2), torch.tensor(True)]:
        series.push(value)
    series.extend(torch.tensor([0.5], dtype=torch.bfloat16))
    assert_same(series.peek(), [3.0, 2, True, 0.5])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_stats_take_each_element_of_a_tensor_that_needs_a_gradient(dtype):
    errors = torch.tensor([[1, 2], [3, 6]], dtype=dtype, requires_grad=True).T
    mean, logger = stats.Mean(), stats.Logger()
    mean.push(errors)
    logger.log("errors", "item_series", errors)
    assert (mean.peek(), logger.peek("errors")) == (3.0, [1.0, 3.0, 2.0, 6.0])


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork.*")
def test_a_data_loaders_workers_decode_on_threads_after_the_parent_has():
    parts = [frames(160, seed) for seed in range(4)]
    batchwire.set_num_threads(2)
    try:
        packets = [pack(part) for part in parts]
        unpack_concat(packets)
        loader = torch.utils.data.DataLoader(
            packets,
            batch_size=2,
            collate_fn=lambda packets: torch.from_numpy(unpack_concat(packets)),
            num_workers=2,
            multiprocessing_context="fork",
            timeout=60,
        )
        assert_same(torch.cat(list(loader)).numpy(), np.concatenate(parts))
    finally:
        batchwire.set_num_threads(1)


CPU = torch.device("cpu")


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "M8[ms]"])
def test_a_torch_device_gives_tensors_on_the_cpu_too(dtype):
    if dtype == "bfloat16":
        part = expected = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    else:
        part = noise((2, 3), "i8").view(dtype) if dtype == "M8[ms]" else noise((2, 3), dtype)
        expected = torch.from_numpy(part.view("i8") if dtype == "M8[ms]" else part)
    packet = pack({"x": (part, None), "step": 7})
    batch, alone = unpack_concat([packet] * 2, device=CPU), unpack(packet, device=CPU)
    assert batch["x"][1] is None and batch["x"][0].dtype == expected.dtype
    assert pack(batch["x"][0][2:]) == pack(alone["x"][0]) == pack(expected)
    assert torch.equal(batch["step"], torch.tensor([7, 7]))
    assert torch.equal(alone["step"], torch.tensor(7))


def test_all_that_a_loss_needs_of_a_sample_is_a_tensor_and_its_ids_are_numpys():
    rows = {"obs": frames(20), "reward": np.arange(20, dtype="f4")}
    ours, plain = (batchwire.ReplayBuffer(8 << 20, seed=1) for _ in range(2))
    for buffer in [ours, plain]:
        buffer.extend(rows)
    found, expected = ours.sample_prioritized(5, device=CPU), plain.sample_prioritized(5)
    assert_same(found[1], expected[1])
    pairs = [(found[0]["obs"], expected[0]["obs"]), (found[2], expected[2])]
    found, expected = ours.sample_transitions(5, device=CPU), plain.sample_transitions(5)
    pairs += [(found.discount, expected.discount), (found.weights, expected.weights)]
    found, expected = ours.sample_sequences(5, 9, device=CPU), plain.sample_sequences(5, 9)
    pairs += [(found.batch["obs"], expected.batch["obs"]), (found.mask, expected.mask)]
    pairs += [(ours.get(3, device=CPU)["obs"], rows["obs"][3])]
    for tensor, array in pairs:
        assert_same(tensor.numpy(), array)
    with pytest.raises(ValueError, match="the CPU or a CUDA device, not 'meta'"):
        ours.sample(1, device=torch.device("meta"))
