"""LangChain embeddings, and a vector store over an index."""

# ruff: noqa: E402 (the extra is checked before its modules are imported)

import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from .. import Index, Model, Result, load
from .._extras import require
from ..analysis.arguments import as_documents, as_list

require("langchain_core", extra="langchain")

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

__all__ = ["DualCSEEmbeddings", "DualCSEVectorStore"]

QueryView = Literal["explicit", "implicit"]


class DualCSEEmbeddings(Embeddings):
    """One vector a text, for any vector store: `view` for documents, `query_view` for queries.

    `model` is a `Model`, or what `dualcse_rs.load` takes.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | None = None,
        *,
        view: QueryView = "explicit",
        query_view: QueryView = "explicit",
    ) -> None:
        for name, value in (("view", view), ("query_view", query_view)):
            if value not in get_args(QueryView):
                raise ValueError(f"{name} must be one of 'explicit', 'implicit', not {value!r}.")
        self._model = model if isinstance(model, Model) else load(model)
        self._view, self._query_view = view, query_view

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        """Return a unit vector for each text."""
        vectors: list[list[float]] = getattr(self._model.encode(texts), self._view).tolist()
        return vectors

    def embed_query(self, text: str) -> list[float]:
        """Return a query's unit vector."""
        vector: list[float] = getattr(self._model.encode([text]), self._query_view)[0].tolist()
        return vector


class DualCSEVectorStore(VectorStore):
    """An open `Index` as a vector store. It holds both views, and encodes with its own model.

    Every search takes `filter`, which is the `where` of `Index.search`, and also its `view`,
    `query_view`, `contains` and `min_score`.
    """

    def __init__(self, index: Index) -> None:
        if not isinstance(index, Index):
            raise TypeError(
                f"index must be an Index, not {type(index).__name__}. "
                "Pass Index.open(path) or Index.create(path)."
            )
        self.index = index

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> "DualCSEVectorStore":
        """Make an index in the new folder `path`. `embedding` gives its model, and nothing else."""
        if path is None:
            raise TypeError('An index lives in a folder. Name a new one: path="my-index".')
        if embedding is not None and not isinstance(embedding, DualCSEEmbeddings):
            raise TypeError(
                f"An index encodes with its own model, so it cannot use {type(embedding).__name__}."
                " Pass DualCSEEmbeddings(model), or None for the bundled model."
            )
        _refuse_unknown(kwargs)
        records = _records(texts, metadatas, ids)  # Checked before the folder is taken.
        index = Index.create(path, None if embedding is None else embedding._model)
        index.upsert(*records)
        return cls(index)

    @property
    def embeddings(self) -> DualCSEEmbeddings:
        """The explicit view of the index's model."""
        return DualCSEEmbeddings(self.index.model)

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Add texts, or replace those with the same ids. A text without an id gets a random one."""
        _refuse_unknown(kwargs)
        names, bodies, details = _records(texts, metadatas, ids)
        self.index.upsert(names, bodies, details)
        return names

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Remove the documents with these ids. Unknown ids are passed over."""
        _refuse_unknown(kwargs)
        if ids is None:
            raise ValueError("Name the ids to delete. For all, pass ids=list(store.index).")
        self.index.delete(ids)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """Return the documents that have these ids."""
        return [
            Document(found.text, id=found.id, metadata=found.metadata)
            for found in self.index.get(ids)
            if found is not None
        ]

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        """Return the `k` best documents, best first."""
        return [_document(hit) for hit in self._hits(query, k, **kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Return the `k` best documents with their cosines."""
        return [(_document(hit), hit.score) for hit in self._hits(query, k, **kwargs)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        """Return the `k` best documents for a vector of the index's model."""
        return [_document(hit) for hit in self._hits(embedding, k, **kwargs)]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        """Return `k` of the `fetch_k` best documents, chosen to differ from each other."""
        hits = self._hits(query, max(k, fetch_k), **kwargs)
        vector = getattr(self.index.encode([query]), kwargs.get("query_view", "explicit"))[0]
        return self._varied(hits, vector.tolist(), k, lambda_mult)

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        """Do likewise for a vector. Documents are compared by the passage and view that matched."""
        hits = self._hits(embedding, max(k, fetch_k), **kwargs)
        return self._varied(hits, embedding, k, lambda_mult)

    def _varied(
        self, hits: list[Result], embedding: list[float], k: int, lambda_mult: float
    ) -> list[Document]:
        views = self.index.encode([hit.passage for hit in hits])
        vectors = [getattr(views, hit.view)[row].tolist() for row, hit in enumerate(hits)]
        chosen = maximal_marginal_relevance(np.array(embedding), vectors, lambda_mult, k)
        return [_document(hits[row]) for row in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda cosine: max(cosine, 0.0)  # LangChain wants 0 to 1.

    def _hits(
        self,
        query: str | list[float],
        k: int,
        *,
        filter: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> list[Result]:
        if filter is not None and "where" in options:
            raise TypeError("filter and where are the same option. Pass one.")
        return self.index.search(query, k, **{"where": filter, **options})


def _document(hit: Result) -> Document:
    return Document(hit.text, id=hit.id, metadata=hit.metadata)


def _records(
    texts: Iterable[str], metadatas: list[dict[str, Any]] | None, ids: list[str] | None
) -> tuple[list[str], list[str], list[dict[str, Any]]]:
    """Return checked ids, texts and metadata. LangChain gives None for each id that is missing."""
    listed = as_list(texts, "texts")
    given = [None] * len(listed) if ids is None else as_list(ids, "ids")
    names = [str(uuid.uuid4()) if name is None else name for name in given]
    documents = as_documents(names, listed, metadatas or None)
    return names, listed, [document.metadata for document in documents]


def _refuse_unknown(options: dict[str, Any]) -> None:
    # LangChain's indexing API passes batch_size to every store. An upsert makes its own batches.
    if unknown := options.keys() - {"batch_size"}:
        raise TypeError(f"DualCSEVectorStore has no option {min(unknown)!r}.")
