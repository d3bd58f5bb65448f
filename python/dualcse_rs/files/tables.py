"""Streams the rows of a user's file or folder, whatever its format."""

import os
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import PurePath
from typing import Literal, get_args

from . import containers
from .columns import SAMPLE_ROWS, column_key, is_number, is_prose, list_names
from .containers import Allowance, Member
from .delimited import Layout, find_layout, read_delimited, stated_separator
from .document import MAX_TEXT_CHARACTERS
from .frames import read_parquet
from .json_rows import read_json
from .source import Row, Source, open_source

__all__ = ["InputFormat", "Row", "read_rows", "read_source", "read_statements"]

InputFormat = Literal["csv", "json", "excel", "parquet", "text", "mail", "whatsapp"]

_FORMATS: dict[str, InputFormat] = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".ods"], "excel"),
    **dict.fromkeys([".mbox", ".eml"], "mail"),
    ".parquet": "parquet",
}
_TEXT_SUFFIXES = (".txt", ".text", ".md")
# Many programs write text under the name .xls, so there only the contents tell.
_MEMBER_SUFFIXES = {*_FORMATS, *_TEXT_SUFFIXES, ".xls"}
_ZIP, _OLD_OFFICE = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_UNREADABLE = {
    b"%PDF": "a PDF. Save its text as a text file",
    b"!BDN": "an Outlook data file. Export its mail as .mbox or .eml",
    b"SQLite format 3\x00": "a database. Export a table as CSV",
    b"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image. Name a file of texts",
    b"7z\xbc\xaf|Rar!\x1a|\\(\xb5/\xfd|.{257}ustar[ \x00]": "an archive. Unpack it first",
}
_STATEMENT_NAMES = ("statement", "statements", "text")


def read_rows(
    path: str | os.PathLike[str], *, encoding: str | None = None, expect: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the rows of a file in any format, or of a folder of such files.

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
    if input_format not in (None, *get_args(InputFormat)):
        formats = ", ".join(get_args(InputFormat))
        raise ValueError(f"`input_format=` must be one of {formats}, not {input_format!r}.")
    reader = _Reader(expect, input_format, sheet)
    if source.is_folder:
        return reader.members(source, containers.folder_members(source), None)
    return reader.file(source, Allowance(source))


def read_statements(path: str | None, encoding: str | None) -> list[str]:
    """Return the lines of a text file, or the `statement` column of a table. No file gives none."""
    if path is None:
        return []
    statements = []
    for cells, place in read_rows(path, encoding=encoding, expect=_STATEMENT_NAMES):
        named = [cell for name, cell in cells.items() if column_key(name) in _STATEMENT_NAMES]
        if len(named) != 1:
            raise ValueError(
                f"{place} needs one column named 'statement'. "
                "Add that header, or write one statement a line in a .txt file."
            )
        statements.append(str(named[0] or "").strip())
    if not any(statements):
        raise ValueError(f"{path} holds no statements. Write one a line.")
    return list(filter(None, statements))


@dataclass(frozen=True)
class _Reader:
    """Unpacks a source as far as needed, and hands each file to the reader of its format."""

    expect: Collection[str]
    input_format: InputFormat | None
    sheet: str | None

    def file(self, source: Source, allowance: Allowance, depth: int = 0) -> Iterator[Row]:
        from .workbook import read_workbook

        if depth > 3:
            raise ValueError(f"{source.name} is packed too many times over. Unpack it first.")
        if inner := containers.decompressed(source, allowance):
            with inner.file:
                yield from self.file(inner, allowance, depth + 1)
            return
        start = source.open().read(4096)
        kind = self.input_format or _FORMATS.get(source.suffix)
        if start.startswith(_ZIP):
            archive = containers.open_archive(source, allowance)
            names = set(archive.namelist())
            if "word/document.xml" in names:
                raise ValueError(f"{source.name} is a Word document. Save it as a text file.")
            if kind == "excel" or "[Content_Types].xml" in names or "content.xml" in names:
                yield from read_workbook(source, archive, self.expect, self.sheet)
            else:
                members = containers.archive_members(source, archive)
                yield from self.members(source, members, allowance, depth + 1)
        elif kind == "excel" or start.startswith(_OLD_OFFICE):
            yield from read_workbook(source, None, self.expect, self.sheet)
        elif self.sheet is not None and not source.found.has_members:
            raise ValueError(f"`sheet=` is for workbooks, and {source.name} is not one.")
        else:
            yield from self._unpacked(source, kind, start)

    def members(
        self, source: Source, members: list[Member], allowance: Allowance | None, depth: int = 0
    ) -> Iterator[Row]:
        """Yield the rows of each file. An archive of one file is read as that file is."""
        readable: list[Member] = []
        others: list[Member] = []
        for member in members:
            (readable if self._can_read(member) else others).append(member)
        if not readable:
            raise ValueError(
                f"{source.name} holds no file in a format that can be read, such as .csv, .json, "
                ".txt or .eml. If its files have other names, pass `input_format=`."
            )
        if others:
            warnings.warn(
                f"Left out files of {source.name} in other formats ({len(others):,}): "
                f"{list_names(member.name for member in others[:3])}.",
                stacklevel=2,
            )
        are_several = source.is_folder or len(readable) > 1
        source.found.has_members |= are_several
        for name, open_member in readable:
            with open_member() as file:
                inner = source.inner(file, f"{source.name.rstrip('/')}/{name}", PurePath(name))
                for row in self.file(inner, allowance or Allowance(inner), depth):
                    if are_several:
                        row.cells.setdefault("file", name)
                    yield row

    def _can_read(self, member: Member) -> bool:
        from .messages import is_mail

        path = PurePath(member.name.lower())
        suffix = PurePath(path.stem).suffix if path.suffix in containers.COMPRESSED_SUFFIXES else ""
        if self.input_format or (suffix or path.suffix) in _MEMBER_SUFFIXES:
            return True
        if re.fullmatch(r"\.[a-z][a-z0-9]{1,4}", path.suffix):
            return False
        with member.open() as file:  # Maildir and Apple Mail give their files no ending.
            return is_mail(file.read(4096), may_be_single=True)

    def _unpacked(self, source: Source, kind: InputFormat | None, start: bytes) -> Iterator[Row]:
        from .messages import is_chat, is_mail, read_chat, read_mail

        for signature, advice in _UNREADABLE.items():
            if not self.input_format and re.match(signature, start, re.DOTALL):
                raise ValueError(f"{source.name} is {advice}.")
        if kind is None and start.startswith(b"PAR1"):
            kind = "parquet"
        if kind is None and is_mail(start, may_be_single=source.suffix not in _TEXT_SUFFIXES):
            kind = "mail"
        if kind is None and is_chat(source):
            kind = "whatsapp"
        if kind in ("mail", "whatsapp"):
            source.found.former_rows = partial(_read_lines, source)
            return read_mail(source) if kind == "mail" else read_chat(source)
        if kind == "parquet":
            return read_parquet(source)
        if kind == "json":
            return read_json(source, self.expect)
        if kind == "csv":
            return read_delimited(source, self.expect)
        if source.found.has_members and (kind or source.suffix in _TEXT_SUFFIXES):
            return _read_whole(source)
        return _read_lines(source) if kind else self._unnamed(source)

    def _unnamed(self, source: Source) -> Iterator[Row]:
        """Read text whose name does not tell its format."""
        opening = "".join(islice(filter(None, map(str.strip, source.pieces(64))), 8))
        if re.match(r'\{\s*"|\[\s*[{"]', opening):
            return read_json(source, self.expect)
        layout = find_layout(source, self.expect)
        if layout is None:
            return _read_lines(source)
        if layout.expected_names and layout.regular_share >= 0.5:
            return read_delimited(source, self.expect)
        source.found.former_rows = partial(_read_lines, source)
        if layout.header.found.is_survey or stated_separator(source):
            return read_delimited(source, self.expect)
        rows = [row for row in layout.sample if any(row)]
        is_table = len(rows) > 1 and len(layout.header.names) > 1 and layout.regular_share >= 0.9
        if layout.separator == "\t" and is_table:
            if _has_header(layout):
                return read_delimited(source, self.expect)
            if sum(is_prose(cells) for cells in zip(*rows, strict=False)) <= 1:
                return _read_tabbed(source)
        source.found.former_rows = None
        return _read_lines(source)


def _has_header(layout: Layout) -> bool:
    """Tell the names of columns from a first row of data."""
    names = layout.sample[layout.header.start - 1]
    below = [row for row in layout.sample[layout.header.start :] if len(row) >= len(names)]
    columns = list(zip(names, zip(*below, strict=False), strict=False))
    if any(is_number(name) or (name and name in cells) for name, cells in columns):
        return False
    has_numbers = any(all(map(is_number, cells)) for _, cells in columns)
    sentences = (name for name in names if is_prose([name], 4) or name.endswith((".", "!")))
    return has_numbers or all("?" in name for name in sentences)


def _read_lines(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), 1):
        if text := line.strip():
            yield Row({"text": text}, f"{source.name}, line {number}")


def _read_whole(source: Source) -> Iterator[Row]:
    pieces, size = [], 0
    for piece in source.pieces(1 << 16):
        pieces.append(piece)
        size += len(piece)
        if size > 2 * MAX_TEXT_CHARACTERS:
            raise ValueError(
                f"{source.name} is past the limit of {MAX_TEXT_CHARACTERS:,} characters for one "
                "text. Name it alone, to read each of its lines as a text."
            )
    yield Row({"text": "".join(pieces)}, source.name)


def _read_tabbed(source: Source) -> Iterator[Row]:
    """Yield lines of a text and its labels. With no header, the longest column is the text."""
    head = [line.split("\t") for line in islice(source.lines(), SAMPLE_ROWS) if "\t" in line]
    sizes = [sum(map(len, column)) for column in zip(*head, strict=False)]
    at = sizes.index(max(sizes))
    warnings.warn(
        f"{source.name} has columns but no header, so column {at + 1} was read as the text. "
        'Add a header, or keep each line whole with `input_format="text"`.',
        stacklevel=2,
    )
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            cells = line.rstrip("\r\n").split("\t")
            # Extra tabs are most likely in the text, and a line with too few is all text.
            extra = len(cells) - len(sizes)
            start, end = (at, at + extra + 1) if extra >= 0 else (0, len(cells))
            cells[start:end] = ["\t".join(cells[start:end])]
            names = ("text" if n == start else f"column {n + 1}" for n in range(len(cells)))
            yield Row(dict(zip(names, cells, strict=True)), f"{source.name}, line {number}")
