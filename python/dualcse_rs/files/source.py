"""Input that can be read more than once, its rows, and working tables on disk."""

import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .document import MAX_LINE_CHARACTERS

STANDARD_INPUT = "-"


class Row(NamedTuple):
    """One record of a file: its cells by column name, and where it stands, for messages."""

    cells: dict[str, Any]
    place: str


@dataclass(frozen=True)
class Source:
    """A file on disk, and the name by which the user knows it."""

    path: Path
    name: str
    encoding: str | None = None

    def lines(self) -> Iterator[str]:
        """Yield the decoded lines with their line ends."""
        for number, line in enumerate(self.pieces(MAX_LINE_CHARACTERS + 1), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise ValueError(
                    f"{self.name}, line {number} is longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. Put each record on a line of its own."
                )
            yield line

    def pieces(self, size: int) -> Iterator[str]:
        """Yield the decoded lines, those of more than `size` characters in several pieces."""
        encoding = self.encoding or "utf-8"
        lines_read = 0
        try:
            with self.path.open(encoding=encoding, newline="") as file:
                piece = file.readline(size).removeprefix("\ufeff")
                while piece:
                    yield piece
                    lines_read += piece.endswith(("\n", "\r"))
                    piece = file.readline(size)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                lines_read += error.object[: error.start].count(b"\n")
            raise ValueError(
                f"{self.name}, line {lines_read + 1} is not {encoding} text. Name the file's "
                "encoding with --encoding, such as cp1252 (Excel's CSV on Windows) or utf-16 "
                "(its Unicode Text)."
            ) from error
        except LookupError as error:
            raise ValueError(
                f"--encoding {encoding} is not a text encoding. Try utf-8, cp1252 or utf-16."
            ) from error


@contextmanager
def open_source(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[Source]:
    """Open a file; standard input ("-") and pipes are first copied to a temporary file."""
    name = os.fspath(path)
    if name != STANDARD_INPUT:
        if Path(name).is_file():
            yield Source(Path(name), name, encoding)
            return
        if Path(name).is_dir():
            raise IsADirectoryError(f"{name} is a folder. Name a file.")
        if not Path(name).exists():
            raise FileNotFoundError(f"{name} does not exist.")
    with ExitStack() as stack:
        if name == STANDARD_INPUT:
            name, stream = "standard input", sys.stdin.buffer
        else:
            stream = stack.enter_context(Path(name).open("rb"))
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield Source(copy, name, encoding)


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Yield a temporary database, which is gone when the block or the process ends."""
    try:
        with closing(sqlite3.connect("")) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise OSError(
            f"Could not write a temporary file ({error}). Free some space, or set TMPDIR."
        ) from error
