"""The array API in plain float64 NumPy."""

import numpy as np

TOLERANCE = 1e-6


def cosines(a, b):
    a, b = (np.asarray(x, np.float64) for x in (a, b))
    a, b = (x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-300) for x in (a, b))
    return a @ b.swapaxes(-1, -2)


def losses(anchors, candidates, targets, mask, temperature):
    logits = np.where(mask, cosines(anchors, candidates) / temperature, -np.inf)
    return np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(logits)), targets]


def assert_top(hits, scores, k):
    """`hits` are the best `k` under `scores`, in which masked rows are -inf."""
    width = min(k, np.isfinite(scores[0]).sum())
    assert hits.indices.shape == hits.scores.shape == (len(scores), width)
    own = np.take_along_axis(scores, hits.indices, axis=1)
    np.testing.assert_allclose(hits.scores, own, rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(hits.scores, -np.sort(-scores)[:, :width], rtol=0, atol=TOLERANCE)
    falls, rises = np.diff(hits.scores) < 0, np.diff(hits.indices) > 0
    assert (falls | (np.diff(hits.scores) == 0) & rises).all()
    assert (np.diff(np.sort(hits.indices)) > 0).all()


def assert_same(hits, other):
    np.testing.assert_array_equal(hits.indices, other.indices, strict=True)
    np.testing.assert_array_equal(hits.scores, other.scores, strict=True)
    np.testing.assert_array_equal(hits.views, other.views)
