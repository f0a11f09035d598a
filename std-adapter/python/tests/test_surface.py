"""Compares every public name with tests/surface/python.txt."""

import importlib
import inspect
import os
import pkgutil
from pathlib import Path

import batchwire

SNAPSHOT = Path(__file__).parents[3] / "tests/surface/python.txt"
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


def test_the_public_names_are_those_of_the_snapshot():
    inner = [it.name for it in pkgutil.iter_modules(batchwire.__path__) if it.name[0] != "_"]
    modules = [batchwire, *(importlib.import_module(f"batchwire.{name}") for name in inner)]
    facts = {fact for module in modules for fact in describe_module(module)}
    if os.environ.get("BATCHWIRE_UPDATE"):
        SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    kept = set(SNAPSHOT.read_text().splitlines())
    changes = [f"- {it}" for it in sorted(kept - facts)] + [
        f"+ {it}" for it in sorted(facts - kept)
    ]
    assert not changes, "\n".join(["the surface changed. BATCHWIRE_UPDATE=1 accepts it.", *changes])
