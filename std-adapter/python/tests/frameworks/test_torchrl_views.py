"""What is read from the storage acts as a view of it does, and decodes only what is used."""

import copy
import pickle
import random
import weakref

import pytest
import torch
from batchwire.torchrl import Storage, _columns
from tensordict import TensorDict
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader
from torchrl import data as rl
from torchrl.data import TensorDictReplayBuffer
from torchrl_twins import SAMPLERS, Twins, assert_same, filled, steps


@pytest.fixture
def decoded(monkeypatch):
    """The key and the number of rows of all that is decoded from now on."""
    seen, read = [], _columns.Group.read

    def spy(self, slots, leaves, device):
        seen.extend((leaf.path, slots.size) for leaf in leaves)
        return read(self, slots, leaves, device)

    monkeypatch.setattr(_columns.Group, "read", spy)
    return seen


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
