"""Streams the rows of a user's file, whatever its format."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Literal

from .columns import column_key
from .delimited import find_layout, read_delimited
from .source import Row, Source, open_source

__all__ = ["InputFormat", "Row", "read_rows", "read_source"]

InputFormat = Literal["csv", "json", "excel", "parquet", "text"]

_FORMATS: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".parquet": "parquet",
}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first, or pipe it in and name - as the file",
    b"%PDF": "a PDF. Save its text as a text file",
}


def read_rows(
    path: str | os.PathLike[str], *, encoding: str | None = None, expect: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the rows of a CSV, TSV, JSON, JSON Lines, Parquet, Excel or text file.

    `expect` holds column names that help to find the header below a title. A text file has one
    column, "text", and "-" is standard input.
    """
    with open_source(path, encoding) as source:
        yield from read_source(source, expect)


def read_source(
    source: Source,
    expect: Collection[str] = (),
    input_format: InputFormat | None = None,
    sheet: str | None = None,
) -> Iterator[Row]:
    """Return the rows of an open source, from its start."""
    input_format = input_format or _find_format(source, expect)
    if input_format == "excel":
        from .workbook import read_workbook

        return read_workbook(source, expect, sheet)
    if sheet is not None:
        raise ValueError(f"--sheet is for Excel workbooks, and {source.name} is not one.")
    if input_format == "json":
        from .json_rows import read_json

        return read_json(source, expect)
    if input_format == "parquet":
        from .parquet import read_parquet

        return read_parquet(source)
    if input_format == "csv":
        return read_delimited(source, expect)
    return (
        Row({"text": line.strip()}, f"{source.name}, line {number}")
        for number, line in enumerate(source.lines(), 1)
        if line.strip()
    )


def _find_format(source: Source, expect: Collection[str]) -> InputFormat:
    with source.path.open("rb") as file:
        start = file.read(4)
    for signature, advice in _UNREADABLE.items():
        if start.startswith(signature):
            raise ValueError(f"{source.name} is {advice}.")
    if start == b"PK\x03\x04":
        return "excel"
    if known := _FORMATS.get(source.path.suffix.lower()):
        return known
    if start == b"PAR1":
        return "parquet"
    opening = ""
    for piece in source.pieces(64):
        opening += piece.strip()
        if len(opening) >= 8:
            break
    if re.match(r'\{\s*"|\[\s*[{"]', opening):
        return "json"
    layout = find_layout(source, expect)
    has_header = layout and layout.expected_names and layout.regular_share >= 0.5
    return "csv" if has_header else "text"


_HEADERS = ("statement", "statements", "text")


def read_statements(path: str | None, encoding: str | None) -> list[str]:
    """Return the lines of a text file, or the `statement` column of a table. No file gives none."""
    if path is None:
        return []
    statements = []
    with open_source(path, encoding) as source:
        for cells, place in read_source(source, _HEADERS):
            named = [cell for name, cell in cells.items() if column_key(name) in _HEADERS]
            if len(named) != 1:
                raise ValueError(
                    f"{place} needs one column named 'statement'. "
                    "Add that header, or write one statement a line in a .txt file."
                )
            statements.append(str(named[0] or "").strip())
    if not any(statements):
        raise ValueError(f"{path} holds no statements. Write one a line.")
    return list(filter(None, statements))
