"""Distilling into low-rank updates, with tiny models. The other language is reversed English."""

import csv
import json

import pytest
from tiny_models import HINTS, OPENINGS, THINGS, tiny_backbone, tiny_network
from watchers import Killed, Watcher

import dualcse_rs as dc
from dualcse_rs.training.multilingual import MultilingualRecipe, train_multilingual
from dualcse_rs.training.recipe import Paths, read_recipe

TEXTS = [f"{o} the {thing} {hint}" for o in OPENINGS for thing in THINGS for hint, _, _ in HINTS]
OTHERS = [" ".join(text.split()[::-1]) for text in TEXTS]
STATEMENTS = [f"the {thing} was {meaning}" for thing in THINGS for _, meaning, _ in HINTS]
RECIPE = """
model = {backbone}
teacher = {teacher}
layers = 1
rank = 4
epochs = 10
learning_rate = 1e-2
dropout = 0
holdout = 0.2
precision = "float32"
validate_every = 40
keep = "last"
[[texts]]
name = "statements"
file = "statements.csv"
[[texts]]
name = "translations"
file = "{{data}}/parallel.csv"
column = "other"
original = "en"
"""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    from msgspec.structs import replace

    folder = tmp_path_factory.mktemp("multilingual")
    teacher = tiny_network(tiny_backbone(folder / "english", initializer_range=0.2))
    teacher.spec = replace(teacher.spec, threshold=0.8)
    teacher.save(folder / "teacher")
    tiny_backbone(folder / "backbone", layers=2, initializer_range=0.1)
    pairs = zip(TEXTS, OTHERS, strict=True)
    with (folder / "parallel.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("en", "other"), *pairs])
    (folder / "statements.csv").write_text("\n".join(["text", *STATEMENTS]))
    models = {name: json.dumps(str(folder / name)) for name in ("backbone", "teacher")}
    (folder / "recipe.toml").write_text(RECIPE.format(**models))
    return folder / "recipe.toml"


def implied(model, texts):
    return model.encode(texts).implicit @ model.encode(STATEMENTS).explicit.T


def train(recipe, output, watcher, **given):
    settings = read_recipe(MultilingualRecipe, recipe, given)
    return train_multilingual(settings, Paths(recipe.parent, recipe.parent), output, watcher)


def test_the_student_learns_and_a_killed_run_ends_alike(recipe, dualcse, tmp_path):
    dualcse("train", "multilingual", "--data", recipe.parent, "--recipe", recipe, "--output", "a")
    model = dc.load(tmp_path / "a")
    wanted = implied(dc.load(recipe.parent / "teacher"), TEXTS)
    before, after = (
        abs(implied(student, OTHERS) - wanted).mean()
        for student in (dc.load(recipe.parent / "backbone"), model)
    )
    assert after < before / 5
    assert 0 < model.threshold < 1

    with pytest.raises(Killed):
        train(recipe, tmp_path / "b", Watcher(kill_at=45))
    train(recipe, tmp_path / "b", resumed := Watcher())
    assert resumed.steps[0] == 41
    assert dc.load(tmp_path / "b").fingerprint == model.fingerprint


def test_settings_that_cannot_work_are_refused(recipe, tmp_path):
    for given, message in (
        ({"holdout": 0}, "Raise `holdout`"),
        ({"texts": []}, r"Add \[\[texts"),
        ({"teacher": str(recipe.parent / "english")}, "must be a dual model"),
        ({"model": str(recipe.parent / "teacher")}, "not a Hugging Face backbone"),
    ):
        with pytest.raises(ValueError, match=message):
            train(recipe, tmp_path / "model", Watcher(), **given)
