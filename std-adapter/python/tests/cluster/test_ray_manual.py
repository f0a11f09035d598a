"""The examples in docs/ray.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[4] / "docs" / "ray.md"


def test_the_pages_snippets_run_one_after_another(tmp_path, monkeypatch):
    snippets = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert snippets
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for snippet in snippets:
        exec(compile(snippet, PAGE.name, "exec"), names)
