"""A stored collection of texts that is searched by what they say and what they mean."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import QueryView, View
from ..files.document import Document, check_text
from ..model import Model, load
from ..retrieval.filters import Contains, Where, parse_filter
from ..retrieval.passages import encode_whole, whole_passages
from ..retrieval.ranking import Rank, Request
from ..storage import maintenance
from ..storage.store import Changes, Store, as_folder, check_vacant, create_index, holds_index
from . import arguments, building, searching
from .building import Progress, Workers
from .searching import Results


@dataclass(frozen=True)
class Summary:
    """What an index holds. `fields` gives the kinds of value in each metadata field."""

    documents: int
    passages: int
    deleted_passages: int
    segments: int
    disk_bytes: int
    fields: dict[str, list[str]]
    model: str
    fingerprint: str
    dim: int
    format_version: int


class Index:
    """Texts with ids and metadata in a folder. Get one from `Index.create` or `Index.open`.

    Each call is atomic and durable. Threads and forks may share an index.
    """

    def __init__(self, store: Store) -> None:
        if not isinstance(store, Store):
            raise TypeError("Use Index.create(path) or Index.open(path).")
        self._store = store

    @classmethod
    def create(
        cls, path: str | os.PathLike[str], model: Model | str | os.PathLike[str] | None = None
    ) -> "Index":
        """Make an index in a new or empty folder, with a copy of `model` (default: bundled)."""
        folder = as_folder(path)
        check_vacant(folder)
        model = model if isinstance(model, Model) else load(model)
        create_index(folder, model)
        return cls(Store(folder, model))

    @classmethod
    def open_or_create(
        cls, path: str | os.PathLike[str], model: Model | str | os.PathLike[str] | None = None
    ) -> "Index":
        """Open the index in a folder, which must have been built with `model`, or make one."""
        from .collection import check_model

        if not holds_index(as_folder(path)):
            try:
                return cls.create(path, model)
            except FileExistsError:
                if not holds_index(as_folder(path)):  # Else another process was first.
                    raise
        with ExitStack() as stack:
            index = stack.enter_context(cls.open(path))
            check_model(str(index.path), index._store.fingerprint, model)
            stack.pop_all()
        return index

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Index":
        """Open an index. This checks the sizes of its files, and reads no vectors or weights."""
        store = Store(as_folder(path))
        for record in store.state().model_files():
            record.check_size()
        store.segments()
        return cls(store)

    def close(self) -> None:
        """Release the files. Everything written is already on disk."""
        self._store.close()

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def __len__(self) -> int:
        with self._store.table() as table:
            return len(table)

    def __contains__(self, identifier: str) -> bool:
        return self.get([identifier]) != [None]

    def __iter__(self) -> Iterator[str]:
        """Iterate over the ids that the index holds now."""
        return iter(self._store.ids())

    @property
    def path(self) -> Path:
        """The index's folder."""
        return self._store.folder

    @property
    def model(self) -> Model:
        """The model that the index was created with."""
        return self._store.model

    def upsert(
        self,
        ids: Iterable[str],
        texts: Iterable[str],
        metadata: Iterable[Mapping[str, Any] | None] | None = None,
        *,
        embeddings: DualEmbeddings | ArrayLike | None = None,
    ) -> Changes:
        """Add documents, or replace those with the same ids. One bad record stops them all.

        Only texts that are new to the index are encoded. With `embeddings`, one row per text,
        nothing is encoded and each text is one passage.
        """
        store = self._store
        documents = arguments.as_documents(ids, texts, metadata)
        if embeddings is None:
            return building.upsert(store, documents)
        vectors = arguments.as_embeddings(embeddings, store, "embeddings")
        if len(vectors) != len(documents):
            raise ValueError(f"ids has {len(documents)} items, but embeddings {len(vectors)}.")
        if not store.dual and not np.array_equal(vectors.explicit, vectors.implicit):
            raise ValueError("The index's model has one view, but the embeddings have two.")
        if not documents:
            return Changes()
        passages = whole_passages(vectors, [new.text for new in documents], dual=store.dual)
        changes = store.upsert_vectors(documents, passages)
        maintenance.tidy(store)
        return changes

    def add_file(
        self,
        source: Any,
        *,
        prune: bool = False,
        progress: Progress | None = None,
        workers: Workers | None = None,
        **options: Any,
    ) -> Changes:
        """Upsert all that `dc.open(source, **options)` reads, or an open collection's documents.

        Each batch is committed, so the same call resumes an interrupted one. `prune` then deletes
        the documents that the source lacks. `progress(n)` is told of each further `n` documents.
        `workers` can encode elsewhere, as `integrations.ray` does.
        """
        from .collection import Collection, open

        is_open = isinstance(source, Collection)
        if is_open and options:
            raise TypeError("The collection is already read. Give its options to dc.open.")
        with nullcontext(source) if is_open else open(source, **options) as collection:
            if collection.is_index and self.path.samefile(collection.name):
                raise ValueError(f"{self.path} cannot be indexed into itself. Name a new folder.")
            documents = collection._lasting(self._store)
            return building.update(self._store, documents, progress, workers, prune=prune)

    def delete(self, ids: Iterable[str]) -> int:
        """Remove documents and return how many there were. Unknown ids are passed over."""
        return building.delete(self._store, arguments.as_ids(ids))

    @overload
    def get(self, ids: str) -> Document | None: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[str]) -> list[Document | None]: ...
    def get(self, ids: Iterable[str]) -> Document | list[Document | None] | None:
        """Return the document with an id, or a list for a list of ids. An unknown id gives None."""
        listed = arguments.as_ids(ids)
        with self._store.table() as table:
            documents = table.get(listed)
        return documents[0] if isinstance(ids, str) else documents

    @overload
    def search(self, query: str, k: int | None = ..., **options: Any) -> Results: ...
    @overload
    def search(
        self, query: Sequence[str] | DualEmbeddings | ArrayLike, k: int | None = ..., **options: Any
    ) -> Any: ...
    def search(  # type: ignore[misc]
        self,
        query: Sequence[str] | DualEmbeddings | ArrayLike,
        k: int | None = 10,
        *,
        view: View = "both",
        query_view: QueryView = "explicit",
        where: Where | None = None,
        contains: Contains | None = None,
        min_score: float | None = None,
        unique: bool = False,
        rank: Rank = "cosine",
    ) -> Any:
        """Return the `k` best documents for a text or a vector, exactly, best first.

        A list of texts, or 2-D vectors, gives one list of results for each. `where` filters on
        metadata before ranking: `{"stars": 5}`, or with the operators `in`, `ne`, `gt`, `gte`, `lt`
        and `lte`. `contains` keeps the texts that hold a word or phrase, in any case. `min_score`
        is inclusive, and `k=None` returns every match. `unique` shows identical texts once, with
        their `count`. `rank="blended"` ranks as tagging does, instead of by plain cosines.
        """
        request = Request(k, view, query_view, min_score, unique, rank)
        return searching.search(self._store, query, request, parse_filter(where, contains))

    def encode(self, texts: Iterable[str]) -> DualEmbeddings:
        """Return both views of each text as a search reads it: cleaned, and not split."""
        listed = enumerate(arguments.as_list(texts, "texts"))
        checked = [check_text(text, f"texts[{n}]") for n, text in listed]
        return encode_whole(self.model, checked, self._store.cleaning)

    def summary(self) -> Summary:
        """Describe what the index holds."""
        store = self._store
        disk_bytes = 0
        for path in self.path.rglob("*"):
            with suppress(FileNotFoundError):
                disk_bytes += path.stat().st_size if path.is_file() else 0
        with store.table() as table:
            state = store.state()
            return Summary(
                documents=len(table),
                passages=sum(entry.live_rows for entry in state.entries),
                deleted_passages=sum(entry.dead_rows for entry in state.entries),
                segments=len(state.entries),
                disk_bytes=disk_bytes,
                fields=table.fields.kinds(),
                model=store.model_name,
                fingerprint=store.fingerprint,
                dim=store.dim,
                format_version=state.version,
            )

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the index as it is now into a new or empty folder. Writes may go on meanwhile."""
        maintenance.backup(self._store, Path(path).expanduser().absolute())

    def compact(self) -> None:
        """Give back the space of deleted documents, and renew the cache of codes."""
        maintenance.compact(self._store)

    def verify(self) -> None:
        """Check every file against its checksum. Raise an `OSError` that names any damage."""
        maintenance.verify(self._store)


def verify_folder(path: str | os.PathLike[str]) -> None:
    """Name all that is damaged in an index, where `Index.open` stops at the first file."""
    with closing(Store(as_folder(path))) as store:
        maintenance.verify(store)
