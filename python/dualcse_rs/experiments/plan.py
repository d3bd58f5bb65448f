"""An experiment's file, and the trials that it asks for: one for each row and seed."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ..training.recipe import ClvnsRecipe, Recipe, Settings, SimcseRecipe, read_recipe

Method = Literal["dualcse", "simcse", "clvns", "untrained", "first-last", "whitening", "length"]

_RECIPES: dict[str, type[Settings]] = {
    "dualcse": Recipe,
    "simcse": SimcseRecipe,
    "clvns": ClvnsRecipe,
}
# All that a method which trains nothing reads.
_ENCODING_SETTINGS = ("model", "pooling", "max_tokens", "precision")


class Test(Struct, frozen=True, forbid_unknown_fields=True):
    task: Literal["rte", "eis", "sts", "sts-dev"]
    data: str


class Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    method: Method
    data: str | None = None
    recipe: str | None = None
    settings: dict[str, Any] = {}
    seeds: Annotated[list[int], Meta(min_length=1)] = msgspec.field(default_factory=lambda: [0])


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    data: str
    validation: str | None = None
    settings: dict[str, Any] = {}
    tests: Annotated[dict[str, Test], Meta(min_length=1)]
    rows: Annotated[list[Row], Meta(min_length=1)]


class Trial(Struct, frozen=True, kw_only=True):
    """All that decides one model."""

    method: Method
    data: str
    validation: str | None
    settings: Settings

    @property
    def trains(self) -> bool:
        return self.method in _RECIPES


def key_of(*parts: object) -> str:
    """Name something by its content, so that changed settings never meet an old result."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:12]


def read_experiment(path: Path) -> Experiment:
    try:
        experiment = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Experiment)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not an experiment: {error}. See docs/results.md.") from error
    if len({row.name for row in experiment.rows}) < len(experiment.rows):
        raise ValueError(f"Two rows of {path} share a name. Give each its own.")
    return experiment


def trials_of(experiment: Experiment, row: Row, folder: Path) -> list[Trial]:
    """The row's settings override the experiment's, which override the row's recipe."""
    written = experiment.settings | row.settings
    recipe = folder / row.recipe if row.recipe else None
    try:
        if kind := _RECIPES.get(row.method):
            seeded = [read_recipe(kind, recipe, written | {"seed": seed}) for seed in row.seeds]
        else:
            read = {name: written.get(name) for name in _ENCODING_SETTINGS}
            seeded = [read_recipe(Settings, None, read)]
    except ValueError as error:
        raise ValueError(f"In the row {row.name!r}: {error}") from error
    data = row.data or experiment.data
    return [
        Trial(method=row.method, data=data, validation=experiment.validation, settings=settings)
        for settings in seeded
    ]
