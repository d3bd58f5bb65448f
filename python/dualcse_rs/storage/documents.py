"""The ids, texts and metadata of an index."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..files.document import Document, to_json
from ..retrieval.fields import Fields
from ..retrieval.filters import Filter
from ..retrieval.passages import Keys
from .errors import DamagedError

_SCHEMA = (
    """CREATE TABLE documents (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, passages INTEGER, text_hash INTEGER,
        crc32 INTEGER, metadata TEXT, text TEXT)""",
    "CREATE INDEX documents_by_text ON documents (text_hash) WHERE text_hash IS NOT NULL",
)
_SELECT = "SELECT key, passages, crc32, id, metadata, text FROM documents"


class StoredDocument(NamedTuple):
    """A document, the key by which segments know it, and its number of rows there."""

    key: int
    rows: int
    document: Document


class Documents:
    """The `documents` table, kept in step with the fields. Use it inside a transaction."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self.fields = Fields(connection)

    def create_schema(self) -> None:
        for statement in _SCHEMA:
            self._connection.execute(statement)
        self.fields.create_schema()

    def matching(self, wanted: Filter) -> Keys:
        """Return the keys of the documents that pass a filter. Some may repeat."""
        return self.fields.matching(wanted.conditions)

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
