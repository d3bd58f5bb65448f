"""Builds or updates one index, with the encoding spread over a cluster."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...analysis import building
from ...analysis.collection import Progress
from ...files.document import Document
from ...files.document_file import ReadOptions
from ...retrieval.passages import by_text
from ...storage import maintenance, writing
from ...storage.store import Store
from ...storage.writing import Changes
from ._cluster import Encoded, ShippedModel, check_connected, encode_ahead, fetch


def index_file(
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **file_options: Any,
) -> Changes:
    """Do what `dualcse index SOURCE DIR` does, with every CPU of the cluster encoding.

    The file and the index are on this machine. `file_options` are the command's flags for reading
    a file, such as `text_column`. `progress` is called with the number of documents just written.
    """
    check_connected()
    changes = Changes()
    with (
        building.open_feed(os.fspath(source), ReadOptions(**file_options), Path(path)) as feed,
        building.open_or_create(path, None if model is None else os.fspath(model)) as index,
    ):
        store = index._store
        jobs = ((batch, unseen_texts(store, batch)) for batch in building.batches(index, feed))
        for batch, encoded in encode_ahead(ShippedModel(index.model), jobs):
            changes += write(store, batch, fetch(encoded))
            if progress:
                progress(len(batch))
    return changes


def unseen_texts(store: Store, documents: Sequence[Document]) -> list[str]:
    """Return the distinct texts whose vectors the index does not hold yet."""
    texts = dict.fromkeys(document.text for document in documents)
    with store.database.transaction():
        return [text for text in texts if store.documents.key_of_text(text) is None]


def write(store: Store, documents: Sequence[Document], encoded: Encoded) -> Changes:
    """Commit a batch. Doing so twice changes nothing, so it can be retried."""
    changes = writing.upsert_texts(store, documents, by_text(*encoded) if encoded else None)
    maintenance.tidy(store)
    return changes
