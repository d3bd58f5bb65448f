from datetime import date

import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs.storage.maintenance import next_merge
from dualcse_rs.storage.segments import Entry

FILLER = "the room was blue today. " * 30


def test_documents_come_back_as_given(index):
    ids = ["007", "7", "NA", "1e5", "12345678901234567890", "a\0b", "x'; DROP TABLE documents; --"]
    metadata = {"n": np.int64(3), "day": date(2025, 1, 31), "gap": float("nan"), "a": {"b": [1]}}
    index.upsert(iter(ids), (f" soup\r\n{n}" for n in range(7)), [metadata] * 7)
    assert list(index) == ids
    assert vars(index.get("7")) == {
        "id": "7",
        "text": " soup\r\n1",
        "metadata": {"n": 3, "day": "2025-01-31", "gap": None, "a": {"b": [1]}},
    }
    assert index.delete(["7", "7", "unknown"]) == 1
    assert index.get(["7", "007"])[0] is None
    assert ("7" in index, "007" in index, len(index)) == (False, True, 6)
    assert {hit.id: hit.text[-1] for hit in index.search("soup")} == {
        name: str(n) for n, name in enumerate(ids) if name != "7"
    }


def test_only_new_texts_are_encoded(index, model, monkeypatch):
    index.upsert(["a", "b", "c"], ["slow soup", "cheap room", "fast train"], [{"n": 1}] * 3)
    encoded, encode = [], model.encode
    monkeypatch.setattr(model, "encode", lambda texts: encoded.extend(texts) or encode(texts))
    texts = ["slow soup", "cheap room", "weak chair", "fast train"]
    changes = index.upsert(["a", "b", "c", "d"], texts, [{"n": 1}, {"n": True}, {}, {}])
    assert encoded == ["weak chair"]
    assert vars(changes) == {"added": 1, "updated": 2, "unchanged": 1, "encoded": 1}
    assert index.search("fast train", 1)[0].id == "d"


def test_a_result_describes_its_match(index, model):
    index.upsert(["long", "other"], [f"{FILLER}The soup took hours. {FILLER}", "cheap phone"])
    passage = model.encode("The soup took hours.")
    for view in ("explicit", "implicit"):
        hits = index.search("The soup took hours.", query_view=view)
        assert [hit.id for hit in hits] == ["long", "other"]
        assert (hits[0].passage, hits[0].view) == ("The soup took hours.", view)
        assert hits[0].score == pytest.approx(1, abs=1e-5)
        assert hits[0].implicitness == pytest.approx(dc.implicitness(passage)[0], abs=1e-5)


def test_k_counts_documents_when_one_fills_the_top(index):
    index.upsert(["many", "b", "c"], [FILLER * 5, "cheap phone", "slow soup"])
    assert len(index.search("the room was blue today.", 3)) == 3
    assert list(map(len, index.search(["the room was blue today.", "soup"], 2))) == [2, 2]


def test_ties_go_to_the_oldest_whatever_the_segments(index):
    for name in "cab":
        index.upsert([name], ["slow soup"])
    before = index.search("soup", 2)
    index.compact()
    assert [hit.id for hit in before] == ["c", "a"]
    assert index.search("soup", 2) == before


def test_min_score_is_inclusive_on_every_path(index):
    index.upsert(list("abcd"), ["slow soup", "cheap room", "fast train", "weak chair"])
    hits = index.search("soup")
    for k in (10, None):
        assert index.search("soup", k, min_score=hits[1].score) == hits[:2]
        assert index.search(["soup"] * 2, k, min_score=hits[1].score) == [hits[:2]] * 2


def test_every_form_of_query(index, model):
    assert index.search("soup") == []
    index.upsert(["a", "b"], ["slow soup", "cheap room"])
    hits, vectors = index.search("soup"), model.encode(["soup"])
    for single in (vectors[0], vectors.explicit[0], vectors.explicit[0].tolist()):
        assert index.search(single) == hits
    for batch in (["soup"], np.array(["soup"]), vectors, vectors.explicit):
        assert index.search(batch) == [hits]
    assert index.search([]) == []


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"ids": ["a", 2]}, r"ids\[1\] must be a string"),
        ({"ids": ["a", "a"]}, r"ids\[1\] repeats ids\[0\]"),
        ({"ids": ["a", "b" * 1001]}, "limit of 1,000"),
        ({"ids": {"a", "b"}}, "must be a list"),
        ({"texts": ["new"]}, "texts has 1"),
        ({"texts": ["new", None]}, r"texts\[1\] must be a string"),
        ({"texts": ["new", " "]}, r"texts\[1\] is empty"),
        ({"texts": ["new", "\ud83d"]}, "half of a character"),
        ({"texts": ["new", "a" * 1_000_001]}, "limit of 1,000,000"),
        ({"metadata": {"n": 1}}, "one dict per text"),
        ({"metadata": [{}, {"n": object()}]}, r"metadata\[1\] holds a value of type object"),
        ({"metadata": [{}, {1: 1}]}, "Keys must be strings"),
        ({"metadata": [{}, {"n": float("inf")}]}, "infinity"),
        ({"metadata": [{}, nested(17)]}, "16 levels"),
        ({"metadata": [{}, {"n": "a" * 1_000_000}]}, "limit of 1,000,000"),
        ({"embeddings": np.ones((2, 5))}, "16 dimensions"),
        ({"embeddings": np.ones((3, 16))}, "embeddings 3"),
        ({"embeddings": np.ones((2, 16)) * [[1], [np.nan]]}, "Row 1"),
        ({"embeddings": dc.DualEmbeddings(*np.ones((2, 2, 16)), "other")}, "different models"),
    ],
)
def test_one_bad_record_applies_nothing(index, bad, message):
    index.upsert(["a"], ["old"])
    with pytest.raises((TypeError, ValueError), match=message):
        index.upsert(**{"ids": ["a", "b"], "texts": ["new", "new"], **bad})
    assert [hit.text for hit in index.search("old")] == ["old"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"k": 0}, "k must be at least 1"),
        ({"k": 100_001}, "limit of 100,000"),
        ({"view": "hidden"}, "view must be"),
        ({"min_score": float("nan")}, "min_score"),
        ({"query": ""}, "query is empty"),
        ({"query": ["a", None]}, r"query\[1\]"),
        ({"query": np.ones(3)}, "16 dimensions"),
        ({"query": dc.DualEmbeddings(*np.ones((2, 16)), "other")}, "different models"),
    ],
)
def test_a_bad_search_is_refused_even_when_empty(index, bad, message):
    with pytest.raises((TypeError, ValueError), match=message):
        index.search(**{"query": "soup", **bad})


def test_a_closed_index_says_so(index):
    index.close()
    with pytest.raises(ValueError, match="closed"):
        len(index)


def test_a_single_vector_model_stores_one_view(tmp_path, model, monkeypatch):
    monkeypatch.setattr(model, "dual", False)
    with dc.Index.create(tmp_path, model) as index:
        index.upsert(["a"], ["slow soup"])
        (hit,) = index.search("slow soup", view="implicit")
        assert (hit.score, hit.implicitness) == pytest.approx((1, 0), abs=1e-5)


def test_a_small_write_leaves_the_other_segments_alone(index, model):
    ids = [str(n) for n in range(1000)]
    index.upsert(ids, ids, embeddings=np.random.default_rng(0).random((1000, model.dim)))
    before = {path: path.stat().st_mtime_ns for path in (index.path / "segments").iterdir()}
    index.upsert(ids[995:] + list("abcde"), ["soup"] * 10)
    assert before == {path: path.stat().st_mtime_ns for path in before}


@pytest.mark.parametrize("sizes", [[512], [10], [1, 70_000, 3], [60_000, 500]])
def test_merging_keeps_segments_few_and_rewrites_little(sizes):
    segments, added, rewritten = [], 0, 0
    for rows in sizes * 1000:
        segments.append(Entry(0, 0, 0, rows, 0, 0))
        added += rows
        while run := next_merge(segments):
            start = next(n for n, segment in enumerate(segments) if segment is run[0])
            total = sum(segment.live_rows for segment in run)
            merged = Entry(0, 0, 0, total, 0, 0)
            segments[start : start + len(run)] = [merged]
            rewritten += total
            assert total < 1_000_000
        if len(segments) > 100:
            break
        assert len(segments) <= 30 + 2 * added / 65_536
    assert rewritten <= 4 * added


def test_a_text_with_nothing_to_read_keeps_its_id_and_ranks_last(index):
    with pytest.warns(UserWarning, match="2 of 3 texts have nothing to read"):
        assert index.add_file(["", "slow soup", "..."]).added == 3
    assert [hit.text for hit in index.search("soup")] == ["slow soup", "", "..."]
    index.compact()
    index.verify()


def test_a_text_in_two_batches_is_encoded_once(index, monkeypatch):
    monkeypatch.setattr("dualcse_rs.files.document._BATCH_DOCUMENTS", 2)
    changes = index.add_file(["slow soup", "cheap room"] * 4)
    assert (changes.added, changes.encoded) == (8, 2)
    assert len(index.search("slow soup", None, min_score=0.9999)) == 4
