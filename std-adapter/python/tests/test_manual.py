"""The examples in the manual, the README and the docstrings."""

import doctest
import importlib.util
import re
from pathlib import Path

import batchwire
import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", ["docs/python.md", "docs/replay.md", "README.md"])
def test_a_pages_snippets_run_one_after_another(page, tmp_path, monkeypatch):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert snippets
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in snippets:
        if "from ray" in snippet and not importlib.util.find_spec("ray"):
            pytest.skip("the snippets from here on need Ray")
        exec(compile(snippet, page, "exec"), names)


@pytest.mark.parametrize("module", [batchwire, batchwire.rllib, batchwire.stats])
def test_a_modules_example_runs(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
