"""Draws a counting sample, and estimates a count from its labels.

The chance that a statement holds is modelled as a smooth curve over the score. The sample fits the
curve, and the unlabelled documents are drawn from it. The scores are fixed before the first label
of the sample, and they alone decide who is sampled, so favouring high scores biases nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from .learning import Doubles, fit_logistic, sigmoid
from .rule import Columns

FEWEST_LABELS = 10

# A document's chance to be drawn goes as (the share that outranks it + _HEAD) ** -_TILT.
_HEAD, _TILT = 0.04, 0.7
_GOLDEN = (5**0.5 - 1) / 2
_MOST_STEPS = 100_000
# The prior of the log-odds, over z standard deviations of the score: a line through z = 1, with
# bumps. Each is a mean and a deviation.
_LEVEL, _SLOPE, _BUMPS = (-3.0, 3.0), (1.8, 1.3), 0.8
_KNOTS, _BUMP_WIDTH = np.arange(-3, 6.1, 1.5), 1.2
_Z_RANGE, _BINS_PER_Z = (-3, 7), 5
_DRAWS, _WIDENING = 4000, 1.1


class Estimate(NamedTuple):
    value: int
    low: int
    high: int


class Design:
    """How a statement's sample is drawn, from scores that none of its labels has touched."""

    def __init__(self, scores: Floats, hashes: NDArray[np.uint64]) -> None:
        readable = np.flatnonzero(np.isfinite(scores))
        readable = readable[np.argsort(hashes[readable])]
        self._ranked = readable[np.argsort(-scores[readable], kind="stable")]
        ordered = scores[self._ranked].astype(np.float64)
        z = (ordered - ordered.mean()) / (ordered.std() or 1) if len(ordered) else ordered
        self._bins = np.zeros(len(scores), np.int8)
        self._bins[self._ranked] = np.rint(z.clip(*_Z_RANGE) * _BINS_PER_Z)
        self._is_readable = np.isfinite(scores)

    def order(self, seed: list[int]) -> Columns:
        """Return the documents in the order of asking. Any first few are a fair sample."""
        total = len(self._ranked)
        if not total:
            return self._ranked
        random = np.random.default_rng(seed)
        edges = np.cumsum(((np.arange(total) + 0.5) / total + _HEAD) ** -_TILT)
        # Steps of the golden ratio cover the ranks evenly, wherever they stop.
        points = (random.random() + _GOLDEN * np.arange(min(4 * total, _MOST_STEPS))) % 1
        ranks = np.searchsorted(edges, points * edges[-1])
        ranks = ranks[np.sort(np.unique(ranks, return_index=True)[1])]
        others = random.permutation(np.delete(self._ranked, ranks))
        order: Columns = np.concatenate([self._ranked[ranks], others])
        return order

    def estimate(
        self, members: Columns, known: NDArray[np.int8], is_sampled: NDArray[np.bool_]
    ) -> Estimate | None:
        """Count the members for which the statement holds, or return None if too few are sampled.

        `known` is 1 or 0 where a person has labelled a document, and else -1.
        """
        labels, sampled = known[members], members[is_sampled[members]]
        sure = int((labels == 1).sum())
        unknown = members[(labels < 0) & self._is_readable[members]]
        if not len(unknown):
            return Estimate(sure, sure, sure)
        if len(sampled) < FEWEST_LABELS:
            return None
        random = np.random.default_rng(0)
        curves = _curves(self._bins[sampled], known[sampled], random)
        bins, sizes = np.unique(self._bins[unknown], return_counts=True)
        features, offsets = _basis(bins)
        totals = sure + random.binomial(sizes, sigmoid(offsets + curves @ features.T)).sum(axis=1)
        low, value, high = np.quantile(totals, [0.025, 0.5, 0.975])
        return Estimate(round(value), int(low), int(np.ceil(high)))


def _basis(bins: NDArray[np.int8]) -> tuple[Doubles, Doubles]:
    z = bins / _BINS_PER_Z
    bumps = np.exp(-0.5 * ((z[:, None] - _KNOTS) / _BUMP_WIDTH) ** 2)
    bumps *= _BUMPS / np.linalg.norm(bumps, axis=1, keepdims=True)
    features = np.column_stack([np.full(len(z), _LEVEL[1]), _SLOPE[1] * (z - 1), bumps])
    return features, _LEVEL[0] + _SLOPE[0] * (z - 1)


def _curves(
    bins: NDArray[np.int8], labels: NDArray[np.int8], random: np.random.Generator
) -> Doubles:
    """Draw weights from the posterior: from a normal around its mode, and again by importance."""
    features, offsets = _basis(bins)
    mode = fit_logistic(features, offsets, labels.astype(np.float64))
    chances = sigmoid(offsets + features @ mode)
    precision = features.T * (chances * (1 - chances)) @ features + np.eye(len(mode))
    noise = random.standard_normal((_DRAWS, len(mode)))
    drawn = mode + _WIDENING * noise @ np.linalg.cholesky(np.linalg.inv(precision)).T

    distinct, which = np.unique(bins, return_inverse=True)
    features, offsets = _basis(distinct)
    odds = offsets + drawn @ features.T
    fit = odds @ np.bincount(which, labels) - np.logaddexp(0, odds) @ np.bincount(which)
    importance = fit + 0.5 * ((noise**2).sum(axis=1) - (drawn**2).sum(axis=1))
    shares = np.exp(importance - importance.max())
    curves: Doubles = drawn[random.choice(_DRAWS, _DRAWS, p=shares / shares.sum())]
    return curves
