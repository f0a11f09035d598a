"""The examples of docs/gpu.md."""

import re
from pathlib import Path

import pytest


def test_the_snippets_run_one_after_another():
    page = Path(__file__).parent / "../../../docs/gpu.md"
    if not page.exists():
        pytest.skip("a bundle has no manual")
    snippets, names = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), {}
    assert snippets
    for snippet in snippets:
        if "import torch" in snippet:
            pytest.importorskip("torch")
        exec(compile(snippet, page.name, "exec"), names)
