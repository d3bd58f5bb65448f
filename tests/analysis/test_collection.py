import csv
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tiny_models import WORDS

import dualcse_rs as dc

QUERY = "the soup was slow"


@pytest.fixture(scope="module")
def model():
    return dc.load(Path(__file__).parents[1] / "index" / "stored-v1" / "model")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Has more rows than a batch, texts of several passages, and many copies of a few texts."""
    chance = random.Random(0)
    path = tmp_path_factory.mktemp("table") / "texts.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "stars"])
        for row in range(700):
            text = ". ".join(" ".join(chance.sample(WORDS, 4)) for _ in range(1 + (row % 9 == 0)))
            writer.writerow([f"r{row}", text if row % 5 else f"the soup {row % 4}", row % 3])
    return path


@pytest.fixture(scope="module")
def index(table, model, tmp_path_factory):
    with dc.Index.create(tmp_path_factory.mktemp("index"), model) as index:
        assert index.add_file(table).added == 700
        yield index


@pytest.mark.parametrize("stream", [False, True])
def test_a_file_answers_as_its_index_does(table, index, model, stream):
    with dc.open(table, model=model, stream=stream) as file, dc.open(index.path) as stored:
        assert (len(file), file.fields) == (len(stored), stored.fields) == (700, ["stars"])
        assert list(file) == list(stored)
        for narrowed in ({"where": {"stars": 1}}, {"contains": "SOUP"}, {}):
            assert file.count(**narrowed) == stored.count(**narrowed) > 0
            assert file.search(QUERY, 30, **narrowed) == index.search(QUERY, 30, **narrowed)
            assert file.most_implicit(30, **narrowed) == stored.most_implicit(30, **narrowed)
        assert list(file.score(QUERY, threshold=0.5)) == list(stored.score(QUERY, threshold=0.5))


def test_a_document_is_encoded_once_and_only_if_it_is_needed(table, model):
    encoded = []
    with dc.open(table, model=model, progress=encoded.append) as collection:
        assert collection.count(where={"stars": {"ne": 0}}) == 466
        assert not encoded
        collection.search(QUERY, where={"stars": 2})
        assert sum(encoded) == 233
        with ThreadPoolExecutor(4) as threads:
            assert len({hits[0].id for hits in threads.map(collection.search, [QUERY] * 4)}) == 1
        collection.most_implicit()
        assert sum(encoded) == 700
    with pytest.raises(ValueError, match="closed"):
        collection.search(QUERY)


@pytest.mark.parametrize("k", [1, 3, 40, None])
def test_unique_results_count_every_copy(index, k):
    everything = index.search("the soup 1", None)
    counts = Counter(hit.text for hit in everything)
    firsts = {hit.text: hit.id for hit in reversed(everything)}
    expected = [(firsts[text], count) for text, count in counts.items()][:k]
    assert [(hit.id, hit.count) for hit in index.search("the soup 1", k, unique=True)] == expected
    assert expected[0][1] == 35


def test_several_queries_give_a_list_each_and_one_table(index):
    queries = [QUERY, "the lamp"]
    found = index.search(queries, 2)
    assert found == [index.search(query, 2) for query in queries]
    assert pickle.loads(pickle.dumps(found)) == found
    assert "<td" in found._repr_html_()
    pytest.importorskip("pandas")
    assert found.to_pandas()["query"].tolist() == [QUERY, QUERY, "the lamp", "the lamp"]


def test_a_text_with_nothing_to_read_keeps_its_place_and_ranks_last(model):
    with dc.open([".", "the soup", "", "the lamp"], model=model) as texts:
        with pytest.warns(UserWarning, match="2 of 4 texts have nothing to read"):
            hits = texts.search(QUERY)
        assert [(hit.id, hit.score) for hit in hits[2:]] == [("1", -1), ("3", -1)]
        assert len(texts.search(QUERY, min_score=-0.99)) == 2
        assert [hit.id for hit in texts.most_implicit()[2:]] == ["1", "3"]
        tags = [verdict.tag for _, (verdict,) in texts.score(QUERY, threshold=-1)]
        assert tags == ["neither", "states", "neither", "states"]


def test_scores_do_not_depend_on_the_threshold_and_give_the_tag_again(index):
    with dc.open(index) as collection:
        loose = [verdict for _, (verdict,) in collection.score(QUERY, threshold=-1)]
        threshold = sorted(verdict.explicit_score for verdict in loose)[350]
        strict = [verdict for _, (verdict,) in collection.score(QUERY, threshold=threshold)]
    assert {verdict.tag for verdict in strict} == {"states", "implies", "neither"}
    for first, second in zip(loose, strict, strict=True):
        assert first.score == second.score == max(first.explicit_score, first.implicit_score)
        implied = "implies" if first.implicit_score > threshold else "neither"
        assert second.tag == ("states" if first.explicit_score > threshold else implied)
    assert len(index) == 700


def test_an_error_names_the_argument_or_the_flag(dualcse, table):
    with pytest.raises(ValueError, match="`sheet=`"):
        dc.open(table, sheet="One")
    assert "--sheet" in dualcse("search", table, QUERY, "--sheet", "One", status=1).err
    with pytest.raises(TypeError, match="no option `column=`"):
        dc.open(table, column="text")
