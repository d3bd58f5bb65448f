"""The rule that scores a passage for one statement, from its vectors and its document's words.

A rule looks at one document at a time. So it gives the same score in any shard, in any batch and
in next month's export.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix

Columns = NDArray[np.intp]
Weights = Mapping[str, float]

_K1, _B = 1.2, 0.75
_KEPT_STEMS = 768
# Words close at most half the gap between a cosine and this ceiling. So they lift a weak match,
# and never put "great location" above "the location was poor" for a bad location.
_CEILING, _MOST_LIFT, _WORD_SCALE = 0.8, 0.5, 0.25


@dataclass(frozen=True)
class Lesson:
    """What labels add: score = gain × unaided + shift + direction · implicit + words."""

    gain: float
    shift: float
    direction: Floats
    words: Weights

    def after(self, earlier: "Lesson | None") -> "Lesson":
        """Return the one lesson that does what `earlier` and then this one do."""
        if earlier is None:
            return self
        words = {stem: self.gain * weight for stem, weight in earlier.words.items()}
        return Lesson(
            self.gain * earlier.gain,
            self.gain * earlier.shift + self.shift,
            (self.gain * earlier.direction + self.direction).astype(np.float32),
            words | {stem: words.get(stem, 0) + weight for stem, weight in self.words.items()},
        )


@dataclass(frozen=True)
class Rule:
    """A document matches if its best passage scores above `cut`.

    `trust`, from 0 to 1, is the share of the score that comes from the `refined` vector and the
    `words`. The rest is the cosine with the `plain` vector, by the better view.
    """

    plain: Floats
    refined: Floats
    trust: float
    cut: float
    usual_length: float
    words: Weights = field(default_factory=dict)
    own_words: Weights = field(default_factory=dict)
    lesson: Lesson | None = None


class Words:
    """The words of some documents: each one's number of them, and where a stem is, how often."""

    def __init__(
        self, lengths: NDArray[Any], places: Callable[[str], tuple[Columns, NDArray[Any]]]
    ) -> None:
        self.lengths, self.places = lengths, places

        @lru_cache(_KEPT_STEMS)
        def worths(stem: str, usual_length: float) -> tuple[Columns, NDArray[Any]]:
            columns, counts = places(stem)
            return columns, saturated(counts, lengths[columns] / usual_length)

        self._worths = worths

    def weigh(self, weights: Weights, usual_length: float) -> Floats:
        """Return each document's BM25 score, with `weights` in the place of rarity."""
        if not (stems := sorted(weights)):
            return np.zeros(len(self.lengths), np.float32)
        columns, worths = zip(*(self._worths(stem, usual_length) for stem in stems), strict=True)
        repeated = np.array([weights[stem] for stem in stems]).repeat(list(map(len, columns)))
        parts = repeated * np.concatenate(worths)
        return np.bincount(np.concatenate(columns), parts, len(self.lengths)).astype(np.float32)


def saturated(counts: Any, relative_lengths: Any) -> Any:
    """Return BM25's worth of a word's occurrences: 1 for once in a text of the usual length."""
    return counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_lengths))


class Scorer:
    """Scores rows by several rules, with one product for them all."""

    def __init__(self, rules: Sequence[Rule], words: Words) -> None:
        self._rules = rules
        self._lifts = [
            _MOST_LIFT * np.tanh(words.weigh(rule.words, rule.usual_length) / _WORD_SCALE)
            for rule in rules
        ]
        self._taught = {
            number: words.weigh(rule.lesson.words, rule.usual_length) + rule.lesson.shift
            for number, rule in enumerate(rules)
            if rule.lesson
        }

    def __call__(self, views: Sequence[Floats], owners: Columns) -> Floats:
        """Return (rules, rows) scores. `owners` holds each row's document."""
        rules = self._rules
        lessons = [rule.lesson.direction for rule in rules if rule.lesson]
        directions = np.array([*(rule.refined for rule in rules), *lessons])
        products = np.ascontiguousarray(cosine_matrix(views[-1], directions).T)
        scores, learned = products[: len(rules)], iter(products[len(rules) :])
        for number, (rule, row) in enumerate(zip(rules, scores, strict=True)):
            row += self._lifts[number][owners] * np.maximum(_CEILING - row, 0)
            if rule.trust < 1:
                plain = np.maximum.reduce([cosine_matrix(v, rule.plain[None])[:, 0] for v in views])
                row[:] = rule.trust * row + (1 - rule.trust) * plain
            if rule.lesson:
                row *= rule.lesson.gain
                row += np.linalg.norm(rule.lesson.direction) * next(learned)
                row += self._taught[number][owners]
        return scores


def inner(a: NDArray[Any], b: NDArray[Any]) -> Floats:
    """Return `a @ b.T`, by the core."""
    product = cosine_matrix(a, b)
    product *= np.sqrt(np.einsum("ij,ij->i", a, a), dtype=np.float32)[:, None]
    product *= np.sqrt(np.einsum("ij,ij->i", b, b), dtype=np.float32)
    return product
