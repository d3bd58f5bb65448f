"""Makes the rows of every format alike: flat, with tidy cells, and checked for their size."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from .columns import Sample, column_key, match_names
from .document import MAX_COLUMNS, MAX_METADATA_NESTING, plain_value
from .source import Findings, Row

_SAMPLE_ROWS = 200
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_PLAIN = frozenset([int, float, bool, type(None)])


class TidyRow(NamedTuple):
    """A row with dotted names for nested cells, and None for empty ones.

    `size` is about its characters, and `is_plain` tells that each cell is one of JSON's scalars.
    """

    cells: dict[str, Any]
    place: str
    size: int = 0
    is_plain: bool = True
    as_read: dict[str, Any] | None = None


def tidy_rows(rows: Iterable[Row], ignored: Collection[str], found: Findings) -> Iterator[TidyRow]:
    """Remove what differs between exports of the same rows, and the ignored columns."""
    keys, known = set(map(column_key, ignored)), 0
    for as_read, place in rows:
        if keys and known != len(found.aliases) + len(found.repeats):
            known = len(found.aliases) + len(found.repeats)
            for pairs in (found.aliases.items(), ((b, a) for a, b in found.repeats.items())):
                keys |= {column_key(name) for other, name in pairs if column_key(other) in keys}
        cells: dict[str, Any] = {}
        size, is_plain = _flatten(as_read, "", cells, keys, place, 1)
        yield TidyRow(cells, place, size, is_plain, as_read)


def _flatten(
    nested: dict[str, Any],
    prefix: str,
    cells: dict[str, Any],
    keys: set[str],
    place: str,
    depth: int,
) -> tuple[int, bool]:
    if depth > MAX_METADATA_NESTING:
        raise ValueError(f"{place} is nested past the limit of {MAX_METADATA_NESTING} levels.")
    size, is_plain = 0, True
    for key, cell in nested.items():
        name = key if not prefix and key.isascii() else whole_characters(prefix + key)
        if keys and column_key(name) in keys:
            continue
        if type(cell) is not str:
            if cell is None or type(cell) is int:
                cells[name] = cell
                size += len(name) + 8
                continue
            if isinstance(cell, dict):
                cell = {str(inner_key): value for inner_key, value in cell.items()}
                inner, are_plain = _flatten(cell, f"{name}.", cells, keys, place, depth + 1)
                size, is_plain = size + inner, is_plain and are_plain
                continue
            cell = _tidy_value(cell)
        if type(cell) is str:
            cell = cell.strip()
            if "\r" in cell:
                cell = cell.replace("\r\n", "\n").replace("\r", "\n")
            size += len(cell)
            cell = (cell if cell.isascii() else whole_characters(cell)) or None
        elif type(cell) not in _PLAIN:
            is_plain = False
        cells[name] = cell
        size += len(name) + 8
    return size, is_plain


def _tidy_value(cell: Any) -> Any:
    if isinstance(cell, np.generic) and not isinstance(cell, np.datetime64):
        cell = cell.item()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if cell is None or isinstance(cell, int | Decimal | bytes):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        return _tidy_nested(cell, 1)
    if isinstance(cell, date | np.datetime64) or type(cell).__name__ == "NAType":
        return plain_value(cell, "")
    is_text = isinstance(cell, str | time | timedelta | UUID)
    return str(cell) if is_text or type(cell).__name__ in ("Interval", "Period") else cell


def _tidy_nested(item: Any, depth: int) -> Any:
    if depth > MAX_METADATA_NESTING:  # The check of the metadata refuses it.
        return item
    if isinstance(item, np.ndarray):
        item = item.tolist()
    if isinstance(item, list | tuple):
        return [_tidy_nested(inner, depth + 1) for inner in item]
    if isinstance(item, dict):
        return {whole_characters(str(k)): _tidy_nested(v, depth + 1) for k, v in item.items()}
    return whole_characters(str(item)) if isinstance(item, str) else _tidy_value(item)


def whole_characters(text: str) -> str:
    """Mark each half of a character, such as JSON leaves of an emoji that was cut off."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _HALF_CHARACTER.sub("\ufffd", text)
    return text


def sample_rows(
    rows: Iterator[TidyRow], wanted: Collection[str], found: Findings
) -> tuple[Sample, Iterator[TidyRow]]:
    """Return the first values of each column, and all the rows again.

    Records need not share their keys, so the sample goes on until it has a `wanted` column.
    """
    sample: Sample = {}
    head: list[TidyRow] = []
    keys = set(map(column_key, wanted))
    for row in rows:
        for name, cell in row.cells.items():
            values = sample.setdefault(name, [])
            if cell is not None and len(values) < _SAMPLE_ROWS:
                values.append(cell)
        check_column_count(len(sample), row.place)
        is_last = len(head) + 1 >= _SAMPLE_ROWS
        names = chain(sample, found.aliases) if len(head) < _SAMPLE_ROWS else row.cells
        if is_last and (not keys or not keys.isdisjoint(map(column_key, names))):
            head.append(row)
            break
        head.append(TidyRow({}, row.place) if is_last else row)
    return sample, chain(head, rows)


def check_column_count(count: int, place: str) -> None:
    """Refuse too many columns."""
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{place} brings the columns past the limit of {MAX_COLUMNS:,}. "
            "Leave some out with `ignore_column=`."
        )


def cell_text(cells: Mapping[str, Any], column: str, place: str) -> str | None:
    """Return a cell as a text or an id."""
    cell = cells.get(column)
    if cell is None and column not in cells:  # Records may spell their keys differently.
        cell = next((cells[name] for name in match_names(column, cells)), None)
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, list):
        # Paragraphs, or a message in pieces of which Telegram marks some as links or bold.
        pieces = [item.get("text") if isinstance(item, dict) else item for item in cell]
        if not all(isinstance(piece, str) for piece in pieces):
            raise ValueError(f"{place}: {column!r} is a list. Join it into one string.")
        return ("\n\n" if pieces == cell else "").join(map(str, pieces)).strip() or None
    if isinstance(cell, Decimal):
        return str(cell)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    try:
        return str(plain_value(cell, f"{place}: {column!r}"))
    except TypeError as error:
        raise ValueError(str(error)) from error
