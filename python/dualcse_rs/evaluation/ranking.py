"""The exact rank of chosen documents in a corpus that is encoded a block at a time.

Every retrieval measure depends only on where the judged documents stand. So those are scored
first, and the rest of the corpus streams past while we count what beats each of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..arrays.similarity import cosine_matrix
from .encoding import Encoded, Encoder, Vectors

VIEWS = ("explicit", "implicit", "both")
BLOCK_TEXTS = 16_384
BLOCK_SCORES = 1 << 22

Rows = NDArray[np.intp]


def ranks_of(
    encoder: Encoder, queries: Vectors, documents: Sequence[str], wanted: Sequence[Rows]
) -> dict[str, list[Rows]]:
    """Return, by view and query, the rank from 1 of each row in `wanted[query]`.

    The order is that of `topk`: best first, ties by lowest row.
    """
    tallies: dict[str, list[_Tally]] = {view: [] for view in VIEWS}
    for block, rows in enumerate(_blocks(documents, wanted)):
        texts = [documents[row] for row in rows]
        encoded = Encoded(encoder, texts)
        columns = encoded.rows(texts)
        for query, view, by_text in _scores(queries, encoded):
            scores = by_text[columns]
            if block == 0:
                own = scores[np.searchsorted(rows, wanted[query])]
                tallies[view].append(_Tally(own, wanted[query]))
            tallies[view][query].count(scores, rows)
    return {view: [tally.ranks() for tally in tallies[view]] for view in VIEWS}


def _blocks(documents: Sequence[str], wanted: Sequence[Rows]) -> Iterator[Rows]:
    """Yield sorted rows, all wanted ones first. Equal texts share a block, so they tie exactly."""
    block_of = {documents[row]: 0 for rows in wanted for row in rows}
    first = len(block_of)
    blocks = np.fromiter(
        (
            block_of.setdefault(text, 1 + (len(block_of) - first) // BLOCK_TEXTS)
            for text in documents
        ),
        dtype=np.intp,
    )
    order = np.argsort(blocks, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)


def _scores(queries: Vectors, encoded: Encoded) -> Iterator[tuple[int, str, Vectors]]:
    step = max(1, BLOCK_SCORES // len(encoded.embeddings))
    for start in range(0, len(queries), step):
        explicit = cosine_matrix(queries[start : start + step], encoded.embeddings.explicit)
        implicit = cosine_matrix(queries[start : start + step], encoded.embeddings.implicit)
        matrices = (explicit, implicit, np.maximum(explicit, implicit))
        for view, matrix in zip(VIEWS, matrices, strict=True):
            for query, scores in enumerate(matrix, start):
                yield query, view, scores


class _Tally:
    """Counts, for one query's wanted documents, the documents that rank at or above each."""

    def __init__(self, scores: Vectors, rows: Rows) -> None:
        keys = _sort_keys(scores, rows)
        self._keys = np.sort(keys)
        self._places = np.searchsorted(self._keys, keys)
        self._lowest = scores.min(initial=np.inf)
        self._counts = np.zeros(len(rows) + 1, dtype=np.intp)

    def count(self, scores: Vectors, rows: Rows) -> None:
        rivals = np.flatnonzero(scores >= self._lowest)
        places = np.searchsorted(self._keys, _sort_keys(scores[rivals], rows[rivals]))
        self._counts += np.bincount(places, minlength=len(self._counts))

    def ranks(self) -> Rows:
        return np.cumsum(self._counts)[self._places]


def _sort_keys(scores: Vectors, rows: Rows) -> NDArray[np.complex128]:
    """NumPy orders complex numbers by real and then imaginary part: by score and then row."""
    return np.asarray(1j * rows - scores, dtype=np.complex128)
