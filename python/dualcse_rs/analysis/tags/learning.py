"""Learns from labels, and picks the documents whose labels would teach most.

The learner is a logistic regression whose prior is the rule so far. So no labels change nothing,
and one label changes little.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from .corpus import Batch, Corpus, Item, Sample, smallest
from .rule import Columns, Lesson, Rule, inner, saturated

Doubles = NDArray[np.float64]

# The prior's log-odds are _ODDS_AT_CUT + _SLOPE × (score − cut). F1 is best with a cut under even.
_SLOPE, _ODDS_AT_CUT = 7.0, -0.4
# How far labels may move the log-odds, as the prior's deviation for each kind of feature.
_VECTOR, _WORDS, _SHIFT, _GAIN = 3.5, 2.8, 0.7, 5.5
# A few labels may be slips or oddities. With this many, those deviations are halved.
_HALF_STRENGTH = 5
_MOST_WORDS = 128
# A judge's log-odds z are taken for _JUDGE_SCALE × (z + _JUDGE_SHIFT), at half a person's weight.
_JUDGE_SCALE, _JUDGE_SHIFT, _JUDGE_WEIGHT = 0.25, 2.0, 0.5
# A judge is strict about one statement and lax about the next. So it gets a shift and a gain of its
# own, which the rule does not keep: it mostly teaches which of two like scores is the better.
_OWN_SHIFT, _OWN_GAIN = 2.0, 25.0
# Questions go where a yes is about as likely as a no, and away from each other.
_ASKED_ODDS, _VARIETY = 0.2, 1.0
_SPARE_CANDIDATES, _NEAREST = 200, 20_000


class Example(NamedTuple):
    """A document with a person's answer, or with a judge's log-odds."""

    item: Item
    holds: bool
    log_odds: float | None = None

    @property
    def target(self) -> float:
        if self.log_odds is None:
            return float(self.holds)
        return float(sigmoid(_JUDGE_SCALE * (self.log_odds + _JUDGE_SHIFT)))


def sigmoid(log_odds: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def fit_logistic(
    features: Doubles, offsets: Doubles, targets: Doubles, worths: Doubles | float = 1.0
) -> Doubles:
    """Return the likeliest weights under a standard normal prior, by Newton's method."""
    rows, columns = features.shape
    kernel = features @ features.T if rows < columns else None
    weights = np.zeros(columns)
    for _ in range(50):
        chances = sigmoid(offsets + features @ weights)
        curvature = worths * chances * (1 - chances)
        gradient = features.T @ (worths * (targets - chances)) - weights
        if kernel is None:
            step = np.linalg.solve(features.T * curvature @ features + np.eye(columns), gradient)
        else:  # Woodbury's identity, for the smaller system.
            system = np.eye(rows) + curvature[:, None] * kernel
            pulls = np.linalg.solve(system, curvature * (features @ gradient))
            step = gradient - features.T @ pulls
        largest = np.abs(features @ step).max()
        weights += step / max(1, largest / 2)
        if largest < 1e-3:
            break
    return weights


def learn(rule: Rule, sample: Sample, examples: Sequence[Example]) -> Rule:
    """Return the rule after some labels."""
    if not examples:
        return rule
    batch = Batch([example.item for example in examples])
    answers = np.array([example.target for example in examples])
    is_judged = np.array([example.log_odds is not None for example in examples])
    worths = np.where(is_judged, _JUDGE_WEIGHT, 1.0)
    rows, scores = batch.score(rule)
    margins = scores.astype(np.float64) - rule.cut
    offsets = _ODDS_AT_CUT + _SLOPE * margins
    scales, words = _word_features(batch, sample, rule, worths * (answers - sigmoid(offsets)))
    vectors = _VECTOR * _softened(batch, rows, sample)
    judges = (_OWN_SHIFT * is_judged, _OWN_GAIN * margins * is_judged)
    features = np.column_stack(
        [np.full(len(rows), _SHIFT), _GAIN * margins, vectors, words, *judges]
    )

    strength = len(answers) / (len(answers) + _HALF_STRENGTH)
    weights = strength * fit_logistic(strength * features, offsets, answers, worths) / _SLOPE
    weights = weights[: -len(judges)]
    gain = 1 + _GAIN * weights[1]
    direction = _VECTOR * sample.softening @ weights[2 : 2 + vectors.shape[1]]
    shift = _SHIFT * weights[0] + (1 - gain) * rule.cut - direction @ sample.mean
    by_stem = zip(scales, weights[2 + vectors.shape[1] :].tolist(), strict=True)
    taught = {stem: scales[stem] * weight for stem, weight in by_stem}
    lesson = Lesson(float(gain), float(shift), direction.astype(np.float32), taught)
    return replace(rule, lesson=lesson.after(rule.lesson))


def _softened(batch: Batch, rows: Columns, sample: Sample) -> Floats:
    return inner(batch.passages.vectors[-1][rows] - sample.mean, sample.softening)


def _word_features(
    batch: Batch, sample: Sample, rule: Rule, surprises: Doubles
) -> tuple[dict[str, float], Doubles]:
    """Return the scales and the columns of the stems that best explain the surprising labels."""
    unit = _WORDS / sample.usual_weight
    scales = {s: unit * sample.rarity(s) for s in batch.holders if sample.is_telling(s)}
    totals = dict(zip(scales, batch.totals(surprises[None], list(scales))[0], strict=True))
    promise = {stem: scale * abs(totals[stem]) for stem, scale in scales.items()}
    chosen = sorted(promise, key=promise.__getitem__, reverse=True)[:_MOST_WORDS]
    features = np.zeros((len(surprises), len(chosen)))
    lengths = batch.words.lengths / rule.usual_length
    for number, stem in enumerate(chosen):
        holders, counts = batch.words.places(stem)
        features[holders, number] = scales[stem] * saturated(counts, lengths[holders])
    return {stem: scales[stem] for stem in chosen}, features


def most_instructive(
    corpus: Corpus, rule: Rule, scores: Floats, answered: Sequence[int], count: int
) -> list[tuple[int, Item]]:
    """Return up to `count` documents that are in doubt, and unlike each other."""
    doubts = np.abs(_ODDS_AT_CUT + _SLOPE * (scores - rule.cut) - _ASKED_ODDS)
    known = np.array(answered, np.intp)
    doubts[known] = np.inf
    nearest = smallest(doubts, max(count, _NEAREST), corpus.census.hashes)
    nearest = nearest[np.isfinite(doubts[nearest])]
    # Copies of one text have one score, and are asked about only when nothing else is left.
    is_copy = np.isin(scores[nearest], scores[known]) | (np.diff(scores[nearest], prepend=9e9) == 0)
    spare = min(7 * count, _SPARE_CANDIDATES)
    originals, copies = nearest[~is_copy], nearest[is_copy]
    found = list(corpus.items(originals[: count + spare]))
    if len(found) <= count:
        return found + list(corpus.items(copies[: count - len(found)]))
    batch = Batch([item for _, item in found])
    vectors = _softened(batch, batch.score(rule)[0], corpus.sample)
    costs, likeness = doubts[[column for column, _ in found]], np.zeros(len(found))
    chosen = []
    for _ in range(min(count, _SPARE_CANDIDATES)):
        chosen.append(int(np.argmin(costs + _VARIETY * likeness)))
        costs[chosen[-1]] = np.inf
        likeness = np.maximum(likeness, cosine_matrix(vectors, vectors[chosen[-1:]])[:, 0])
    chosen += np.flatnonzero(np.isfinite(costs))[: count - len(chosen)].tolist()
    return [found[number] for number in chosen]
