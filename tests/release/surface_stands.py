"""`surface_stands.py RELEASE`: fails if a public name of that tree is gone or changed in this one.

It compares snapshots, which other stages compare with the code.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADER = "core/ffi/include/batchwire.h"


def rust_items(text: str) -> set[str]:
    """Without what no program can see: private tuple fields, and how `defmt::Format` is made."""
    text = re.sub(r"(?m)^(.*pub struct .*)\(_\)$", r"\1", text)
    text = re.sub(r"(?m)^impl.* (defmt::traits::Format for [\w:]+)(<'\w+>)?( .*)?$", r"\1", text)
    return set(re.sub(r"<'\w+>(::format\(&self, defmt::)", r"\1", text).splitlines())


def rust_breaks(before: str, now: str) -> Iterator[str]:
    old, new = rust_items(before), rust_items(now)
    yield from (f"gone: {line}" for line in old - new)
    # A program may match all of these types' variants, or name all of their fields.
    exhaustive = set(re.findall(r"(?m)^(?:#\[repr\S* )?pub (?:enum|struct) ([\w:]+)", before))
    exhaustive |= set(re.findall(r"(?m)^pub ([\w:]+)$", before))
    owners = {line: re.match(r"(?:#\S+ )?pub ([\w:]+)::\w+(?!\w|::)", line) for line in old | new}
    closed = exhaustive & {owner[1] for line in old if (owner := owners[line])}
    for line in new - old:
        if (owner := owners[line]) and owner[1] in closed:
            yield f"added to an exhaustive type: {line}"


def parameters(signature: str) -> tuple[list[str], set[str]]:
    """Those that have a position, in order, and the keywords. Each has its default."""
    [function] = ast.parse(f"def function{signature}: ...").body
    assert isinstance(function, ast.FunctionDef)
    arguments = function.args
    keywords = {
        it.arg + (f"={ast.unparse(default)}" if default else "")
        for it, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    }
    if arguments.kwarg:
        keywords.add(f"**{arguments.kwarg.arg}")
    arguments.kwonlyargs, arguments.kw_defaults, arguments.kwarg = [], [], None
    return ast.unparse(arguments).split(", "), keywords


def python_breaks(before: str, now: str) -> Iterator[str]:
    function = re.compile(r"(?m)^([\w.]+)(\(.*\))(.*)$")
    signatures = {(name, rest): signature for name, signature, rest in function.findall(now)}
    for line in set(before.splitlines()) - set(now.splitlines()):
        old = function.match(line)
        if not old or (old[1], old[3]) not in signatures:
            yield f"gone: {line}"
            continue
        signature = signatures[old[1], old[3]]
        (old_order, old_keywords), (order, keywords) = parameters(old[2]), parameters(signature)
        are_optional = all("=" in it for it in keywords - old_keywords)
        if not (order == old_order and keywords >= old_keywords and are_optional):
            yield f"changed: {line} is now {signature}"


def c_declarations(header: str) -> set[str]:
    """Each member comes with its position. Opaque and reserved ones, and sizes, may change."""
    code = re.sub(r"(?s)/\*.*?\*/|//[^\n]*|\\\n", " ", header)
    found = {re.sub(r"(_BYTES\(.*?\)).*", r"\1", it) for it in re.findall(r"#define .*", code)}
    code = re.sub(r'#.*|extern "C" \{', "", code)
    struct = re.compile(r"(?s)typedef struct (\w+) \{(.*?)\} \w+;")
    for name, body in struct.findall(code):
        members = [it for it in body.split(";")[:-1] if not re.search(r" (opaque|reserved)", it)]
        found |= {f"struct {name}", *(f"{name}, member {n}: {it}" for n, it in enumerate(members))}
    found |= set(struct.sub("", code).split(";"))
    return {" ".join(it.split()) for it in found}


def c_breaks(before: str, now: str) -> Iterator[str]:
    return (f"gone: {it}" for it in c_declarations(before) - c_declarations(now))


def cli_breaks(before: str, now: str) -> Iterator[str]:
    return (f"gone: {it}" for it in set(before.splitlines()) - set(now.splitlines()))


CHECKS = {
    "tests/surface/batchwire-core.txt": rust_breaks,
    "tests/surface/batchwire.txt": rust_breaks,
    "tests/surface/batchwire-cuda.txt": rust_breaks,
    "tests/surface/python.txt": python_breaks,
    "tests/surface/cli.txt": cli_breaks,
    HEADER: c_breaks,
}

if __name__ == "__main__":
    breaks = [
        f"{name}: {found}"
        for name, check in CHECKS.items()
        for found in check(Path(sys.argv[1], name).read_text(), (ROOT / name).read_text())
    ]
    if breaks:
        sys.exit("\n".join(["error: these break programs of the last release:", *sorted(breaks)]))
    print("every public name of the last release stands")
