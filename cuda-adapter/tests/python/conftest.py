"""The Python package on the double of LD_LIBRARY_PATH, or with BATCHWIRE_TEST_GPU=1 on a GPU."""

import os

import pytest

HAS_GPU = os.environ.get("BATCHWIRE_TEST_GPU") == "1"


@pytest.fixture
def double():
    if HAS_GPU:
        pytest.skip("it needs the test double")
    import stand_ins

    return stand_ins.Double()


@pytest.fixture(autouse=True)
def the_double_sees_no_fault():
    yield
    if not HAS_GPU:
        import stand_ins

        assert stand_ins.Double().take_faults() == ""
