"""Checks that every page's links lead somewhere, and that a test runs the manual's snippets."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# For each language, the files that take its snippets from the pages that they name, and run them.
# The CUDA adapter runs the page that its manifest gives as its readme.
RUNNERS = {
    "rust": ["tests/src/lib.rs", "cuda-adapter/Cargo.toml"],
    "python": ["std-adapter/python/tests/**/*_manual.py", "cuda-adapter/tests/python/*_manual.py"],
    "sh": ["tests/stages/*.sh", "tests/install/*.sh", "std-adapter/cli/tests/cli/manual.rs"],
    "toml": ["tests/stages/*.sh"],
    "cmake": ["tests/stages/*.sh"],
}
FENCED = re.compile(r"^```(\S*)\n.*?^```$", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            yield f"the link {link} leads nowhere"


def code_of(file):
    return re.sub(r"^\s*(//|# ).*", "", file.read_text(), flags=re.MULTILINE)


def idle_snippets(page):
    for language in sorted(set(FENCED.findall(page.read_text())) - {"text"}):
        runners = [file for pattern in RUNNERS.get(language, []) for file in ROOT.glob(pattern)]
        if not any(page.name in code_of(runner) for runner in runners):
            yield f"no test runs its '{language}' snippets"


pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
tracked = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True).splitlines()
faults = [f"{name}: {fault}" for name in tracked for fault in broken_links(ROOT / name)]
faults += [f"{page.relative_to(ROOT)}: {fault}" for page in pages for fault in idle_snippets(page)]
faults += [
    f"README.md: its table lacks {page.name}"
    for page in pages[1:]
    if f"| [{page.name}]" not in pages[0].read_text()
]
sys.exit("\n".join(faults) or None)
