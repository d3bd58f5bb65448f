"""Searches any source, and ranks its documents by implicitness."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import QueryView
from ..files.document import MAX_K, check_text, flatten
from ..retrieval.filters import Filter
from ..retrieval.passages import encode_whole
from ..retrieval.ranking import WIDENING, Leaders, MostImplicit, Request, Result
from ..retrieval.selection import Selection, Source
from . import report
from .arguments import as_embeddings, as_list
from .tables import Rows, Tabular, check_destination, with_metadata

Destination = str | os.PathLike[str] | None

_COLUMNS = ("id", "score", "view", "implicitness", "passage", "text")
_HEADINGS: dict[QueryView, str] = {"explicit": "By what they say", "implicit": "By what they mean"}


@dataclass(frozen=True)
class UniqueResult(Result):
    """The first of `count` documents that have the same text."""

    count: int


class Results(list[Result], Tabular):
    """A list of results, best first, which is also a table."""

    def __init__(
        self,
        results: Iterable[Result] = (),
        fields: Sequence[str] | None = None,
        columns: Sequence[str] = _COLUMNS,
    ) -> None:
        super().__init__(results)
        self._fields, self._columns = fields, columns

    def _rows(self) -> Rows:
        rows = (([getattr(hit, name) for name in self._columns], hit.metadata) for hit in self)
        return with_metadata(self._columns, self._fields or _fields_of(self), rows)

    def _records(self) -> Iterator[Mapping[str, Any]]:
        kept = {*self._columns, "metadata"}
        return ({name: v for name, v in vars(hit).items() if name in kept} for hit in self)


class ResultsByQuery(list[Results], Tabular):
    """The results of several queries. As a table, each row starts with its query."""

    def __init__(self, results: Iterable[Results] = (), queries: Sequence[object] = ()) -> None:
        super().__init__(results)
        self._queries = queries

    def _rows(self) -> Rows:
        first = self[0] if self else Results()
        rows = (
            ([query, *(getattr(hit, name) for name in first._columns)], hit.metadata)
            for query, results in zip(self._queries, self, strict=True)
            for hit in results
        )
        fields = first._fields or _fields_of(hit for results in self for hit in results)
        return with_metadata(["query", *first._columns], fields, rows)

    def _records(self) -> Iterator[Mapping[str, Any]]:
        for query, results in zip(self._queries, self, strict=True):
            yield from ({"query": query, **record} for record in results._records())


def _fields_of(results: Iterable[Result]) -> list[str]:
    return list({name: None for hit in results for name, _ in flatten(hit.metadata)})


@dataclass(frozen=True)
class Queries:
    """What was asked: vectors, with their texts if they came from texts."""

    vectors: DualEmbeddings
    texts: list[str] | None
    is_single: bool

    def answer(
        self, found: Iterable[list[Result]], request: Request, fields: Sequence[str] | None = None
    ) -> Any:
        """Return one query's results, or a list of each query's."""
        columns = (*_COLUMNS[:-1], "count", "text") if request.unique else _COLUMNS
        results = [Results(hits, fields, columns) for hits in found]
        names = self.texts or range(len(results))
        return results[0] if self.is_single else ResultsByQuery(results, names)


def as_queries(query: object, source: Source) -> Queries:
    """Encode a text or several, or check a vector or several."""
    texts = [check_text(query, "The query")] if isinstance(query, str) else None
    is_numeric = getattr(getattr(query, "dtype", None), "kind", "O") in "fiu"
    is_listed = isinstance(query, Iterable) and not hasattr(query, "requires_grad")
    if texts is None and is_listed and not is_numeric:
        query = items = as_list(query, "query")
        if not items or any(isinstance(item, str) for item in items):
            name = "query[{}]" if len(items) > 1 else "The query"
            texts = [check_text(item, name.format(n)) for n, item in enumerate(items)]
    if texts is not None:
        vectors = encode_whole(source.model, texts, source.cleaning)
        return Queries(vectors, texts, isinstance(query, str))
    vectors = as_embeddings(query, source, "query")
    return Queries(vectors, None, vectors.explicit.ndim == 1)


def search(
    source: Source, query: object, request: Request, wanted: Filter, page: Destination = None
) -> Any:
    """Answer one query or several in one pass, which also gathers what a report shows."""
    if page is not None:
        check_destination(page, ".html")
    queries = as_queries(query, source)
    with source.select(wanted) as selection:
        found = find(selection, queries, request, page)
        return queries.answer(found, request, selection.fields())


def find(
    selection: Selection, queries: Queries, request: Request, page: Destination = None
) -> list[list[Result]]:
    """Return each query's results."""
    if request.unique or request.rank == "blended":
        if page is not None:
            find(selection, queries, replace(request, unique=False, rank="cosine"), page)
        if request.unique:
            return find_unique(partial(find, selection, queries), request)
        from .tags import rank_blended

        return rank_blended(selection, queries.texts, request)
    leaders = Leaders(queries.vectors, request)
    rows = report.listed(request.k)
    views = [view for view in _HEADINGS if page and (view == "explicit" or selection.model.dual)]
    by_view = {v: Leaders(queries.vectors, replace(request, k=rows, view=v)) for v in views}
    implicit = MostImplicit(rows)
    collectors: list[Leaders | MostImplicit] = [*by_view.values(), implicit] if page else []
    for part in selection.all_parts():
        for collector in (leaders, *collectors):
            collector.add(*part)
    if page is not None:
        _write_report(page, selection, queries, request, by_view, implicit)
    return list(map(selection.results, leaders.matches()))


def find_unique(
    find: Callable[[Request], list[list[Result]]], request: Request
) -> list[list[Result]]:
    """Ask for more until each query has `k` texts, and has seen past the last one's copies."""
    k, width = request.k, request.k
    while True:
        width = None if width is None or width * WIDENING > MAX_K else width * WIDENING
        found = find(replace(request, k=width, unique=False))
        unique = [_distinct(results)[:k] for results in found]
        if all(
            len(results) != width or (len(texts) == k and results[-1].score < texts[-1].score)
            for results, texts in zip(found, unique, strict=True)
        ):
            return unique


def _distinct(results: Sequence[Result]) -> list[Result]:
    """Keep the first result of each text, with the number of documents that have it."""
    counts = Counter(result.text for result in results)
    return [
        UniqueResult(**vars(result), count=counts.pop(result.text))
        for result in results
        if result.text in counts
    ]


def _write_report(
    page: str | os.PathLike[str],
    selection: Selection,
    queries: Queries,
    request: Request,
    by_view: Mapping[QueryView, Leaders],
    implicit: MostImplicit,
) -> None:
    aim = "says" if request.query_view == "explicit" else "means"
    floor = "" if request.min_score is None else f", from {request.min_score:g} up"
    about = f"Up to {report.listed(request.k):,} each, by cosine with what the query {aim}{floor}."
    names = queries.texts or [f"Query {n + 1}" for n in range(len(queries.vectors))]
    matches = {view: leaders.matches() for view, leaders in by_view.items()}
    sections = [
        report.Section(
            "Best matches" if len(names) == 1 else name,
            about,
            [(view, _HEADINGS[view], selection.results(matches[view][n])) for view in matches],
        )
        for n, name in enumerate(names)
    ]
    title = names[0] if len(names) == 1 else "Searches"
    report.write_survey(page, selection, title, sections, implicit, request.k)


def most_implicit(source: Source, k: int | None, wanted: Filter, page: Destination) -> Results:
    """Return the `k` documents with the most implicit passages, or all if `k` is None."""
    if page is not None:
        check_destination(page, ".html")
    if not source.model.dual:
        raise ValueError("A single-vector model has no implicitness. Use a DualCSE model.")
    implicit = MostImplicit(k)
    with source.select(wanted) as selection:
        for part in selection.all_parts():
            implicit.add(*part)
        if page is not None:
            report.write_survey(page, selection, "Implicitness", [], implicit, k or 10)
        columns = ("id", "implicitness", "passage", "text")
        return Results(selection.results(implicit.matches()), selection.fields(), columns)
