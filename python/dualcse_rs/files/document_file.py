"""A user's file as documents: checked whole first, then streamed."""

import hashlib
import math
import os
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from . import columns
from .cell_types import ColumnType, DateOrder
from .columns import column_key, is_blank
from .document import (
    MAX_COLUMNS,
    MAX_METADATA_NESTING,
    Document,
    check_id,
    check_metadata,
    check_text,
    plain_value,
    to_json,
)
from .source import Row, Source, open_source, scratch_database
from .tables import InputFormat, read_source

_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. Whatever is None is found from the file."""

    text_column: str | None = None
    id_column: str | None = None
    ignore_column: Sequence[str] = ()
    encoding: str | None = None
    input_format: InputFormat | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None


@contextmanager
def open_documents(path: str | os.PathLike[str], options: ReadOptions) -> Iterator["DocumentFile"]:
    """Open a file and check every row, so that a mistake shows before any slow work."""
    with open_source(path, options.encoding) as source:
        yield DocumentFile(source, options)


class DocumentFile:
    """The rows of a file that have text. The other columns are their metadata."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.name = source.name
        self._source, self._options = source, options
        self._ignored = {column_key(name) for name in options.ignore_column}
        sample = self._sample()
        self.text_column = columns.choose_text_column(sample, options.text_column, self.name)
        self.id_column = columns.choose_id_column(sample, options.id_column, self.name)
        self.skipped = 0
        self.first_skipped: str | None = None
        self._length = 0
        self._types: dict[str, ColumnType] = {}
        self._survey()
        self.fields = [name for name in sample | self._types if name in self._types]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents. Without an id column, a row's id is its number, from 1."""
        for raw in self._raw_documents():
            yield self._typed(raw, raw.id)

    def with_lasting_ids(self) -> Iterator[Document]:
        """Yield the documents with ids that hold across files.

        Row numbers would make one file's rows replace another's, so a row without an id gets a
        hash of its contents.
        """
        if self.id_column is not None:
            yield from self
            return
        with scratch_database() as seen:
            seen.execute("CREATE TABLE seen (digest PRIMARY KEY, count) WITHOUT ROWID")
            for raw in self._raw_documents():
                cells = sorted((column_key(name), str(cell)) for name, cell in raw.metadata.items())
                digest = hashlib.sha256(to_json([raw.text, cells]).encode()).hexdigest()[:16]
                found = seen.execute("SELECT count FROM seen WHERE digest = ?", (digest,))
                count = (found.fetchone() or (0,))[0] + 1
                seen.execute("REPLACE INTO seen VALUES (?, ?)", (digest, count))
                yield self._typed(raw, digest if count == 1 else f"{digest}-{count}")

    def _typed(self, raw: Document, identifier: str) -> Document:
        if not raw.metadata.keys() <= self._types.keys():
            raise ValueError(f"{self.name} changed while it was being read. Run this again.")
        values = ((name, self._types[name].convert(cell)) for name, cell in raw.metadata.items())
        return Document(identifier, raw.text, {name: v for name, v in values if v is not None})

    def _rows(self) -> Iterator[Row]:
        options = self._options
        named = [name for name in (options.text_column, options.id_column) if name]
        expect = [*columns.TEXT_NAMES, *columns.ID_NAMES, *named]
        for cells, place in read_source(self._source, expect, options.input_format, options.sheet):
            yield Row(dict(self._flatten(cells, "", 1, place)), place)

    def _flatten(
        self, cells: dict[str, Any], prefix: str, depth: int, place: str
    ) -> Iterator[tuple[str, Any]]:
        if depth > MAX_METADATA_NESTING:
            raise ValueError(f"{place} is nested past the limit of {MAX_METADATA_NESTING} levels.")
        for key, cell in cells.items():
            name = prefix + key
            if self._ignored and column_key(name) in self._ignored:
                continue
            if isinstance(cell, dict):
                yield from self._flatten(cell, f"{name}.", depth + 1, place)
            else:
                yield name, _tidy(cell)

    def _sample(self) -> columns.Sample:
        sample: columns.Sample = {}
        wanted = self._options.text_column
        for number, (cells, place) in enumerate(self._rows(), 1):
            for name, cell in cells.items():
                values = sample.setdefault(name, [])
                if cell is not None and len(values) < _SAMPLE_ROWS:
                    values.append(cell)
            _check_column_count(len(sample), place)
            if number >= _SAMPLE_ROWS and (wanted is None or columns.match_names(wanted, sample)):
                break
        if not sample:
            raise ValueError(f"{self.name} has no rows of data.")
        return sample

    def _survey(self) -> None:
        with scratch_database() as seen:
            seen.execute("CREATE TABLE seen (id PRIMARY KEY, place) WITHOUT ROWID")
            for number, row in enumerate(self._rows(), 1):
                document = self._read_row(row, number)
                if document is None:
                    self.skipped += 1
                    self.first_skipped = self.first_skipped or row.place
                    continue
                self._length += 1
                if self.id_column is not None:
                    self._check_unique(seen, document.id, row.place)
                for name, cell in document.metadata.items():
                    if name not in self._types:
                        self._types[name] = ColumnType(self._options.date_order)
                        _check_column_count(len(self._types), row.place)
                    self._types[name].observe(cell)
        if not self._length:
            raise ValueError(
                f"The column {self.text_column!r} of {self.name} has no text. "
                "Name another with --text-column."
            )
        for name, column in self._types.items():
            if cell := column.ambiguous_cell:
                is_date = "/" in cell or "-" in cell[1:]
                advice = "Pass --date-order dmy or mdy" if is_date else "Write 1234 or 1.234"
                warnings.warn(
                    f"The column {name!r} is kept as text, because {cell!r} can be read in two "
                    f"ways. {advice} to filter on it by range.",
                    stacklevel=2,
                )

    def _check_unique(self, seen: sqlite3.Connection, identifier: str, place: str) -> None:
        position = place.removeprefix(f"{self.name}, ")
        try:
            seen.execute("INSERT INTO seen VALUES (?, ?)", (identifier, position))
        except sqlite3.IntegrityError:
            (first,) = seen.execute("SELECT place FROM seen WHERE id = ?", (identifier,)).fetchone()
            raise ValueError(
                f"{place} repeats the id {identifier!r} of {first}. {_ID_ADVICE}"
            ) from None

    def _raw_documents(self) -> Iterator[Document]:
        return filter(None, (self._read_row(row, n) for n, row in enumerate(self._rows(), 1)))

    def _read_row(self, row: Row, number: int) -> Document | None:
        cells, place = row
        text = self._cell_as_string(row, self.text_column)
        if text is None:
            return None
        identifier: str | None = str(number)
        if self.id_column is not None:
            identifier = self._cell_as_string(row, self.id_column)
            if identifier is None:
                raise ValueError(f"{place} has no {self.id_column!r}. {_ID_ADVICE}")
        others = {
            name: cell
            for name, cell in cells.items()
            if cell is not None and name not in (self.text_column, self.id_column)
        }
        try:
            metadata = check_metadata(others, f"{place}: the metadata")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{error} Leave a column out with --ignore-column.") from error
        return Document(
            check_id(identifier, f"{place}: the id"),
            check_text(text, f"{place}: the text"),
            metadata,
        )

    @staticmethod
    def _cell_as_string(row: Row, column: str) -> str | None:
        cell = row.cells.get(column)
        if cell is None and column not in row.cells:  # Records may spell their keys differently.
            cell = next((row.cells[name] for name in columns.match_names(column, row.cells)), None)
        if cell is None or isinstance(cell, str):
            return cell
        if isinstance(cell, list):
            raise ValueError(f"{row.place}: {column!r} is a list. Join it into one string.")
        if isinstance(cell, Decimal):
            return str(cell)
        if isinstance(cell, float) and cell.is_integer():
            cell = int(cell)
        return str(plain_value(cell, f"{row.place}: {column!r}"))


_ID_ADVICE = (
    "Give each row an id of its own, name another column with --id-column, "
    f"or pass --id-column {columns.NO_ID_COLUMN}."
)


def _check_column_count(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{place} brings the columns past the limit of {MAX_COLUMNS:,}. "
            "Leave some out with --ignore-column."
        )


def _tidy(cell: Any) -> Any:
    """Remove what differs between exports of the same cell. An empty cell becomes None."""
    if is_blank(cell):
        return None
    if isinstance(cell, str):
        return cell.strip().replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return str(cell) if isinstance(cell, time | timedelta | UUID) else cell
