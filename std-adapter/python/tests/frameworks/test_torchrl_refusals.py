"""What the storage cannot serve is refused by name, and changes nothing."""

import numpy as np
import pytest
import torch
from batchwire.torchrl import Storage
from tensordict import TensorClass, lazy_stack
from torchrl import data as rl
from torchrl.data import ReplayBuffer
from torchrl_twins import Twins, filled, steps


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
