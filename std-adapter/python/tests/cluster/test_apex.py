"""The Ape-X example, as far as the first signs of learning."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "apex.py"


@pytest.mark.timeout(150)
def test_the_example_learns_to_balance_the_pole():
    train = runpy.run_path(str(EXAMPLE))["train"]
    # Random actions get a return of about 22, and an untrained network less.
    assert train(actors=2, shards=2, updates=4000, goal=100) >= 100
