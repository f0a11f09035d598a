"""Each operation gives what it gives on TorchRL's own `LazyTensorStorage`."""

import copy
import io
import multiprocessing
import pickle
import random
import threading
import weakref
import zipfile
from collections import namedtuple

import batchwire
import numpy as np
import pytest
import torch
from batchwire.torchrl import Storage, _columns
from tensordict import TensorClass, TensorDict, TensorDictBase, lazy_stack
from torch.utils._pytree import tree_flatten, tree_map
from torch.utils.data import DataLoader
from torchrl import data as rl
from torchrl.data import LazyTensorStorage, ReplayBuffer, TensorDictReplayBuffer
from torchrl.envs import GymEnv, SerialEnv, StepCounter, ToTensorImage

Pair = namedtuple("Pair", "left right")


def steps(*shape, seed=0):
    """Episodes of seven steps along the last dimension, with the keys that a collector gives."""
    draw = {"generator": torch.Generator().manual_seed(seed)}
    count = torch.arange(np.prod(shape, dtype=int)).view(shape)
    done = (count % 7 == 6).unsqueeze(-1)
    rows = {
        "pixels": torch.randint(256, (*shape, 6, 6, 3), dtype=torch.uint8, **draw),
        "state": torch.randn(*shape, 20, **draw),
        "action": torch.randint(9, shape, **draw),
        "is_init": (count % 7 == 0).unsqueeze(-1),
        "step_count": (count % 7).unsqueeze(-1),
        "collector": {"traj_ids": count // 7 + 1000 * seed},
        "next": {
            "pixels": torch.randint(256, (*shape, 6, 6, 3), dtype=torch.uint8, **draw),
            "reward": torch.randn(*shape, 1, **draw),
            "done": done,
            "terminated": done.clone(),
        },
    }
    return TensorDict(rows, shape)


def assert_same(ours, theirs):
    if isinstance(theirs, TensorDictBase):
        assert isinstance(ours, TensorDict)
        assert (ours.shape, ours.device, ours.names) == (theirs.shape, theirs.device, theirs.names)
        assert set(ours.keys()) == set(theirs.keys())
        for key, value in theirs.items():
            assert_same(ours[key], value)
    elif isinstance(theirs, torch.Tensor):
        assert type(ours) is torch.Tensor and ours.dtype == theirs.dtype
        assert torch.equal(ours, theirs)
    else:
        (ours, our_tree), (theirs, their_tree) = tree_flatten(ours), tree_flatten(theirs)
        assert our_tree == their_tree
        for our, their in zip(ours, theirs, strict=True):
            assert_same(our, their) if torch.is_tensor(their) else np.testing.assert_equal(
                our, their
            )


class Twins:
    """A buffer over each storage. Calling it does the same to both, and compares the results."""

    def __init__(self, size, make=TensorDictReplayBuffer, ndim=1, **parts):
        self.ours, self.theirs = (
            make(storage=kind(size, ndim=ndim), **parts) for kind in (Storage, LazyTensorStorage)
        )
        self.calls = 0

    def __call__(self, operation):
        self.calls += 1
        results = []
        for buffer in (self.ours, self.theirs):
            torch.manual_seed(self.calls)
            np.random.seed(self.calls)
            results.append(operation(buffer))
        if results[1] is not None and results[1] is not self.theirs:
            assert_same(*results)
        assert len(self.ours) == len(self.theirs)

    def extend(self, rows):
        self(lambda buffer: buffer.extend(tree_map(torch.clone, rows)))

    def put(self, index, rows):
        self(lambda buffer: buffer.__setitem__(index, rows))

    def check(self):
        assert self.ours.storage.shape == self.theirs.storage.shape
        self(lambda buffer: buffer.storage[:])


def filled(rows=30, size=30, **parts):
    twins = Twins(size, **parts)
    twins.extend(steps(rows))
    return twins


@pytest.fixture
def decoded(monkeypatch):
    """The key and the number of rows of all that is decoded from now on."""
    seen, read = [], _columns.Group.read

    def spy(self, slots, leaves, device):
        seen.extend((leaf.path, slots.size) for leaf in leaves)
        return read(self, slots, leaves, device)

    monkeypatch.setattr(_columns.Group, "read", spy)
    return seen


SAMPLERS = {
    "uniform": rl.RandomSampler,
    "without replacement": rl.SamplerWithoutReplacement,
    "prioritized": lambda: rl.PrioritizedSampler(60, 0.7, 0.5),
    "slices": lambda: rl.SliceSampler(slice_len=4),
    "slices by ends": lambda: rl.SliceSampler(slice_len=4, end_key=("next", "done")),
    "cached slices": lambda: rl.SliceSampler(num_slices=3, cache_values=True),
    "padded slices": lambda: rl.SliceSampler(
        slice_len=6, strict_length=False, output_layout="batch_time"
    ),
    "slices without replacement": lambda: rl.SliceSamplerWithoutReplacement(
        slice_len=4, strict_length=False
    ),
    "prioritized slices": lambda: rl.PrioritizedSliceSampler(60, 0.7, 0.5, slice_len=4),
}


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


@pytest.mark.parametrize("rows", [20, 30], ids=["part", "full"])
@pytest.mark.parametrize("key", ["state", ("next", "reward")], ids=["compressed", "plain"])
def test_keys_are_updated_in_place(key, rows):
    twins, new = filled(rows), steps(rows, seed=1)

    def add_one(buffer):
        buffer[2:8][key] += 1

    for operation in [
        lambda buffer: buffer.set_(key, new[key]),
        lambda buffer: buffer.set_at_(key, new[key][:2] * 2, torch.tensor([7, 3])),
        lambda buffer: buffer.set_at_(key, 1.5, 4),
        lambda buffer: buffer.set_at_(key, 2.5, (5, 0)),
        lambda buffer: buffer.update_(new.select(key) * 3),
        lambda buffer: buffer.update_((new.select(key) * 4).to_dict()),
        lambda buffer: buffer.update_(steps(rows, seed=2), keys_to_update=[key]),
        lambda buffer: buffer[5].update_(new[9].select(key)),
        lambda buffer: buffer[3:9:2].fill_(key, 7),
        lambda buffer: buffer[:].update_at_(new[:2].select(key), slice(10, 12)),
        lambda buffer: buffer[:][14:16].set(key, new[key][:2], inplace=True),
        lambda buffer: buffer[:4]["next"].zero_(),
        lambda buffer: buffer[:].__setitem__(slice(6, 8), new[:2]),
        lambda buffer: buffer[torch.tensor([0, 9])].zero_(),
        lambda buffer: buffer.__setitem__(key, new[key] * 5),
        lambda buffer: buffer[key].__setitem__(slice(11, 13), 8.0),
        lambda buffer: buffer[:5].select(key).mul_(2),
        add_one,
    ]:
        twins(operation)
        twins.check()


def test_a_tensor_that_is_changed_in_place_is_stored_and_never_undoes_a_write():
    twins = filled()

    def change(buffer):
        first, second = buffer[:3]["state"], buffer[10]["state"][5:]
        first += 1
        buffer.sample(2)
        buffer[20] = steps(seed=1)
        second *= 2
        with torch.inference_mode():
            first[1] = buffer[4]["state"].neg_()

    twins(change)
    twins.ours = pickle.loads(pickle.dumps(twins.ours))
    twins.check()

    kept = [buffer[:5]["state"] for buffer in (twins.ours, twins.theirs)]
    twins.put(2, steps(seed=2))
    assert_same(*kept)
    kept[0][0] = kept[1][0] = 0
    twins.check()


def test_any_number_of_tensors_may_be_kept_and_then_changed():
    def change(buffer):
        for row in [buffer[it]["state"] for it in range(0, 1100, 3)]:
            row += 1

    twins = filled(1100, 1100)
    twins(change)
    twins(lambda buffer: buffer[torch.tensor([1098, 1026])])
    twins.check()


def test_a_change_through_a_detached_tensor_is_stored():
    twins = filled()
    twins(lambda buffer: buffer["state"].detach().add_(1))
    twins.check()


@pytest.mark.parametrize("envs", [(), (2,)])
def test_kept_tensors_and_writes_in_any_order_act_as_views_do(envs, monkeypatch):
    monkeypatch.setattr("batchwire.torchrl._loans._BLOCK", 8)
    draw, twins, kept = random.Random(1), Twins(40, ndim=1 + len(envs)), []
    twins.extend(steps(*envs, 40))
    size = len(twins.ours.storage[:])
    for turn in range(100):
        start = draw.randrange(size)
        index = draw.choice([start, slice(start, start + 9), slice(start, None, 3)])
        match draw.choice("kkcccwwd"):
            case "k":
                kept.append([it.storage[index]["state"] for it in (twins.ours, twins.theirs)])
            case "c" if kept:
                for tensor in draw.choice(kept):
                    tensor[-1] += turn
            case "w":
                for buffer in (twins.ours, twins.theirs):
                    buffer.storage[torch.tensor([start, size - 1])] = steps(2, *envs, seed=turn)
            case "d" if kept:
                del kept[draw.randrange(len(kept))]
        twins.check()
        for pair in kept:
            assert_same(*pair)


def test_changes_through_two_tensors_with_one_slot_are_not_lost_in_silence():
    buffer = filled().ours
    first, second = buffer[:5]["state"], buffer[4:9]["state"]
    first[0], second[4] = 1, 2
    with pytest.warns(RuntimeWarning, match="'state' was changed in place through two tensors"):
        buffer[:]["state"]
    assert buffer["state"][[0, 8], 0].tolist() == [1, 2]


@pytest.mark.parametrize("key", ["value", ("next", "value"), ("new", "value")])
@pytest.mark.parametrize("width", [1, 32], ids=["plain", "compressed"])
def test_a_full_buffer_is_given_a_key_by_assignment(width, key, decoded):
    twins, value = filled(), torch.randn(30, width)

    def assign(buffer):
        rows = buffer[:]
        rows[key] = value.clone()
        rows[key][3] = 0

    twins(assign)
    assert {path[-1] for path, _ in decoded} <= {"value"}
    twins.check()


@pytest.mark.parametrize("rows", [10, 30], ids=["part", "full"])
def test_a_write_that_ctrl_c_interrupts_is_finished(rows, monkeypatch):
    twins, write = filled(rows), _columns.Group.write

    def interrupted(*arguments):
        monkeypatch.undo()
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(_columns.Group, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        twins.ours.extend(steps(5, seed=1))
    twins.theirs.extend(steps(5, seed=1))
    twins.check()
    twins.extend(steps(5, seed=2))
    twins.check()


def test_decoded_tensors_are_freed_with_the_last_reference(monkeypatch):
    decoded, read = [], _columns.Group.read

    def spy(*arguments):
        tensors = read(*arguments)
        decoded.extend(map(weakref.ref, tensors.values()))
        return tensors

    monkeypatch.setattr(_columns.Group, "read", spy)
    buffer = filled().ours
    part = buffer[:]["next"]["pixels"][3:]
    assert decoded[0]() is not None
    del part
    assert decoded[0]() is None


def test_a_key_that_is_given_another_dtype_changes_only_in_that_view():
    twins = filled()
    rows = twins.ours[:]
    rows["pixels"] = rows["pixels"] / 255
    assert torch.equal(rows["pixels"], steps(30)["pixels"] / 255)
    twins.check()


def test_it_serves_in_ensembles_queries_and_data_loaders():
    twins = filled(28)
    twins(lambda buffer: [it["pixels"] for it in buffer.query(lambda _: True)])
    twins(lambda buffer: rl.ReplayBufferEnsemble(buffer, buffer, batch_size=4).sample()["state"])
    twins(lambda buffer: list(buffer.storage)[20])

    def load(buffer):
        rows = buffer.storage.as_dataset()
        return next(iter(DataLoader(rows, 5, shuffle=True, collate_fn=rl.tensordict_collate)))

    twins(load)


def test_a_key_that_comes_later_is_zero_in_earlier_rows():
    twins = filled(10)
    twins.extend(steps(5, seed=1).update({"value": torch.ones(5), "hidden": torch.randn(5, 32)}))
    twins.check()
    twins(lambda buffer: buffer.sample(20))
    assert twins.ours[:]["hidden"].any(1).tolist() == [False] * 10 + [True] * 5


def test_a_conditional_update_changes_only_rows_that_are_still_there(decoded):
    twins = Twins(10, writer=lambda: rl.TensorDictRoundRobinWriter(track_generations=True))
    twins.extend(steps(13))
    handles = {"index": torch.arange(6), "generation": torch.zeros(6, dtype=torch.long)}
    patch = {"state": torch.ones(6, 20), ("next", "reward"): torch.ones(6, 1)}
    twins(lambda buffer: buffer.update_if_present(**handles, patch=patch).updated)
    assert max(rows for _, rows in decoded) == 3
    twins.check()


def test_a_slice_shows_later_writes_and_a_gather_does_not():
    twins = filled()
    index = (torch.tensor([1, 2]),)
    held = [(it[:5], it.storage[index], it[index[0]]) for it in (twins.ours, twins.theirs)]
    held[0][0]["state"]
    for seed in range(1, 9):
        twins.extend(steps(30, seed=seed))
    for ours, theirs in zip(*held, strict=True):
        assert_same(ours, theirs)


def test_one_key_of_the_whole_storage_decodes_only_that_key(decoded):
    for envs in [(), (2,)]:
        buffer = TensorDictReplayBuffer(storage=Storage(40, ndim=1 + len(envs)))
        buffer.extend(steps(*envs, 15))
        whole = buffer.storage[:]
        assert ("next", "pixels") in whole.keys(True, True) and "pixels" in repr(whole)
        assert "Storage(len=" in repr(buffer)
        whole["collector", "traj_ids"], buffer["next", "reward"], whole.select("action")
        whole.exclude("pixels", "state", ("next", "pixels"))
        buffer.set_at_(("next", "reward"), 1.0, 3)
        buffer.update_(whole.select("action") + 1)
        assert decoded == []
        whole["next", "pixels"], whole["next"]["pixels"], buffer["state"], whole[2:4]["pixels"]
        rows, lanes = len(buffer), len(buffer) // 15
        assert decoded == [(("next", "pixels"), rows), (("state",), rows), (("pixels",), 2 * lanes)]
        decoded.clear()


@pytest.mark.parametrize("sampler", ["slices", "padded slices", "prioritized slices"])
def test_a_slice_sampler_decodes_its_batch_once_and_nothing_else(sampler, decoded):
    filled(sampler=SAMPLERS[sampler]).ours.sample(12)
    assert sorted(decoded) == [(("next", "pixels"), 12), (("pixels",), 12), (("state",), 12)]


def test_a_view_serves_wherever_a_tensordict_does(tmp_path):
    twins = filled()

    def mapped(rows):
        folder = tmp_path / type(rows).__name__
        rows.memmap(folder)
        return TensorDict.load_memmap(folder).to_tensordict().apply(lambda it: it + 0)

    for operation in [
        lambda rows: rows.clone(),
        lambda rows: rows.to_dict(),
        lambda rows: rows.reshape(2, 5).transpose(0, 1),
        lambda rows: rows.flatten_keys(),
        lambda rows: rows.exclude("state", ("next", "done")),
        lambda rows: rows.apply(torch.Tensor.float),
        lambda rows: rows.split(4)[1],
        lambda rows: rows.unbind(0)[3],
        lambda rows: rows.set("extra", torch.arange(10))[2:5],
        lambda rows: rows.rename_key_("state", "other")[torch.tensor([1, 0])],
        lambda rows: rows.refine_names("time")[2:5],
        lambda rows: rows.select("state", inplace=True)[2:5],
        lambda rows: rows.lock_()[1],
        lambda rows: rows.consolidate(),
        lambda rows: rows == rows.clone(),
        lambda rows: torch.stack([rows, rows]),
        lambda rows: torch.cat([rows, rows]),
        lambda rows: tree_map(torch.clone, rows),
        lambda rows: pickle.loads(pickle.dumps(rows)),
        lambda rows: copy.deepcopy(rows),
        lambda rows: TensorDict(rows, [10], device="cpu"),
        lambda rows: steps(10).update(rows),
        lambda rows: steps(10).set("index", torch.zeros(10, dtype=torch.long)).update_(rows),
        mapped,
    ]:
        twins(lambda buffer, operation=operation: operation(buffer[5:15]))
    twins.check()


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


def by_folder(buffer, new, folder):
    buffer.dumps(folder)
    new.loads(folder)
    return new


def by_state_dict(buffer, new, folder):
    torch.save(buffer.state_dict(), folder / "state.pt")
    new.load_state_dict(torch.load(folder / "state.pt"))
    return new


def by_pickle(buffer, new, folder):
    return pickle.loads(pickle.dumps(buffer))


@pytest.mark.parametrize("envs", [(), (2,)])
@pytest.mark.parametrize("restore", [by_folder, by_state_dict, by_pickle])
def test_a_restored_buffer_goes_on_as_the_original_would(restore, envs, tmp_path):
    parts = {"ndim": 1 + len(envs), "sampler": SAMPLERS["slices by ends"], "batch_size": 8}
    twins = Twins(41, **parts)
    for seed in range(6):
        twins.ours = restore(twins.ours, Twins(41, **parts).ours, tmp_path)
        if seed:
            twins(lambda buffer: buffer.sample())
        twins.extend(steps(*envs, 13, seed=seed))
        twins(lambda buffer: buffer.set_at_("state", 2.0, slice(3, 5)))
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


class Step(TensorClass):
    state: torch.Tensor


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: steps(3).set_non_tensor(("next", "note"), "a"),
            r"\('next', 'note'\) is non-tensor",
        ),
        (lambda: steps(3).set("state", torch.eye(3).to_sparse()), "'state' is a nested, q"),
        (lambda: lazy_stack([steps(), steps().exclude("state")]), "keys differ"),
        (lambda: Step(torch.ones(3, 20), batch_size=[3]), "tensorclass"),
        (lambda: {"state": np.ones((3, 20))}, "'state' is of the type ndarray"),
        (lambda: {"a": torch.ones(3), "b": torch.ones(2)}, "'b' has the shape|has the items"),
    ],
    ids=["text", "sparse", "ragged", "tensorclass", "array", "lengths"],
)
def test_a_first_write_that_cannot_be_served_is_refused_by_name(make, message):
    twins = Twins(10, ReplayBuffer)
    with pytest.raises((TypeError, ValueError), match=message):
        twins.ours.extend(make())
    assert not twins.ours.storage.initialized
    twins.extend(steps(4))
    twins.check()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("state", torch.ones(3, 21), r"'state' has the shape \(3, 21\), which does not fit"),
        (
            "pixels",
            torch.ones(3, 6, 6, 3),
            "'pixels' is torch.float32, but is stored as torch.uint8",
        ),
        ("next", torch.ones(3), "'next' is a tensor"),
        ("note", "text", "'note' is non-tensor"),
    ],
)
def test_a_later_write_that_does_not_fit_changes_nothing(key, value, message):
    twins = filled(10)
    rows = steps(3, seed=1).set("new", torch.ones(3)).set(key, value)
    with pytest.raises((TypeError, ValueError), match=message):
        twins.ours.extend(rows)
    with pytest.raises((TypeError, ValueError), match=message):
        twins.ours[[0, 1, 2]] = rows
    twins.extend(steps(4, seed=2))
    twins.check()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Storage(0), "max_size"),
        (lambda: Storage(2**31), "max_size"),
        (lambda: Storage(5, ndim=0), "ndim"),
        (lambda: Storage(5, device="meta"), "device"),
        (lambda: Storage(5, device="auto"), "device"),
        (lambda: Storage(5, shared_init=True), "shared_init"),
        (lambda: Storage(5, compilable=True), "compilable"),
        (lambda: Storage(6, ndim=2).set(slice(0, 3), steps(3)), "ndim is 2"),
        (lambda: Storage(5).register_save_hook(print), "hooks"),
        (lambda: ReplayBuffer(storage=Storage(5), shared=True), "shared"),
        (
            lambda: ReplayBuffer(storage=Storage(5), checkpointer=rl.FlatStorageCheckpointer()),
            "chec",
        ),
    ],
)
def test_an_option_that_cannot_be_served_is_refused_by_name(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_bad_checkpoint_is_refused_and_changes_nothing(tmp_path):
    twins, other = filled(), filled(12)
    other.theirs.dumps(tmp_path / "lazy")
    with pytest.raises(FileNotFoundError, match="another kind of storage"):
        twins.ours.loads(tmp_path / "lazy")
    with pytest.raises(ValueError, match="not that of"):
        twins.ours.load_state_dict(other.theirs.state_dict())
    with pytest.raises(ValueError, match="max_size=31 and ndim=1, but this one has max_size=30"):
        twins.ours.load_state_dict(filled(size=31).ours.state_dict())

    saved = other.ours.storage.state_dict()["batchwire"]
    for member in zipfile.ZipFile(io.BytesIO(saved.numpy())).infolist():
        damaged = saved.clone()
        damaged[member.header_offset + 50 + len(member.filename) + member.file_size // 2] ^= 1
        with pytest.raises(batchwire.DamageError):
            twins.ours.storage.load_state_dict({"batchwire": damaged})
    with pytest.raises(batchwire.DamageError):
        twins.ours.storage.load_state_dict({"batchwire": saved[:-40]})
    twins.check()


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("batchwire.torchrl._archive._VERSION", 2)
        state = Storage(5).state_dict()
    with pytest.raises(ValueError, match="version 2, which needs a later release"):
        Storage(5).load_state_dict(state)


def test_a_save_that_fails_leaves_the_last_one(tmp_path, monkeypatch):
    twins = filled(10)
    twins.ours.dumps(tmp_path)
    twins.ours.extend(steps(5, seed=1))

    def fail(self, file):
        raise OSError("the disk is full")

    monkeypatch.setattr("batchwire.torchrl._slots.Slots.save", fail)
    with pytest.raises(OSError, match="full"):
        twins.ours.dumps(tmp_path)
    twins.ours.loads(tmp_path)
    twins.check()


def test_it_is_not_sent_to_a_spawned_process():
    process = multiprocessing.get_context("spawn").Process(target=len, args=[Storage(5)])
    with pytest.raises(RuntimeError, match="cannot be shared between processes"):
        process.start()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_reads_until_the_parent_writes_and_never_writes():
    twins, context = filled(10), multiprocessing.get_context("fork")
    parent, child = context.Pipe()

    def attempt(call):
        try:
            child.send(call())
        except RuntimeError as error:
            child.send(str(error))

    def work():
        attempt(lambda: twins.ours[3]["state"].tolist())
        attempt(lambda: twins.ours.extend(steps(2)))
        attempt(lambda: twins.ours.set_("state", torch.ones(10, 20)))
        child.recv()
        attempt(lambda: twins.ours[3]["state"].tolist())

    process = context.Process(target=work, daemon=True)
    process.start()
    child.close()
    assert parent.recv() == steps(10)["state"][3].tolist()
    assert "cannot write" in parent.recv() and "cannot write" in parent.recv()
    twins.extend(steps(4, seed=1))
    parent.send(None)
    assert "has changed since" in parent.recv()
    process.join()
    twins.check()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_never_reads_rows_without_a_change_in_place():
    buffer, context = filled(10).ours, multiprocessing.get_context("fork")

    def refused():
        with pytest.raises(RuntimeError, match="cannot store a change in place"):
            buffer[3]["state"]

    def served():
        assert buffer[3]["state"][0] == 7

    buffer["state"][3] = 7
    for work in [refused, served]:
        process = context.Process(target=work, daemon=True)
        process.start()
        process.join()
        assert process.exitcode == 0
        buffer.storage.as_dataset()
