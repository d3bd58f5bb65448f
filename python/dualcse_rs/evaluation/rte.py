"""Recognising textual entailment: does a premise state or imply a hypothesis?"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..datasets.inli import InliRow
from .encoding import Encoded, Encoder, Floats, paired_cosines

ENTAILED = {"explicit": True, "implied": True, "neutral": False, "contradiction": False}


@dataclass(frozen=True)
class RteResult:
    """Accuracy for each label that the rows have, and the mean of those."""

    threshold: float
    mean: float
    per_label: dict[str, float]
    per_row: dict[str, Floats] = field(repr=False, compare=False)
    """By label: 100 where the row is right, 0 where wrong, NaN where it lacks the label."""


def evaluate_rte(encoder: Encoder, rows: Sequence[InliRow], threshold: float | None) -> RteResult:
    """Score `rows` at `threshold`. None tunes it on these rows: for validation data only."""
    if threshold is not None and not math.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number, not {threshold}.")
    scores = entailment_scores(encoder, rows)
    if threshold is None:
        threshold = best_threshold(scores)
    per_row = {
        label: np.where(np.isnan(score), np.nan, 100.0 * ((score > threshold) == ENTAILED[label]))
        for label, score in scores.items()
    }
    per_label = {label: float(np.nanmean(right)) for label, right in per_row.items()}
    return RteResult(threshold, float(np.mean(list(per_label.values()))), per_label, per_row)


def entailment_scores(encoder: Encoder, rows: Sequence[InliRow]) -> dict[str, Floats]:
    """Return max(cos(r_p, r_h), cos(u_p, r_h)) by label and row, NaN for a missing hypothesis."""
    hypotheses = [row.hypotheses() for row in rows]
    if not any(hypotheses):
        raise ValueError("RTE needs at least one row with a hypothesis.")
    texts = [row.premise for row in rows] + [text for row in hypotheses for text in row.values()]
    encoded = Encoded(encoder, texts)
    scores = {}
    for label in ENTAILED:
        if present := [at for at, row in enumerate(hypotheses) if label in row]:
            premises = [rows[at].premise for at in present]
            r_h = encoded.explicit([hypotheses[at][label] for at in present])
            scores[label] = np.full(len(rows), np.nan)
            scores[label][present] = np.maximum(
                paired_cosines(encoded.explicit(premises), r_h),
                paired_cosines(encoded.implicit(premises), r_h),
            )
    return scores


def best_threshold(scores: Mapping[str, Floats]) -> float:
    """Return the threshold with the best mean accuracy over labels, the lowest of equals.

    It lies midway between two neighbouring scores, so that rounding cannot flip a decision.
    """
    if len({ENTAILED[label] for label in scores}) < 2:
        raise ValueError(
            "Tuning the RTE threshold needs both entailed hypotheses (explicit or implied) and "
            f"others (neutral or contradiction), but the rows have only: {', '.join(scores)}."
        )
    ordered = {label: np.sort(score[~np.isnan(score)]) for label, score in scores.items()}
    edges = np.unique(np.concatenate([[-1.0, 1.0], *ordered.values()]))
    candidates = (edges[:-1] + edges[1:]) / 2
    total = np.zeros(len(candidates))
    for label, score in ordered.items():
        rejected = np.searchsorted(score, candidates, side="right") / len(score)
        total += 1 - rejected if ENTAILED[label] else rejected
    return float(candidates[np.argmax(total.round(12))])
