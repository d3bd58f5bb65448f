"""Estimating implicitness: which sentence of a pair leaves more unsaid?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays.similarity import implicitness
from ..datasets.inli import InliRow
from .encoding import Encoded, Encoder, Floats

Pair = tuple[str, str]
"""A more implicit sentence and a less implicit one."""


@dataclass(frozen=True)
class EisResult:
    """The share of pairs put in the right order by the model, and by length alone."""

    accuracy: float
    length_baseline: float
    per_pair: Floats = field(repr=False, compare=False)


def pairs_of(rows: Sequence[InliRow]) -> list[Pair]:
    """Pair each premise with each of its hypotheses."""
    return [(row.premise, text) for row in rows for text in row.hypotheses().values()]


def evaluate_eis(encoder: Encoder, pairs: Sequence[Pair]) -> EisResult:
    """Count the pairs whose first sentence has the higher implicitness. A tie is wrong."""
    baseline = length_baseline(pairs)
    encoded = Encoded(encoder, (text for pair in pairs for text in pair))
    if np.array_equal(encoded.embeddings.explicit, encoded.embeddings.implicit):
        raise ValueError("A single-vector model has no EIS score: its two views are equal.")
    scores = implicitness(encoded.embeddings)
    more, less = (scores[encoded.rows(side)] for side in zip(*pairs, strict=True))
    per_pair = np.where(more > less, 100.0, 0.0)
    return EisResult(float(per_pair.mean()), baseline, per_pair)


def length_baseline(pairs: Sequence[Pair]) -> float:
    """Return the accuracy of calling the sentence with more characters the more implicit."""
    if not pairs:
        raise ValueError("EIS needs at least one pair of sentences.")
    return 100 * sum(len(more) > len(less) for more, less in pairs) / len(pairs)
