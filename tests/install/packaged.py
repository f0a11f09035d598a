"""`packaged.py FOLDER...` checks that each unpacked crate needs nothing from the repository."""

import re
import sys
from pathlib import Path

import tomllib

INCLUDED = re.compile(r'(?:include\w*!\(|#\[path = )\s*"([^"]+)"')

for crate in map(Path, sys.argv[1:]):
    manifest = tomllib.loads((crate / "Cargo.toml").read_text())
    for name in "LICENSE-APACHE", "LICENSE-MIT", manifest["package"]["readme"]:
        assert name and (crate / name).is_file(), f"{crate.name} lacks a licence or a readme"

    for name, dependency in manifest["dependencies"].items():
        if name.startswith("batchwire"):
            exact = "=" + manifest["package"]["version"]
            assert dependency["version"] == exact, f"{crate.name} takes other versions of {name}"

    for source in crate.rglob("*.rs"):
        for name in INCLUDED.findall(source.read_text()):
            assert (source.parent / name).is_file(), f"{source} includes {name}, which is left out"
    print(crate.name, "stands alone")
