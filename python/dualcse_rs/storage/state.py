"""One state of an index: its settings, files and segments, and the edits that give the next."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ..arrays.prepared import CODES_VERSION
from ..retrieval.passages import Part, Passages
from ..retrieval.words import select_keys
from ..text import CLEANING
from . import segments
from .database import FILE_NAME
from .documents import StoredDocument
from .integrity import DamagedError, Record, record_files, sync_folder
from .segments import Entry, Segment, file_names, map_segment

FORMAT_VERSION = 2
MODEL_FOLDER = "model"

SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE files (name TEXT PRIMARY KEY, size INTEGER, sha256 TEXT) WITHOUT ROWID;
CREATE TABLE deleted (key INTEGER PRIMARY KEY);
CREATE TABLE segments (
    number INTEGER PRIMARY KEY, first_key INTEGER, last_key INTEGER, rows INTEGER,
    dead_rows INTEGER, codes_version INTEGER);
PRAGMA user_version = {FORMAT_VERSION};
"""
_FILE_NAME = re.compile(rf"({MODEL_FOLDER}|{segments.FOLDER})/\w[\w.-]*")


class Settings(msgspec.Struct, frozen=True):
    """The `settings` table, less the notes that others keep in it."""

    model: str
    fingerprint: str
    dim: Annotated[int, msgspec.Meta(ge=1)]
    views: Annotated[int, msgspec.Meta(ge=1, le=2)]
    generation: int
    next_key: int
    next_segment: int
    cleaning: Annotated[int, msgspec.Meta(ge=1)] = 1


class State:
    """The small tables as they were committed, checked so that no damage in them is acted on."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._folder, self._path = folder, folder / FILE_NAME
        (self.version,) = connection.execute("PRAGMA user_version").fetchone()
        if self.version < 1:
            raise DamagedError(self._path, "it is empty, or its creation was interrupted")
        self._check_known("index format", self.version, FORMAT_VERSION)
        self.notes: dict[str, Any] = dict(connection.execute("SELECT name, value FROM settings"))
        files = connection.execute("SELECT name, size, sha256 FROM files").fetchall()
        query = f"SELECT {', '.join(Entry._fields)} FROM segments ORDER BY first_key"
        try:
            self.settings = msgspec.convert(self.notes, Settings)
            self.entries = msgspec.convert(connection.execute(query).fetchall(), list[Entry])
            files = msgspec.convert(files, list[tuple[str, int, str]])
        except msgspec.ValidationError as error:
            raise DamagedError(
                self._path, f"a setting or a file's entry is wrong ({error})"
            ) from None
        self._check_known("text cleaning", self.settings.cleaning, CLEANING)
        self.files = {name: Record(folder / name, size, sha256) for name, size, sha256 in files}
        self._check_entries()

    def _check_known(self, what: str, version: int, newest: int) -> None:
        if version > newest:
            raise ValueError(
                f"{self._folder} has {what} {version}, and this release reads up to {newest}. "
                "Upgrade dualcse-rs."
            )

    def _check_entries(self) -> None:
        listed = {name for name in self.files if not name.startswith(f"{MODEL_FOLDER}/")}
        lasts = [-1, *(entry.last_key for entry in self.entries)]
        if not (
            all(map(_FILE_NAME.fullmatch, self.files))
            and listed == {name for entry in self.entries for name in file_names(entry.number)}
            and all(
                before < entry.first_key <= entry.last_key < self.settings.next_key
                and 0 <= entry.dead_rows <= entry.rows
                and entry.number < self.settings.next_segment
                for before, entry in zip(lasts, self.entries, strict=False)
            )
        ):
            raise DamagedError(self._path, "its lists of segments and files disagree")

    def model_files(self) -> list[Record]:
        return [found for found in self.files.values() if found.path.parent.name == MODEL_FOLDER]

    def records(self, entry: Entry) -> list[Record]:
        return [self.files[name] for name in file_names(entry.number)]

    def segments(self, connection: sqlite3.Connection, known: Iterable[Segment]) -> list[Segment]:
        """Map the segments in the order of their keys, keeping the maps of those `known`."""
        mapped = {segment.records[0]: segment for segment in known}
        found = []
        for entry in self.entries:
            records = self.records(entry)
            segment = mapped.get(records[0])
            if segment is None or not _is_whole(segment):
                segment = map_segment(entry, records, self.settings.dim, self.settings.views)
            if segment.entry != entry or (entry.dead_rows and segment.live is None):
                query = "SELECT group_concat(key) FROM deleted WHERE key BETWEEN ? AND ?"
                deleted = select_keys(connection, query, entry.first_key, entry.last_key)
                live = ~segment.rows_with(deleted)
                if np.count_nonzero(live) != entry.live_rows:
                    records[0].check()
                    raise DamagedError(self._path, "its count of deleted rows is wrong")
                segment = replace(segment, entry=entry, live=live)
            found.append(segment)
        return found

    def sweep(self) -> None:
        """Remove the segment files that this state lacks. It must be the last, and stay so.

        No other commit can surface: the journal of an unfinished one is only ever rolled back.
        """
        paths = (self._folder / segments.FOLDER).glob("[0-9]" * 8 + "*.safetensors")
        strays = [path for path in paths if f"{segments.FOLDER}/{path.name}" not in self.files]
        if strays:
            sync_folder(self._folder)  # The last writer may have died before its own last sync.
        for path in strays:
            with suppress(OSError):  # Windows keeps a file that a reader has mapped.
                path.unlink()


def _is_whole(segment: Segment) -> bool:
    """Tell whether the maps are still safe: reading past the end of a cut file is a crash."""
    try:
        for record in segment.records:
            record.check_size()
    except DamagedError:
        return False
    return True


class Edit:
    """Changes to the settings and segments of a state, which count once the transaction commits."""

    def __init__(
        self, connection: sqlite3.Connection, folder: Path, state: State, mapped: list[Segment]
    ) -> None:
        self._connection, self._folder, self.segments = connection, folder, mapped
        self._next_key, self._next_segment = state.settings.next_key, state.settings.next_segment

    def set(self, name: str, value: object) -> None:
        self._connection.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))

    def new_keys(self, count: int) -> range:
        self._next_key += count
        self.set("next_key", self._next_key)
        return range(self._next_key - count, self._next_key)

    def passages_of(self, key: int) -> Passages:
        for segment in self.segments:
            if key <= segment.entry.last_key:
                if len(found := segment.passages.take(segment.passages.rows_of(key))):
                    return found
                segment.records[0].check()
        raise DamagedError(self._folder / FILE_NAME, "one of its documents has no vectors")

    def add_segment(self, first_key: int, last_key: int, parts: Sequence[Part]) -> None:
        if not self.segments:
            (self._folder / segments.FOLDER).mkdir(exist_ok=True)
            sync_folder(self._folder)
        while True:  # A file is never written over, even one that could not be swept away.
            number, self._next_segment = self._next_segment, self._next_segment + 1
            vectors, codes = paths = [self._folder / name for name in file_names(number)]
            if not any(map(Path.exists, paths)):
                break
        row = (number, first_key, last_key, segments.write_segment(vectors, codes, parts))
        record_files(self._connection, self._folder, paths)
        statement = f"INSERT INTO segments VALUES (?, ?, ?, ?, 0, {CODES_VERSION})"
        self._connection.execute(statement, row)
        self.set("next_segment", self._next_segment)

    def drop_segment(self, entry: Entry) -> None:
        execute = self._connection.execute
        execute("DELETE FROM segments WHERE number = ?", (entry.number,))
        execute("DELETE FROM deleted WHERE key BETWEEN ? AND ?", (entry.first_key, entry.last_key))
        execute("DELETE FROM files WHERE name IN (?, ?)", file_names(entry.number))

    def mark_dead(self, olds: Sequence[StoredDocument]) -> None:
        """Take the rows of documents out of every search."""
        self._connection.executemany("INSERT INTO deleted VALUES (?)", [(old.key,) for old in olds])
        self._connection.executemany(
            "UPDATE segments SET dead_rows = dead_rows + ? WHERE ? BETWEEN first_key AND last_key",
            [(old.rows, old.key) for old in olds],
        )
