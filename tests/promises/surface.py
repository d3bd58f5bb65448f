"""Describes what programs can rely on. Run as a script, it prints that for the installed code.

Each folder beside this file holds what the commit of its name gave, and is never edited.
"""

import dataclasses
import inspect
import json
import pickle
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

RELEASED = Path(__file__).parent / "bf89c01"
TINY_MODEL = Path(__file__).parents[1] / "index" / "stored-v1" / "model"
MODULES = ["dualcse_rs", "dualcse_rs.integrations.langchain", "dualcse_rs.integrations.ray"]
# Users get these from other calls, and never construct them.
_NOT_CONSTRUCTED = {"DamagedError", "Hits", "Index", "Model", "PreparedCorpus", "ShardedIndex"}
_PROTOCOLS = {"__add__", "__contains__", "__enter__", "__exit__", "__getitem__", "__iter__"}


def recorded(name):
    return json.loads((RELEASED / f"{name}.json").read_bytes())


def unpickled(name):
    return pickle.loads((RELEASED / "pickles" / f"{name}.pickle").read_bytes())


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures(name, value):
    """Map a name, and each member of a class, to its parameters, or to None if it is not called."""
    if not inspect.isclass(value):
        return {name: parameters(value) if callable(value) else None}
    found = {name: None if name in _NOT_CONSTRUCTED else parameters(value)}
    if dataclasses.is_dataclass(value):
        found |= {f"{name}.{field.name}": None for field in dataclasses.fields(value)}
    ours = [base for base in value.__mro__ if base.__module__.startswith("dualcse_rs")]
    for member in sorted({member for base in ours for member in vars(base)}):
        if not member.startswith("_") or member in _PROTOCOLS or member == "__len__":
            found |= signatures(f"{name}.{member}", getattr(value, member))
    return found


def names_of(module_name):
    module = import_module(module_name)
    found = {}
    for name in module.__all__:
        found |= signatures(name, getattr(module, name))
    return found


def returned_classes():
    """The classes that public calls return or raise, but that the package did not export."""
    found = {}
    for name in ("Changes", "DamagedError", "Document", "Summary"):
        found |= signatures(name, type(unpickled(name)))
    return found


def commands(command=None, name="dualcse"):
    """Map each command to its flags, and to its arguments by position."""
    if command is None:
        from typer.main import get_command

        from dualcse_rs.cli import app

        command = get_command(app)
    found, position = {name: {}}, 0
    for p in command.params:
        is_argument = p.param_type_name == "argument"
        position += is_argument
        for flag in [f"argument {position}"] if is_argument else [*p.opts, *p.secondary_opts]:
            found[name][flag] = {
                "required": p.required,
                "repeats": p.multiple or p.nargs == -1,
                "switch": getattr(p, "is_flag", False),
                "choices": _choices(get_type_hints(command.callback).get(p.name)),
                "default": _plain(p.default),
            }
    for child in command.list_commands(None) if hasattr(command, "list_commands") else ():
        found |= commands(command.get_command(None, child), f"{name} {child}")
    return found


def _choices(hint):
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    if get_origin(hint) is None and inspect.isclass(hint) and issubclass(hint, Enum):
        return [member.value for member in hint]
    return [choice for part in get_args(hint) for choice in _choices(part)]


def _plain(value):
    value = value.value if isinstance(value, Enum) else value
    return value if isinstance(value, str | int | float) else None


def json_keys(value, path=""):
    """Return the path and the kind of every value in some JSON."""
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in json_keys(item, f"{path}.{name}")}
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, f"{path}[]")}
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


if __name__ == "__main__":
    names = {module: names_of(module) for module in MODULES}
    print(json.dumps({"names": names, "returned": returned_classes(), "commands": commands()}))
