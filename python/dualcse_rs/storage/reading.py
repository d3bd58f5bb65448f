"""Searches and scans the documents of an index that meet a filter."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..files.document import Document
from ..retrieval.filters import Condition
from ..retrieval.passages import Batch, Keys, Mask, Passages
from ..retrieval.ranking import Request, Result, best_matches, to_results
from .errors import DamagedError
from .segments import Segment
from .store import Store

_BATCH_DOCUMENTS = 512


class Reader:
    """Reads a store. It remembers the last filter's rows, for as long as nothing is written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_filter: tuple[int, str] | None = None
        self._last_masks: list[Mask | None] = []

    def search(
        self, queries: DualEmbeddings, request: Request, conditions: Sequence[Condition]
    ) -> list[list[Result]]:
        with self._store.reading() as segments:
            best = best_matches(self._select(segments, conditions), queries, request)
            return [
                to_results(found, (self._document(segments, m.passages, m.key) for m in found))
                for found in best
            ]

    def count(self, conditions: Sequence[Condition]) -> int:
        with self._store.reading() as segments:
            return sum(
                len(passages.starts) if mask is None else int(mask[passages.starts].sum())
                for passages, mask in self._select(segments, conditions)
            )

    def batches(self, conditions: Sequence[Condition]) -> Iterator[Batch]:
        """Yield the documents with their stored passages, oldest first."""
        with self._store.reading() as segments:
            for passages, mask in self._select(segments, conditions):
                edges = [*passages.starts[::_BATCH_DOCUMENTS].tolist(), len(passages)]
                for start, end in pairwise(edges):
                    rows = np.arange(start, end)
                    taken = passages.take(rows if mask is None else rows[mask[start:end]])
                    if keys := taken.documents[taken.starts].tolist():
                        yield Batch(
                            [self._document(segments, passages, key) for key in keys], taken
                        )

    def _select(
        self, segments: Sequence[Segment], conditions: Sequence[Condition]
    ) -> list[tuple[Passages, Mask | None]]:
        masks = [segment.live for segment in segments]
        if conditions:
            this_filter = (self._store.setting("generation"), repr(conditions))
            if this_filter != self._last_filter:
                keys = self._store.documents.fields.matching(conditions)
                self._last_masks = [_rows_with(segment, keys) for segment in segments]
                self._last_filter = this_filter
            masks = self._last_masks
        return [(segment.passages, mask) for segment, mask in zip(segments, masks, strict=True)]

    def _document(self, segments: Sequence[Segment], passages: Passages, key: int) -> Document:
        stored = self._store.documents.by_key(key)
        if stored is None:
            path = next(segment.path for segment in segments if segment.passages is passages)
            raise DamagedError(path, "it holds a row of no known document")
        return stored.document


def _rows_with(segment: Segment, keys: Keys) -> Mask:
    own = keys[(keys >= segment.first_key) & (keys <= segment.last_key)]
    return np.isin(segment.passages.documents, own)
