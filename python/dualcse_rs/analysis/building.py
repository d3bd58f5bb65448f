"""Brings an index up to date with a file, or with another index."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..files.columns import match_names
from ..files.document import Document, in_batches
from ..files.document_file import DocumentFile, ReadOptions, open_documents
from ..files.source import scratch_database
from ..storage.creation import as_folder, check_vacant, holds_index
from ..storage.store import Store
from ..storage.writing import Changes
from .collection import Progress, check_model, open_source_index
from .index import Index


class Feed(NamedTuple):
    """The documents to index. `file` is None if they come from an index."""

    documents: Iterator[Document]
    total: int
    file: DocumentFile | None


@contextmanager
def open_feed(source: str, options: ReadOptions, destination: Path) -> Iterator[Feed]:
    """Open a file, or the texts of an index, which need neither its vectors nor its model."""
    if not holds_index(as_folder(destination)):
        check_vacant(as_folder(destination))
    if not Path(source).is_dir():
        with open_documents(source, options) as file:
            yield Feed(file.with_lasting_ids(), len(file), file)
        return
    if destination.exists() and destination.samefile(source):
        raise ValueError(f"{source} cannot be indexed into itself. Name a new folder.")
    with closing(open_source_index(source, options)) as store, store.database.transaction():
        yield Feed((stored.document for stored in store.documents), len(store.documents), None)


def open_or_create(path: str | os.PathLike[str], model: str | None) -> Index:
    """Open the index in a folder, or make one there."""
    folder = as_folder(path)
    if not holds_index(folder):
        return Index.create(folder, model)
    with closing(Store(folder)) as store:
        check_model(store, model)
    return Index.open(folder)


def update(index: Index, feed: Feed, progress: Progress, *, prune: bool) -> tuple[Changes, int]:
    """Upsert a batch at a time, so that a killed run resumes. Also return the number pruned."""
    changes = Changes()
    with scratch_database() as seen:
        seen.execute("CREATE TABLE seen (id PRIMARY KEY) WITHOUT ROWID")
        for batch in batches(index, feed):
            changes += index.upsert(
                [new.id for new in batch],
                [new.text for new in batch],
                [new.metadata for new in batch],
            )
            if prune:
                seen.executemany("INSERT INTO seen VALUES (?)", [(new.id,) for new in batch])
            progress(len(batch))
        if not prune:
            return changes, 0
        query = "SELECT 1 FROM seen WHERE id = ?"
        return changes, index.delete([i for i in index if not seen.execute(query, (i,)).fetchone()])


def batches(index: Index, feed: Feed) -> Iterator[list[Document]]:
    """Yield the documents in batches, with their fields spelled as the index spells them."""
    names = {} if feed.file is None else _known_spellings(feed.file, index)
    return in_batches(
        Document(new.id, new.text, {names.get(key, key): v for key, v in new.metadata.items()})
        for new in feed.documents
    )


def _known_spellings(file: DocumentFile, index: Index) -> dict[str, str]:
    """Map a column such as "Stars" to the index's "stars", so that one filter finds both."""
    known = list(index.summary().fields)
    return {
        name: found[0]
        for name in file.fields
        if len(found := match_names(name, known)) == 1
        and len(match_names(found[0], file.fields)) == 1
    }
