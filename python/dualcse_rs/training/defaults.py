"""The settings that a run without a recipe takes from the size of its data."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from .recipe import Paths, Recipe
from .run import begun_settings
from .sources import read_split

_FITTED = ("epochs", "learning_rate", "freeze_word_embeddings", "keep")
_FEWEST_STEPS = 100
_MOST_EPOCHS = 12
_SHORT_RUN_RATE = 1e-4
# With fewer validation rows, the best checkpoint is only the luckiest.
_FEWEST_TO_PICK_BY = 100


def fitted_to_data(recipe: Recipe, given: Mapping[str, Any], paths: Paths, output: Path) -> Recipe:
    """Fill in what is None in `given`. A run begun in `output` keeps what it was begun with."""
    chosen = begun_settings(output) or _for_size(recipe, paths)
    fitted = {name: chosen[name] for name in _FITTED if name in chosen and given.get(name) is None}
    return msgspec.convert(msgspec.to_builtins(recipe) | fitted, Recipe)


def _for_size(recipe: Recipe, paths: Paths) -> dict[str, object]:
    (source,) = recipe.sources
    split = read_split(source, paths, frozenset())
    chosen: dict[str, object] = {}
    epochs = math.ceil(_FEWEST_STEPS * recipe.batch_size / len(split.train))
    if epochs > Recipe().epochs:
        chosen |= {
            "epochs": min(epochs, _MOST_EPOCHS),
            "learning_rate": _SHORT_RUN_RATE,
            "freeze_word_embeddings": True,
        }
    if len(split.validation) < _FEWEST_TO_PICK_BY:
        chosen["keep"] = "last"
    return chosen
