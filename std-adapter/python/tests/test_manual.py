"""The examples in the manual, the README and the docstrings."""

import doctest
import importlib.util
import re
from pathlib import Path

import batchwire
import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_snippets(page, text):
    snippets = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert snippets
    names = {}
    for snippet in snippets:
        if "from ray" in snippet and not importlib.util.find_spec("ray"):
            pytest.skip("the snippets from here on need Ray")
        if "import pandas" in snippet and not importlib.util.find_spec("pandas"):
            pytest.skip("the snippets from here on need pandas")
        exec(compile(snippet, page, "exec"), names)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "page", ["docs/python.md", "docs/meaning.md", "docs/replay.md", "docs/dataset.md", "README.md"]
)
def test_a_pages_snippets_run_one_after_another(page):
    run_snippets(page, (ROOT / page).read_text())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("heading", "framework"),
    [("Stable-Baselines3", "stable_baselines3"), ("TorchRL", "torchrl"), ("RLlib", "ray")],
)
def test_a_frameworks_snippets_run_one_after_another(heading, framework):
    pytest.importorskip(framework)
    sections = (ROOT / "docs/frameworks.md").read_text().split("\n## ")
    [section] = [it for it in sections if it.startswith(f"{heading}\n")]
    run_snippets("docs/frameworks.md", section)


@pytest.mark.parametrize("module", [batchwire, batchwire.rllib, batchwire.stats])
def test_a_modules_example_runs(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
