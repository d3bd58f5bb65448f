"""Fine-tuning as a user does it: few rows, no recipe, labels, and a log in place of a terminal."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from tiny_models import HINTS, OPENINGS, THINGS
from watchers import Killed

from dualcse_rs.cli import watching
from dualcse_rs.evaluation.bootstrap import mean_of
from dualcse_rs.files.labels import Label, append_labels
from dualcse_rs.training.batches import make_batch
from dualcse_rs.training.defaults import fitted_to_data
from dualcse_rs.training.recipe import Paths, Recipe
from dualcse_rs.training.sources import Example, read_examples
from dualcse_rs.training.topics import Truth
from dualcse_rs.training.validation import Measured, interval_of_gain

TEXTS = [(f"{a} the {b} {hint}", hint) for a in OPENINGS for b in THINGS for hint, *_ in HINTS]


def write_pairs(path, rows):
    path.write_text("text,meaning\n" + "".join(f"text {i},meaning {i % 5}\n" for i in range(rows)))
    return path


@pytest.fixture
def train(dualcse, backbones):
    def run(data, *flags, **options):
        start = ["--model", backbones["bert"], "--output", "tuned"]
        return dualcse("train", "dualcse", "--data", data, *start, *flags, **options)

    return run


def report():
    return json.loads(Path("tuned/training.json").read_bytes())


@pytest.mark.parametrize(
    ("rows", "given", "expected"),
    [
        (100, {}, {"epochs": 12, "learning_rate": 1e-4, "keep": "last"}),
        (100, {"epochs": 3}, {"epochs": 3, "learning_rate": 1e-4}),
        (100, {"learning_rate": 5e-5}, {"epochs": 12, "learning_rate": 5e-5}),
        (600, {}, {"epochs": 6, "learning_rate": 1e-4}),
        (3000, {}, {"epochs": 3, "learning_rate": 5e-5, "keep": Recipe().keep}),
    ],
)
def test_few_rows_get_more_steps_unless_told_otherwise(tmp_path, rows, given, expected):
    recipe = Recipe(**given).with_data(write_pairs(tmp_path / "pairs.csv", rows), None)
    fitted = fitted_to_data(recipe, given, Paths(tmp_path, tmp_path), tmp_path / "tuned")
    assert {name: getattr(fitted, name) for name in expected} == expected


def test_a_recipe_is_followed_as_written(train, tmp_path):
    Path("recipe.toml").write_text("max_steps = 1")
    train(write_pairs(tmp_path / "pairs.csv", 40), "--recipe", "recipe.toml")
    settings = report()["settings"]
    assert (settings["epochs"], settings["learning_rate"], "keep" in settings) == (3, 5e-5, False)


def test_a_log_shows_progress_and_that_nothing_was_learned(train, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_SECONDS_PER_LINE", 0)
    printed = train(
        write_pairs(tmp_path / "pairs.csv", 100), "--max-steps=7", "--learning-rate=1e-9"
    )
    assert all(f"\nStep {step} of 7" in printed.err for step in range(1, 8))
    assert printed.out.count("within noise") == len(report()["gain"]) == 2
    assert "Every change is within noise" in printed.err


@pytest.mark.parametrize(
    ("rows", "won", "lost", "is_gain"),
    [
        (12, 2, 0, False),
        (12, 4, 0, False),
        (12, 8, 0, True),
        (500, 30, 25, False),
        (500, 12, 0, True),
    ],
)
def test_a_gain_is_told_from_noise_as_a_sign_test_would(rows, won, lost, is_gain):
    before, after = np.zeros((2, rows))
    after[:won], before[won : won + lost] = 100, 100
    low, high = interval_of_gain(Measured(mean_of(before), rows), Measured(mean_of(after), rows))
    assert low < 100 * (won - lost) / rows < high
    assert (low > 0) == is_gain


def test_both_forms_of_labels_read_alike_and_a_person_overrides_a_model(tmp_path):
    (tmp_path / "table.csv").write_text(
        "Text;It is slow;It is dear\n@us waited;YES;\npricey;no;yes\n"
    )
    labels = [
        Label("It is slow", False, "1", "@us waited"),
        Label("It is slow", True, "1", "@us waited"),
        Label("It is slow", False, "2", "pricey"),
        Label("It is slow", True, "7", "pricey", model="judge", log_odds=2.0),
        Label("It is dear", True, "2", "pricey", model="judge", log_odds=2.0),
    ]
    append_labels(tmp_path / "list.csv", labels)
    for name in ("table.csv", "list.csv"):
        found = {row.premise: dict(row.verdicts) for row in read_examples("rows", tmp_path / name)}
        assert found == {"waited": {"It is slow": 1}, "pricey": {"It is slow": 0, "It is dear": 1}}


def test_labels_decide_only_what_they_speak_of():
    rows = [Example("a", verdicts=(("x", 1.0), ("y", 0.0))), Example("b", verdicts=(("y", 1.0),))]
    batch = make_batch(rows, random.Random(0))
    assert batch.texts == ["x", "y", "a", "b"]
    assert batch.meant.tolist() == [[Truth.HOLDS, Truth.DENIED], [Truth.UNKNOWN, Truth.HOLDS]]
    assert not batch.is_bare.any()


def write_labels(flipped=False):
    Path("labels.csv").unlink(missing_ok=True)
    labels = [
        Label(meaning, (hint == own) != flipped, "", text)
        for text, own in TEXTS
        for hint, meaning, _ in HINTS[:3]
    ]
    append_labels("labels.csv", labels)
    return "labels.csv"


def test_labels_teach_the_model(train):
    printed = train(write_labels(), "--max-steps=50", "--learning-rate=5e-3")
    assert report()["before"]["data agreement"] < 70 < 95 < report()["after"]["data agreement"]
    assert "better" in printed.out
    assert "noise" not in printed.out + printed.err


def test_a_run_is_not_resumed_on_other_labels(train, monkeypatch):
    def kill(*_):
        raise Killed

    monkeypatch.setattr(watching._Watcher, "stepped", kill)
    with pytest.raises(Killed):
        train(write_labels())
    assert "differs in: data" in train(write_labels(flipped=True), status=1).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("statement,label,text\nslow,maybe,we waited\n", "'maybe' under 'label' is not a label"),
        ("statement,label,text\nslow,yes,we waited\nslow,yes,we grew old\n", "no label is a no"),
        ("statement,label,text\nslow,no,we waited\nslow,no,we grew old\n", "no label is a yes"),
        ("review,stars\nwe waited,1\n", "text and meaning"),
    ],
)
def test_data_that_cannot_teach_is_explained(train, content, message):
    Path("data.csv").write_text(content)
    assert message in train("data.csv", status=1).err
