"""The ids, texts and metadata of an index."""

import hashlib
import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..files.document import Document, flatten, to_json
from ..retrieval.filters import Fields, Filter
from ..retrieval.passages import Keys
from ..retrieval.words import Words, holding
from ..text import CLEANING
from .integrity import DamagedError

_SCHEMA = (
    """CREATE TABLE documents (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, passages INTEGER, text_hash INTEGER,
        crc32 INTEGER, metadata TEXT, text TEXT)""",
    "CREATE INDEX documents_by_text ON documents (text_hash) WHERE text_hash IS NOT NULL",
)
_SELECT = "SELECT key, passages, crc32, id, metadata, text FROM documents"
_LOOK_UPS = 4096


class StoredDocument(NamedTuple):
    """A document, the key by which segments know it, and its number of rows there."""

    key: int
    rows: int
    document: Document


class SpareWords:
    """The words of documents that are stored without them, in a temporary file."""

    def __init__(self, cleaning: int) -> None:
        self.cleaning = cleaning
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def of(self, documents: sqlite3.Connection) -> Iterator[Words]:
        """Catch up first. Keys only rise, and callers pass over those that are gone."""
        with self._lock:
            if self._connection is None:
                connection = sqlite3.connect("", check_same_thread=False)
                Words(connection, self.cleaning).create_schema()
                self._connection = connection
            words = Words(self._connection, self.cleaning)
            with self._connection:
                query = "SELECT key, text FROM documents WHERE key > ? ORDER BY key"
                words.add(documents.execute(query, (words.last_key(),)))
            yield words

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()


class Documents:
    """The `documents` table, kept in step with fields and words. Use it inside a transaction."""

    def __init__(
        self, connection: sqlite3.Connection, path: Path, spare: SpareWords | None = None
    ) -> None:
        self._connection, self._path = connection, path
        self._spare = spare or SpareWords(CLEANING)
        self.fields = Fields(connection)

    def create_schema(self) -> None:
        for statement in _SCHEMA:
            self._connection.execute(statement)
        self.fields.create_schema()

    def matching(self, wanted: Filter) -> Keys:
        """Return the keys of the documents that pass a filter. Some may repeat."""
        stored = self._stored_words() if wanted.phrases else None
        keys = self.fields.matching(wanted.conditions, stored and stored.candidates(wanted.phrases))
        if not wanted.phrases:
            return keys
        holds = holding(wanted.phrases, self._spare.cleaning)
        texts = self._column("text", np.unique(keys))
        return np.fromiter((key for key, text in texts if holds(text)), np.int64)

    def _column(self, name: str, keys: Keys) -> Iterator[tuple[int, str]]:
        for start in range(0, len(keys), _LOOK_UPS):
            some = keys[start : start + _LOOK_UPS].tolist()
            is_run = some[-1] - some[0] == len(some) - 1
            test = f"BETWEEN {some[0]} AND {some[-1]}" if is_run else f"IN ({str(some)[1:-1]})"
            yield from self._connection.execute(
                f"SELECT key, {name} FROM documents WHERE key {test}"
            )

    def field(self, wanted: str) -> str:
        return self.fields.resolve(wanted)

    def values(self, field: str, keys: Keys) -> list[Any]:
        """Return a field's value for each of some rising keys, or None."""
        values: list[Any] = []
        for start in range(0, len(keys), _LOOK_UPS):
            some = keys[start : start + _LOOK_UPS]
            written = dict(self._column("metadata", some))
            try:
                rows = json.loads(f"[{','.join(written.get(key, '{}') for key in some.tolist())}]")
            except ValueError as error:
                raise DamagedError(self._path, "some metadata is not JSON") from error
            found = ((dict(flatten(row)) if "." in field else row).get(field) for row in rows)
            values += found
        return values

    def _stored_words(self) -> Words | None:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'words'"
        is_stored = self._connection.execute(query).fetchone()
        return Words(self._connection, self._spare.cleaning) if is_stored else None

    @contextmanager
    def words(self) -> Iterator[Words]:
        if stored := self._stored_words():
            yield stored
        else:
            with self._spare.of(self._connection) as words:
                yield words

    def store_words(self) -> None:
        """Write the table of words anew, and keep it in step from now on."""
        words = Words(self._connection, self._spare.cleaning)
        words.create_schema()
        words.add(self._connection.execute("SELECT key, text FROM documents ORDER BY key"))

    def documents(self, keys: Iterable[int]) -> list[Document | None]:
        return [None if stored is None else stored.document for stored in map(self.by_key, keys)]

    def ids_by_key(self) -> dict[int, str]:
        return dict(self._connection.execute("SELECT key, id FROM documents"))

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM documents").fetchone()[0])

    def __iter__(self) -> Iterator[StoredDocument]:
        return map(self._checked, self._connection.execute(f"{_SELECT} ORDER BY key"))

    def ids(self) -> Iterator[str]:
        return (
            name for (name,) in self._connection.execute("SELECT id FROM documents ORDER BY key")
        )

    def by_id(self, identifier: str) -> StoredDocument | None:
        row = self._connection.execute(f"{_SELECT} WHERE id = ?", (identifier,)).fetchone()
        return None if row is None else self._checked(row)

    def by_key(self, key: int) -> StoredDocument | None:
        row = self._connection.execute(f"{_SELECT} WHERE key = ?", (key,)).fetchone()
        return None if row is None else self._checked(row)

    def key_of_text(self, text: str) -> int | None:
        """Return a document whose vectors the index's model made from this very text."""
        query = "SELECT key FROM documents WHERE text_hash = ? AND text = ?"
        row = self._connection.execute(query, (_text_hash(text), text)).fetchone()
        return None if row is None else int(row[0])

    def insert(self, stored: Sequence[StoredDocument], *, encoded: bool) -> None:
        """Add documents. `encoded` is false if the caller gave their vectors."""
        self._connection.executemany(
            "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (
                    key,
                    new.id,
                    rows,
                    _text_hash(new.text) if encoded else None,
                    *_written(new),
                    new.text,
                )
                for key, rows, new in stored
            ),
        )
        self.fields.add((key, new.metadata) for key, _, new in stored)
        if words := self._stored_words():
            words.add((key, new.text) for key, _, new in stored)

    def set_metadata(self, old: StoredDocument, new: Document) -> None:
        statement = "UPDATE documents SET crc32 = ?, metadata = ? WHERE key = ?"
        self._connection.execute(statement, (*_written(new), old.key))
        self.fields.remove([(old.key, old.document.metadata)])
        self.fields.add([(old.key, new.metadata)])

    def remove(self, stored: Sequence[StoredDocument]) -> None:
        self._connection.executemany(
            "DELETE FROM documents WHERE key = ?", ((old.key,) for old in stored)
        )
        self.fields.remove((old.key, old.document.metadata) for old in stored)
        if words := self._stored_words():
            words.remove((old.key, old.document.text) for old in stored)

    def _checked(self, row: tuple[Any, ...]) -> StoredDocument:
        key, rows, checksum, identifier, metadata, text = row
        if _crc32(identifier, metadata, text) != checksum:
            raise DamagedError(self._path, f"the checksum of document {identifier!r} has changed")
        return StoredDocument(key, rows, Document(identifier, text, json.loads(metadata)))


def _written(document: Document) -> tuple[int, str]:
    metadata = to_json(document.metadata)
    return _crc32(document.id, metadata, document.text), metadata


def _crc32(identifier: str, metadata: str, text: str) -> int:
    return zlib.crc32(f"{identifier}\0{metadata}\0{text}".encode())


def _text_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)
