"""Ranks documents by their best passage, for files and indexes alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

from ..arrays.checks import as_count, as_number, check_choice
from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import Hits, QueryView, View, range_search, topk
from ..arrays.similarity import implicitness
from ..files.document import MAX_K, Document
from .passages import Mask, Passages

# How many more rows to ask for while some documents still fill several of the top places.
_WIDENING = 4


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

    def __post_init__(self) -> None:
        if self.k is not None and as_count(self.k, "k", least=1) > MAX_K:
            raise ValueError(
                f"k is {self.k:,}, past the limit of {MAX_K:,}. "
                "For all matches, pass k=None (--all), best with a minimum score."
            )
        check_choice(self.view, "view", get_args(View))
        check_choice(self.query_view, "query_view", get_args(QueryView))
        if self.min_score is not None and abs(as_number(self.min_score, "min_score")) > 1e30:
            raise ValueError(f"min_score is a cosine, from -1 to 1, not {self.min_score}.")


class Match(NamedTuple):
    """A document's best row."""

    score: float
    key: int
    view: str
    row: int
    passages: Passages


def best_matches(
    parts: Iterable[tuple[Passages, Mask | None]], queries: DualEmbeddings, request: Request
) -> list[list[Match]]:
    """Return each query's best documents. Parts come in key order, and earlier keys win ties."""
    best: list[list[Match]] = [[] for _ in range(len(queries))]
    for passages, mask in parts:
        floor = request.min_score
        if len(best) == 1 and len(best[0]) == request.k:
            floor = best[0][-1].score
        for so_far, found in zip(
            best, _search(passages, mask, queries, request, floor), strict=True
        ):
            so_far += found
            so_far.sort(key=lambda match: -match.score)
            if request.k is not None:
                del so_far[request.k :]
    return best


def _search(
    passages: Passages,
    mask: Mask | None,
    queries: DualEmbeddings,
    request: Request,
    floor: float | None,
) -> list[list[Match]]:
    corpus, k = passages.prepared, request.k
    options: dict[str, Any] = {"view": request.view, "query_view": request.query_view, "mask": mask}
    if k is None:
        lowest = -1.0 if floor is None else floor
        found: Any = range_search(queries[:], corpus, lowest, **options)
        return [_distinct(passages, *_listed(hits), floor) for hits in found]
    matches: list[list[Match]] = [[] for _ in range(len(queries))]
    pending = list(range(len(queries)))
    width = k if len(passages.starts) == len(passages) else k * _WIDENING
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
        pending, width = short, width * _WIDENING
    return matches


def _listed(hits: Hits) -> tuple[Any, Any, Any]:
    return hits.scores.tolist(), hits.indices.tolist(), hits.views.tolist()


def _distinct(
    passages: Passages, scores: list[float], rows: list[int], views: list[str], floor: float | None
) -> list[Match]:
    """Keep the first row of each document, down to the floor."""
    lowest = -np.inf if floor is None else float(np.float32(floor))
    best: dict[int, Match] = {}
    for score, key, view, row in zip(
        scores, passages.documents[rows].tolist(), views, rows, strict=True
    ):
        if score >= lowest and key not in best:
            best[key] = Match(score, key, view, row, passages)
    return list(best.values())


def to_results(matches: Sequence[Match], documents: Iterable[Document]) -> list[Result]:
    """Join matches with their documents."""
    if not matches:
        return []
    views = ([match.passages.vectors[view][match.row] for match in matches] for view in (0, -1))
    explicit, implicit = map(np.array, views)
    scores = implicitness(DualEmbeddings(explicit, implicit)).tolist()
    return [
        Result(
            document.id,
            document.text,
            document.metadata,
            match.score,
            match.view,
            match.passages.text_of(match.row, document),
            score,
        )
        for match, document, score in zip(matches, documents, scores, strict=True)
    ]
