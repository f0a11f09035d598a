"""Fails if a test was skipped, and no stage ran it.

If BATCHWIRE_LEDGER names a file, tests append lines to it: `skipped NAME REASON` and `ran NAME`,
with tabs between the words. Rust's tests do so through `batchwire_tests::skip`, the stages through
`skip`, and pytest through this module, which is also its plugin. Run as a program, it reads them.
"""

import os
import re
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# All else can be installed. A name that is skipped for one of these may be a pattern of names.
EXCUSE = re.compile(r"needs? a (real GPU|network namespace)")


class Plugin:
    """Notes each module and each test. One that a run leaves out is skipped there."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def note(self, outcome: str, node: str, reason: str = "") -> None:
        file, separator, test = node.partition("::")
        path = (self.root / file).resolve()
        # Copies of the tests, as in a bundle for a GPU, are accounted for by their originals.
        if path.is_file() and path.is_relative_to(ROOT):
            words = [outcome, f"{path.relative_to(ROOT)}{separator}{test}", reason]
            with open(os.environ["BATCHWIRE_LEDGER"], "a", encoding="utf-8") as ledger:
                ledger.write("\t".join(" ".join(word.split()) for word in words) + "\n")

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.note("skipped", report.nodeid, report.longrepr[2].removeprefix("Skipped: "))
        elif getattr(report, "when", None) in ("collect", "call"):
            self.note("ran", report.nodeid)

    pytest_runtest_logreport = pytest_collectreport

    def pytest_deselected(self, items: list[Any]) -> None:
        for item in items:
            self.note("skipped", item.nodeid, "it was deselected")


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Plugin(config.rootpath))


def never_run(ledger: str, modules: list[str]) -> dict[str, str]:
    """The tests that did not run and have no excuse, each with the reason that it last gave."""
    skipped = dict.fromkeys(modules, "no stage collects it")
    ran, excused = set(), set()
    for line in ledger.splitlines():
        outcome, name, reason = line.split("\t")
        if outcome == "ran":
            ran.add(name)
        elif EXCUSE.search(reason):
            excused.add(name)
        else:
            skipped[name] = reason
    return {
        name: reason
        for name, reason in skipped.items()
        if name not in ran | excused and not any(fnmatch(name, it) for it in excused)
    }


if __name__ == "__main__":
    listed = subprocess.check_output(["git", "ls-files", "*/test_*.py"], cwd=ROOT, text=True)
    ledger = Path(os.environ["BATCHWIRE_LEDGER"]).read_text(encoding="utf-8")
    if missed := never_run(ledger, listed.splitlines()):
        lines = [f"  {name}: {reason}" for name, reason in missed.items()]
        sys.exit("\n".join(["error: no stage ran these tests:", *lines]))
    print("every test has run, but for any that needs a GPU or a network namespace")
