"""Compares every public name with tests/surface/python.txt."""

import importlib.util
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import batchwire
import pytest

SNAPSHOT = Path(__file__).parents[3] / "tests/surface/python.txt"
# The parts that need a framework. Each is checked by a stage that has it.
NEEDS = {
    "batchwire.ray": "ray",
    "batchwire.rllib.EpisodeReplayBuffer": "ray",
    "batchwire.sb3": "stable_baselines3",
    "batchwire.torchrl": "torchrl",
}
# The special methods that a user calls through syntax or a built-in function.
PROTOCOLS = "bool call contains enter eq exit getitem hash iter len next setitem".split()
PICKLING = ["__getnewargs__", "__getnewargs_ex__", "__getstate__", "__reduce__", "__reduce_ex__"]


def signature(function, is_method=False):
    """With no annotations, since each Python spells those its own way."""
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    return str(inspect.Signature([it.replace(annotation=it.empty) for it in parameters]))


def describe_class(name, kind):
    yield f"{name}: class"
    for base in kind.__bases__:
        if base is not object:
            yield f"{name}: derives from {base.__name__}"
    if issubclass(kind, BaseException):
        return
    own = vars(kind)
    maker = own.get("__init__", own.get("__new__"))
    if inspect.isfunction(maker):
        yield f"{name}{signature(maker, True)}"
    elif maker:
        yield f"{name}{signature(kind)}"
    if any(method in own for method in PICKLING):
        yield f"{name}: pickles"
    yield from (f"{name}.__{it}__" for it in PROTOCOLS if own.get(f"__{it}__"))
    yield from (
        f"{name}.{key}: attribute" for key in inspect.get_annotations(kind) if key[0] != "_"
    )
    for key, member in own.items():
        if key.startswith("_"):
            continue
        value = getattr(kind, key)
        if not callable(value):
            yield f"{name}.{key}: attribute"
        elif (
            isinstance(member, staticmethod) or inspect.isbuiltin(value) or inspect.ismethod(value)
        ):
            yield f"{name}.{key}{signature(value)}: on the class"
        else:
            yield f"{name}.{key}{signature(value, True)}"


def describe_module(module):
    yield f"{module.__name__}: module"
    for key in module.__all__:
        name, value = f"{module.__name__}.{key}", getattr(module, key)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        elif callable(value):
            yield f"{name}{signature(value)}"
        elif not inspect.ismodule(value):
            yield f"{name}: {type(value).__name__}"


def part_of(fact):
    return next((part for part in NEEDS if re.match(rf"{part}\b", fact)), "batchwire")


def facts_of(part):
    if part == "batchwire":
        names = [f"batchwire.{it.name}" for it in pkgutil.iter_modules(batchwire.__path__)]
        names = [part, *(name for name in names if "._" not in name and name not in NEEDS)]
        return {fact for name in names for fact in describe_module(importlib.import_module(name))}
    if not importlib.util.find_spec(NEEDS[part]):
        pytest.skip(f"{part} needs {NEEDS[part]}")
    found = pkgutil.resolve_name(part)
    return set(describe_module(found) if inspect.ismodule(found) else describe_class(part, found))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", ["batchwire", *NEEDS])
def test_the_public_names_are_those_of_the_snapshot(part):
    facts = facts_of(part)
    if os.environ.get("BATCHWIRE_UPDATE"):
        others = [fact for fact in SNAPSHOT.read_text().splitlines() if part_of(fact) != part]
        SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted([*others, *facts])))
    kept = {fact for fact in SNAPSHOT.read_text().splitlines() if part_of(fact) == part}
    changes = [f"- {it}" for it in sorted(kept - facts)] + [
        f"+ {it}" for it in sorted(facts - kept)
    ]
    assert not changes, "\n".join(["the surface changed. BATCHWIRE_UPDATE=1 accepts it.", *changes])


def test_importing_the_package_imports_no_framework():
    program = "import batchwire, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    frameworks = {*NEEDS.values(), "gymnasium", "pyarrow", "torch"}
    assert b"numpy" in loaded.split() and not frameworks & set(loaded.decode().split())
