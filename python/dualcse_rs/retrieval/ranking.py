"""Ranks documents by their best passage, for files and indexes alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..arrays.checks import Floats, as_count, as_number, check_choice
from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import Hits, QueryView, View, range_search, topk
from ..arrays.similarity import implicitness
from ..files.document import MAX_K, Document
from .passages import Mask, Passages

# How many more rows to ask for while some documents still fill several of the top places.
WIDENING = 4
# The score of a text with nothing to read.
LOWEST = -1.0

Rank = Literal["cosine", "blended"]


@dataclass(frozen=True)
class Result:
    """A document that a search found, and how its best passage matched.

    `score` is the passage's cosine with the query, `view` is "explicit" or "implicit", and
    `implicitness` is 1 - cos(explicit, implicit) of the passage.
    """

    id: str
    text: str
    metadata: dict[str, Any]
    score: float
    view: str
    passage: str
    implicitness: float


@dataclass(frozen=True)
class Request:
    """The options of a search. They are checked when it is made, before any slow work."""

    k: int | None = 10
    view: View = "both"
    query_view: QueryView = "explicit"
    min_score: float | None = None
    unique: bool = False
    rank: Rank = "cosine"

    def __post_init__(self) -> None:
        if self.k is not None and as_count(self.k, "k", least=1) > MAX_K:
            raise ValueError(
                f"k is {self.k:,}, past the limit of {MAX_K:,}. "
                "For all matches, pass `k=None`, best with a minimum score."
            )
        check_choice(self.view, "view", get_args(View))
        check_choice(self.query_view, "query_view", get_args(QueryView))
        check_choice(self.rank, "rank", get_args(Rank))
        if self.min_score is not None and abs(as_number(self.min_score, "min_score")) > 1e30:
            raise ValueError(f"min_score is a cosine, from -1 to 1, not {self.min_score}.")


class Match(NamedTuple):
    """A document's best passage. It keeps no vectors alive, so a stream needs little memory."""

    score: float
    key: int
    view: str
    start: int
    end: int
    implicitness: float

    def result(self, document: Document) -> Result:
        passage = document.text[self.start : self.end]
        return Result(
            document.id,
            document.text,
            document.metadata,
            self.score,
            self.view,
            passage,
            self.implicitness,
        )


class _Hit(NamedTuple):
    score: float
    view: str
    row: int


class Leaders:
    """Each query's best documents so far. Parts come in key order, and earlier keys win ties."""

    def __init__(self, queries: DualEmbeddings, request: Request) -> None:
        self._queries, self._request = queries, request
        self._best: list[list[Match]] = [[] for _ in range(len(queries))]

    def add(self, passages: Passages, mask: Mask | None) -> None:
        k, floor = self._request.k, self._request.min_score
        if len(self._best) == 1 and len(self._best[0]) == k:
            floor = self._best[0][-1].score
        blank = passages.blank if mask is None else passages.blank[mask[passages.blank]]
        last = [_Hit(LOWEST, "explicit", row) for row in blank[:k].tolist()]
        found = _search(passages, passages.readable(mask), self._queries, self._request, floor)
        for best, hits in zip(self._best, found, strict=True):
            hits += last if floor is None or floor <= LOWEST else []
            if hits:
                best += matches_at(passages, *zip(*hits[:k], strict=True))
            if k is not None:
                best[:] = best_first(best, k)

    def matches(self) -> list[list[Match]]:
        return [best_first(best, None) for best in self._best]


def best_first(matches: Iterable[Match], k: int | None) -> list[Match]:
    """Return the `k` best. Of equal scores, the earlier comes first."""
    return sorted(matches, key=lambda match: -match.score)[:k]


def matches_at(
    passages: Passages, scores: Iterable[float], views: Iterable[str], rows: Sequence[int]
) -> list[Match]:
    """Describe some rows, given their scores and the views that gave them."""
    chosen = list(rows)
    starts, ends = passages.spans[chosen].T
    distances = np.where(starts == ends, 0, implicitness(passages.embeddings(chosen)))
    columns = (passages.documents[chosen].tolist(), views, starts.tolist(), ends.tolist())
    return list(map(Match, scores, *columns, distances.tolist()))


def best_rows(passages: Passages, scores: Floats) -> NDArray[np.intp]:
    """Return each document's first row with its highest score."""
    highest = np.maximum.reduceat(scores, passages.starts)
    lengths = np.diff(passages.starts, append=len(passages))
    rows = np.flatnonzero(scores == np.repeat(highest, lengths))
    return rows[np.searchsorted(rows, passages.starts)]


class MostImplicit:
    """The `k` documents with the most implicit passages so far, and every document's figure."""

    def __init__(self, k: int | None) -> None:
        self._k = k
        self._best: list[Match] = []
        self._figures = [np.empty(0, np.float32)]

    def add(self, passages: Passages, mask: Mask | None) -> None:
        scores = implicitness(passages.embeddings())
        scores[passages.blank] = LOWEST
        rows = best_rows(passages, scores)
        rows = rows if mask is None else rows[mask[rows]]
        self._figures.append(scores[rows][scores[rows] > LOWEST])
        rows = rows[np.argsort(-scores[rows], kind="stable")[: self._k]]
        self._best += matches_at(passages, scores[rows].tolist(), repeat("implicit"), rows.tolist())
        if self._k is not None:
            self._best = best_first(self._best, self._k)

    def matches(self) -> list[Match]:
        return [match._replace(score=match.implicitness) for match in best_first(self._best, None)]

    def figures(self) -> Floats:
        return np.concatenate(self._figures)


def _search(
    passages: Passages,
    mask: Mask | None,
    queries: DualEmbeddings,
    request: Request,
    floor: float | None,
) -> list[list[_Hit]]:
    corpus, k = passages.prepared, request.k
    options: dict[str, Any] = {"view": request.view, "query_view": request.query_view, "mask": mask}
    if k is None:
        lowest = -1.0 if floor is None else floor
        found: Any = range_search(queries[:], corpus, lowest, **options)
        return [_distinct(passages, *_listed(hits), floor) for hits in found]
    matches: list[list[_Hit]] = [[] for _ in range(len(queries))]
    pending = list(range(len(queries)))
    width = k if len(passages.starts) == len(passages) else k * WIDENING
    while pending:
        if len(queries) == 1:
            rows = [_listed(topk(queries[0], corpus, width, min_score=floor, **options))]
        else:
            rows = list(
                zip(*_listed(topk(queries[pending], corpus, width, **options)), strict=True)
            )
        short = []
        for number, (scores, indices, views) in zip(pending, rows, strict=True):
            matches[number] = _distinct(passages, scores, indices, views, floor)
            has_more = len(scores) == width and (floor is None or scores[-1] >= np.float32(floor))
            if has_more and len(matches[number]) < k:
                short.append(number)
        pending, width = short, width * WIDENING
    return matches


def _listed(hits: Hits) -> tuple[Any, Any, Any]:
    return hits.scores.tolist(), hits.indices.tolist(), hits.views.tolist()


def _distinct(
    passages: Passages, scores: list[float], rows: list[int], views: list[str], floor: float | None
) -> list[_Hit]:
    """Keep the first row of each document, down to the floor."""
    lowest = -np.inf if floor is None else float(np.float32(floor))
    best: dict[int, _Hit] = {}
    for score, key, view, row in zip(
        scores, passages.documents[rows].tolist(), views, rows, strict=True
    ):
        if score >= lowest and key not in best:
            best[key] = _Hit(score, view, row)
    return list(best.values())
