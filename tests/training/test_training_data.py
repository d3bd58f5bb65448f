"""Recipes, splits, tags and batches."""

import hashlib
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from dualcse_rs import DualEmbeddings
from dualcse_rs.datasets.benchmarks import read_snli
from dualcse_rs.datasets.inli import read_inli
from dualcse_rs.training.batches import make_batch, plan_steps
from dualcse_rs.training.names import Names
from dualcse_rs.training.recipe import Paths, Recipe, Source, Topics, read_recipe
from dualcse_rs.training.scores import Scores
from dualcse_rs.training.sources import Example, Split, excluded_keys, read_split, text_key
from dualcse_rs.training.topics import TopicBank, Truth
from dualcse_rs.training.validation import validate

RECIPES = Path(__file__).parents[2] / "recipes"


def write(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("path", sorted(RECIPES.glob("dualcse-*.toml")), ids=lambda p: p.name)
def test_the_papers_recipes_have_its_settings(path):
    recipe = read_recipe(Recipe, path, {})
    expected = {"cross": (64, 5e-5), "bi": (32, 3e-5)}[recipe.encoder]
    assert (recipe.batch_size, recipe.learning_rate) == expected
    assert (recipe.loss.paper, recipe.loss.ranking, recipe.loss.temperature) == (1, 0, 0.05)


def test_the_committed_rows_load_and_their_tags_have_statements():
    recipe = read_recipe(Recipe, RECIPES / "bundled.toml", {})
    bank = TopicBank(recipe.topics, RECIPES / recipe.topics.statements, frozenset())
    files = [file for source in recipe.sources for file in source.files if "{data}" not in file]
    assert len(Scores.read(RECIPES / "data" / "pool.scores").log_odds) > 100_000
    rows = [row for file in files for row in read_inli(RECIPES / file)]
    bank.check(tag for row in rows for tag in row.topics)
    assert rows
    assert all(row.explicit or row.implied for row in rows)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learning_rat = 1", "unknown field `learning_rat`"),
        ("batch_size = 1", "at least 2"),
        ("epochs = 0", "epochs"),
        ("learning_rate = nan", "learning_rate"),
        ("encoder = 'tri'", "encoder"),
        ("epochs = ", "line 1"),
        ("sources = [{name='a', files=['a'], loss={rank=1}}]", "unknown field `rank`"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, cause):
    with pytest.raises(ValueError, match=cause):
        read_recipe(Recipe, write(tmp_path / "recipe.toml", line), {})


def test_flags_override_the_file_unless_unset(tmp_path):
    path = write(tmp_path / "recipe.toml", "epochs = 7", "seed = 5")
    recipe = read_recipe(Recipe, path, {"epochs": 2.0, "seed": None})
    assert (recipe.epochs, recipe.seed) == (2, 5)


def test_parts_are_disjoint_keep_twins_together_and_lack_excluded_texts(tmp_path):
    twins = [f"p{i}{a},{a}{i},{b}{i}" for i in range(200) for a, b in ("xy", "yx")]
    write(tmp_path / "rows.csv", "premise,implied_entailment,contradiction", *twins)
    write(tmp_path / "test.csv", "text,meaning", *(f"other,X {i}!" for i in range(50)))
    paths = Paths(tmp_path, tmp_path)
    source = Source(name="s", files=["{data}/rows.csv"], holdout=0.2, set_aside=0.2)
    split = read_split(source, paths, excluded_keys(["rows:test.csv"], paths))
    train, validation, aside = (
        Counter(int(row.implied[1:]) for row in part)
        for part in (split.train, split.validation, split.set_aside)
    )
    assert {*train.values(), *validation.values(), *aside.values()} == {2}
    assert min(train | validation) >= 50
    assert sorted(n for n in (*train, *validation, *aside) if n >= 50) == list(range(50, 200))


def test_labels_find_their_texts_by_hash(tmp_path):
    write(tmp_path / "texts.csv", "text,stars", "Slow.,1", "Unlabelled.,3", "A table.,3")
    slow, table = (hashlib.sha256(t).hexdigest()[:12] for t in (b"Slow.", b"A table."))
    write(tmp_path / "labels.csv", "key,topics,implied", f"{slow},speed-,1", f"{table},,0")
    source = Source(name="s", files=["texts.csv"], format="texts", labels="labels.csv")
    rows = read_split(source, Paths(tmp_path, tmp_path), frozenset()).train
    found = [(row.premise, row.topics, row.implies, row.is_bare) for row in rows]
    assert found == [("Slow.", ("speed-",), True, False), ("A table.", (), False, False)]


def test_snli_is_grouped_by_premise(tmp_path):
    write(tmp_path / "s1.dev", "A dog runs . ", "A dog runs . ", "A cat .")
    write(tmp_path / "s2.dev", "It moves .", "It sleeps .", "No label .")
    write(tmp_path / "labels.dev", "entailment", "contradiction", "-")
    (row,) = read_snli(tmp_path)
    assert row.hypotheses() == {"explicit": "It moves .", "contradiction": "It sleeps ."}


def test_an_epoch_holds_each_row_as_often_as_its_source_repeats():
    splits = [
        Split(
            Source(name=name, files=["f"], repeat=repeat),
            [Example(f"{name}{i}") for i in range(40)],
            [],
            [],
        )
        for name, repeat in (("a", 1), ("b", 3))
    ]
    steps = plan_steps(splits, 2, 8, seed=0)
    counts = Counter(row.premise for step in steps for row in step.rows)
    assert {(premise[0], count) for premise, count in counts.items()} == {("a", 2), ("b", 6)}
    assert steps == plan_steps(splits, 2, 8, seed=0) != plan_steps(splits, 2, 8, seed=1)


def bank_in(folder, excluded=()):
    lines = [
        f"{topic}{sign},{topic}{sign} {kind}"
        for topic in ("speed", "staff", "service", "price", "overall")
        for sign in "+-"
        for kind in ("drawn", "kept")
    ]
    path = write(folder / "statements.csv", "topic,statement", *lines)
    broader = {"speed": "service", "staff": "service"}
    settings = Topics(statements="", broader=broader, general="overall")
    return TopicBank(settings, path, frozenset(map(text_key, excluded)))


def test_validation_counts_opposite_opinions_in_the_top_ten(tmp_path):
    class ByLength:
        def encode(self, texts):
            vectors = np.array([[1, 0 if "kept" in t else len(t)] for t in texts], np.float32)
            return DualEmbeddings(vectors, vectors)

    # The shortest texts rank first. Too few praise the price for that to be a query.
    tags = ["price-"] * 8 + ["price+"] * 3
    rows = [Example("x" * at, topics=(tag,)) for at, tag in enumerate(tags, 1)]
    split = Split(Source(name="s", files=["s"]), [], rows, [])
    assert (
        validate(ByLength(), [split], bank_in(tmp_path), 0.5)["s not opposite@10"].figure.value
        == 80
    )


def test_tags_decide_which_statements_hold(tmp_path):
    rows = [
        Example("waited", topics=("speed-",), is_labelled=True, labelled_implied=True),
        Example("rest", topics=("staff-", "price-", "overall-"), is_labelled=True),
    ]
    batch = make_batch(rows, random.Random(0), bank_in(tmp_path))
    said, meant = (
        dict(zip(batch.texts, t[0].tolist(), strict=False)) for t in (batch.said, batch.meant)
    )
    assert meant["speed- drawn"] == meant["service- drawn"] == Truth.HOLDS
    assert meant["speed+ drawn"] == meant["service+ drawn"] == Truth.DENIED
    assert meant["staff- drawn"] == meant["overall- drawn"] == Truth.LOOSE
    assert meant["price- drawn"] == Truth.UNRELATED
    assert Truth.HOLDS not in said.values()
    assert not any("kept" in text for text in batch.texts)


def test_an_excluded_statement_is_never_drawn(tmp_path):
    rows = [Example("waited", topics=("speed-",), is_labelled=True)]
    batch = make_batch(rows, random.Random(0), bank_in(tmp_path, excluded=["Speed, drawn."]))
    assert batch.texts == ["service- drawn", "service+ drawn", "waited"]


def test_names_change_alike_in_a_whole_row_and_other_words_stay():
    people = ["Ada", "Bob", "Cyd", "Dov"]
    rows = [Example(f"The cat saw {p}, the end.", f"{p}'s cat saw.", "The end.") for p in people]
    shuffled = {Names(rows).shuffled(rows[0], random.Random(seed)) for seed in range(30)}
    assert shuffled == set(rows)
