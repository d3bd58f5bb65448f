"""An index's folder as a whole: creating it, consistent reads and atomic writes."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..files.document import MAX_DIMENSIONS, Document, to_json
from ..model import Model, load
from ..model.folder import TOKENIZER_FILE, WEIGHTS_FILE
from ..retrieval.filters import Filter
from ..retrieval.passages import Keys, Part, Passages, join
from ..retrieval.selection import Selection, reused
from ..text import CLEANING
from . import locks, segments
from .database import FILE_NAME, Database, Transaction
from .documents import Documents, SpareWords, StoredDocument
from .integrity import DamagedError, record_files, sync_folder
from .segments import Segment
from .state import FORMAT_VERSION, MODEL_FOLDER, SCHEMA, Edit, Settings, State

_LEFT_BY_SYSTEMS = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


@dataclass(frozen=True)
class Changes:
    """How many documents an upsert added, updated and left unchanged, and texts it encoded."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    encoded: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(*(count + getattr(other, name) for name, count in vars(self).items()))


def as_folder(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path on this machine, which a change of directory cannot affect."""
    folder = Path(path).expanduser().absolute()
    if re.match(r"\\\\(?![?.]\\[A-Za-z]:)", folder.drive or os.fspath(path)):
        raise OSError(f"{path} is on a network share. An index needs a local disk.")
    return folder


def holds_index(folder: Path) -> bool:
    """Tell whether an index was created in a folder, and not merely begun."""
    if not (folder / FILE_NAME).is_file():
        return False
    with closing(Database(folder)) as database, database.reading() as (connection, _):
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    return version != 0 or (folder / segments.FOLDER).exists()


def check_vacant(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or left by an interrupted `create_index`."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Name a new or empty folder for the index.")
    names = {entry.name for entry in folder.iterdir()}.difference(_LEFT_BY_SYSTEMS)
    if holds_index(folder):
        raise FileExistsError(f"{folder} already holds an index. Name a new folder, or open it.")
    if names & {FILE_NAME, locks.WRITER}:
        names -= {MODEL_FOLDER, locks.WRITER, locks.TURNSTILE, locks.READERS}
        names = {name for name in names if not name.startswith(FILE_NAME)}
    if names:
        raise FileExistsError(
            f"{folder} is not an index, and holds other files, such as {min(names)!r}. "
            "Name a new or empty folder."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[Database]:
    """Yield the database of a vacant folder, as its only writer."""
    check_vacant(folder)
    folder.mkdir(parents=True, exist_ok=True)
    sync_folder(folder.parent)
    with closing(Database(folder)) as database, database.locked():
        check_vacant(folder)  # Another process may have been first.
        shutil.rmtree(folder / MODEL_FOLDER, ignore_errors=True)
        yield database


def create_index(folder: Path, model: Model) -> None:
    """Write an empty index with a copy of the model."""
    if model.dim > MAX_DIMENSIONS:
        raise ValueError(
            f"The model has {model.dim:,} dimensions, past the limit of {MAX_DIMENSIONS:,}."
        )
    settings = Settings(model.name, model.fingerprint, model.dim, 1 + model.dual, 0, 0, 1, CLEANING)
    with claimed(folder) as database, database.replacement() as connection:
        connection.executescript(f"BEGIN; {SCHEMA}")
        documents = Documents(connection, database.path)
        documents.create_schema()
        documents.store_words()
        rows = msgspec.structs.asdict(settings).items()
        connection.executemany("INSERT INTO settings VALUES (?, ?)", rows)
        model.save(folder / MODEL_FOLDER)
        record_files(connection, folder, sorted((folder / MODEL_FOLDER).iterdir()))
        connection.commit()


class _Seen(NamedTuple):
    """The last state that was read, with what was worked out for it."""

    stamp: object
    state: State
    selections: dict[str, Selection]


class Store:
    """An open index, as a source of selections and a place to write."""

    def __init__(self, folder: Path, model: Model | None = None) -> None:
        if not (folder / FILE_NAME).is_file():
            state = f"has no {FILE_NAME}" if folder.exists() else "does not exist"
            raise FileNotFoundError(
                f"{folder} is not an index: it {state}. Build one from a file first."
            )
        self.folder, self.name, self._model = folder, str(folder), model
        self.database = Database(folder)
        self._spare_words = SpareWords()
        self._seen: _Seen | None = None
        self._mapped: list[Segment] = []
        with self.database.reading() as (connection, _):
            settings = State(connection, folder).settings
        self.model_name, self.fingerprint = settings.model, settings.fingerprint
        self.dim, self.dual, self.cleaning = settings.dim, settings.views == 2, settings.cleaning

    def close(self) -> None:
        self.database.close()
        self._seen, self._mapped, self._spare_words = None, [], SpareWords()

    @property
    def model(self) -> Model:
        """The index's own copy of its model, loaded when first needed."""
        # Before Python 3.12, `cached_property` holds a lock that a fork would inherit.
        self._model = self._model or self._load_model()
        return self._model

    def _load_model(self) -> Model:
        records, folder = self.state().model_files(), self.folder / MODEL_FOLDER
        # The fingerprint covers these two, so they are hashed again only to name the damaged one.
        covered = [found for found in records if found.path.name in (TOKENIZER_FILE, WEIGHTS_FILE)]
        for record in set(records).difference(covered):
            record.check()
        try:
            model = load(folder)
            if model.fingerprint != self.fingerprint:
                raise DamagedError(folder, "it is not the model of these vectors")
        except Exception:
            for record in covered:
                record.check()
            raise
        return model

    def _look(self, transaction: Transaction) -> _Seen:
        connection, stamp = transaction
        query = "SELECT value FROM settings WHERE name = 'generation'"
        stamp = (stamp, connection.execute(query).fetchone())
        seen = self._seen
        if seen is None or seen.stamp != stamp:
            state = State(connection, self.folder)
            settings = state.settings
            if (settings.fingerprint, settings.cleaning) != (self.fingerprint, self.cleaning):
                raise ValueError(f"{self.folder} holds another index now. Open it again.")
            self._seen = seen = _Seen(stamp, state, {})
        return seen

    def state(self) -> State:
        with self.database.reading() as transaction:
            return self._look(transaction).state

    def segments(self) -> list[Segment]:
        """Return the segments of the last commit. Their maps outlast their files."""
        with self.database.reading() as transaction:
            return self._map(transaction)

    def _map(self, transaction: Transaction) -> list[Segment]:
        state = self._look(transaction).state
        self._mapped = mapped = state.segments(transaction.connection, self._mapped)
        return mapped

    @contextmanager
    def table(self) -> Iterator[Documents]:
        """Yield the documents of one state. Commits wait meanwhile."""
        with self.database.reading() as transaction:
            self._look(transaction)
            yield Documents(transaction.connection, self.database.path, self._spare_words)

    def fields(self) -> list[str]:
        with self.table() as documents:
            return list(documents.fields.kinds())

    def ids(self) -> list[str]:
        with self.table() as documents:
            return list(documents.ids_by_key().values())

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents as they are now, however slowly they are taken."""
        with self.database.snapshot() as copy:
            yield from (stored.document for stored in Documents(copy, self.database.path))

    @contextmanager
    def select(self, wanted: Filter) -> Iterator[Selection]:
        """Yield a selection, which is the same object until something is written."""
        with self.database.reading() as transaction:
            mapped, (_, state, selections) = self._map(transaction), self._look(transaction)
            name = (wanted, [id(segment.passages) for segment in mapped])
            yield reused(selections, name, lambda: _Stored(self, wanted, state, mapped))

    @contextmanager
    def writing(self) -> Iterator[tuple[Documents, Edit]]:
        """Be the only writer. All changes commit together or not at all."""
        with self.database.locked():
            try:
                with self.database.transaction() as transaction:
                    connection, state = transaction.connection, self._look(transaction).state
                    documents = Documents(connection, self.database.path)
                    edit = Edit(connection, self.folder, state, self._map(transaction))
                    state.sweep()
                    if state.version < FORMAT_VERSION:
                        documents.store_words()
                        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    yield documents, edit
                    if connection.total_changes:
                        edit.set("generation", state.settings.generation + 1)
            finally:
                # What was merged away goes, and a full disk gets its space back.
                with suppress(OSError, ValueError):
                    self.state().sweep()

    def unseen_texts(self, documents: Sequence[Document]) -> list[str]:
        """Return the distinct texts whose vectors `upsert` would lack."""
        with self.table() as table:
            changed = _changed(documents, table.by_ids([new.id for new in documents]))
            return table.unknown_texts(list(dict.fromkeys(new.text for new in changed)))

    def upsert(
        self, documents: Sequence[Document], encoded: Mapping[str, Passages]
    ) -> Changes | None:
        """Write documents, or return None if a text is neither `encoded` nor in the index."""
        with self.writing() as (table, edit):
            olds = table.by_ids([new.id for new in documents])
            changed, passages = _changed(documents, olds), dict(encoded)
            for new in changed:
                if new.text not in passages:
                    if (key := table.key_of_text(new.text)) is None:
                        return None
                    passages[new.text] = edit.passages_of(key)
            retouched = [
                (old, new)
                for new in documents
                if (old := olds.get(new.id))
                and old.document.text == new.text
                and to_json(old.document.metadata) != to_json(new.metadata)  # As dicts, True == 1.
            ]
            table.set_metadata(retouched)
            replaced = [olds[new.id] for new in changed if new.id in olds]
            if changed:
                rows = join([passages[new.text] for new in changed])
                _replace(table, edit, replaced, changed, rows, encoded=True)
        updated = len(replaced) + len(retouched)
        return Changes(len(documents) - len(olds), updated, len(olds) - updated, len(encoded))

    def upsert_vectors(self, documents: Sequence[Document], passages: Passages) -> Changes:
        """Write documents with the vectors given for them."""
        with self.writing() as (table, edit):
            olds = list(table.by_ids([new.id for new in documents]).values())
            _replace(table, edit, olds, documents, passages, encoded=False)
        return Changes(len(documents) - len(olds), len(olds))

    def delete(self, ids: Sequence[str]) -> int:
        """Remove the documents that have these ids, and count them."""
        with self.writing() as (table, edit):
            olds = list(table.by_ids(ids).values())
            table.remove(olds)
            edit.mark_dead(olds)
        return len(olds)


def _changed(documents: Iterable[Document], olds: Mapping[str, StoredDocument]) -> list[Document]:
    return [
        new for new in documents if new.id not in olds or olds[new.id].document.text != new.text
    ]


def _replace(
    table: Documents,
    edit: Edit,
    olds: Sequence[StoredDocument],
    news: Sequence[Document],
    passages: Passages,
    *,
    encoded: bool,
) -> None:
    table.remove(olds)
    edit.mark_dead(olds)
    keys, counts = edit.new_keys(len(news)), np.bincount(passages.documents).tolist()
    table.insert(list(map(StoredDocument, keys, counts, news)), encoded=encoded)
    keyed = replace(passages, documents=passages.documents + keys[0])
    edit.add_segment(keys[0], keys[-1], [(keyed, None)])


class _Stored(Selection):
    def __init__(self, store: Store, wanted: Filter, state: State, mapped: list[Segment]) -> None:
        super().__init__(store, wanted)
        self._store, self._state = store, state
        self._keys: Keys | None = None
        self._parts: list[Part] = [(segment.passages, segment.live) for segment in mapped]
        if wanted:
            with store.table() as documents:
                keys = documents.matching(wanted)
            self._parts = [(segment.passages, segment.rows_with(keys)) for segment in mapped]

    @property
    def keys(self) -> Keys:
        if self._keys is None:
            found = [
                part.documents[part.starts if mask is None else part.starts[mask[part.starts]]]
                for part, mask in self._parts
            ]
            self._keys = np.concatenate([np.empty(0, np.int64), *found])
        return self._keys

    def all_parts(self) -> Iterator[Part]:
        return iter(self._parts)

    def gone(self) -> None:
        if self._store.state().settings.generation == self._state.settings.generation:
            for entry in self._state.entries:
                self._state.records(entry)[0].check()
            raise DamagedError(self._store.database.path, "it lacks the document of some vectors")
