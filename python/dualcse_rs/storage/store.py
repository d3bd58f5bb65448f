"""An index's folder as a whole: creating it, consistent reads and atomic writes."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..files.document import MAX_DIMENSIONS, Document, in_batches, to_json
from ..model import Model, load
from ..retrieval.filters import Filter
from ..retrieval.passages import Keys, Mask, Part, Passages, by_text, encode_passages, join
from ..retrieval.selection import Selection
from ..text import CLEANING
from .database import FILE_NAME, FORMAT_VERSION, Database
from .documents import Documents, SpareWords, StoredDocument
from .integrity import Checksums, DamagedError, sync_folder
from .segments import Segment, Segments, find_document

MODEL_FOLDER = "model"
_LEFT_BY_SYSTEMS = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


def as_folder(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path, which a change of working directory cannot affect."""
    return Path(path).expanduser().absolute()


def holds_index(folder: Path) -> bool:
    """Tell whether an index was created in a folder, and not merely begun."""
    if not (folder / FILE_NAME).is_file():
        return False
    with closing(Database(folder)) as database, database.transaction():
        return database.version() != 0 or (folder / "segments").exists()


def check_vacant(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or left by an interrupted `create_index`."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Name a new or empty folder for the index.")
    if holds_index(folder):
        raise FileExistsError(f"{folder} already holds an index. Open it with Index.open.")
    names = {entry.name for entry in folder.iterdir()}.difference(_LEFT_BY_SYSTEMS)
    if FILE_NAME in names:
        names = {name for name in names if not name.startswith(FILE_NAME)} - {MODEL_FOLDER}
    if names:
        raise FileExistsError(
            f"{folder} is not an index, and holds other files, such as {min(names)!r}. "
            "Name a new or empty folder."
        )


def create_index(folder: Path, model: Model) -> None:
    """Write an empty index with a copy of the model."""
    if model.dim > MAX_DIMENSIONS:
        raise ValueError(
            f"The model has {model.dim:,} dimensions, past the limit of {MAX_DIMENSIONS:,}."
        )
    folder.mkdir(parents=True, exist_ok=True)
    sync_folder(folder.parent)
    with closing(Database(folder, create=True)) as database:
        database.run("PRAGMA journal_mode = WAL")
        with database.transaction(write=True) as connection:
            if database.version():
                raise FileExistsError(f"Another process has just created an index in {folder}.")
            database.create_schema()
            documents = Documents(connection, database.path)
            documents.create_schema()
            documents.store_words()
            settings = {
                "model": model.name,
                "fingerprint": model.fingerprint,
                "dim": model.dim,
                "views": 2 if model.dual else 1,
                "cleaning": CLEANING,
                "generation": 0,
                "next_key": 0,
                "next_segment": 1,
            }
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
            shutil.rmtree(folder / MODEL_FOLDER, ignore_errors=True)
            model.save(folder / MODEL_FOLDER)
            names = (f"{MODEL_FOLDER}/{path.name}" for path in (folder / MODEL_FOLDER).iterdir())
            Checksums(connection, folder).record(*sorted(names))
            sync_folder(folder)


class Store:
    """The parts of an open index."""

    def __init__(self, folder: Path) -> None:
        if not (folder / FILE_NAME).is_file():
            state = f"has no {FILE_NAME}" if folder.exists() else "does not exist"
            raise FileNotFoundError(
                f"{folder} is not an index: it {state}. Make one with `dualcse index FILE DIR`."
            )
        self.folder = folder
        self.database = Database(folder)
        try:
            with self.database.transaction():
                self._check_version()
                self.fingerprint: str = self.setting("fingerprint")
                self.dim: int = self.setting("dim")
                self.cleaning: int = self.setting("cleaning", 1)
                if self.cleaning > CLEANING:
                    raise ValueError(
                        f"{folder} was built with text cleaning {self.cleaning}, and this release "
                        f"knows up to {CLEANING}. Upgrade dualcse-rs."
                    )
                self.dual: bool = self.setting("views") == 2
        except BaseException:
            self.database.close()
            raise
        connection = self.database.connection
        self.checksums = Checksums(connection, folder)
        self.documents = Documents(connection, self.database.path, SpareWords(self.cleaning))
        self.segments = Segments(connection, folder, self.dim, 1 + self.dual)

    def _check_version(self) -> None:
        version = self.database.version()
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self.folder} has index format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        if version < 1:
            raise DamagedError(self.database.path, "it is empty, or its creation was interrupted")

    def close(self) -> None:
        self.database.close()
        self.segments.unmap()

    @cached_property
    def model(self) -> Model:
        """The index's own copy of its model, loaded when first needed."""
        self.check_model(contents=True)
        model = load(self.folder / MODEL_FOLDER)
        if model.fingerprint != self.fingerprint:
            raise DamagedError(self.folder / MODEL_FOLDER, "it is not the model of these vectors")
        return model

    def check_model(self, *, contents: bool) -> None:
        with self.database.transaction():
            for name in self.checksums.names():
                if name.startswith(f"{MODEL_FOLDER}/"):
                    self.checksums.check(name, contents=contents)

    def setting(self, name: str, default: object = None) -> Any:
        query = "SELECT value FROM settings WHERE name = ?"
        row = self.database.connection.execute(query, (name,)).fetchone()
        if row is None and default is None:
            raise DamagedError(self.database.path, f"it lacks the setting {name!r}")
        return default if row is None else row[0]

    def advance(self, counter: str, steps: int = 1) -> int:
        """Move a counter on, and return the value that it had."""
        value = int(self.setting(counter))
        statement = "UPDATE settings SET value = ? WHERE name = ?"
        self.database.connection.execute(statement, (value + steps, counter))
        return value

    @contextmanager
    def reading(self) -> Iterator[list[Segment]]:
        """Yield the segments of one committed state, which the tables show throughout."""
        failed_at = None
        while True:
            with self.database.transaction():
                try:
                    segments = self.segments.current()
                except DamagedError:
                    # A writer may have merged a segment away since this state was committed.
                    if failed_at == (failed_at := self.setting("generation")):
                        raise
                    continue
                yield segments
                return

    @contextmanager
    def writing(self) -> Iterator[list[Segment]]:
        """Yield the segments under the write lock. All changes commit together or not at all."""
        with self.database.transaction(write=True) as connection:
            segments = self.segments.current()
            self.segments.sweep()
            if self.database.version() < FORMAT_VERSION:
                self.documents.store_words()
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.execute("SAVEPOINT write")
            changes = connection.total_changes
            try:
                yield segments
            except BaseException:
                # Give a full disk its space back, while the lock still keeps other writers out.
                if connection.in_transaction:
                    with suppress(Exception):
                        connection.execute("ROLLBACK TO write")
                        self.segments.sweep()
                raise
            if connection.total_changes != changes:
                self.advance("generation")


class Reader:
    """Reads a store. It remembers the last filter's rows, for as long as nothing is written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.cleaning, self.dim, self.fingerprint = store.cleaning, store.dim, store.fingerprint
        self.name = str(store.folder)
        self._last_filter: tuple[int, str] | None = None
        self._last_masks: list[Mask | None] = []

    @property
    def model(self) -> Model:
        return self._store.model

    @property
    def model_name(self) -> str:
        with self._store.database.transaction():
            return str(self._store.setting("model"))

    def fields(self) -> list[str]:
        with self.table() as documents:
            return list(documents.fields.kinds())

    @contextmanager
    def table(self) -> Iterator[Documents]:
        with self._store.database.transaction():
            yield self._store.documents

    @contextmanager
    def select(self, wanted: Filter) -> Iterator[Selection]:
        with self._store.reading() as segments:
            masks = [segment.live for segment in segments]
            if wanted:
                this_filter = (self._store.setting("generation"), repr(wanted))
                if this_filter != self._last_filter:
                    keys = self._store.documents.matching(wanted)
                    self._last_masks = [_rows_with(segment, keys) for segment in segments]
                    self._last_filter = this_filter
                masks = self._last_masks
            passages = (segment.passages for segment in segments)
            yield _Stored(self, wanted, list(zip(passages, masks, strict=True)))


class _Stored(Selection):
    def __init__(self, reader: Reader, wanted: Filter, parts: list[Part]) -> None:
        super().__init__(reader, wanted)
        self._parts = parts

    @cached_property
    def keys(self) -> Keys:
        found = [
            part.documents[part.starts if mask is None else part.starts[mask[part.starts]]]
            for part, mask in self._parts
        ]
        return np.concatenate([np.empty(0, np.int64), *found])

    def all_parts(self) -> Iterator[Part]:
        return iter(self._parts)


def _rows_with(segment: Segment, keys: Keys) -> Mask:
    own = keys[(keys >= segment.first_key) & (keys <= segment.last_key)]
    return np.isin(segment.passages.documents, own)


@dataclass(frozen=True)
class Changes:
    """How many documents an upsert added, updated and left unchanged, and texts it encoded."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    encoded: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(*(count + getattr(other, name) for name, count in vars(self).items()))


def upsert_texts(
    store: Store, documents: Sequence[Document], ready: Mapping[str, Passages] | None = None
) -> Changes:
    """Write documents, encoding only the texts that are neither in the index nor `ready`."""
    encoded = dict(ready or {})
    while True:
        with store.writing() as segments:
            olds = [store.documents.by_id(document.id) for document in documents]
            rewritten = [
                new
                for new, old in zip(documents, olds, strict=True)
                if old is None or old.document.text != new.text
            ]
            twins = {
                new.text: store.documents.key_of_text(new.text)
                for new in rewritten
                if new.text not in encoded
            }
            missing = {new.text: new for new in rewritten if twins.get(new.text, 0) is None}
            if not missing:
                copied = {text: find_document(segments, key or 0) for text, key in twins.items()}
                known = encoded | copied
                passages = join([known[new.text] for new in rewritten]) if rewritten else None
                changes = _apply(store, documents, olds, passages, is_encoded=True)
                return replace(changes, encoded=len(encoded))
        # Encoding is slow, so it runs without the lock, and the index is then looked at afresh.
        for batch in in_batches(missing.values()):
            texts = [new.text for new in batch]
            encoded |= by_text(texts, encode_passages(store.model, texts, store.cleaning))


def upsert_vectors(store: Store, documents: Sequence[Document], passages: Passages) -> Changes:
    """Write documents with the vectors given for them."""
    with store.writing():
        olds = [store.documents.by_id(document.id) for document in documents]
        return _apply(store, documents, olds, passages, is_encoded=False)


def delete(store: Store, ids: Iterable[str]) -> int:
    """Remove the documents that have these ids, and count them."""
    with store.writing():
        olds = list(filter(None, map(store.documents.by_id, dict.fromkeys(ids))))
        _remove(store, olds)
    return len(olds)


def _apply(
    store: Store,
    documents: Sequence[Document],
    olds: Sequence[StoredDocument | None],
    passages: Passages | None,
    *,
    is_encoded: bool,
) -> Changes:
    """Write the changes. `passages` are those of the documents that get new vectors, in order."""
    rewritten, replaced, unchanged = [], [], 0
    for new, old in zip(documents, olds, strict=True):
        if old is None or old.document.text != new.text or not is_encoded:
            rewritten.append(new)
            replaced += [old] if old else []
        elif to_json(old.document.metadata) != to_json(new.metadata):  # As dicts, True equals 1.
            store.documents.set_metadata(old, new)
        else:
            unchanged += 1
    _remove(store, replaced)
    if passages is not None:
        first = store.advance("next_key", len(rewritten))
        keys = range(first, first + len(rewritten))
        counts = np.bincount(passages.documents).tolist()
        store.documents.insert(
            list(map(StoredDocument, keys, counts, rewritten)), encoded=is_encoded
        )
        keyed = replace(passages, documents=passages.documents + first)
        store.segments.add(store.advance("next_segment"), first, keys[-1], [(keyed, None)])
    added = len(rewritten) - len(replaced)
    return Changes(added, len(documents) - added - unchanged, unchanged)


def _remove(store: Store, olds: Sequence[StoredDocument]) -> None:
    store.documents.remove(olds)
    for old in olds:
        store.segments.mark_dead(old.key, old.rows)
