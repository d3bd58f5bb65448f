"""One shard: an ordinary index, which also records the whole that it is a part of."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...analysis import arguments
from ...analysis.index import Index
from ...arrays.embeddings import DualEmbeddings
from ...files.document import Document
from ...retrieval.ranking import Result
from ...storage.creation import holds_index
from ...storage.writing import Changes
from . import _indexing
from ._cluster import Encoded, ShippedModel

FORMAT_VERSION = 1
_PREFIX = "shard-"


class Plan(msgspec.Struct, frozen=True):
    """What all shards of one build agree on. `source` hashes the file and how it was read."""

    shards: int
    source: str
    fingerprint: str
    format_version: int = FORMAT_VERSION


def shards_in(folder: str) -> list[int]:
    """Return the numbers of the shards that this machine holds."""
    names = (path.name.removeprefix(_PREFIX) for path in Path(folder).glob(f"{_PREFIX}*"))
    return [int(name) for name in names if name.isdecimal()]


class Shard:
    """Runs as an actor. All its state is on disk, so Ray can restart it at any moment."""

    def __init__(self, folder: str, number: int) -> None:
        self._path = Path(folder, f"{_PREFIX}{number}")
        self._opened: Index | None = None

    @property
    def _index(self) -> Index:
        # Opened late, because Ray reports an error in a constructor as the actor's death.
        if self._opened is None:
            self._opened = Index.open(self._path)
        return self._opened

    def state(self) -> tuple[Plan | None, bool]:
        """Return the shard's plan, if it has one yet, and whether its build was finished."""
        if not holds_index(self._path):
            return None, False
        with self._index._store.database.transaction() as connection:
            settings = dict(connection.execute("SELECT name, value FROM settings"))
        if "shard_plan" not in settings:
            return None, False
        version = msgspec.json.decode(settings["shard_plan"])["format_version"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self._path} has shard format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        return msgspec.json.decode(settings["shard_plan"], type=Plan), "shard_finished" in settings

    def begin(self, plan: Plan, model: ShippedModel) -> None:
        if not holds_index(self._path):
            with model.unpacked() as unpacked:
                Index.create(self._path, unpacked).close()
        if self.state()[0] is None:
            if len(self._index) or self._index._store.fingerprint != plan.fingerprint:
                raise FileExistsError(f"{self._path} holds another index. Name a new folder.")
            with self._index._store.writing():
                self._record("shard_plan", msgspec.json.encode(plan).decode())

    def unseen_texts(self, documents: Sequence[Document]) -> list[str]:
        return _indexing.unseen_texts(self._index._store, documents)

    def write(self, documents: Sequence[Document], encoded: Encoded) -> Changes:
        return _indexing.write(self._index._store, documents, encoded)

    def fields(self) -> list[tuple[str, str]]:
        known = self._index.summary().fields
        return [(name, kind) for name, kinds in known.items() for kind in kinds]

    def finish(self, fields: Sequence[tuple[str, str]]) -> None:
        """Learn every shard's fields, so that a filter means here what it does in the whole."""
        store = self._index._store
        with store.writing():
            for name, kind in fields:
                store.documents.fields.declare(name, kind)
            self._record("shard_finished", 1)

    def count(self) -> int:
        return len(self._index)

    def queries(self, query: object) -> tuple[DualEmbeddings, bool]:
        return arguments.as_queries(query, self._index._store)

    def search(self, queries: DualEmbeddings, options: dict[str, Any]) -> list[list[Result]]:
        return self._index.search(queries[:], **options)

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    def _record(self, name: str, value: object) -> None:
        connection = self._index._store.database.connection
        connection.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))
