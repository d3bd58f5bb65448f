"""A file or an index, narrowed by a filter, as the commands search and scan it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import compress
from pathlib import Path
from typing import Protocol

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..files.document import check_text, in_batches
from ..files.document_file import DocumentFile, ReadOptions, open_documents
from ..files.source import scratch_database
from ..model import Model, load
from ..retrieval.fields import Fields
from ..retrieval.filters import Condition, Where, parse_where
from ..retrieval.passages import Batch, encode_passages
from ..retrieval.ranking import Request, Result, best_matches, to_results
from ..storage.creation import as_folder
from ..storage.reading import Reader
from ..storage.store import Store

Progress = Callable[[int], object]


class Collection(Protocol):
    """Documents with passages. `file` is None for an index."""

    model: Model
    file: DocumentFile | None
    fields: list[str]

    def __len__(self) -> int: ...
    def batches(self, progress: Progress) -> Iterator[Batch]: ...
    def search(self, query: str, request: Request, progress: Progress) -> list[Result]: ...


@contextmanager
def open_collection(
    source: str | os.PathLike[str], options: ReadOptions, model: str | None, where: Where
) -> Iterator[Collection]:
    """Open a folder as an index, and anything else as a file."""
    conditions = parse_where(where)
    if Path(source).is_dir():
        with closing(open_source_index(source, options)) as store:
            check_model(store, model)
            yield _Stored(store, conditions)
    else:
        with open_documents(source, options) as file:
            yield _Streamed(file, conditions, model)


def open_source_index(source: str | os.PathLike[str], options: ReadOptions) -> Store:
    """Open an index that stands where a file could, refusing the options that only files have."""
    store = Store(as_folder(source))
    if options != ReadOptions():
        store.close()
        raise ValueError(f"{source} is an index, so the options for reading a file do not apply.")
    return store


def check_model(store: Store, model: str | None) -> None:
    """Refuse a named model that is not the index's own."""
    if model is not None and load(model).fingerprint != store.fingerprint:
        raise ValueError(
            f"{store.folder} was built with another model than {model}. Leave out --model, or "
            f"embed its texts again: dualcse index DIR NEW_DIR --model {model}"
        )


class _Stored:
    def __init__(self, store: Store, conditions: list[Condition]) -> None:
        self._reader, self._conditions = Reader(store), conditions
        self._length = self._reader.count(conditions)
        self.model = store.model
        self.file: DocumentFile | None = None
        with store.database.transaction():
            self.fields = list(store.documents.fields.kinds())

    def __len__(self) -> int:
        return self._length

    def batches(self, progress: Progress) -> Iterator[Batch]:
        for batch in self._reader.batches(self._conditions):
            yield batch
            progress(len(batch.documents))

    def search(self, query: str, request: Request, progress: Progress) -> list[Result]:
        queries = self.model.encode([check_text(query, "The query")])
        return self._reader.search(queries, request, self._conditions)[0]


class _Streamed:
    """Encodes only the rows that meet the filter, and keeps one batch of them at a time."""

    def __init__(self, file: DocumentFile, conditions: list[Condition], model: str | None) -> None:
        self._file = file
        self._selected = np.full(len(file), not conditions)
        if conditions:
            with scratch_database() as connection:
                fields = Fields(connection)
                fields.create_schema()
                fields.add(enumerate(document.metadata for document in file))
                self._selected[fields.matching(conditions)] = True
        self.model = load(model)
        self.file: DocumentFile | None = file
        self.fields = file.fields

    def __len__(self) -> int:
        return int(self._selected.sum())

    def batches(self, progress: Progress) -> Iterator[Batch]:
        for documents in in_batches(compress(self._file, self._selected)):
            texts = [document.text for document in documents]
            yield Batch(documents, encode_passages(self.model, texts))
            progress(len(documents))

    def search(self, query: str, request: Request, progress: Progress) -> list[Result]:
        queries = self.model.encode([check_text(query, "The query")])
        results: list[Result] = []
        for batch in self.batches(progress):
            keep_best(results, batch, queries, request)
        return sorted(results, key=lambda result: -result.score)


def keep_best(results: list[Result], batch: Batch, query: DualEmbeddings, request: Request) -> None:
    """Add a batch's matches to the results of earlier batches. Without a `k` they stay unsorted."""
    passages = batch.passages
    documents = dict(
        zip(passages.documents[passages.starts].tolist(), batch.documents, strict=True)
    )
    (matches,) = best_matches([(passages, None)], query, request)
    results += to_results(matches, (documents[match.key] for match in matches))
    if request.k is not None:
        results.sort(key=lambda result: -result.score)
        del results[request.k :]
