"""The storage in checkpoints, in pickles and in other processes."""

import io
import multiprocessing
import pickle
import zipfile

import batchwire
import pytest
import torch
from batchwire.torchrl import Storage
from torchrl_twins import SAMPLERS, Twins, filled, steps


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
