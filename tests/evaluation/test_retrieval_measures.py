import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

import dualcse_rs as dc
from dualcse_rs.datasets.benchmarks import RetrievalCollection
from dualcse_rs.evaluation import ranking
from dualcse_rs.evaluation.retrieval import evaluate_retrieval

VIEWS = {"explicit": [0], "implicit": [1], "both": [0, 1]}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_TEXTS", 32)
    monkeypatch.setattr(ranking, "BLOCK_SCORES", 64)


@pytest.mark.parametrize("query_view", ["explicit", "implicit"])
@pytest.mark.parametrize("seed", range(2))
def test_measures_match_scikit_learn_on_a_full_ranking(fake_model, seed, query_view):
    model, random = fake_model(seed=seed), np.random.default_rng(seed)
    documents = {f"d{n}": f"text {random.integers(200)}" for n in range(300)}
    queries = {f"q{n}": f"query {n}" for n in range(5)}
    relevant, implied, opposite = {}, {}, {}
    for query in queries:
        keys = random.permutation(list(documents)).tolist()
        relevant[query] = {key: 1 + n % 3 for n, key in enumerate(keys[:15])} | {keys[15]: 0}
        implied[query], opposite[query] = dict.fromkeys(keys[:4], 1), dict.fromkeys(keys[20:50], 1)
    collection = RetrievalCollection(documents, queries, relevant, implied, opposite)
    result = evaluate_retrieval(model, collection, query_view=query_view)
    assert model.encoded_each_once()

    for view, sides in VIEWS.items():
        for query, text in queries.items():
            scores = {
                key: max(model.cosine(text, *VIEWS[query_view], document, side) for side in sides)
                for key, document in documents.items()
            }
            order = sorted(documents, key=lambda key: -scores[key])
            grades = np.array([relevant[query].get(key, 0) for key in order])
            falling = -np.arange(len(order))
            is_implied = np.isin(order, list(implied[query]))
            kept = is_implied | (grades == 0)
            expected = {
                "map": average_precision_score(grades > 0, falling),
                "ndcg@10": ndcg_score([grades], [falling], k=10),
                "p@10": np.mean(grades[:10] > 0),
                "recall@100": np.sum(grades[:100] > 0) / 15,
                "implied_map": average_precision_score(is_implied[kept], falling[kept]),
                "opposite@10": np.isin(order[:10], list(opposite[query])).mean(),
            }
            found = {name: values[query] / 100 for name, values in result.per_query[view].items()}
            assert found == pytest.approx(expected)


def test_ranks_are_those_of_topk_and_the_corpus_is_encoded_in_blocks(fake_model):
    random = np.random.default_rng(0)
    # Vectors along the axes make different texts tie exactly, across blocks.
    axes = np.eye(8)
    model = fake_model({f"t{n}": axes[random.integers(8, size=2)] for n in range(150)})
    documents = [f"t{n}" for n in random.integers(150, size=200)]
    queries = axes[:4].astype(np.float32)
    wanted = [random.choice(200, size, replace=False) for size in (7, 0, 1, 9)]
    ranks = ranking.ranks_of(model, queries, documents, wanted)
    assert max(map(len, model.calls)) <= 32
    for view in VIEWS:
        hits = dc.topk(queries, model.encode(documents), 200, view=view)
        for order, rows, found in zip(hits.indices, wanted, ranks[view], strict=True):
            assert order[found - 1].tolist() == rows.tolist()


def test_absent_documents_are_missed_and_unjudged_queries_are_left_out(fake_model):
    relevant = {"q": {"d": 1, "gone": 1}, "zero": {"d": 0}}
    queries = {"q": "a", "zero": "b", "unjudged": "c"}
    result = evaluate_retrieval(fake_model(), RetrievalCollection({"d": "x"}, queries, relevant))
    assert result.per_query["both"]["map"] == {"q": 50}
    assert result.means["both"] == pytest.approx(
        {"map": 50, "ndcg@10": 100 / (1 + 1 / np.log2(3)), "p@10": 10, "recall@100": 50}
    )


@pytest.mark.parametrize(("namesake", "expected"), [("ask", 100), ("other", 50)])
def test_a_query_does_not_find_itself(fake_model, namesake, expected):
    near, far = [[1, 0]] * 2, [[1, 1]] * 2
    model = fake_model({"ask": near, "other": near, "answer": far})
    collection = RetrievalCollection({"1": namesake, "2": "answer"}, {"1": "ask"}, {"1": {"2": 1}})
    assert evaluate_retrieval(model, collection).means["explicit"]["map"] == expected


def test_a_collection_with_nothing_relevant_is_refused(fake_model):
    with pytest.raises(ValueError, match="score above 0"):
        evaluate_retrieval(fake_model(), RetrievalCollection({"d": "x"}, {"q": "y"}, {}))
