"""Exact nearest rows by cosine."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .checks import Floats, as_count, as_mask, as_number, as_vectors, check_choice
from .embeddings import DualEmbeddings, check_same_model
from .prepared import Codes, PreparedCorpus, pack

View = Literal["explicit", "implicit", "both"]
QueryView = Literal["explicit", "implicit"]

_NAMES = ("explicit", "implicit")
_VIEWS = (*_NAMES, "both")
_MAX_ROWS = 2**31 - 1
_HIT_BYTES = 24


class Hits:
    """Rows found, best first. Unpacks as `scores, indices`."""

    __slots__ = ("_matched", "_view", "_views", "indices", "scores")

    scores: Floats
    """The cosines."""
    indices: NDArray[np.int64]
    """The rows of the corpus."""

    def __init__(
        self, scores: Floats, indices: NDArray[np.int64], matched: bytes, view: str
    ) -> None:
        self.scores = scores
        self.indices = indices
        self._matched = matched
        self._view = view
        self._views: NDArray[np.str_] | None = None

    @property
    def views(self) -> NDArray[np.str_]:
        """Which view of each row matched: "explicit" or "implicit". Explicit wins a tie."""
        if self._views is None:
            names = np.array(_NAMES[1:] if self._view == "implicit" else _NAMES)
            self._views = names[np.frombuffer(self._matched, np.uint8)].reshape(self.indices.shape)
        return self._views

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.scores, self.indices))

    def __repr__(self) -> str:
        return f"Hits(scores={self.scores!r}, indices={self.indices!r}, views={self.views!r})"


def prepare(corpus: ArrayLike | DualEmbeddings | PreparedCorpus) -> PreparedCorpus:
    """Pack a corpus once, so that every search of it is several times faster.

    The result goes wherever a corpus goes, and gives the same hits. It is a copy, about 1.26
    times the size of the float32 vectors, so later changes to `corpus` do not reach it.
    """
    if isinstance(corpus, PreparedCorpus):
        return corpus
    views = [pack(name, vectors) for name, vectors, _ in _views_of(corpus, "both")]
    return PreparedCorpus(views, getattr(corpus, "fingerprint", None))


def topk(
    queries: ArrayLike | DualEmbeddings,
    corpus: ArrayLike | DualEmbeddings | PreparedCorpus,
    k: int = 10,
    *,
    view: View = "both",
    query_view: QueryView = "explicit",
    mask: ArrayLike | None = None,
    min_score: float | None = None,
) -> Hits:
    """Find the `k` rows of `corpus` with the highest cosine to each query, exactly.

    Hits have shape `(queries, k)`, or `(k,)` for a 1-D query, and are narrower if fewer rows
    take part. Equal scores come lowest row first.

    Args:
        view: Which vectors of a dual corpus to search. With "both", a row scores the better of
            its two and appears once.
        query_view: Which vector of dual queries to search with.
        mask: One boolean for each row; only rows with True take part.
        min_score: Leave out rows that score less. Only for a 1-D query.
    """
    k = min(as_count(k, "k", least=1), _MAX_ROWS)
    vectors, views, kept = _arguments(queries, corpus, view, query_view, mask)
    if min_score is not None:
        min_score = as_number(min_score, "min_score")
        if vectors.ndim != 1:
            raise ValueError("min_score needs a 1-D query. For several, use range_search.")
    count, rows = len(vectors), len(views[0][1])
    if vectors.ndim == 2 and count * min(k, rows) > 1 << 26:
        # Raises MemoryError for a result that cannot fit, where Rust would end the process.
        np.empty((count, _width(k, rows, kept), _HIT_BYTES), np.uint8)
    scores, indices, matched, counts = _core.search(vectors, views, k, min_score, kept)
    if vectors.ndim == 2:
        shape = count, counts[0] if count else _width(k, rows, kept)
        scores, indices = scores.reshape(shape), indices.reshape(shape)
    return Hits(scores, indices, matched, view)


def range_search(
    queries: ArrayLike | DualEmbeddings,
    corpus: ArrayLike | DualEmbeddings | PreparedCorpus,
    min_score: float,
    *,
    view: View = "both",
    query_view: QueryView = "explicit",
    mask: ArrayLike | None = None,
) -> list[Hits] | Hits:
    """Find every row of `corpus` whose cosine to a query is `min_score` or more, exactly.

    Returns a list with 1-D `Hits` for each query, or just the `Hits` for a 1-D query.
    `min_score` is rounded to float32, as scores are. The options are those of `topk`.
    """
    min_score = as_number(min_score, "min_score")
    vectors, views, kept = _arguments(queries, corpus, view, query_view, mask)
    scores, indices, matched, counts = _core.search(vectors, views, None, min_score, kept)
    parts = (slice(end - n, end) for n, end in zip(counts, accumulate(counts), strict=True))
    hits = [Hits(scores[part], indices[part], matched[part], view) for part in parts]
    return hits if vectors.ndim == 2 else hits[0]


_Views = Sequence[tuple[str, Floats, Codes | None]]


def _width(k: int, rows: int, kept: NDArray[np.uint8] | None) -> int:
    return min(k, rows if kept is None else int(np.count_nonzero(kept)))


def _arguments(
    queries: object, corpus: object, view: str, query_view: str, mask: object
) -> tuple[Floats, _Views, NDArray[np.uint8] | None]:
    check_choice(view, "view", _VIEWS)
    check_choice(query_view, "query_view", _NAMES)
    if isinstance(queries, DualEmbeddings):
        check_same_model(queries, corpus, "queries and corpus")
        vectors = queries.explicit if query_view == "explicit" else queries.implicit
    else:
        vectors = as_vectors(queries, "queries", (1, 2))
    views = _views_of(corpus, view)
    return vectors, views, None if mask is None else as_mask(mask, ((len(views[0][1]),),))


def _views_of(corpus: object, view: str) -> _Views:
    """List what `view` picks: each one's name in errors, its vectors, and any codes."""
    views: _Views
    if isinstance(corpus, PreparedCorpus):
        views = corpus._views
    elif isinstance(corpus, DualEmbeddings):
        views = [("corpus.explicit", np.atleast_2d(corpus.explicit), None)]
        if corpus.implicit is not corpus.explicit:
            views = [*views, ("corpus.implicit", np.atleast_2d(corpus.implicit), None)]
    else:
        return [("corpus", as_vectors(corpus, "corpus", (2,)), None)]
    if view == "both":
        return views
    return views[:1] if view == "explicit" else views[-1:]
