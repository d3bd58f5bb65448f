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

from ..files.document import MAX_TEXT_CHARACTERS, Document, flatten, to_json
from ..retrieval.filters import Fields, Filter
from ..retrieval.passages import Keys
from ..retrieval.words import Words, holding
from .integrity import DamagedError

_SCHEMA = (
    """CREATE TABLE documents (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, passages INTEGER, text_hash INTEGER,
        crc32 INTEGER, metadata TEXT, text TEXT)""",
    "CREATE INDEX documents_by_text ON documents (text_hash) WHERE text_hash IS NOT NULL",
)
_SELECT = "SELECT key, passages, crc32, id, metadata, text FROM documents"
_LOOK_UPS = 4096
_VARIABLES = 999  # The most that every SQLite takes in a statement.


class StoredDocument(NamedTuple):
    """A document, the key by which segments know it, and its number of rows there."""

    key: int
    rows: int
    document: Document


class SpareWords:
    """The words of documents that are stored without them, in a temporary file."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def of(self, documents: "Documents") -> Iterator[Words]:
        """Catch up first. Keys only rise, and callers pass over those that are gone."""
        with self._lock:
            if self._connection is None:
                connection = sqlite3.connect("", check_same_thread=False)
                Words(connection).create_schema()
                self._connection = connection
            words = Words(self._connection)
            with self._connection:
                words.add((old.key, old.document.text) for old in documents.after(words.last_key()))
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
        self._spare = spare or SpareWords()
        self.fields = Fields(connection)

    def create_schema(self) -> None:
        for statement in _SCHEMA:
            self._connection.execute(statement)
        self.fields.create_schema()

    def matching(self, wanted: Filter) -> Keys:
        """Return the keys of the documents that pass a filter. Some may repeat."""
        stored = self._stored_words() if wanted.phrases else None
        candidates = stored.candidates(wanted.phrases) if stored else None
        keys = self.fields.matching(wanted.conditions, candidates)
        if not wanted.phrases:
            return keys
        holds = holding(wanted.phrases)
        texts = self._column("text", np.unique(keys))
        return np.fromiter((key for key, text in texts if holds(text)), np.int64)

    def _column(self, name: str, keys: Keys) -> Iterator[tuple[int, str]]:
        for start in range(0, len(keys), _LOOK_UPS):
            some = keys[start : start + _LOOK_UPS].tolist()
            is_run = some[-1] - some[0] == len(some) - 1
            test = f"BETWEEN {some[0]} AND {some[-1]}" if is_run else f"IN ({str(some)[1:-1]})"
            query = f"SELECT key, ifnull(CAST({name} AS TEXT), '') FROM documents WHERE key {test}"
            yield from self._connection.execute(query)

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
                values += ((dict(flatten(row)) if "." in field else row).get(field) for row in rows)
            except (ValueError, AttributeError) as error:
                raise DamagedError(self._path, "some metadata is not JSON") from error
        return values

    def _stored_words(self) -> Words | None:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'words'"
        is_stored = self._connection.execute(query).fetchone()
        return Words(self._connection) if is_stored else None

    @contextmanager
    def words(self) -> Iterator[Words]:
        if stored := self._stored_words():
            yield stored
        else:
            with self._spare.of(self) as words:
                yield words

    def store_words(self) -> None:
        """Write the table of words anew, and keep it in step from now on."""
        words = Words(self._connection)
        words.create_schema()
        words.add((old.key, old.document.text) for old in self)

    def rebuild(self) -> None:
        """Derive the fields' values and the words from the documents again."""
        self.fields.clear()
        self.fields.add((old.key, old.document.metadata) for old in self)
        if self._stored_words():
            self.store_words()

    def digest(self) -> int:
        """Sum up what `rebuild` writes, in whatever order. It holds within one process."""
        queries = [*self.fields.CONTENTS, *(Words.CONTENTS if self._stored_words() else ())]
        return sum(sum(map(hash, self._connection.execute(query))) for query in queries)

    def documents(self, keys: Iterable[int]) -> list[Document | None]:
        wanted, found = list(keys), {}
        for start in range(0, len(wanted), _VARIABLES):
            some = wanted[start : start + _VARIABLES]
            query = f"{_SELECT} WHERE key IN ({','.join('?' * len(some))})"
            for stored in map(self._checked, self._connection.execute(query, some)):
                found[stored.key] = stored.document
        return list(map(found.get, wanted))

    def ids_by_key(self) -> dict[int, str]:
        query = "SELECT key, CAST(id AS TEXT) FROM documents ORDER BY key"
        return dict(self._connection.execute(query))

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM documents").fetchone()[0])

    def __iter__(self) -> Iterator[StoredDocument]:
        return self.after(-1)

    def after(self, key: int) -> Iterator[StoredDocument]:
        query = f"{_SELECT} WHERE key > ? ORDER BY key"
        return map(self._checked, self._connection.execute(query, (key,)))

    def get(self, ids: Sequence[str]) -> list[Document | None]:
        found = self.by_ids(ids)
        return [found[name].document if name in found else None for name in ids]

    def by_ids(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        """Return the documents that have some of these ids."""
        found = {}
        for start in range(0, len(ids), _VARIABLES):
            some = ids[start : start + _VARIABLES]
            query = f"{_SELECT} WHERE id IN ({','.join('?' * len(some))})"
            for stored in map(self._checked, self._connection.execute(query, some)):
                found[stored.document.id] = stored
        return found

    def by_key(self, key: int) -> StoredDocument | None:
        row = self._connection.execute(f"{_SELECT} WHERE key = ?", (key,)).fetchone()
        return None if row is None else self._checked(row)

    def unknown_texts(self, texts: Sequence[str]) -> list[str]:
        """Return those for which `key_of_text` finds nothing. One look rules out most of them."""
        hashes = list(map(_text_hash, texts))
        query = f"SELECT DISTINCT text_hash FROM documents WHERE text_hash IN ({str(hashes)[1:-1]})"
        known = {found for (found,) in self._connection.execute(query)}
        pairs = zip(texts, hashes, strict=True)
        return [text for text, own in pairs if own not in known or self.key_of_text(text) is None]

    def key_of_text(self, text: str) -> int | None:
        """Return a document whose vectors the index's model made from this very text."""
        query = "SELECT key FROM documents WHERE text_hash = ? AND text = ?"
        row = self._connection.execute(query, (_text_hash(text), text)).fetchone()
        return row[0] if row and isinstance(row[0], int) else None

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

    def set_metadata(self, pairs: Sequence[tuple[StoredDocument, Document]]) -> None:
        statement = "UPDATE documents SET crc32 = ?, metadata = ? WHERE key = ?"
        self._connection.executemany(statement, ((*_written(new), old.key) for old, new in pairs))
        self.fields.remove((old.key, old.document.metadata) for old, _ in pairs)
        self.fields.add((old.key, new.metadata) for old, new in pairs)

    def remove(self, stored: Sequence[StoredDocument]) -> None:
        self._connection.executemany(
            "DELETE FROM documents WHERE key = ?", ((old.key,) for old in stored)
        )
        self.fields.remove((old.key, old.document.metadata) for old in stored)
        if words := self._stored_words():
            words.remove((old.key, old.document.text) for old in stored)

    def _checked(self, row: tuple[Any, ...]) -> StoredDocument:
        key, rows, checksum, identifier, metadata, text = row
        is_counted = isinstance(rows, int) and 0 <= rows <= 2 * MAX_TEXT_CHARACTERS
        if not is_counted or _crc32(identifier, metadata, text) != checksum:
            raise DamagedError(self._path, f"the checksum of document {identifier!r} has changed")
        fields = {} if metadata == "{}" else json.loads(metadata)
        return StoredDocument(key, rows, Document(identifier, text, fields))


def _written(document: Document) -> tuple[int, str]:
    metadata = to_json(document.metadata)
    return _crc32(document.id, metadata, document.text), metadata


def _crc32(identifier: str, metadata: str, text: str) -> int:
    return zlib.crc32(f"{identifier}\0{metadata}\0{text}".encode())


def _text_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)
