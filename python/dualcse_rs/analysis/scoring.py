"""Ranks documents by implicitness, and tags them against statements."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays.checks import Floats
from ..arrays.similarity import cosine_matrix, implicitness
from ..files.document import Document, check_text
from ..model import Model
from ..retrieval.passages import Batch
from .collection import Collection, Progress

STATES, IMPLIES, NEITHER = "states", "implies", "neither"


class Scored(NamedTuple):
    """A document, with the score and the words of its best passage."""

    document: Document
    score: float
    passage: str


def rank_by_implicitness(collection: Collection, k: int | None, progress: Progress) -> list[Scored]:
    """Return the `k` documents with the most implicit passages, or all if `k` is None."""
    if not collection.model.dual:
        raise ValueError("A single-vector model has no implicitness. Use a DualCSE model.")
    ranked: list[Scored] = []
    for batch in collection.batches(progress):
        ranked += implicitness_of(batch)
        if k is not None:
            ranked = sorted(ranked, key=lambda scored: -scored.score)[:k]
    return sorted(ranked, key=lambda scored: -scored.score)


def implicitness_of(batch: Batch) -> list[Scored]:
    """Return each document with its most implicit passage."""
    return _best_passages(batch, implicitness(batch.passages.embeddings()))


class Evidence(NamedTuple):
    """A document's best passage for a statement, by each view."""

    explicit: Scored
    implicit: Scored


class Tag(NamedTuple):
    """Whether a document states or implies a statement, and the passage that decides it."""

    tag: str
    best: Scored


def weigh(batches: Iterable[Batch], statements: Floats) -> Iterator[list[Evidence]]:
    """Yield each document's evidence for each statement's explicit vector."""
    for batch in batches:
        views = [
            [_best_passages(batch, scores) for scores in cosine_matrix(statements, vectors)]
            for vectors in batch.passages.vectors
        ]
        by_statement = [map(Evidence, *pair) for pair in zip(views[0], views[-1], strict=True)]
        yield from map(list, zip(*by_statement, strict=True))


def decide(evidence: Evidence, threshold: float) -> Tag:
    """A text states what its explicit view exceeds, and else implies what its implicit one does."""
    if evidence.explicit.score > threshold:
        return Tag(STATES, evidence.explicit)
    if evidence.implicit.score > threshold:
        return Tag(IMPLIES, evidence.implicit)
    return Tag(NEITHER, max(evidence, key=lambda scored: scored.score))


def _best_passages(batch: Batch, scores: Floats) -> list[Scored]:
    documents, passages = batch
    order = np.lexsort((-scores, passages.documents))
    return [
        Scored(document, float(scores[row]), passages.text_of(row, document))
        for document, row in zip(documents, order[passages.starts].tolist(), strict=True)
    ]


def encode_statements(model: Model, statements: Sequence[str]) -> Floats:
    """Return the explicit vectors of distinct statements."""
    for statement, count in Counter(statements).items():
        check_text(statement, "A statement")
        if count > 1:
            raise ValueError(f"The statement {statement!r} is given twice. Keep one.")
    return model.encode(statements).explicit


def choose_thresholds(model: Model, given: Sequence[float], statements: int) -> list[float]:
    """Return a threshold per statement, from one for each, one for all, or the model's own."""
    if not given:
        if model.threshold is None:
            raise ValueError(
                "The model has no threshold of its own. Pass --threshold, or tune it with --labels."
            )
        given = [model.threshold]
    if len(given) not in (1, statements):
        raise ValueError(
            f"There are {len(given)} thresholds for {statements} statements. "
            "Give one for all, or one for each."
        )
    for threshold in given:
        if not -1 <= threshold <= 1:
            raise ValueError(f"A threshold is a cosine, from -1 to 1, not {threshold}.")
    return list(given) * (statements // len(given))


@dataclass
class Tally:
    """A statement's counts, and its `keep` best tagged documents."""

    statement: str
    threshold: float
    keep: int
    counts: Counter[str] = field(default_factory=Counter)
    _best: list[Tag] = field(default_factory=list)

    def add(self, evidence: Evidence) -> Tag:
        tag = decide(evidence, self.threshold)
        self.counts[tag.tag] += 1
        if tag.tag != NEITHER:
            self._best.append(tag)
            if len(self._best) > 2 * self.keep:
                self._best = self.best()
        return tag

    def best(self) -> list[Tag]:
        return sorted(self._best, key=lambda tag: -tag.best.score)[: self.keep]


def tag(
    batches: Iterable[Batch], statements: Floats, tallies: Sequence[Tally]
) -> Iterator[list[Tag]]:
    """Yield each document's tags, one per statement, and count them in the tallies."""
    for row in weigh(batches, statements):
        yield [tally.add(evidence) for tally, evidence in zip(tallies, row, strict=True)]
