"""Retrieval: how well each view ranks a corpus, by trec_eval's measures and two of our own."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..datasets.benchmarks import Qrels, RetrievalCollection
from .encoding import Encoded, Encoder
from .ranking import VIEWS, ranks_of

MEASURES = ("map", "ndcg@10", "p@10", "recall@100", "implied_map", "opposite@10")

Ranks = Mapping[str, int]
"""The rank, from 1, of each judged document that is in the corpus."""


@dataclass(frozen=True)
class RetrievalResult:
    """Figures by view and measure, as in `means["implicit"]["map"]`."""

    means: dict[str, dict[str, float]]
    per_query: dict[str, dict[str, dict[str, float]]] = field(repr=False)
    """By view, measure and query id. A measure covers the queries that have its judgements."""


def evaluate_retrieval(
    encoder: Encoder,
    collection: RetrievalCollection,
    *,
    query_view: Literal["explicit", "implicit"] = "explicit",
) -> RetrievalResult:
    """Rank the whole corpus by each view, for each query that has a relevant document."""
    queries = judged_queries(collection)
    ranks = _judged_ranks(encoder, collection, queries, query_view)
    per_query: dict[str, dict[str, dict[str, float]]] = {}
    for view in VIEWS:
        found = {query: _measures(collection, query, ranks[view][query]) for query in queries}
        per_query[view] = {
            name: values
            for name in MEASURES
            if (values := {query: 100 * row[name] for query, row in found.items() if name in row})
        }
    means = {
        view: {name: float(np.mean(list(values.values()))) for name, values in measures.items()}
        for view, measures in per_query.items()
    }
    return RetrievalResult(means, per_query)


def judged_queries(collection: RetrievalCollection) -> list[str]:
    """Return the ids of the queries that count: those with a relevant document."""
    queries = [query for query in collection.queries if _positive(collection.relevant, query)]
    if not queries or not collection.documents:
        raise ValueError("Retrieval needs documents, and a query with a qrels score above 0.")
    return queries


def average_precision(ranks: Ranks, relevant: Mapping[str, float]) -> float:
    """Return the mean, over relevant documents, of the precision at each one's rank."""
    found = sorted(ranks[key] for key in relevant if key in ranks)
    return sum(hits / rank for hits, rank in enumerate(found, 1)) / len(relevant)


def ndcg(ranks: Ranks, grades: Mapping[str, float], k: int) -> float:
    """Return Σ grade / log2(1 + rank) over the top k, as a share of the best possible."""
    gain = sum(grades[key] / math.log2(1 + ranks[key]) for key in _in_top(ranks, grades, k))
    best = sorted(grades.values(), reverse=True)[:k]
    return gain / sum(grade / math.log2(1 + rank) for rank, grade in enumerate(best, 1))


def _measures(collection: RetrievalCollection, query: str, ranks: Ranks) -> dict[str, float]:
    relevant = _positive(collection.relevant, query)
    measures = {
        "map": average_precision(ranks, relevant),
        "ndcg@10": ndcg(ranks, relevant, 10),
        "p@10": len(_in_top(ranks, relevant, 10)) / 10,
        "recall@100": len(_in_top(ranks, relevant, 100)) / len(relevant),
    }
    if implied := _positive(collection.implied, query):
        stated = relevant.keys() - implied.keys()
        measures["implied_map"] = average_precision(_without(ranks, stated), implied)
    if opposite := _positive(collection.opposite, query):
        measures["opposite@10"] = len(_in_top(ranks, opposite, 10)) / 10
    return measures


def _judged_ranks(
    encoder: Encoder, collection: RetrievalCollection, queries: list[str], query_view: str
) -> dict[str, dict[str, Ranks]]:
    texts = [collection.queries[query] for query in queries]
    encoded = Encoded(encoder, texts)
    vectors = {"explicit": encoded.explicit, "implicit": encoded.implicit}[query_view](texts)
    row_of = {key: row for row, key in enumerate(collection.documents)}
    itself = {query: _own_document(collection, query) for query in queries}
    wanted = [
        [key for key in _judged(collection, query) | itself[query] if key in row_of]
        for query in queries
    ]
    rows = [np.array([row_of[key] for key in keys], dtype=np.intp) for keys in wanted]
    by_view = ranks_of(encoder, vectors, list(collection.documents.values()), rows)
    return {
        view: {
            query: _without(dict(zip(keys, found.tolist(), strict=True)), itself[query])
            for query, keys, found in zip(queries, wanted, ranks, strict=True)
        }
        for view, ranks in by_view.items()
    }


def _judged(collection: RetrievalCollection, query: str) -> set[str]:
    kinds = (collection.relevant, collection.implied, collection.opposite)
    return {key for qrels in kinds for key in _positive(qrels, query)}


def _own_document(collection: RetrievalCollection, query: str) -> set[str]:
    """Some corpora hold the queries themselves. The id alone may match by chance."""
    document = collection.documents.get(query)
    is_copy = document is not None and document.endswith(collection.queries[query])
    return {query} - _judged(collection, query) if is_copy else set()


def _positive(qrels: Qrels, query: str) -> dict[str, float]:
    return {key: grade for key, grade in qrels.get(query, {}).items() if grade > 0}


def _in_top(ranks: Ranks, keys: Iterable[str], k: int) -> list[str]:
    return [key for key in keys if ranks.get(key, math.inf) <= k]


def _without(ranks: Ranks, removed: set[str]) -> Ranks:
    """Take documents out of the ranking, so that those below them move up."""
    kept: dict[str, int] = {}
    for place, key in enumerate(sorted(ranks, key=ranks.__getitem__)):
        if key not in removed:
            kept[key] = ranks[key] - (place - len(kept))
    return kept
