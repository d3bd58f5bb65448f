"""Rows of a table whose columns have known names, however those are capitalised or spaced."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from ..files.columns import column_key
from ..files.tables import Row, read_rows


class NamedRow:
    """A row whose cells are found by a column's name, in any spelling, and come as text."""

    def __init__(self, row: Row) -> None:
        self.cells, self.place = row.cells, row.place

    def has(self, column: str) -> bool:
        """Tell whether the row has a column."""
        return column in self.cells or bool(_headers_for(column, tuple(self.cells)))

    def text(self, column: str) -> str:
        """Return a cell as trimmed text, which is empty where the cell is empty or absent."""
        headers = (column,) if column in self.cells else _headers_for(column, tuple(self.cells))
        if len(headers) > 1:
            raise ValueError(f"{self.place}: any of {headers} could be {column!r}. Keep one.")
        value = self.cells[headers[0]] if headers else None
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, list | dict):
            raise ValueError(f"{self.place}: {column!r} must be a text, not a list or an object.")
        return str(value).strip()

    def required(self, column: str) -> str:
        """Return a cell as trimmed text, refusing an empty one."""
        if text := self.text(column):
            return text
        if self.has(column):
            raise ValueError(f"{self.place}: {column!r} is empty. Fill it in or remove the row.")
        raise ValueError(f"{self.place}: there is no column {column!r}, only {list(self.cells)}.")


def read_named_rows(
    path: str | os.PathLike[str], *, encoding: str | None = None, expect: Collection[str] = ()
) -> Iterator[NamedRow]:
    """Stream the rows of a table."""
    return map(NamedRow, read_rows(path, encoding=encoding, expect=expect))


def headers_of(rows: Iterable[NamedRow]) -> list[str]:
    """Return every header as written. Records in JSON need not all have the same ones."""
    return list(dict.fromkeys(header for row in rows for header in row.cells))


@lru_cache(maxsize=256)
def _headers_for(column: str, headers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(header for header in headers if column_key(header) == column_key(column))
