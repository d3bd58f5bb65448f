"""Gathers what a report shows during a command's own pass, so that nothing is encoded twice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...analysis import scoring
from ...analysis.collection import Collection, Progress, keep_best
from ...analysis.scoring import Scored, Tag
from ...arrays.checks import Floats
from ...arrays.search import QueryView
from ...files.document import check_text
from ...retrieval.passages import Batch
from ...retrieval.ranking import Request, Result

VIEWS: tuple[QueryView, ...] = ("explicit", "implicit")
# A page with more texts in one list is slow to open, and nobody reads it.
MAX_ROWS = 500


class Survey:
    """A collection that notes what passes through it. Each list keeps its `rows` best texts."""

    def __init__(self, collection: Collection, rows: int | None) -> None:
        self._collection = collection
        self.model, self.file, self.fields = collection.model, collection.file, collection.fields
        self.rows = min(rows or MAX_ROWS, MAX_ROWS)
        self.most_implicit: list[Scored] = []
        self.hits: dict[str, list[Result]] = {view: [] for view in VIEWS}
        self._tagged: dict[tuple[int, str], list[Scored]] = {}
        self._implicitness = [np.empty(0, np.float32)]

    def __len__(self) -> int:
        return len(self._collection)

    def batches(self, progress: Progress) -> Iterator[Batch]:
        for batch in self._collection.batches(progress):
            scored = scoring.implicitness_of(batch)
            self._implicitness.append(np.array([row.score for row in scored], np.float32))
            self.most_implicit = self._best(self.most_implicit + scored)
            yield batch

    def search(self, query: str, request: Request, progress: Progress) -> list[Result]:
        queries = self.model.encode([check_text(query, "The query")])
        results: list[Result] = []
        for batch in self.batches(progress):
            keep_best(results, batch, queries, request)
            for view in VIEWS:
                one_view = replace(request, k=self.rows, view=view)
                keep_best(self.hits[view], batch, queries, one_view)
        return sorted(results, key=lambda result: -result.score)

    def noting_tags(self, rows: Iterable[list[Tag]]) -> Iterator[list[Tag]]:
        """Pass on each document's tags, one per statement."""
        for row in rows:
            for statement, (tag, best) in enumerate(row):
                kept = self._tagged.setdefault((statement, tag), [])
                kept.append(best)
                if len(kept) > 2 * self.rows:
                    kept[:] = self._best(kept)
            yield row

    def tagged(self, statement: int, tag: str) -> list[Scored]:
        """Return the best documents with a tag, for the statement at a position."""
        return self._best(self._tagged.get((statement, tag), []))

    def implicitness(self) -> Floats:
        """Return each document's implicitness."""
        return np.concatenate(self._implicitness)

    def _best(self, scored: Sequence[Scored]) -> list[Scored]:
        return sorted(scored, key=lambda row: -row.score)[: self.rows]
