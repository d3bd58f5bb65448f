"""The immutable segments of an index, and which of their rows are still live."""

import sqlite3
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays.prepared import CODES_VERSION
from ..retrieval.passages import Mask, Passages
from . import segment_files as files
from .checksums import Checksums, check_size, sync_folder
from .errors import DamagedError


@dataclass(frozen=True)
class Segment:
    """A mapped segment. It holds the documents whose keys lie from `first_key` to `last_key`."""

    number: int
    first_key: int
    last_key: int
    passages: Passages
    sizes: dict[Path, int]
    dead_rows: int = 0
    live: Mask | None = None

    @property
    def live_rows(self) -> int:
        return len(self.passages) - self.dead_rows

    @property
    def path(self) -> Path:
        return next(iter(self.sizes))


class Segments:
    """The `segments` and `deleted` tables and their files. Use it inside a transaction."""

    def __init__(self, connection: sqlite3.Connection, folder: Path, dim: int, views: int) -> None:
        self._connection, self._folder, self._dim, self._views = connection, folder, dim, views
        self._checksums = Checksums(connection, folder)
        self._mapped: dict[int, Segment] = {}

    def current(self) -> list[Segment]:
        """Return the committed segments in the order of their keys. Call it before any change."""
        rows = self._connection.execute("SELECT * FROM segments ORDER BY first_key").fetchall()
        mapped = {}
        for number, first_key, last_key, count, dead_rows, codes_version in rows:
            segment = self._mapped.get(number)
            if segment is None or not _is_whole(segment):
                segment = Segment(
                    number, first_key, last_key, *self._map(number, count, codes_version)
                )
            if segment.dead_rows != dead_rows:
                segment = replace(segment, dead_rows=dead_rows, live=self._live(segment))
            mapped[number] = segment
        self._mapped = mapped
        return list(mapped.values())

    def unmap(self) -> None:
        self._mapped = {}

    def _map(self, number: int, rows: int, codes_version: int) -> tuple[Passages, dict[Path, int]]:
        name, codes_name = files.vectors_name(number), files.codes_name(number)
        sizes = {self._folder / name: self._checksums.check(name)}
        try:
            passages = files.map_vectors(self._folder / name, rows, self._dim, self._views)
        except FileNotFoundError:
            raise DamagedError(self._folder / name, "it is missing") from None
        problem = f"The cache of codes in {self._folder} is from another release."
        if codes_version == CODES_VERSION:
            try:
                size = self._checksums.check(codes_name)
                codes = files.map_codes(self._folder / codes_name, passages.vectors)
                return replace(passages, codes=codes), {**sizes, self._folder / codes_name: size}
            except (DamagedError, FileNotFoundError) as error:
                self._checksums.check(name)  # If both are gone, a writer has merged the segment.
                problem = getattr(error, "problem", str(error))
        warnings.warn(
            f"{problem} Searches are still exact, but start slowly until the index is compacted.",
            stacklevel=2,
        )
        return passages, sizes

    def _live(self, segment: Segment) -> Mask:
        query = "SELECT key FROM deleted WHERE key BETWEEN ? AND ?"
        found = self._connection.execute(query, (segment.first_key, segment.last_key))
        deleted = np.fromiter((key for (key,) in found), np.int64)
        return np.isin(segment.passages.documents, deleted, invert=True)

    def add(self, number: int, first_key: int, last_key: int, parts: Sequence[files.Part]) -> None:
        """Write a segment. It counts once the transaction commits."""
        name, codes_name = files.vectors_name(number), files.codes_name(number)
        if not self._mapped:
            (self._folder / files.FOLDER).mkdir(exist_ok=True)
            sync_folder(self._folder)
        rows = files.write_vectors(self._folder / name, parts)
        written = files.map_vectors(self._folder / name, rows, self._dim, self._views)
        files.write_codes(self._folder / codes_name, written.vectors)
        self._checksums.record(name, codes_name)
        row = (number, first_key, last_key, rows, CODES_VERSION)
        self._connection.execute("INSERT INTO segments VALUES (?, ?, ?, ?, 0, ?)", row)

    def drop(self, segment: Segment) -> None:
        """Forget a segment. `sweep` removes its files after the commit."""
        keys = (segment.first_key, segment.last_key)
        self._connection.execute("DELETE FROM segments WHERE number = ?", (segment.number,))
        self._connection.execute("DELETE FROM deleted WHERE key BETWEEN ? AND ?", keys)
        self._checksums.forget(files.vectors_name(segment.number))
        self._checksums.forget(files.codes_name(segment.number))

    def mark_dead(self, key: int, rows: int) -> None:
        """Take a document's rows out of every search."""
        self._connection.execute("INSERT INTO deleted VALUES (?)", (key,))
        self._connection.execute(
            "UPDATE segments SET dead_rows = dead_rows + ? WHERE ? BETWEEN first_key AND last_key",
            (rows, key),
        )

    def sweep(self) -> None:
        """Remove the files of dropped segments and unfinished writes. It needs the write lock."""
        known = set(self._checksums.names())
        for path in (self._folder / files.FOLDER).glob("[0-9]" * 8 + "*.safetensors"):
            if f"{files.FOLDER}/{path.name}" not in known:
                with suppress(OSError):  # Windows keeps a file that a reader has mapped.
                    path.unlink()


def find_document(segments: Iterable[Segment], key: int) -> Passages:
    """Return the stored passages of a document."""
    segment = next(segment for segment in segments if key <= segment.last_key)
    passages = segment.passages.take(segment.passages.rows_of(key))
    if not len(passages):
        raise DamagedError(segment.path, "it lacks the vectors of a document")
    return passages


def _is_whole(segment: Segment) -> bool:
    """Tell whether the maps are still safe: reading past the end of a cut file is a crash."""
    try:
        for path, size in segment.sizes.items():
            check_size(path, size)
    except DamagedError:
        return False
    return True
