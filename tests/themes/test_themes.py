"""Themes through the public API, with the bundled model."""

import csv
import json
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

import dualcse_rs as dc

REVIEWS = Path(__file__).parents[2] / "examples" / "reviews.csv"
ENDS = ["", " today", " again", " this time", " last week", " as usual", " on Monday", " I think"]
SAID = {
    "late": ["The delivery was slow", "My parcel arrived very late", "Shipping took for ever"],
    "quick": ["The delivery was quick", "My parcel arrived early", "Shipping was really fast"],
    "rude": ["@shop The staff were rude", "The cashier was unfriendly", "The staff were impolite"],
    "crash": ["The app keeps crashing", "The app froze", "The app crashed <b>twice</b>"],
}
ROWS = [
    {"id": f"{topic}-{n}", "topic": topic, "text": f"{start}{end}."}
    for topic, starts in SAID.items()
    for n, (start, end) in enumerate(product(starts, ENDS))
]


def topics(theme):
    """The topics that make up more than a tenth of a theme."""
    counts = Counter(key.partition("-")[0] for key in theme.ids)
    return {topic for topic, count in counts.items() if count > theme.size / 10}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("themes") / "shop.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(ROWS[0]))
        writer.writeheader()
        writer.writerows(ROWS)
    return path


@pytest.fixture(scope="module")
def shop(path):
    with dc.open(path) as collection:
        yield collection


@pytest.fixture(scope="module")
def found(shop):
    return shop.themes(6)


def test_each_topic_has_a_theme_and_praise_is_apart_from_complaint(shop, found):
    for topic in SAID:
        assert len({key for t in found if topics(t) == {topic} for key in t.ids}) > len(ENDS)
    assert not any({"late", "quick"} <= topics(theme) for theme in [*found, *shop.themes(30)])
    assert [t.size for t in found] == sorted((t.size for t in found), reverse=True)
    assert (found.total, found.covered) == (len(ROWS), len({i for t in found for i in t.ids}))


def test_names_are_plain_and_distinct(found):
    assert len({theme.name for theme in found}) == len(found) <= 6
    for theme in found:
        assert 3 <= len(theme.name.split()) <= 14
        assert theme.name.replace(" ", "").isalpha()


def test_found_is_what_tagging_by_the_name_finds(shop, found):
    tags = shop.tag([theme.name for theme in found])
    for theme, matches in zip(found, tags.matches, strict=True):
        tagged = {key for key, match in zip(tags.ids, matches, strict=True) if match}
        assert theme.found == pytest.approx(len(tagged & set(theme.ids)) / theme.size)
        assert theme.found > 0.5


def test_examples_are_members_and_end_with_the_most_implicit(found):
    for theme in found:
        assert theme.examples[0].id in theme.ids[:2]
        assert {example.id for example in theme.examples} <= set(theme.ids)
        assert theme.examples[-1].implicitness == max(e.implicitness for e in theme.examples)


def test_an_index_gives_the_same_themes(found, tmp_path):
    with dc.Index.create(tmp_path / "index") as index:
        index.upsert([row["id"] for row in ROWS], [row["text"] for row in ROWS])
    with dc.open(tmp_path / "index") as stored:
        assert [(t.name, t.ids) for t in stored.themes(6)] == [(t.name, t.ids) for t in found]


def test_themes_of_a_sample_reach_the_other_documents(path, monkeypatch):
    monkeypatch.setattr("dualcse_rs.analysis.tags.corpus._SAMPLE_DOCUMENTS", 48)
    monkeypatch.setattr("dualcse_rs.analysis.tags.corpus._SAMPLE_ROWS", 48)
    monkeypatch.setattr("dualcse_rs.analysis.tags.corpus._RESIDENT_ROWS", 0)
    with dc.open(path) as collection:
        sampled = collection.themes(6)
    assert sampled.covered > 60
    for topic in ("rude", "crash"):
        assert any(t.size == 24 and topics(t) == {topic} for t in sampled)


def test_where_and_without_narrow_the_documents(shop):
    assert {*map(frozenset, map(topics, shop.themes(where={"topic": "rude"})))} == {
        frozenset(["rude"])
    }
    tags = shop.tag("The staff were rude")
    tagged = {key for key, match in zip(tags.ids, tags.matches[0], strict=True) if match}
    rest = shop.themes(6, without=tags)
    assert rest.left_out == len(tagged) > 0
    assert rest
    assert not any(tagged & set(theme.ids) for theme in rest)
    assert shop.themes(6, without="The staff were rude") == rest
    assert shop.themes(without=tags, where={"topic": "crash"}).left_out == 0


@pytest.mark.parametrize(
    ("texts", "sizes"),
    [
        (["The soup was cold."], []),
        (["The soup was cold.", "I cannot log in.", "Lovely view of the sea."], []),
        (["The soup was cold."] * 3, [3]),
        (["The soup was cold."] * 400, [400]),
        (["Die Suppe war leider kalt."] * 5, [5]),
        (["The soup was cold.", "...", "The soup was cold!", "I cannot log in."], [2]),
        (["...", "---"], []),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tiny_collections(texts, sizes):
    with dc.open(texts) as collection:
        assert [theme.size for theme in collection.themes()] == sizes


@pytest.mark.parametrize("limit", [2, 4, 30])
def test_a_few_dozen_varied_texts_have_themes_at_any_limit(limit):
    with dc.open(REVIEWS) as reviews:
        assert 2 <= len(reviews.themes(limit)) <= limit


def test_no_documents(shop):
    assert shop.themes(contains="zebra").summary() == "No theme in 0 texts."


@pytest.mark.parametrize(
    ("arguments", "error"),
    [({"limit": 0}, ValueError), ({"limit": 201}, ValueError), ({"without": 3}, TypeError)],
)
def test_bad_arguments(shop, arguments, error):
    with pytest.raises(error, match=r"limit|without"):
        shop.themes(**arguments)


def test_the_report_escapes_texts(tmp_path):
    with dc.open(["The app crashed <script>alert(1)</script> twice."] * 3) as collection:
        collection.themes().report(tmp_path / "themes.html")
    page = (tmp_path / "themes.html").read_text("utf-8")
    assert "crashed" in page
    assert "<script>" not in page


def test_the_command(dualcse, path, found, tmp_path):
    records = dualcse("themes", path, "-k", 6, "--json", "--html", "themes.html").records
    assert [(r["name"], r["ids"]) for r in records] == [(t.name, t.ids) for t in found]
    assert found[0].name in (tmp_path / "themes.html").read_text("utf-8")
    assert "most implicit" in dualcse("themes", path, "--examples").out
    (tmp_path / "known.txt").write_text("The staff were rude\n", "utf-8")
    rest = dualcse("themes", path, "--without-file", "known.txt", "-o", "rest.jsonl")
    assert "Left out" in rest.err
    assert json.loads((tmp_path / "rest.jsonl").read_text("utf-8").splitlines()[0])["size"] > 1


def test_labels_teach_what_is_left_out(dualcse):
    labels = REVIEWS.with_name("labels.csv")
    assert "--without" in dualcse("themes", REVIEWS, "--labels", labels, status=1).err
    taught = dualcse("themes", REVIEWS, "--labels", labels, "--without", "The service was slow")
    assert "Left out" in taught.err


def test_no_english_statement_is_made_of_german_words():
    starts = ["im Hotel Adler geschlafen", "Das Zimmer ist sehr klein und nicht sauber"]
    texts = [f"{start} {number}" for start in starts for number in range(20)]
    with pytest.warns(UserWarning, match="not English"), dc.open(texts) as collection:
        names = [theme.name for theme in collection.themes()]
    assert any(name.startswith("Im Hotel Adler") for name in names)
