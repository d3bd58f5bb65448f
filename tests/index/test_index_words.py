"""`contains`, `ne`, and the counts of words, on an index and on a file alike."""

import json
import random
import shutil
from collections import Counter

import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs.retrieval.filters import parse_filter
from dualcse_rs.retrieval.words import holding, stems

TEXTS = [
    "Flight UA123 was late, again.",
    "ua1234 left early; order #123",
    "I don\u2019t care about 123 or #1234",
    "Don said we CAN'T \u2764\ufe0f it\U0001f621\U0001f621",
    "東京都の電車は遅い。UA123便",
    'The waiter\'s "slow\nservice" OR NEAR(this) $$$',
    "Waiters were waiting—slow, service… STRASSE cafe\u0301",
    "อาหารอร่อยมาก किताब İstanbul c++ <b>Fish</b> &amp; chips @acme",
]
FOUND = {
    "ua123": [0, 4],
    "#123": [1],
    "123": [1, 2],
    "don't": [2],
    "Don": [3],
    "can": [],
    "\u2764": [3],
    "\U0001f621": [3],
    "京都": [4],
    "電遅": [],
    "の": [4],
    "車は遅い。ua123": [4],
    "มา": [7],
    "อร่อย": [7],
    "किताब": [7],
    "ताब": [],
    "waiter": [5],
    "wait": [],
    "slow  service": [5],
    "slow": [5, 6],
    "straße": [6],
    "CAFÉ": [6],
    "cafe": [],
    "istanbul": [7],
    "C++": [7],
    "fish & chips": [7],
    "amp": [],
    "<b>": [],
    "@ACME": [7],
    "$$": [5],
    '"slow': [5],
    "or near(": [5],
    "late OR early": [],
    "ua*": [],
    "\0": [],
}


@pytest.fixture(params=["index", "file"])
def collection(request, index, model, tmp_path):
    metadata = [{"Stars": n % 3, "user": {"tags": ["a", str(n)]}} if n else {} for n in range(8)]
    path = tmp_path / "texts.jsonl"
    rows = [{"id": str(n), "text": text, **metadata[n]} for n, text in enumerate(TEXTS)]
    path.write_text("\n".join(map(json.dumps, rows)))
    index.upsert(["gone", "0"], ["slow waiter UA123", "an older text"])
    index.upsert(map(str, range(8)), TEXTS, metadata)
    index.delete(["gone"])
    with dc.open(index if request.param == "index" else path, model=model) as opened:
        yield opened


def found(collection, **narrowing):
    return sorted(int(hit.id) for hit in collection.search("soup", None, **narrowing))


def test_contains_takes_whole_words_in_any_case_and_never_as_syntax(collection):
    assert {phrase: found(collection, contains=phrase) for phrase in FOUND} == FOUND
    assert found(collection, contains=["slow", "waiters"]) == [6]
    assert found(collection, contains="slow", where={"stars": 2}) == [5]


def test_ne_is_the_opposite_of_equality(collection):
    assert found(collection, where={"stars": {"ne": 1}}) == [0, 2, 3, 5, 6]
    assert found(collection, where={"stars": {"ne": [0, "1"]}}) == [0, 2, 5]
    assert found(collection, where={"stars": {"ne": 1, "gte": 1}}) == [2, 5]
    assert found(collection, where={"user.tags": {"ne": "a"}}) == [0]
    with pytest.raises(ValueError, match="no field 'star'"):
        found(collection, where={"star": {"ne": 1}})


def test_counts_and_values_are_those_of_the_selection(collection):
    selection = collection._select({"stars": {"ne": 2}})
    texts = [document.text for document in selection.documents(selection.keys)]
    counted = [Counter(words) for words in stems(texts)]
    assert selection.lengths().tolist() == [words.total() for words in counted]
    for stem in {*sum(counted, Counter()), "absent"}:
        keys, counts = selection.word_counts(stem)
        expected = [(k, c[stem]) for k, c in zip(selection.keys, counted, strict=True) if c[stem]]
        assert list(zip(keys, counts, strict=True)) == expected
    assert selection.values("STARS") == [None, 1, 0, 1, 0, 1]
    assert selection.values("user.tags")[:2] == [None, ["a", "1"]]


def test_words_are_stemmed_and_long_texts_counted(index):
    assert stems(["Waiters waited, waiting…", ""]) == [["waiter", "wait", "wait"], []]
    lengths = [1, 127, 128, 20_000]
    index.upsert(map(str, lengths), ["a " * n for n in lengths], embeddings=np.ones((4, 16)))
    assert dc.open(index)._select().lengths().tolist() == lengths


def test_the_table_of_words_finds_all_that_reading_every_text_does(index, model):
    rng = random.Random(0)
    pieces = [*"ab1 '#_\n.é東ßİ—\U0001f621\u0301\ufe0f\xa0\u1680", "ing", "SS", "\u2019t"]
    pieces += ["京都の", "スープ", "อร่อย", "มาก", "방이", "\u3002", "\u30fb", "خِد"]
    texts = ["x" + "".join(rng.choices(pieces, k=12)) for _ in range(100)]
    index.upsert(map(str, range(100)), texts, embeddings=np.ones((100, 16)))
    stored, hits = dc.open(index), 0
    with stored._source.table() as table:
        for text in texts * 3:
            start = rng.randrange(10)
            if (phrase := text[start : start + rng.randint(1, 5)]).strip():
                expected = np.flatnonzero(list(map(holding([phrase]), texts)))
                assert table.matching(parse_filter(None, phrase)).tolist() == expected.tolist()
                hits += len(expected)
    assert hits > 300


def test_format_1_answers_as_it_is_and_gains_the_table_with_its_first_write(tmp_path, stored_index):
    with dc.Index.open(shutil.copytree(stored_index, tmp_path / "old")) as index:
        for version in (1, 2):
            assert [hit.id for hit in index.search("soup", contains="PENNIES")] == ["café"]
            selection = dc.open(index)._select(contains="lamp")
            assert selection.word_counts("penni")[1].tolist() == [1]
            assert selection.lengths().tolist() == [4]
            assert index.summary().format_version == version
            index.delete(["late"])
        index.verify()


def test_compaction_leaves_no_word_of_a_deleted_text(index):
    index.upsert(["a", "b"], ["slow soup", "Zyxwvut 4711"], [{}, {"name": "Qponmlk"}])
    index.delete(["b"])
    index.compact()
    held = b"".join(path.read_bytes() for path in index.path.glob("dualcse*")).lower()
    assert b"soup" in held
    assert b"yxwvu" not in held
    assert b"ponml" not in held
