import numpy as np
import pytest
from core_reference import assert_same, assert_top, cosines

import dualcse_rs as dc


def gaussian(rng, n, d):
    return rng.standard_normal((n, d))


def duplicates(rng, n, d):
    return gaussian(rng, 5, d)[rng.integers(5, size=n)]


def huge_dimension(rng, n, d):
    return gaussian(rng, n, d) + 300 * (np.arange(d) == 0)


def rising(rng, n, d):
    return gaussian(rng, n, d) + np.linspace(-2, 2, n)[:, None]


def sparse(rng, n, d):
    return gaussian(rng, n, d) * (rng.random((n, d)) < 0.1)


def signs(rng, n, d):
    return np.sign(gaussian(rng, n, d) + 1)


@pytest.mark.usefixtures("_every_path")
@pytest.mark.parametrize("draw", [gaussian, duplicates, huge_dimension, rising, sparse, signs])
def test_topk_agrees_with_float64(rng, draw):
    for _ in range(12):
        n = rng.choice([1, 17, 100, 1500, 9000])
        d = rng.choice([1, 3, 16, 33, 129, 384])
        q, k = rng.choice([1, 3, 5, 16, 37, 70]), rng.choice([1, 10, 100])
        queries = draw(rng, q, d)
        corpus = dc.DualEmbeddings(draw(rng, n, d), draw(rng, n, d))
        mask = rng.random(n) < rng.choice([0.02, 0.5, 1])
        view = rng.choice(["explicit", "implicit", "both"])
        picked = ["explicit", "implicit"] if view == "both" else [view]
        scores = np.max([cosines(queries, getattr(corpus, name)) for name in picked], axis=0)
        hits = dc.topk(queries, corpus, k, view=view, mask=mask)
        assert_top(hits, np.where(mask, scores, -np.inf), k)
        assert_same(hits, dc.topk(queries, dc.prepare(corpus), k, view=view, mask=mask))


def test_results_do_not_depend_on_k_threads_or_batch(rng, form):
    corpus = form(gaussian(rng, 4000, 65)[rng.integers(4000, size=30_000)])
    queries = gaussian(rng, 600, 65)
    whole = dc.topk(queries, corpus, 10)
    for threads in (1, 2, 5):
        dc.set_num_threads(threads)
        for count in (1, 4, 13, 600):
            hits = dc.topk(queries[:count], corpus, 5)
            np.testing.assert_array_equal(hits.indices, whole.indices[:count, :5])
            np.testing.assert_array_equal(hits.scores, whole.scores[:count, :5])


@pytest.mark.parametrize("count", [1, 20])
def test_equal_scores_come_lowest_row_first(rng, form, count):
    corpus = form(np.tile(gaussian(rng, 1, 48), (50_000, 1)))
    assert dc.topk(gaussian(rng, count, 48), corpus, 4).indices.tolist() == [[0, 1, 2, 3]] * count


def test_both_views_give_each_row_once_and_explicit_wins_a_tie(form):
    corpus = form(dc.DualEmbeddings([[1, 0], [0, 1], [3, 4]], [[1, 0], [4, 3], [0, 1]]))
    hits = dc.topk([1, 0], corpus)
    assert hits.indices.tolist() == [0, 1, 2]
    assert hits.views.tolist() == ["explicit", "implicit", "explicit"]
    np.testing.assert_allclose(hits.scores, [1, 0.8, 0.6], atol=1e-6)
    assert dc.topk([1, 0], corpus, view="implicit").views.tolist() == ["implicit"] * 3


def test_query_view_picks_the_querys_vector():
    queries = dc.DualEmbeddings([[1, 0]], [[0, 1]])
    assert dc.topk(queries, np.eye(2), 1).indices.tolist() == [[0]]
    assert dc.topk(queries[0], np.eye(2), 1, query_view="implicit").indices.tolist() == [1]


def test_too_few_rows_give_a_narrower_result(form):
    queries, corpus = np.ones((2, 3)), form(np.eye(3))
    scores, indices = dc.topk(queries, corpus, 10**30)
    assert (scores.dtype, indices.dtype, indices.shape) == (np.float32, np.int64, (2, 3))
    assert dc.topk(queries, corpus, mask=[False, True, False]).indices.tolist() == [[1], [1]]
    assert dc.topk(queries, corpus, mask=[False] * 3).views.shape == (2, 0)
    assert dc.topk(queries, form(np.empty((0, 3)))).indices.shape == (2, 0)
    assert dc.topk(queries[:0], corpus, 2).indices.shape == (0, 2)
    assert dc.range_search(queries[:0], corpus, 0) == []


@pytest.mark.usefixtures("_every_path")
@pytest.mark.parametrize("count", [1, 20])
def test_range_search_is_the_ranking_cut_at_an_inclusive_score(rng, form, count):
    corpus = form(dc.DualEmbeddings(gaussian(rng, 3000, 40), gaussian(rng, 3000, 40)))
    queries, mask = gaussian(rng, count, 40), rng.random(3000) < 0.8
    ranking = dc.topk(queries, corpus, 3000, mask=mask)
    cut = ranking.scores[0, 25]
    found = dc.range_search(queries, corpus, cut, mask=mask)
    assert len(found[0].indices) == 26
    for hits, scores, indices, views in zip(found, *ranking, ranking.views, strict=True):
        np.testing.assert_array_equal(hits.indices, indices[scores >= cut])
        np.testing.assert_array_equal(hits.views, views[scores >= cut])
    assert_same(dc.range_search(queries[0], corpus, cut, mask=mask), found[0])
    assert_same(dc.topk(queries[0], corpus, 99, mask=mask, min_score=cut), found[0])


@pytest.mark.parametrize(
    ("cut", "count"), [(-np.inf, 3), (-1, 3), (-0.0, 2), (0, 2), (1, 1), (1.5, 0), (1e300, 0)]
)
def test_range_search_at_the_ends_of_the_scale(form, cut, count):
    hits = dc.range_search([1, 0], form([[1, 0], [0, -1], [-1, 0]]), cut)
    assert hits.indices.tolist() == list(range(count))


def test_a_dimension_too_large_for_integer_sums(rng, form):
    corpus = np.sign(rng.standard_normal((40, 140_000), np.float32) + 3)
    hits = dc.range_search(corpus[7], form(corpus), 0.9999)
    assert hits.indices.tolist() == [7]


def test_vectors_of_two_models_never_meet(form):
    corpus = form(dc.DualEmbeddings(np.eye(2), np.eye(2), "one"))
    with pytest.raises(ValueError, match=r"different models.*'two' and 'one'"):
        dc.topk(dc.DualEmbeddings([1, 0], [1, 0], "two"), corpus)
    for fingerprint in ("one", None):
        assert dc.topk(dc.DualEmbeddings([1, 0], [1, 0], fingerprint), corpus).indices[0] == 0
