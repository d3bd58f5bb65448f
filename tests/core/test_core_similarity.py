import math

import numpy as np
import pytest
from core_reference import cosines, losses

import dualcse_rs as dc

pytestmark = pytest.mark.usefixtures("_every_path")

TWINS = [[1, 0], [1, 0], [0, 1]]


def test_cosine_matrix_agrees_with_float64(rng):
    for _ in range(40):
        n, m = rng.choice([0, 1, 7, 16, 50, 130], 2)
        batch, d = [(), (0,), (1,), (5,)][rng.integers(4)], rng.choice([1, 3, 16, 47, 384])
        a, b = rng.standard_normal((*batch, n, d)), rng.standard_normal((*batch, m, d))
        found, expected = dc.cosine_matrix(a, b), cosines(a, b)
        assert (found.shape, found.dtype) == (expected.shape, np.float32)
        np.testing.assert_allclose(found, expected, atol=2e-6)


def test_cosine_matrix_across_blocks_and_threads(rng):
    a = rng.standard_normal((2100, 24))
    dc.set_num_threads(3)
    result = dc.cosine_matrix(a)
    np.testing.assert_allclose(result, cosines(a, a), atol=2e-6)
    dc.set_num_threads(1)
    np.testing.assert_array_equal(dc.cosine_matrix(a), result)


def test_implicitness_is_one_minus_the_cosine(rng):
    explicit, implicit = rng.standard_normal((2, 601, 19))
    scores = dc.implicitness(dc.DualEmbeddings(explicit, implicit))
    np.testing.assert_allclose(scores, 1 - cosines(explicit, implicit).diagonal(), atol=1e-6)


@pytest.mark.parametrize("masking", ["none", "candidates", "pairs", "groups"])
def test_info_nce_agrees_with_float64(rng, masking):
    for n, m, d in [(1, 1, 1), (5, 3, 3), (16, 16, 16), (50, 131, 47), (420, 75, 8), (19, 9000, 5)]:
        anchors, candidates = rng.standard_normal((n, d)), rng.standard_normal((m, d))
        targets, temperature = rng.integers(m, size=n), rng.choice([0.02, 0.05, 1])
        mask, options = np.ones((n, m), bool), {}
        if masking == "candidates":
            mask = options["mask"] = (rng.random(m) < 0.3) | np.isin(np.arange(m), targets)
        elif masking != "none":
            options["mask"] = (rng.random((n, m)) < 0.5) | (np.arange(m) == targets[:, None])
            mask = options["mask"].copy()
        if masking == "groups":
            ours, theirs = rng.integers(3, size=n) << 40, rng.integers(3, size=m) << 40
            options |= {"anchor_groups": ours, "candidate_groups": theirs}
            mask &= (ours[:, None] != theirs) | (np.arange(m) == targets[:, None])
        expected = losses(anchors, candidates, targets, mask, temperature)
        for reduction, reduce in [("none", np.asarray), ("mean", np.mean), ("sum", np.sum)]:
            loss = dc.info_nce(
                anchors,
                candidates,
                targets,
                temperature=temperature,
                reduction=reduction,
                **options,
            )
            np.testing.assert_allclose(loss, reduce(expected), rtol=1e-5, atol=3e-5)


def test_a_duplicate_in_the_batch_can_be_masked():
    def first_loss(**options):
        return dc.info_nce(TWINS, TWINS, temperature=1, reduction="none", **options)[0]

    mask = [[True, False, True], [False, True, True], [True, True, True]]
    groups = ["a", "a", "b"]
    assert first_loss() == pytest.approx(0.8620, abs=5e-5)
    assert first_loss(mask=mask) == pytest.approx(0.3133, abs=5e-5)
    assert first_loss(anchor_groups=groups, candidate_groups=groups) == first_loss(mask=mask)


@pytest.mark.parametrize("temperature", [5e-324, 1e-40, 1e-6, 0.05, 1e300])
def test_four_equal_vectors_lose_ln_4_at_any_temperature(rng, temperature):
    same = np.tile(rng.standard_normal(50), (4, 1))
    assert dc.info_nce(same, same, temperature=temperature) == pytest.approx(math.log(4))


def test_a_tiny_temperature_does_not_overflow():
    loss = dc.info_nce(np.eye(2), np.eye(2), [0, 0], temperature=1e-60, reduction="none")
    np.testing.assert_allclose(loss, [0, 1e60], atol=1e-12)


def test_info_nce_does_not_depend_on_threads(rng):
    anchors, candidates = rng.standard_normal((300, 32)), rng.standard_normal((5000, 32))
    results = []
    for threads in (1, 3):
        dc.set_num_threads(threads)
        results.append(dc.info_nce(anchors, candidates, reduction="none"))
    np.testing.assert_array_equal(*results)
