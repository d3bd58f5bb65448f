import numpy as np
import pytest

from dualcse_rs.analysis.scoring import Labelled


def test_precision_and_recall():
    labels = Labelled(np.array([0.9, 0.8, 0.7, 0.2, 0.1]), np.array([1, 0, 1, 1, 1], bool))
    assert labels.precision_and_recall(0.5) == (2 / 3, 1 / 2)
    assert labels.precision_and_recall(0.9) == (None, 0)


@pytest.mark.parametrize("seed", range(20))
def test_no_threshold_has_a_better_f1_than_the_tuned_one(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 8, 20) * rng.choice([0.1, 1e-5])
    holds = np.array([True, False, *(rng.random(18) < 0.4)])

    def f1(threshold):
        tagged = scores > threshold
        return 2 * (tagged & holds).sum() / (tagged.sum() + holds.sum())

    assert f1(Labelled(scores, holds).best_threshold()) == max(map(f1, [-1, *scores]))


def test_one_kind_of_label_cannot_tune():
    assert Labelled(np.array([0.1, 0.2]), np.array([True, True])).best_threshold() is None
