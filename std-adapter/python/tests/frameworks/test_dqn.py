"""A short, seeded run of examples/dqn.py on CartPole."""

import runpy
from pathlib import Path

import batchwire
import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "dqn.py"


@pytest.fixture(scope="module")
def run():
    """Its last results, and its buffer."""
    buffers, new = [], batchwire.ReplayBuffer

    def new_and_kept(*arguments, **options):
        buffers.append(new(*arguments, **options))
        return buffers[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batchwire, "ReplayBuffer", new_and_kept)
        return runpy.run_path(str(EXAMPLE))["train"](None, 16_000, seed=1), *buffers


def test_it_learns_to_balance_three_times_as_long_as_random_play(run):
    # Random play returns 22.
    assert run[0]["return/mean"] > 66 and run[0]["return/std"] > 0


def test_no_row_is_a_reset_and_no_transition_crosses_one(run):
    buffer = run[1]
    # A step that only resets an environment has no reward.
    assert (buffer.get(np.array(buffer.ids))["reward"] == 1).all()
    pairs = buffer.get_sequences(np.array(buffer.ids), 2)
    whole = pairs.mask[:, 1]
    assert 0.9 < whole.mean() < 1 and not pairs.batch["terminated"][whole, 0].any()
    assert np.array_equal(pairs.batch["next_obs"][whole, 0], pairs.batch["obs"][whole, 1])


def test_it_is_under_150_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 150
