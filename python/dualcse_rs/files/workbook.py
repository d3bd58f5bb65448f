"""Reads workbooks: .xlsx, .xls and .ods.

calamine is several times faster than openpyxl, but holds a sheet as one rectangle in memory. So a
workbook is measured first, and an .xlsx that would be too large is streamed by openpyxl.
"""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, time
from functools import partial
from itertools import chain, compress, count, islice, repeat
from operator import is_not
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from .cell_types import EXCEL_ERRORS
from .columns import SAMPLE_ROWS, Cells, count_expected, extent, find_header
from .containers import Allowance
from .document import (
    FREELY_UNPACKED_WORKBOOK_BYTES,
    MAX_SHEET_CELLS,
    MAX_SHEET_ROWS,
    MAX_UNUSED_WORKBOOK_PARTS,
)
from .source import Row, Source

_HELD_BYTES = 64 << 20
_HELD_CELLS = 4_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c(?:\s(?:[^<>]*?\br=["']([A-Z]+)(\d+))?[^<>]*)?(?<!/)>""")
_UNSAVED_FORMULA = re.compile(
    rb"""<(?:\w+:)?c\b(?![^<>]*t=["']str)[^<>]*>\s*<(?:\w+:)?f\b(?:[^<>]*/>|[^<]*</[\w:]+>)\s*"""
    rb"(?:<(?:\w+:)?v\s*(?:/>|></[\w:]+>)\s*)?</(?:\w+:)?c>"
)
_WIDE_ESCAPE = re.compile(b"_x(?!00)[0-9A-Fa-f]{4}_")  # calamine leaves these, before 0.11.
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


class _Sheet(NamedTuple):
    title: str
    is_visible: bool
    grid: Callable[[], Iterator[Cells]]


class _Measures(NamedTuple):
    """What the XML of an .xlsx tells before it is read."""

    suits_calamine: bool
    width: int | None
    unsaved_formulas: dict[str, int]


def read_workbook(
    source: Source, archive: zipfile.ZipFile | None, expect: Collection[str], sheet: str | None
) -> Iterator[Row]:
    """Yield the rows of the named sheet, or else of the first that looks like the data."""
    measures = _Measures(True, None, {})
    unpacked = sum(member.file_size for member in archive.infolist()) if archive else 0
    Allowance(source, FREELY_UNPACKED_WORKBOOK_BYTES).spend(unpacked)
    with _reading(source):
        if archive is not None and "content.xml" in archive.namelist():
            measures = _measure_ods(source, archive)
        elif archive is not None:
            measures = _measure_xlsx(source, archive)
            source.found.former_rows = partial(_former_rows, source, measures, expect, sheet)
        sheets = None
        if measures.suits_calamine:
            # openpyxl also opens an .xlsx that lacks some parts, as small programs write it.
            with suppress(Exception) if measures.width is not None else nullcontext():
                sheets = _held(source)
        sheets = _streamed(source, measures, _mended) if sheets is None else sheets
    chosen, grid = _choose_sheet(source, sheets, expect, sheet)
    if unsaved := measures.unsaved_formulas.get(chosen):
        warnings.warn(
            f"{source.name} has formulas with no saved value ({unsaved:,} in {chosen!r}), "
            "which were read as empty. Open it in a spreadsheet program and save it again.",
            stacklevel=2,
        )
    yield from _rows(source, chosen, grid, expect, surveys=True)


def _former_rows(
    source: Source, measures: _Measures, expect: Collection[str], sheet: str | None
) -> Iterator[Row]:
    def as_before(cell: Any) -> Any:
        return cell.replace("_x000D_", "\r") if isinstance(cell, str) else _as_day(cell)

    with _reading(source):
        sheets = _streamed(source, measures, as_before)
    return _rows(source, *_choose_sheet(source, sheets, expect, sheet), expect, surveys=False)


def _rows(
    source: Source, title: str, grid: Iterator[Cells], expect: Collection[str], *, surveys: bool
) -> Iterator[Row]:
    sample = list(islice(grid, SAMPLE_ROWS))
    header = find_header(sample, expect, surveys=surveys)
    if header is None:
        return
    if surveys:
        header.report(source.found)
    for number, cells in islice(enumerate(chain(sample, grid), 1), header.start, None):
        if extent(cells):
            yield Row(header.name_cells(cells), f"{source.name}, sheet {title}, row {number}")


def _choose_sheet(
    source: Source, sheets: list[_Sheet], expect: Collection[str], name: str | None
) -> tuple[str, Iterator[Cells]]:
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == name.strip().casefold():
                return sheet.title, _guarded(source, sheet)
        titles = ", ".join(sheet.title for sheet in sheets)
        raise ValueError(f"{source.name} has no sheet {name!r}. Its sheets are: {titles}.")
    if not sheets:
        raise ValueError(f"{source.name} has no sheet of cells.")
    best: tuple[bool, ...] = ()
    for sheet in sheets:
        grid = _guarded(source, sheet)
        sample = list(islice(grid, SAMPLE_ROWS))
        header = find_header(sample, expect, surveys=False)
        names = header.names.values() if header else ()
        is_wide = header is not None and header.width > 1
        score = bool(names) and sheet.is_visible, count_expected(names, expect) > 0, is_wide
        if score > best:
            best, titles_alike, rows = score, [sheet.title], chain(sample, grid)
        elif score == best and any(best):
            titles_alike.append(sheet.title)
    first, *others = titles_alike
    if others:
        warnings.warn(
            f"Read only the sheet {first!r} of {source.name}. Choose another with `sheet=`: "
            f"{', '.join(others)}.",
            stacklevel=2,
        )
    return first, rows


def _guarded(source: Source, sheet: _Sheet) -> Iterator[Cells]:
    """Yield a sheet's rows, which shared strings can make far larger than the file unpacked."""
    rows, allowance = sheet.grid(), Allowance(source)
    for _ in range(0, MAX_SHEET_ROWS + SAMPLE_ROWS, SAMPLE_ROWS):
        with _reading(source):
            batch = list(islice(rows, SAMPLE_ROWS))
        if not batch:
            return
        texts = (cell for cells in batch for cell in filter(None, cells) if type(cell) is str)
        allowance.spend(sum(map(len, texts)) + 4 * sum(map(len, batch)))
        yield from batch
    raise ValueError(
        f"{source.name} has a sheet past the limit of {MAX_SHEET_ROWS:,} rows. Save it as CSV."
    )


def _held(source: Source) -> list[_Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(source.open())

    def grid(title: str) -> Iterator[Cells]:
        sheet = book.get_sheet_by_name(title)
        for cells in sheet.iter_rows() if sheet.end else ():
            margin = [""] * (sheet.end[1] + 1 - len(cells))  # type: ignore[index]
            yield margin + [cell if type(cell) is str else _as_shown(cell) for cell in cells]

    return [
        _Sheet(sheet.name, sheet.visible == SheetVisibleEnum.Visible, partial(grid, sheet.name))
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]


def _streamed(source: Source, measures: _Measures, convert: Callable[[Any], Any]) -> list[_Sheet]:
    import openpyxl

    book = openpyxl.load_workbook(source.open(), read_only=True, data_only=True, keep_links=False)

    def grid(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        # Rows are padded to `max_col`, or without it to their last cell, even an empty one.
        narrow = measures.width if measures.width and measures.width <= 256 else None
        for cells in sheet.iter_rows(max_col=narrow, values_only=True):
            filled = list(compress(count(), map(is_not, cells, repeat(None))))
            shown = [None] * (filled[-1] + 1 if filled else 0)
            for position in filled:
                shown[position] = convert(cells[position])
            yield shown

    return [
        _Sheet(sheet.title, sheet.sheet_state == "visible", partial(grid, sheet))
        for sheet in book.worksheets
    ]


def _mended(cell: Any) -> Any:
    """Give a cell of openpyxl's as calamine does."""
    if not isinstance(cell, str):
        return _as_shown(cell)
    if "_x" in cell:
        halves = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if cell in EXCEL_ERRORS else cell


def _as_shown(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    return _as_day(cell)


def _as_day(cell: Any) -> Any:
    """A workbook stores a day as its midnight."""
    return cell.date() if isinstance(cell, datetime) and cell.time() == time.min else cell


def _measure_xlsx(source: Source, archive: zipfile.ZipFile) -> _Measures:
    titles = _sheet_titles(archive)
    fits, width, is_placed, unsaved = True, 0, True, {}
    longest_shared = shared_cells = strings = styles = 0
    for member in archive.infolist():
        is_strings = member.filename.lower().endswith("sharedstrings.xml")
        title = titles.get(member.filename.rpartition("/")[2].lower())
        if title is None or member.filename.endswith(".rels"):
            if member.filename.endswith((".xml", ".rels")):
                fits &= member.file_size <= _HELD_BYTES
                for xml in _blocks(archive, member, b"si>"):  # Also proves the stated size.
                    fits &= not _WIDE_ESCAPE.search(xml)
                    if is_strings:
                        sizes = list(map(len, re.split(rb"<(?:\w+:)?si\b", xml)))
                        longest_shared = max(longest_shared, max(sizes))
                        strings += len(sizes) - 1
                    elif member.filename.lower().endswith("styles.xml"):
                        styles += xml.count(b"<")
            continue
        columns, height, unsaved[title] = 0, 0, 0
        for xml in _blocks(archive, member, b"row>"):
            if cells := _FILLED_CELL.findall(xml):
                letters, numbers = map(set, zip(*cells, strict=True))
                is_placed &= b"" not in letters
                columns = max(columns, *map(_column_number, letters))
                height = max(height, *(int(number[:12] or 0) for number in numbers))
            shared_cells += xml.count(b'"s"') + xml.count(b"'s'")
            if b"f>" in xml:
                unsaved[title] += len(_UNSAVED_FORMULA.findall(xml))
            # calamine reads numbers as floats, which would round a long id.
            fits &= not re.search(rb"v>-?\d{16,}<", xml) and not _WIDE_ESCAPE.search(xml)
        fits &= columns * height <= _HELD_CELLS and member.file_size <= 2 * _HELD_BYTES
        width = max(width, columns)
    unused = max(strings - shared_cells, 0) if unsaved else 0
    if unused + styles > MAX_UNUSED_WORKBOOK_PARTS:  # All would be held.
        raise ValueError(
            f"{source.name} is past the limit of {MAX_UNUSED_WORKBOOK_PARTS:,} unused strings and "
            "parts of styles. Save it as CSV."
        )
    fits &= bool(unsaved) and is_placed and longest_shared * shared_cells <= 16 * _HELD_BYTES
    return _Measures(fits, width if is_placed else None, unsaved)


def _sheet_titles(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the title of each sheet by the name of its file."""

    def elements(ending: str) -> Iterator[dict[str, str]]:
        for name in archive.namelist():
            if name.lower().endswith(ending):
                for _, element in ElementTree.iterparse(archive.open(name)):
                    yield {key.rpartition("}")[2]: value for key, value in element.items()}
                    element.clear()

    files = {link.get("Id"): link.get("Target", "") for link in elements("workbook.xml.rels")}
    return {
        files[sheet["id"]].rpartition("/")[2].lower(): sheet["name"]
        for sheet in elements("workbook.xml")
        if "name" in sheet and "id" in sheet
    }


def _blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo, end: bytes) -> Iterator[bytes]:
    """Yield a member in large blocks, each cut after an `end` if it holds one."""
    rest = b""
    with archive.open(member) as file:
        while block := file.read(1 << 22):
            head, mark, tail = block.rpartition(end)
            yield rest + head + mark if mark else rest + tail
            rest = tail if mark else b""
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[:-8:-1]))


def _measure_ods(source: Source, archive: zipfile.ZipFile) -> _Measures:
    """Refuse a sheet whose repeated rows, cells or spaces make it too large to hold."""
    allowance, unsaved = Allowance(source), dict[str, int]()
    title, row, rows, column, cells, width, area, earlier = "", 0, 1, 0, 1, 0, 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal title, row, rows, column, cells, width, area, earlier
        if tag.endswith("table-cell"):
            cells = abs(int(attributes.get("table:number-columns-repeated", 1)))
            column += cells
            if any(name.startswith("office:") for name in attributes):
                width = max(width, column)
                area = row * width
            elif "table:formula" in attributes and "calcext:value-type" not in attributes:
                unsaved[title] = unsaved.get(title, 0) + 1
        elif tag == "table:table-row":
            rows = abs(int(attributes.get("table:number-rows-repeated", 1)))
            row, column = row + rows, 0
        elif tag == "table:table":
            title, row, width = attributes.get("table:name", ""), 0, 0
            earlier, area = earlier + area, 0
        elif tag == "text:s":
            allowance.spend(abs(int(attributes.get("text:c", 1))) * rows * cells)
        if earlier + area > MAX_SHEET_CELLS:
            raise ValueError(
                f"{source.name} spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                "Clear the cells far from its table, or save it as .xlsx or CSV."
            )

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.CharacterDataHandler = lambda text: allowance.spend(len(text) * rows * cells)
    parser.ParseFile(archive.open("content.xml"))
    return _Measures(True, None, unsaved)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Turn the libraries' many errors into one, and hush openpyxl's warnings about styles."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # calamine's, on some damaged files.
        is_ours = isinstance(error, ImportError) or str(error).startswith(f"{source.name} ")
        if is_ours or not (is_panic or isinstance(error, Exception)):
            raise
        raise ValueError(
            f"{source.name} is not a readable .xlsx, .xls or .ods workbook ({error}). "
            "Save it again as .xlsx or CSV, without a password."
        ) from error
