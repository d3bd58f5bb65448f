"""Semantic textual similarity: do cosines order pairs as people do?"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from .encoding import Encoded, Encoder, Floats, paired_cosines

Pairs = Sequence[tuple[str, str, float]]


def evaluate_sts(encoder: Encoder, pairs: Pairs) -> float:
    """Return Spearman's correlation of the explicit view's cosines with the gold scores."""
    return spearman_of(encoder, pairs)(np.ones(len(pairs)))


def spearman_of(encoder: Encoder, pairs: Pairs) -> Callable[[Floats], float]:
    """Encode the pairs, and return their correlation as a function of how often each counts."""
    if len({gold for _, _, gold in pairs}) < 2:
        raise ValueError("STS needs at least two pairs with different gold scores.")
    first, second, gold = zip(*pairs, strict=True)
    encoded = Encoded(encoder, first + second)
    cosines = paired_cosines(encoded.explicit(first), encoded.explicit(second))
    levels = [np.unique(values, return_inverse=True)[1] for values in (cosines, np.array(gold))]

    def spearman(counts: Floats) -> float:
        x, y = (_centred_ranks(level, counts) for level in levels)
        spread = np.sqrt(np.sum(counts * x * x) * np.sum(counts * y * y))
        # A collapsed model gives every pair one cosine, and so orders nothing.
        return float(100 * np.sum(counts * x * y) / spread) if spread else 0.0

    return spearman


def _centred_ranks(levels: NDArray[np.intp], counts: Floats) -> Floats:
    """Tied values, which share a level, take the mean of their ranks."""
    sizes = np.bincount(levels, weights=counts)
    ranks: Floats = np.cumsum(sizes) - sizes / 2 - counts.sum() / 2
    return ranks[levels]
