"""Takes documents into an index, or their vectors into a file, a batch at a time."""

import json
import os
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..arrays.runtime import get_num_threads
from ..files.columns import known_spellings
from ..files.document import Document, in_batches
from ..files.document_file import DocumentFile
from ..files.source import scratch_database
from ..model import Model
from ..retrieval.passages import Passages, by_text, encode_passages, encode_whole
from ..storage import maintenance
from ..storage.store import Changes, Store
from ..text.cleaning import clean
from ..text.notices import Notices
from .tables import check_destination

Progress = Callable[[int], object]
Encoded = Mapping[str, Passages]
Encode = Callable[[Model, Sequence[str]], Encoded]


@dataclass(frozen=True)
class PrunedChanges(Changes):
    """Also how many documents were deleted because the source lacks them."""

    deleted: int = 0


class Workers(Protocol):
    """Calls `encode(model, texts)` for each batch, perhaps elsewhere. Results keep their order."""

    def __call__(
        self, encode: Encode, model: Model, batches: Iterable[Sequence[str]], /
    ) -> Iterator[Encoded]: ...


@dataclass(frozen=True)
class Encoder:
    """Encodes distinct texts as an index needs them. It can be sent to another process."""

    cleaning: int

    def __call__(self, model: Model, texts: Sequence[str]) -> Encoded:
        return by_text(texts, encode_passages(model, texts, self.cleaning)) if texts else {}


def write(store: Store, documents: Sequence[Document], encoded: Encoded | None = None) -> Changes:
    """Commit a batch of checked documents. Doing so twice changes nothing, so it can be retried."""
    ready = dict(encoded or {})
    changes = None if encoded is None else store.upsert(documents, ready)
    # Encoding holds no lock, so another writer may meanwhile delete a text that was counted on.
    while changes is None:
        unseen = (text for text in store.unseen_texts(documents) if text not in ready)
        for batch in in_batches(Document("", text, {}) for text in unseen):
            ready |= Encoder(store.cleaning)(store.model, [new.text for new in batch])
        changes = store.upsert(documents, ready)
    maintenance.tidy(store)
    return changes


def upsert(store: Store, documents: Sequence[Document]) -> Changes:
    """Commit documents all at once, and warn of those that the model cannot read."""
    changes = write(store, documents)
    if changes.encoded:
        notices = Notices(store.model, store.cleaning)
        notices.add(new.text for new in documents)
        notices.warn()
    return changes


def update(
    store: Store,
    documents: Iterable[Document],
    progress: Progress | None,
    workers: Workers | None,
    *,
    prune: bool,
) -> Changes:
    """Upsert a batch at a time, so that a killed run resumes."""
    changes, notices = Changes(), None
    with scratch_database() as seen:
        seen.execute("CREATE TABLE seen (id PRIMARY KEY) WITHOUT ROWID")
        for batch, written in _written(store, in_batches(documents), workers):
            changes += written
            if changes.encoded:  # Until then, the model need not even be loaded.
                notices = notices or Notices(store.model, store.cleaning)
                notices.add(new.text for new in batch)
            if prune:
                seen.executemany("INSERT INTO seen VALUES (?)", [(new.id,) for new in batch])
            if progress:
                progress(len(batch))
        if notices:
            notices.warn()
        if not prune:
            return changes
        query = "SELECT 1 FROM seen WHERE id = ?"
        gone = [name for name in store.ids() if not seen.execute(query, (name,)).fetchone()]
    return PrunedChanges(**vars(changes), deleted=delete(store, gone))


def _written(
    store: Store, batches: Iterable[list[Document]], workers: Workers | None
) -> Iterator[tuple[list[Document], Changes]]:
    """Commit each batch in another thread while the next is encoded."""
    from concurrent.futures import Future, ThreadPoolExecutor

    waiting: deque[list[Document]] = deque()
    encoder = Encoder(store.cleaning)

    def jobs() -> Iterator[list[str]]:
        # The texts of the last two batches may not be committed yet, and will be in time.
        recent: deque[list[str]] = deque(maxlen=2)
        for batch in batches:
            waiting.append(batch)
            coming = set[str]().union(*recent)
            recent.append([text for text in store.unseen_texts(batch) if text not in coming])
            yield recent[-1]

    def here() -> Iterator[Encoded]:
        """Two batches at once, so that the cores encode one while Python prepares the other."""
        with ThreadPoolExecutor(min(2, get_num_threads())) as pool:
            pending: deque[Future[Encoded] | None] = deque()
            for texts in jobs():
                pending.append(pool.submit(encoder, store.model, texts) if texts else None)
                if len(pending) == 2:
                    yield job.result() if (job := pending.popleft()) else {}
            yield from (job.result() if job else {} for job in pending)

    last: tuple[list[Document], Future[Changes]] | None = None
    with ThreadPoolExecutor(1) as writer:
        for encoded in workers(encoder, store.model, jobs()) if workers else here():
            if last:
                yield last[0], last[1].result()
            batch = waiting.popleft()
            last = batch, writer.submit(write, store, batch, encoded)
        if last:
            yield last[0], last[1].result()


def delete(store: Store, ids: Sequence[str]) -> int:
    count = store.delete(ids)
    maintenance.tidy(store)
    return count


def fitted(file: DocumentFile, store: Store) -> Iterator[Document]:
    """Yield a file's documents with the ids and the spellings of fields that an index has."""

    def held(ids: list[str]) -> Container[str]:
        with store.table() as table:
            return table.by_ids(ids)

    documents = file.with_lasting_ids(held if store.state().entries else None)
    names = known_spellings(file.fields, store.fields(), file.aliases)
    aliases = {old: names.get(name, name) for old, name in file.aliases.items()} | names
    if aliases := {alias: name for alias, name in aliases.items() if alias != name}:
        with store.writing() as (table, _):
            table.fields.add_aliases(aliases)
    for new in documents:
        yield Document(new.id, new.text, {names.get(k, k): v for k, v in new.metadata.items()})


def embed(
    documents: Iterable[Document],
    count: int,
    model: Model,
    path: str | os.PathLike[str],
    progress: Progress,
) -> Path:
    """Write one row per text, and beside it the rows' ids as JSON, whose path is returned."""
    path = check_destination(path, ".safetensors")
    ids_path = path.with_suffix(".ids.json")
    ids: list[str] = []
    cut: list[str] = []
    notices = Notices(model)
    if not count:
        raise ValueError("There are no texts to embed.")
    with tempfile.TemporaryFile(dir=path.absolute().parent) as spool:  # It may outgrow memory.
        view_bytes = 4 * count * model.dim
        for batch in in_batches(documents):
            texts = [document.text for document in batch]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                embeddings = encode_whole(model, texts, as_documents=True)
            notices.add(texts)
            if caught:
                counts = zip(batch, model.count_tokens(map(clean, texts)), strict=True)
                cut += [document.id for document, tokens in counts if tokens > model.max_tokens]
            for number, view in enumerate((embeddings.explicit, embeddings.implicit)):
                spool.seek(number * view_bytes + 4 * len(ids) * model.dim)
                spool.write(view.data)
            ids += [document.id for document in batch]
            progress(len(batch))
        spool.flush()
        explicit, implicit = np.memmap(spool, np.float32, "r", shape=(2, len(ids), model.dim))
        DualEmbeddings(explicit, implicit, model.fingerprint).save(path)
    ids_path.write_text(json.dumps(ids) + "\n")
    notices.warn()
    if cut:
        warnings.warn(
            f"Texts past the model's {model.max_tokens} tokens were cut: {len(cut):,}, the first "
            f"with the id {cut[0]!r}. A search or an index reads long texts whole.",
            stacklevel=2,
        )
    return ids_path
