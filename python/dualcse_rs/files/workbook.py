"""Reads Excel workbooks."""

import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any

import openpyxl

from .columns import SAMPLE_ROWS, Header, count_expected, extent, find_header
from .document import MAX_UNPACKED_BYTES
from .source import Row, Source


def read_workbook(source: Source, expect: Collection[str], sheet: str | None) -> Iterator[Row]:
    """Yield the rows of the named sheet, or else of the first that looks like the data."""
    with source.path.open("rb") as file:
        with _reading(source), zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(f"{source.name} unpacks to more than 4 GiB. Save it as CSV.")
        with _reading(source):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            chosen = _choose_sheet(source, book.worksheets, expect, sheet)
            sample = list(islice(_grid(source, chosen), SAMPLE_ROWS))
            position = find_header(sample, expect)
            if position is None:
                return
            header = Header(sample[position])
            for number, cells in islice(enumerate(_grid(source, chosen), 1), position + 1, None):
                if extent(cells):
                    place = f"{source.name}, sheet {chosen.title}, row {number}"
                    yield Row(header.name_cells(cells), place)


def _choose_sheet(
    source: Source, sheets: list[Any], expect: Collection[str], name: str | None
) -> Any:
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == name.strip().casefold():
                return sheet
        titles = ", ".join(sheet.title for sheet in sheets)
        raise ValueError(f"{source.name} has no sheet {name!r}. Its sheets are: {titles}.")

    def likeness(sheet: Any) -> tuple[bool, ...]:
        sample = list(islice(_grid(source, sheet), SAMPLE_ROWS))
        position = find_header(sample, expect)
        header = () if position is None else sample[position]
        is_shown = bool(header) and sheet.sheet_state == "visible"
        return is_shown, count_expected(header, expect) > 0, extent(header) > 1

    if not sheets:
        raise ValueError(f"{source.name} has no sheet of cells.")
    scores = [likeness(sheet) for sheet in sheets]
    best = max(scores)
    first, *others = (sheet for sheet, score in zip(sheets, scores, strict=True) if score == best)
    if others and any(best):
        warnings.warn(
            f"Read only the sheet {first.title!r} of {source.name}. Choose another with --sheet: "
            f"{', '.join(sheet.title for sheet in others)}.",
            stacklevel=2,
        )
    return first


def _grid(source: Source, sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    rows = sheet.iter_rows(values_only=True)
    while True:
        with _reading(source):
            batch = list(islice(rows, SAMPLE_ROWS))
        if not batch:
            return
        for cells in batch:
            yield tuple(map(_as_shown, cells))


def _as_shown(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.replace("_x000D_", "\r")  # openpyxl leaves this escape of Excel's in the text.
    if isinstance(cell, datetime) and cell.time() == time.min:
        return cell.date()  # Excel stores a day as its midnight.
    return cell


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Turn openpyxl's many errors into one, and hush its warnings about styles."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        OSError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{source.name} is not a readable .xlsx workbook ({error}). "
            "Save it again as .xlsx or CSV, without a password."
        ) from error
