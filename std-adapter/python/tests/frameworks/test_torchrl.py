"""Each operation gives what it gives on TorchRL's own `LazyTensorStorage`."""

import pickle
import random
import sys
import threading
from collections import namedtuple

import numpy as np
import pytest
import torch
from batchwire.torchrl import Storage
from tensordict import TensorDict, lazy_stack
from torch.utils._pytree import tree_map
from torchrl import data as rl
from torchrl.data import ReplayBuffer, TensorDictReplayBuffer
from torchrl.envs import GymEnv, SerialEnv, StepCounter, ToTensorImage
from torchrl_twins import SAMPLERS, Twins, assert_same, filled, steps

Pair = namedtuple("Pair", "left right")


@pytest.mark.filterwarnings("ignore:SliceSampler returned a short")
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning:torchrl")
@pytest.mark.parametrize("envs", [(), (2,)])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_draws_the_same_batches_before_and_after_wrapping(sampler, envs):
    twins = Twins(60, ndim=1 + len(envs), sampler=SAMPLERS[sampler], batch_size=12)

    def train(buffer):
        batch = buffer.sample()
        if "prioritized" in sampler:
            buffer.update_tensordict_priority(batch.set("td_error", torch.rand(12)))
        return batch

    for seed in range(6):
        twins.extend(steps(*envs, 14, seed=seed))
        twins(train)
        twins(train)
    assert len(twins.ours) == 60
    twins.check()


def test_the_prioritized_buffer_gives_the_same_weights():
    twins = Twins(20, rl.TensorDictPrioritizedReplayBuffer, alpha=0.6, beta=0.4)
    for seed in range(4):
        twins.extend(steps(9, seed=seed).set("td_error", torch.arange(1.0, 10)))
        twins(lambda buffer, seed=seed: buffer.add(steps(seed=seed).set("td_error", 3.0)))
        twins(lambda buffer: buffer.sample(16))
    assert len(twins.ours.sample(16)["priority_weight"].unique()) > 1


@pytest.mark.parametrize(
    "parts",
    [
        {"sampler": lambda: rl.SliceSampler(slice_len=4, fragmented=True)},
        {"consume_after_n_samples": 1},
        {"sample_unit": rl.Sequence(length=3)},
    ],
    ids=["fragments", "consuming", "sequences"],
)
def test_other_ways_of_sampling_agree(parts):
    twins = Twins(30, batch_size=8, **parts)
    for seed in range(5):
        twins.extend(steps(14, seed=seed))
        twins(lambda buffer: buffer.sample())


def test_the_max_value_writer_keeps_the_same_rows():
    twins = Twins(25, writer=rl.TensorDictMaxValueWriter)
    for seed in range(20):
        twins.extend(steps(10, seed=seed))
        twins(lambda buffer, seed=seed: buffer.add(steps(seed=100 + seed)))
    twins.check()


INDICES = [
    3,
    -1,
    np.int64(4),
    torch.tensor(5),
    slice(None),
    slice(2, 17, 3),
    slice(-4, None),
    slice(5, 5),
    [4, 1, 9],
    range(3, 7),
    np.array([7, -2]),
    torch.tensor([[1, 2], [8, 0]]),
    torch.tensor([6, 2, 6, 6, 1]),
    torch.arange(30) % 4 == 0,
    ...,
]


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_any_index_reads_and_writes_the_same_slots(index):
    twins = filled()
    twins(lambda buffer: buffer[index])
    twins(lambda buffer: buffer.storage.get(index))
    twins.put(index, steps(*twins.theirs[index].shape, seed=1))
    twins.check()
    twins.put(index, steps(*twins.theirs[index].shape, seed=2).select("action", ("next", "pixels")))
    twins.check()


def test_an_index_past_the_length_is_an_error():
    twins = filled(10)
    for buffer in (twins.ours, twins.theirs):
        for index in (10, -11, torch.tensor([3, 10])):
            with pytest.raises(IndexError):
                buffer[index]
        with pytest.raises(IndexError):
            buffer[30] = steps()
    twins(lambda buffer: buffer[-1])
    twins(lambda buffer: [buffer.storage.contains(it) for it in (9, 10, torch.tensor([0, 12]))])


def test_rows_and_numbers_are_broadcast_and_cast():
    twins = filled()
    twins.ours[3:9], twins.theirs[3:9] = steps(seed=1), steps(seed=1).expand(6)
    twins.put(11, steps(seed=2).apply(torch.Tensor.double))
    twins.put(slice(20, 22), 0)
    twins(lambda buffer: buffer.__setitem__(slice(12, 15), buffer[13:16].clone()))
    twins(lambda buffer: buffer.storage.set(slice(0, 2), [buffer[25].clone(), buffer[26].clone()]))
    twins.check()


def test_a_slice_may_be_assigned_to_one_that_it_overlaps():
    buffer = filled().ours
    expected = buffer[:20].clone()
    buffer[1:21] = buffer[:20].detach()
    assert_same(buffer[1:21], expected)


def test_more_rows_than_slots_leave_the_last():
    filled(75).check()


def test_two_dimensions_are_indexed_and_flattened_alike():
    twins = Twins(25, ndim=2)
    for seed in range(3):
        twins.extend(steps(3, 4, seed=seed))
        twins(lambda buffer: buffer.storage.flatten()[:])
    assert twins.ours.storage.max_size == 27
    for index in [slice(1, 3), torch.tensor([2, 0]), (1, slice(2, 6)), (..., 3), "state"]:
        twins(lambda buffer, index=index: buffer[index])
    twins.put(slice(0, 2), steps(2, 9, seed=5))
    twins.put(torch.tensor([2, 0]), steps(2, 9, seed=6))
    twins(lambda buffer: buffer.storage.__setitem__((4, 1), steps(seed=7)))
    twins.check()


def test_a_row_may_be_a_whole_trajectory():
    twins = Twins(6)
    for seed in range(3):
        twins.extend(steps(3, 5, seed=seed).refine_names(None, "time"))
    for index in [1, (2, slice(1, 3)), (slice(1, 4), 0), (..., 4), ([0, 3], [1, 2])]:
        twins(lambda buffer, index=index: buffer[index])
    twins(lambda buffer: buffer.sample(4))
    twins.put((3, slice(0, 2)), steps(2, seed=9))
    twins(lambda buffer: buffer.set_at_("state", 1.0, (1, 2)))
    twins.check()


TREES = {
    "tensor": lambda rows: rows["state"],
    "small tensor": lambda rows: rows["action"],
    "dict": lambda rows: rows.to_dict(),
    "nested": lambda rows: (
        rows["pixels"],
        {"a": [rows["action"], rows["state"]], 3: rows["state"]},
    ),
    "named tuple": lambda rows: Pair(rows["pixels"], rows["next", "reward"]),
}


@pytest.mark.parametrize("tree", TREES)
def test_tensors_and_pytrees_keep_their_structure(tree, tmp_path):
    twins, make = Twins(20, ReplayBuffer), TREES[tree]
    for seed in range(3):
        twins(lambda buffer, seed=seed: buffer.add(make(steps(seed=seed))))
        twins.extend(make(steps(6, seed=seed)))
        twins.extend([make(row) for row in steps(2, seed=seed)])
    twins.put(torch.tensor([4, 0]), make(steps(2, seed=7)))
    twins(lambda buffer: buffer.sample(9))
    twins(lambda buffer: buffer[3])
    twins(lambda buffer: tree_map(torch.Tensor.zero_, buffer[5:7]))
    twins.ours.dumps(tmp_path)
    twins.ours = ReplayBuffer(storage=Storage(20))
    twins.ours.loads(tmp_path)
    twins.check()


def test_every_dtype_and_an_empty_tensor_come_back_bit_for_bit():
    bits = torch.randint(256, (5, 256), dtype=torch.uint8)
    names = "bfloat16 float16 float64 int8 int16 uint16 uint64 complex64 float8_e4m3fn".split()
    rows = {name: bits.view(getattr(torch, name)) for name in names}
    rows |= {f"small {name}": it[:, :2] for name, it in rows.items()} | {"none": bits[:, :0]}
    buffer = ReplayBuffer(storage=Storage(5))
    buffer.extend(rows)
    for name, got in pickle.loads(pickle.dumps(buffer))[:].items():
        assert got.dtype == rows[name].dtype
        assert torch.equal(got.view(torch.uint8), rows[name].contiguous().view(torch.uint8))


def test_a_bfloat16_row_is_copied_forward_without_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    rows, twins = torch.randn(100, 64).bfloat16(), Twins(100, make=ReplayBuffer)
    twins.extend(rows)
    twins.put(torch.arange(1, 100), -rows[1:])
    twins.check()


def test_rows_are_copied_whatever_their_form():
    rows = steps(4)
    buffer = TensorDictReplayBuffer(storage=Storage(12))
    with torch.inference_mode():
        buffer.extend(lazy_stack(list(rows.clone())))
    given = rows.clone()
    given["state"].requires_grad_(), given["next", "reward"].requires_grad_()
    buffer.extend(given)
    given.detach().zero_()
    buffer.sample(8).zero_()
    assert_same(buffer[:].exclude("index"), torch.cat([rows, rows]).to("cpu"))


# Importing TorchRL's collectors warns of TorchRL's own classes.
@pytest.mark.filterwarnings("ignore:Creating .* WeightUpdaterBase:DeprecationWarning")
@pytest.mark.parametrize("envs", [1, 2])
def test_what_a_collector_gives_is_stored_with_float_pixels(envs):
    from torchrl.collectors import Collector

    def make():
        return GymEnv("CartPole-v1").append_transform(StepCounter(9))

    def draw(step):
        return step.set("pixels", step["observation"][..., None, None].expand(*step.shape, 4, 9, 9))

    env = make() if envs == 1 else SerialEnv(envs, make)
    env.set_seed(0)
    twins = Twins(48, ndim=envs, sampler=lambda: rl.SliceSampler(slice_len=3), batch_size=12)
    collector = Collector(env, frames_per_batch=20, total_frames=60)
    for batch in collector:
        draw(batch), draw(batch["next"])
        twins(lambda buffer, batch=batch: buffer.extend(batch.clone()))
        twins(lambda buffer: buffer.sample())
    collector.shutdown()
    twins.check()


def test_transforms_change_what_is_read_and_not_what_is_stored():
    twins = filled(transform=ToTensorImage(in_keys=["pixels", ("next", "pixels")]))
    twins(lambda buffer: buffer.sample(5))
    twins(lambda buffer: buffer[2:6])

    def double(rows):
        rows["state"] = rows["state"] * 2
        return rows

    twins.ours.append_transform(double)
    assert torch.equal(twins.ours[:]["state"], steps(30)["state"] * 2)
    twins.check()


def test_an_emptied_buffer_frees_its_rows_and_fills_again():
    twins = Twins(3000)
    twins.extend(steps(3000))
    before = twins.ours.storage.nbytes
    ours, theirs = twins.ours[:], twins.theirs[:]
    twins(lambda buffer: buffer.empty())
    assert twins.ours.storage.nbytes < before - 3000 * 296
    assert_same(ours, theirs)
    twins.extend(steps(7, seed=1))
    twins.check()


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_leave_both_storages_the_same(seed, monkeypatch):
    monkeypatch.setattr("batchwire.torchrl._slots.CHUNK_BYTES", 1500)
    draw, twins = random.Random(seed), filled(5, 40)
    keys = ["pixels", "state", "action", ("next", "pixels"), ("next", "reward")]
    for turn in range(120):
        size, count = len(twins.ours), draw.randint(1, 12)
        rows, index = steps(count, seed=turn), torch.tensor(draw.choices(range(size), k=count))
        match draw.choice("eeaaiiiikkkssp" * 3 + "x"):
            case "e":
                twins.extend(rows)
            case "a":
                twins(lambda buffer, row=rows[0]: buffer.add(row.clone()))
            case "i":
                twins.put(index, rows)
            case "k":
                twins.put(index, rows.select(*draw.sample(keys, 2)))
            case "s":
                twins(lambda buffer: buffer.sample(7))
            case "p":
                twins.ours = pickle.loads(pickle.dumps(twins.ours))
            case "x":
                twins(lambda buffer: buffer.empty())
                twins.extend(rows)
        twins.check()
        assert len(twins.ours.storage._columns.groups[0].slots.buffer) <= 40 * 1.4 + 16


@pytest.mark.parametrize("pattern", ["circle", "random", "one slot"])
def test_memory_stays_flat_and_no_write_copies_much(pattern):
    size, count, draw = 2000, 20, np.random.default_rng(0)
    storage, model = Storage(size), torch.randn(size, 4096)
    storage.set(slice(None), model)
    full, held = storage.nbytes, storage._columns.groups[0].slots.buffer
    fresh, sizes = torch.randn(count, 4096), []
    for turn in range(900):
        index = {
            "circle": np.arange(turn * count, (turn + 1) * count) % size,
            "random": draw.choice(size, count, replace=False),
            "one slot": np.arange(500, 500 + count),
        }[pattern]
        before = held.ids.stop
        storage[index] = model[index] = fresh.mul_(1.01)
        assert held.ids.stop - before <= count * (1 if pattern == "circle" else 9)
        assert len(held) <= size * (1 if pattern == "circle" else 1.45)
        sizes.append(storage.nbytes)
    assert max(sizes) <= full * (1.1 if pattern == "circle" else 2.5)
    assert max(sizes[600:]) <= 1.1 * max(sizes[:600])
    assert torch.equal(storage[:], model)


def test_a_frame_that_repeats_is_stored_once():
    frames = torch.randint(256, (504, 40, 40), dtype=torch.uint8)
    stacks = frames.unfold(0, 4, 1).permute(0, 3, 1, 2)
    buffer = TensorDictReplayBuffer(storage=Storage(1_000_000))
    buffer.extend(TensorDict({"pixels": stacks[:-1], ("next", "pixels"): stacks[1:]}, [500]))
    assert buffer.storage.nbytes < 2 * frames.nbytes
    assert torch.equal(buffer["next", "pixels"], stacks[1:])


def test_prefetching_threads_and_views_see_whole_rows_while_others_are_written():
    def marked(numbers):
        return TensorDict(mark=numbers, wide=numbers[:, None].repeat(1, 50), batch_size=[16])

    buffer = TensorDictReplayBuffer(storage=Storage(64), prefetch=3, batch_size=16)
    for _ in range(4):
        buffer.extend(marked(torch.arange(1, 17)))

    def write():
        for turn in range(1, 150):
            buffer[torch.randint(64, (16,))] = marked(torch.arange(16) + 16 * turn)

    writer, marks = threading.Thread(target=write), set()
    writer.start()
    for _ in range(100):
        batch = buffer.sample()
        assert (batch["wide"] == batch["mark"][:, None]).all() and buffer["wide"].all()
        marks.update(batch["mark"].tolist())
    writer.join()
    buffer.shutdown()
    assert len(marks) > 16


def test_rows_are_decoded_on_the_device_by_the_buffer(monkeypatch):
    """With no GPU here, this shows only that the storage's device is what the buffer is given."""
    [group], asked = filled().ours.storage._columns.groups, []

    class Spy:
        def get(self, ids, fields, device):
            asked.append(device)
            return dict.fromkeys(fields)

    monkeypatch.setattr(group.slots, "buffer", Spy())
    group.read(np.arange(3), list(group.fields), torch.device("cuda", 1))
    assert asked == [torch.device("cuda", 1)]
    assert Storage(5, device="cuda:1")._columns.device == torch.device("cuda", 1)
