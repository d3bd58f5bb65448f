"""Tags documents by plain cosines against a threshold, which labelled rows can tune."""

import os
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.checks import Floats, as_number
from ..arrays.similarity import cosine_matrix
from ..files.document import Document, in_batches
from ..files.document_file import ReadOptions
from ..files.labels import read_labels
from ..model import Model
from ..retrieval.passages import Keys, Part, Passages, encode_passages
from ..retrieval.ranking import LOWEST, Match, MostImplicit, Result, best_rows, matches_at
from ..retrieval.selection import Selection
from . import report
from .tables import Rows, Tabular, with_metadata

STATES, IMPLIES, NEITHER = "states", "implies", "neither"

_BATCH_DOCUMENTS = 512


class Verdict(NamedTuple):
    """Whether a document states or implies a statement, and the passage that decides it.

    `score` is the better of the two views' scores, so that it does not depend on the threshold.
    """

    tag: str
    score: float
    passage: str
    explicit_score: float
    implicit_score: float


@dataclass(frozen=True)
class Labelled:
    """The labelled rows of one statement: the better view's score, and whether it holds."""

    scores: NDArray[np.float64]
    holds: NDArray[np.bool_]

    def precision_and_recall(self, threshold: float) -> tuple[float | None, float | None]:
        """Measure "states or implies" against the labels. A share of nothing is None."""
        tagged = self.scores > threshold
        right, found, wanted = (
            int(rows.sum()) for rows in (tagged & self.holds, tagged, self.holds)
        )
        return right / found if found else None, right / wanted if wanted else None

    def best_threshold(self) -> float | None:
        """Return the threshold with the best F1, midway between two scores, given both labels."""
        if self.holds.all() or not self.holds.any():
            return None
        order = np.argsort(-self.scores)
        scores, right = self.scores[order], np.cumsum(self.holds[order])
        below = np.append(scores[1:], max(scores[-1] - 0.01, -1.0))
        f1 = 2 * right / (np.arange(1, len(scores) + 1) + right[-1])
        best = int(np.argmax(np.where(scores > below, f1, -1)))
        middle = float(scores[best] + below[best]) / 2
        # The fewest digits that make the same cut, so that the printed value can be typed back.
        rounded = (round(middle, digits) for digits in range(3, 17))
        return next((value for value in rounded if below[best] <= value < scores[best]), middle)


@dataclass
class Tally:
    """A statement's threshold, its counts by tag, and the best documents of each tag."""

    statement: str
    threshold: float
    labelled: Labelled | None
    counts: Counter[str] = field(default_factory=Counter)
    best: dict[str, list[Result]] = field(default_factory=lambda: {STATES: [], IMPLIES: []})


class Scores(Tabular):
    """Each document with a `Verdict` for each statement. They are worked out as they are read."""

    def __init__(
        self,
        selection: Selection,
        statements: Sequence[str],
        given: Sequence[float],
        labelled: Sequence[Labelled] | None,
        k: int,
    ) -> None:
        self.statements = list(statements)
        self._selection, self._k = selection, k
        self._vectors = selection.encode(statements).explicit
        self._labelled: Sequence[Labelled | None] = labelled or [None for _ in statements]
        if labelled and not given:
            tuned = zip(statements, labelled, strict=True)
            given = [_tune(statement, labels, selection.model) for statement, labels in tuned]
        self._thresholds = _choose_thresholds(selection.model, given, len(statements))
        self._summary: tuple[list[Tally], MostImplicit] | None = None

    def __iter__(self) -> Iterator[tuple[Document, list[Verdict]]]:
        tallies = list(map(Tally, self.statements, self._thresholds, self._labelled))
        implicit = MostImplicit(report.listed(self._k))
        for passages in _in_batches(self._selection.all_parts()):
            implicit.add(passages, None)
            documents = self._selection.documents(passages.documents[passages.starts])
            rows, scores = weigh(passages, self._vectors)
            columns = [
                self._decide(tally, passages, documents, rows[:, n], scores[:, n])
                for n, tally in enumerate(tallies)
            ]
            for document, *verdicts in zip(documents, *columns, strict=True):
                if document is not None:
                    yield document, verdicts
        self._summary = tallies, implicit

    def _decide(
        self,
        tally: Tally,
        passages: Passages,
        documents: Sequence[Document | None],
        rows: NDArray[np.intp],
        scores: NDArray[np.float64],
    ) -> list[Verdict | None]:
        """A text states what its explicit view exceeds, and else implies what its implicit does."""
        states, implies = scores > tally.threshold
        tags = np.where(states, STATES, np.where(implies, IMPLIES, NEITHER)).tolist()
        is_implicit = ~states & (scores[1] > scores[0])
        matches = matches_at(
            passages,
            scores.max(axis=0).tolist(),
            np.where(is_implicit, "implicit", "explicit").tolist(),
            np.where(is_implicit, rows[1], rows[0]).tolist(),
        )
        verdicts: list[Verdict | None] = []
        for document, tag, match, both in zip(
            documents, tags, matches, scores.T.tolist(), strict=True
        ):
            if document is None:
                verdicts.append(None)
                continue
            tally.counts[tag] += 1
            if tag != NEITHER:
                tally.best[tag].append(match.result(document))
            verdicts.append(
                Verdict(tag, match.score, document.text[match.start : match.end], *both)
            )
        for best in tally.best.values():
            best[:] = sorted(best, key=lambda result: -result.score)[: self._k]
        return verdicts

    def _summarise(self) -> tuple[list[Tally], MostImplicit]:
        if self._summary is None:
            deque(self, maxlen=0)
        assert self._summary is not None
        return self._summary

    def tallies(self) -> list[Tally]:
        """Return each statement's counts and best documents."""
        return self._summarise()[0]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a page with the texts that state each statement beside those that imply it."""
        tallies, implicit = self._summarise()
        rows = report.listed(self._k)
        sections = [
            report.Section(
                tally.statement,
                f"Neither: {tally.counts[NEITHER]:,}. The threshold is {tally.threshold:.3f}, "
                f"and each list shows up to {rows:,}.",
                [
                    (view, f"{verb} it: {tally.counts[tag]:,}", tally.best[tag][:rows])
                    for view, tag, verb in (
                        ("explicit", STATES, "State"),
                        ("implicit", IMPLIES, "Imply"),
                    )
                ],
            )
            for tally in tallies
        ]
        report.write_survey(path, self._selection, "Tags", sections, implicit, self._k)

    def _rows(self) -> Rows:
        suffixes = {"tag": "", "score": " (score)"}
        suffixes |= {f"{view}_score": f" ({view} score)" for view in ("explicit", "implicit")}
        columns = [name + suffix for suffix in suffixes.values() for name in self.statements]
        rows = (
            ([row.id, row.text, *(getattr(v, n) for n in suffixes for v in verdicts)], row.metadata)
            for row, verdicts in self
        )
        return with_metadata(["id", "text", *columns], self._selection.fields(), rows)

    def _records(self) -> Iterator[Mapping[str, Any]]:
        for document, verdicts in self:
            tags = zip(self.statements, map(Verdict._asdict, verdicts), strict=True)
            yield {**vars(document), "tags": dict(tags)}


def weigh(passages: Passages, statements: Floats) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return each document's best row and its score, as (2 views, statements, documents)."""
    scores = np.array([cosine_matrix(statements, view) for view in passages.vectors])[[0, -1]]
    scores[..., passages.blank] = LOWEST
    rows = np.array([[best_rows(passages, line) for line in view] for view in scores])
    return rows, np.take_along_axis(scores, rows, axis=2).astype(np.float64)


def by_each_view(
    parts: Iterable[Part], keys: Keys, query: Floats
) -> dict[int, tuple[Match, Match]]:
    """Return the best explicit and the best implicit match of some documents, by rising key."""
    pairs: dict[int, tuple[Match, Match]] = {}
    for passages, _ in parts:
        runs = zip(*np.searchsorted(passages.documents, [keys, keys + 1]), strict=True)
        if rows := [row for start, end in runs for row in range(start, end)]:
            taken = passages.take(np.array(rows))
            best, scores = (found[:, 0].tolist() for found in weigh(taken, query))
            views = (repeat(view) for view in ("explicit", "implicit"))
            explicit, implicit = map(partial(matches_at, taken), scores, views, best)
            pairs |= {
                says.key: (says, means) for says, means in zip(explicit, implicit, strict=True)
            }
    return pairs


def score_labels(
    path: str | os.PathLike[str],
    options: ReadOptions,
    selection: Selection,
    statements: Sequence[str],
) -> list[Labelled]:
    """Score the texts that a file labels, whether or not they are among the documents."""
    labels = read_labels(
        path, statements, text_column=options.text_column, encoding=options.encoding
    )
    if not labels:
        raise ValueError(f"{path} has no labels for {statements[0]!r}. Write yes or no for some.")
    vectors = selection.encode(statements).explicit
    texts = dict.fromkeys(label.text for label in labels)
    scores: dict[str, NDArray[np.float64]] = {}
    for batch in in_batches(Document("", text, {}) for text in texts):
        batch_texts = [document.text for document in batch]
        passages = encode_passages(selection.model, batch_texts, selection.cleaning)
        scores |= zip(batch_texts, weigh(passages, vectors)[1].max(axis=0).T, strict=True)
    labelled = []
    for number, statement in enumerate(statements):
        own = [label for label in labels if label.statement == statement]
        found = np.array([scores[label.text][number] for label in own])
        labelled.append(Labelled(found, np.array([label.holds for label in own], np.bool_)))
    return labelled


def _in_batches(parts: Iterable[Part]) -> Iterator[Passages]:
    for passages, mask in parts:
        edges = [*passages.starts[::_BATCH_DOCUMENTS].tolist(), len(passages)]
        for start, end in pairwise(edges):
            rows = np.arange(start, end)
            if len(taken := passages.take(rows if mask is None else rows[mask[start:end]])):
                yield taken


def _tune(statement: str, labels: Labelled, model: Model) -> float:
    threshold = labels.best_threshold()
    if threshold is not None:
        return threshold
    problem = f"Tuning {statement!r} needs rows labelled yes and rows labelled no."
    if model.threshold is None:
        raise ValueError(problem)
    warnings.warn(f"{problem} It keeps the model's threshold.", stacklevel=2)
    return model.threshold


def _choose_thresholds(model: Model, given: Sequence[float], statements: int) -> list[float]:
    """Return a threshold per statement, from one for each, one for all, or the model's own."""
    if not given:
        if model.threshold is None:
            raise ValueError(
                "The model has no threshold of its own. Pass `threshold=`, or tune it with "
                "`labels=`."
            )
        given = [model.threshold]
    if len(given) not in (1, statements):
        raise ValueError(
            f"There are {len(given)} thresholds for {statements} statements. "
            "Give one for all, or one for each."
        )
    for threshold in given:
        if not -1 <= as_number(threshold, "A threshold") <= 1:
            raise ValueError(f"A threshold is a cosine, from -1 to 1, not {threshold}.")
    return list(map(float, given)) * (statements // len(given))
