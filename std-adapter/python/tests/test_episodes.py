"""Streams, transitions, sequences and updates, against plain Python and Stable-Baselines3."""

import pickle

import numpy as np
import pytest
from batchwire import ReplayBuffer, Sequences
from samples import assert_same

LAST = ["next_obs", "terminated"]


def play(buffer, steps=60, seed=0):
    """Five environments, which skip a step after each end and at random. Returns all the rows."""
    rng, parts, waiting = np.random.default_rng(seed), [], np.zeros(5, bool)
    for _ in range(steps):
        [streams] = np.nonzero(~waiting & (rng.random(5) < 0.8))
        terminated, truncated = rng.random((2, len(streams))) < 0.08
        obs, next_obs = rng.random((2, len(streams), 20), "f4")
        rows = {"obs": obs, "reward": rng.random((len(streams), 1), "f4"), "next_obs": next_obs}
        rows["terminated"] = terminated
        buffer.extend(rows, streams=streams - 2, ends=terminated | truncated)
        parts.append({**rows, "stream": streams, "end": terminated | truncated})
        waiting = np.isin(np.arange(5), streams[terminated | truncated])
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def walk(rows, first, most, across_episodes=False):
    ids = [it for it in np.flatnonzero(rows["stream"] == rows["stream"][first]) if it >= first]
    ends = [step + 1 for step, it in enumerate(ids) if rows["end"][it] and not across_episodes]
    return ids[: min([most, *ends])]


@pytest.fixture
def played():
    buffer = ReplayBuffer(1 << 20, max_rows=150, seed=1)
    rows = play(buffer)
    assert buffer.ids.start > 0
    return pickle.loads(pickle.dumps(buffer)), rows


@pytest.mark.parametrize(
    ("n_step", "steps"), [(1, {1}), (4, {4}), (range(2, 4), {2, 3}), ((2, 3), {2, 3})]
)
def test_transitions_are_those_of_a_plain_walk(played, n_step, steps):
    buffer, rows = played
    found = buffer.sample_transitions(200, n_step=n_step, gamma=0.9, from_last=LAST)
    whole = set()
    for number, (first, taken) in enumerate(zip(found.ids, found.steps, strict=True)):
        ids = walk(rows, first, taken)
        assert taken in {len(walk(rows, first, most)) for most in steps}
        whole |= {taken} if len(walk(rows, first, 9)) == 9 else set()
        expected = {"obs": rows["obs"][first], **{key: rows[key][ids[-1]] for key in LAST}}
        assert_same({key: found.batch[key][number] for key in expected}, expected)
        total = sum(0.9**step * rows["reward"][it].item() for step, it in enumerate(ids))
        assert found.batch["reward"][number] == pytest.approx([total], rel=1e-6)
        assert found.last_ids[number] == ids[-1]
    assert whole == steps
    np.testing.assert_allclose(found.discount, 0.9**found.steps, rtol=1e-6)
    assert_same(found.weights, np.ones(200, "f4"))


@pytest.mark.parametrize("across_episodes", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_sequences_are_those_of_a_plain_walk(played, across_episodes, whole):
    buffer, rows = played
    found = buffer.sample_sequences(50, 7, across_episodes=across_episodes, whole=whole)
    walks = [walk(rows, first, 7, across_episodes) for first in found.ids[:, 0]]
    ids = np.array([it + [-1] * (7 - len(it)) for it in walks])
    assert_same((found.ids, found.mask), (ids, ids >= 0))
    assert isinstance(found, Sequences) and found.mask.all() == whole
    for key, array in found.batch.items():
        assert_same(array[found.mask], rows[key][ids[found.mask]])
        assert not array[~found.mask].any()
    assert_same(found.starts[:, 1:], rows["end"][ids[:, :-1]] & found.mask[:, 1:])


def test_both_take_priorities_fields_and_out(played):
    buffer, rows = played
    first = buffer.ids.start
    buffer.update_priorities(buffer.ids, np.zeros((150, 1)))
    buffer.update_priorities([first, first + 1], [1, 32])
    out = {"reward": np.empty((40, 1), "f4")}
    options = {"prioritized": True, "beta": 1, "fields": ["reward"]}
    found = buffer.sample_transitions(40, out=out, **options)
    assert found.batch is out and set(found.ids) == {first, first + 1}
    assert_same(out["reward"], rows["reward"][found.ids])
    np.testing.assert_allclose(found.weights, np.where(found.ids == first, 1, 1 / 8), rtol=1e-6)

    out = {"reward": np.full((40, 3, 1), np.nan, "f4")}
    found = buffer.sample_sequences(40, 3, out=out, **options)
    assert found.batch is out and set(found.ids[:, 0]) == {first, first + 1}
    assert_same(out["reward"], rows["reward"][found.ids] * found.mask[..., None])
    np.testing.assert_allclose(found.weights, np.where(found.ids[:, 0] == first, 1, 1 / 8), 1e-6)


def test_the_first_rows_may_be_given_in_any_shape(played):
    buffer, rows = played
    ids = np.array(buffer.ids[:6]).reshape(2, 3)
    found = buffer.get_transitions(ids, n_step=3, from_last="next_obs")
    assert_same(found.last_ids, np.array([[walk(rows, it, 3)[-1] for it in row] for row in ids]))
    assert_same(found.batch["next_obs"], rows["next_obs"][found.last_ids])
    found = buffer.get_sequences(ids, 4)
    assert (found.batch["obs"].shape, found.weights.shape) == ((2, 3, 4, 20), (2, 3))
    assert_same(buffer.get_sequences(ids[1, 2], 4).batch["obs"], found.batch["obs"][1, 2])


def test_both_fill_out_from_the_first_rows_that_are_given(played):
    buffer, rows = played
    ids, out = buffer.ids[:6], {"obs": np.empty((6, 20), "f4")}
    assert buffer.get_transitions(ids, fields="obs", out=out).batch is out
    assert_same(out["obs"], rows["obs"][ids])
    out = {"obs": np.empty((6, 9, 20), "f4")}
    assert buffer.get_sequences(ids, 9, across_episodes=True, fields="obs", out=out).batch is out
    assert_same(out["obs"], rows["obs"][[walk(rows, it, 9, True) for it in ids]])


def test_an_update_takes_a_sequences_ids_and_passes_over_its_padding(played):
    buffer, rows = played
    found = buffer.sample_sequences(10, 12)
    assert not found.mask.all()
    buffer.update(found.ids, {key: -found.batch[key] for key in ["obs", "reward"]})
    buffer.update_priorities(found.ids, np.where(found.mask, 2, np.nan))
    for key in ["obs", "reward"]:
        rows[key][found.ids[found.mask]] *= -1
    for each in [buffer, pickle.loads(pickle.dumps(buffer))]:
        held = each.get(each.ids)
        assert_same(held, {key: rows[key][each.ids] for key in held})


def test_new_rows_may_come_with_one_stream_and_with_their_priorities():
    buffer = ReplayBuffer(1 << 20, seed=1, alpha=1)
    buffer.extend(np.arange(2), streams=2**64 - 1, priorities=[0, 4])
    buffer.add(2, streams=5, ends=True, priorities=1)
    buffer.add(3, streams=-1)
    assert buffer.get_sequences([0], 4).ids.tolist() == [[0, 1, 3, -1]]
    _, ids, weights = buffer.sample_prioritized(100, beta=1)
    assert set(zip(ids, weights, strict=True)) == {(1, 0.25), (2, 1), (3, 0.25)}


def test_one_end_and_one_priority_may_stand_for_all_the_rows():
    buffer = ReplayBuffer(1 << 20, seed=1, alpha=1)
    buffer.extend(np.arange(4), streams=[0, 1, 0, 1], ends=False, priorities=0)
    buffer.extend(np.arange(2), streams=[0, 1], ends=True, priorities=np.float32(4))
    buffer.extend(np.arange(2), streams=[0, 1], priorities=2)
    buffer.add(0, streams=2)
    with pytest.raises(ValueError, match="ends: a stream has several"):
        buffer.extend(np.arange(3), streams=[0, 1, 0], ends=True)
    assert buffer.get_sequences([0, 1], 4).ids.tolist() == [[0, 2, 4, -1], [1, 3, 5, -1]]
    _, ids, weights = buffer.sample_prioritized(200, beta=1)
    assert set(zip(ids, weights, strict=True)) == {(4, 0.5), (5, 0.5), (6, 1), (7, 1), (8, 0.5)}


@pytest.mark.parametrize("n_step", [1, 3, 10])
@pytest.mark.parametrize("steps", [25, 100])
def test_transitions_are_those_of_stable_baselines3(n_step, steps):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    from gymnasium.spaces import Box, Discrete

    rng, ours = np.random.default_rng(n_step), ReplayBuffer(1 << 20, max_rows=4 * 40)
    spaces = Box(0, 1, (20,)), Discrete(3)
    theirs = buffers.NStepReplayBuffer(40 * 4, *spaces, "cpu", 4, n_steps=n_step, gamma=0.9)
    for _ in range(steps):
        obs, next_obs = rng.random((2, 4, 20), "f4")
        action, reward = rng.integers(3, size=4), rng.random(4, "f4")
        terminated = rng.random(4) < 0.06
        truncated = ~terminated & (rng.random(4) < 0.06)
        infos = [{"TimeLimit.truncated": it} for it in truncated]
        theirs.add(obs, next_obs, action, reward, terminated | truncated, infos)
        rows = {"obs": obs, "action": action, "reward": reward, "next_obs": next_obs}
        ours.extend(
            {**rows, "terminated": terminated}, streams=range(4), ends=terminated | truncated
        )

    # It draws each sample's environment itself, so its first rows are found by their `obs`.
    expected = theirs._get_samples(np.tile(np.arange(theirs.size()), 30))
    ids = {obs.tobytes(): it for it, obs in zip(ours.ids, ours.get(ours.ids)["obs"], strict=True)}
    firsts = [ids[obs.tobytes()] for obs in expected.observations.numpy()]
    found = ours.get_transitions(firsts, n_step=n_step, gamma=0.9, from_last=LAST)
    assert len(set(firsts)) > 0.95 * len(ours) and found.steps.max() == n_step
    assert_same(found.batch["next_obs"], expected.next_observations.numpy())
    assert_same(found.batch["action"], expected.actions.numpy()[:, 0])
    assert_same(found.batch["terminated"], expected.dones.numpy()[:, 0] == 1)
    np.testing.assert_allclose(found.batch["reward"], expected.rewards.numpy()[:, 0], rtol=1e-5)
    np.testing.assert_allclose(found.discount, expected.discounts.numpy()[:, 0], rtol=1e-5)


def test_priorities_may_be_a_column_that_needs_a_gradient_and_rows_a_tensordict():
    torch, tensordict = pytest.importorskip("torch"), pytest.importorskip("tensordict")
    rows = tensordict.TensorDict({"obs": torch.rand(2, 3), "next": {"done": torch.ones(2)}}, [2])
    buffer = ReplayBuffer(1 << 20, seed=1, alpha=1, like=rows[0])
    buffer.extend(rows, streams=torch.arange(2), ends=torch.tensor([[True], [False]]))
    expected = {"obs": rows["obs"].numpy(), "next": {"done": np.ones(2, "f4")}}
    assert_same(buffer.get(torch.arange(2)), expected)
    for dtype in [torch.float32, torch.bfloat16]:
        errors = torch.tensor([[1.0], [4.0]], dtype=dtype, requires_grad=True) * 1.5
        buffer.update_priorities(np.arange(2), errors)
        _, ids, weights = buffer.sample_prioritized(50, beta=1)
        assert set(zip(ids, weights, strict=True)) == {(0, 1), (1, 0.25)}
