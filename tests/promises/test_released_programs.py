"""A program written against a release keeps working. Later releases may add, and never break."""

import csv
import shlex
import subprocess
import sys

import pytest
import surface
from surface import recorded

import dualcse_rs as dc

SURFACE = recorded("surface")
OUTPUTS = recorded("outputs")


def breaks(old, new):
    """Yield each way in which a call that fitted the `old` parameters does not fit the `new`."""
    by_name = {name: (at, kind, default) for at, (name, kind, default) in enumerate(new)}
    kinds = {kind for _, kind, _ in new}
    for at, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in kinds:
                yield f"*{name} is gone"
        elif name not in by_name:
            yield f"{name} is gone"
        else:
            new_at, new_kind, new_default = by_name[name]
            if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
                yield f"{name} is now {new_kind}"
            elif kind != "KEYWORD_ONLY" and new_at != at:
                yield f"{name} has moved"
            if default not in (None, new_default):
                yield f"{name} defaults to {new_default}, not {default}"
    for name in by_name.keys() - {name for name, _, _ in old}:
        _, kind, default = by_name[name]
        if default is None and not kind.startswith("VAR_"):
            yield f"{name} is new and has no default"


def check_signatures(old, new):
    assert not old.keys() - new.keys()
    found = {name: list(breaks(old[name], new[name])) for name in old if old[name] is not None}
    assert not {name: faults for name, faults in found.items() if faults}


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda a, b=1, d=0, *, e=0, c=2: None, False),
        (lambda a=0, b=1, c=2: None, False),
        (lambda a, d=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, b=3, *, c=2: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
        (lambda a, b=1: None, True),
    ],
)
def test_an_addition_is_told_from_a_break(changed, is_broken):
    old = surface.parameters(lambda a, b=1, *, c=2: None)
    assert any(breaks(old, surface.parameters(changed))) == is_broken


@pytest.mark.parametrize("module", SURFACE["names"])
def test_public_names_keep_their_signatures(module, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's tests need this on import.
    check_signatures(SURFACE["names"][module], surface.names_of(module))


def test_returned_classes_keep_their_members():
    check_signatures(SURFACE["returned"], surface.returned_classes())


def test_a_model_keeps_its_attributes():
    model, attributes = dc.load(surface.TINY_MODEL), recorded("models")["attributes"]
    assert {name: getattr(model, name) for name in attributes} == attributes
    assert model.name == str(surface.TINY_MODEL)


def test_former_modules_import_and_cost_nothing_until_then():
    program = """if True:
        import sys, dualcse_rs as dc
        assert not {"dualcse_rs.index", "sqlite3", "tokenizers"} & sys.modules.keys()
        from dualcse_rs.index import Index, Result
        from dualcse_rs.model import Model, load
        assert (Index, Result, Model, load) == (dc.Index, dc.Result, dc.Model, dc.load)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    with pytest.raises(ModuleNotFoundError):
        __import__("dualcse_rs.index.nothing")


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_commands_keep_their_flags(command, commands):
    old, new = SURFACE["commands"][command], commands[command]
    assert not old.keys() - new.keys()
    assert not [flag for flag in new.keys() - old.keys() if new[flag]["required"]]
    for flag, was in old.items():
        now = new[flag]
        assert now["switch"] == was["switch"], flag
        assert now["required"] <= was["required"], flag
        assert now["repeats"] >= was["repeats"], flag
        assert not now["choices"] or set(now["choices"]) >= set(was["choices"] or [None]), flag
        # None leaves the default to the library.
        assert None in (was["default"], now["default"]) or now["default"] == was["default"], flag


@pytest.fixture(scope="module")
def commands():
    return surface.commands()


@pytest.mark.parametrize("line", OUTPUTS)
def test_commands_keep_their_json_keys_and_csv_columns(line, dualcse, stored):
    printed = dualcse(*shlex.split(line))
    if "--json" in line:
        assert not set(OUTPUTS[line]) - surface.json_keys(printed.records)
    else:
        header = next(csv.reader(printed.out.removeprefix("\ufeff").splitlines()))
        assert [column for column in header if column in OUTPUTS[line]] == OUTPUTS[line]
