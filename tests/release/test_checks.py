"""The checks of the last release's names, and of skipped tests, can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from surface_stands import c_breaks, python_breaks, rust_breaks

SETUP = Path(__file__).parents[1] / "setup"
ENUM = "pub enum a::E\npub a::E::One\n"
STRUCT = "typedef struct s {\n  int a;\n  int b;\n  int reserved[2];\n} s;\n"


@pytest.mark.parametrize(
    ("breaks", "before", "allowed", "broken"),
    [
        (rust_breaks, "pub fn a::f(u8)", "pub fn a::f(u8)\npub fn a::g()", "pub fn a::f(u16)"),
        (rust_breaks, ENUM, ENUM + "pub fn a::E::f()", ENUM + "pub a::E::Two(u8)"),
        (python_breaks, "a.f(x, *, k=1)", "a.f(x, *, j=2, k=1)", "a.f(x, *, k=2)"),
        (python_breaks, "a.f(x)", "a.f(x, *, k=1)", "a.f(x, *, k)"),
        (python_breaks, "a.f(x, y)", "a.f(x, y)\na.g()", "a.f(y, x)"),
        (c_breaks, STRUCT, STRUCT.replace("reserved[2]", "c"), STRUCT.replace("a;", "c; int a;")),
        (c_breaks, "int f(int a);", "// New.\nint f(int a);\nint g();", "int f(long a);"),
        (c_breaks, "#define BW_OK 0", "#define BW_OK 0\n#define BW_NEW 1", "#define BW_OK 1"),
    ],
)
def test_an_addition_passes_and_a_break_is_found(breaks, before, allowed, broken):
    assert not list(breaks(before, allowed))
    assert list(breaks(before, broken))


TESTS = """
import os, pytest
def test_peer(): os.environ.get("PEER") or pytest.skip("it has no peer")
def test_gpu(): pytest.skip("it needs a real GPU")
def test_left_out(): pass
"""


def test_a_skipped_test_fails_the_run_until_another_stage_has_run_it(tmp_path):
    (tmp_path / "tests/setup").mkdir(parents=True)
    for name in ["skips.py", "skips.sh"]:
        (tmp_path / "tests/setup" / name).write_bytes((SETUP / name).read_bytes())
    (tmp_path / "tests/test_a.py").write_text(TESTS)
    (tmp_path / "tests/test_b.py").write_text("")

    def missed_after(stage):
        script = f"source tests/setup/skips.sh; ({stage}) >&2; $0 tests/setup/skips.py 2>&1"
        outcome = subprocess.run(
            ["bash", "-c", script, sys.executable],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "BATCHWIRE_LEDGER": str(tmp_path / "ledger")},
            capture_output=True,
            text=True,
        )
        names = {line.split(": ")[0].strip() for line in outcome.stdout.splitlines()[1:]}
        assert outcome.returncode == bool(names)
        return names

    assert missed_after("git init; git add .; $0 -m pytest tests/test_a.py -k 'not left'") == {
        "tests/test_a.py::test_peer",
        "tests/test_a.py::test_left_out",
        "tests/test_b.py",
    }
    assert not missed_after("PEER=1 $0 -m pytest tests")
    assert not missed_after("skip Ray 'it needs a network namespace'")
    assert missed_after("skip torch 'it needs micromamba'") == {"torch"}
