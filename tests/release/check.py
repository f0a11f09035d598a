"""Runs the programs of the last release against this build. The stage `last-release` starts it.

They must all pass once amended by differences.toml, and each must fail if one of its amendments is
left out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import tomllib

COMMIT = "deb42097d4939147870de0e6f9524f0a050c5458"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TREE = ROOT / "target/last-release/tree"
PROGRAMS = ["surface", "python", "torch", "cli", "c", "firmware", "rust"]
# The exit status of a program that ran and found a difference, as opposed to one that is unknown.
DIFFERS = 1

Difference = dict[str, str]


def keep_only_docs(crate: Path, page: str = "") -> None:
    """Its code uses hidden items of the other crates, and so no longer compiles with them."""
    root = f'#![doc = include_str!("{TREE / page}")]\n' if page else ""
    for number, path in enumerate(sorted(crate.glob("src/**/*.rs"))):
        text = path.read_text().replace('#![cfg_attr(has_driver, doc = "```")]', "//! ```")
        docs = re.findall(r"(?m)^ *//[/!](.*)|^.*", text)
        root += f"mod file_{number} {{\n" + "".join(f"//!{line}\n" for line in docs) + "}\n"
    (crate / "src/lib.rs").write_text(root)


def check_out() -> None:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(
            f"error: this needs the last release, commit {COMMIT[:7]}, which git cannot find. In a "
            "shallow clone, run `git fetch --unshallow`. An archive has no history: clone instead."
        )
    shutil.rmtree(TREE.parent, ignore_errors=True)
    TREE.mkdir(parents=True)
    subprocess.run(["tar", "-x"], cwd=TREE, input=archive.stdout, check=True)
    # Nothing may pass by using the release's own libraries.
    shutil.rmtree(TREE / "std-adapter/python/batchwire")
    (TREE / "core/ffi/batchwire.cmake").write_text(f'include("{ROOT}/core/ffi/batchwire.cmake")')
    keep_only_docs(TREE / "core")
    keep_only_docs(TREE / "std-adapter")
    keep_only_docs(TREE / "cuda-adapter", "docs/cuda.md")


def amend(differences: list[Difference], originals: dict[Path, str]) -> None:
    for path, text in originals.items():
        path.write_text(text)
        # Python goes by a file's size and its time in seconds, so it could run an earlier text.
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
    for difference in differences:
        path, was = TREE / difference["file"], difference["was"]
        text = path.read_text()
        if text.count(was) != 1:
            sys.exit(f"error: {difference['file']} does not have this exactly once:\n{was}")
        path.write_text(text.replace(was, difference["now"]))


def unneeded(program: str, left_out: list[Difference]) -> list[Difference]:
    """Those whose test passes without them."""
    tests = [it["test"] for it in left_out if "test" in it]
    outcome = subprocess.run([HERE / "run", program, *tests], capture_output=True, text=True)
    if not tests:
        return [] if outcome.returncode == DIFFERS else left_out
    return [it for it in left_out if not re.search(f"FAILED .*/{it['test']}", outcome.stdout)]


def main() -> None:
    differences = tomllib.loads((HERE / "differences.toml").read_text())["difference"]
    check_out()
    originals = {TREE / it["file"]: (TREE / it["file"]).read_text() for it in differences}
    os.environ |= {"RELEASE": str(TREE), "BATCHWIRE_UPDATE": ""}

    amend(differences, originals)
    for program in PROGRAMS:
        print(f"--- {program}", flush=True)
        if subprocess.run([HERE / "run", program]).returncode:
            sys.exit(f"error: the last release's `{program}` fails. See docs/compatibility.md.")

    # Python is slow to start, so each run leaves out one entry of every test.
    waiting = list(differences)
    while waiting:
        program = waiting[0]["program"]
        left_out = [*{it.get("test"): it for it in waiting if it["program"] == program}.values()]
        amend([it for it in differences if it not in left_out], originals)
        if stale := unneeded(program, left_out):
            reasons = [f"  {it['why']}" for it in stale]
            sys.exit("\n".join(["error: these of differences.toml no longer differ:", *reasons]))
        waiting = [it for it in waiting if it not in left_out]
    print(f"the last release's programs pass, with {len(differences)} differences")


main()
