"""Input that can be read more than once, its rows, and working tables on disk."""

import io
import marshal
import os
import shutil
import sqlite3
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, pairwise
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from .document import MAX_LINE_CHARACTERS

STANDARD_INPUT = "-"
# What Excel writes. Among all that chardet knows, a short file is often taken for a rare one.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
_NO_ROOM = "Could not write a temporary file ({}). Free some space, or set TMPDIR."
_SPELLINGS = {"utf-8-sig": "utf-8", "ascii": "utf-8"}


class Row(NamedTuple):
    """One record of a file: its cells by column name, and where it stands, for messages."""

    cells: dict[str, Any]
    place: str


@dataclass
class Findings:
    """What readers learn about a source, by the time that they yield its first row."""

    encoding: str | None = None
    # A column's other name, such as a survey's Q1, and the name that its cells come under.
    aliases: dict[str, str] = field(default_factory=dict)
    # The later columns of a repeated name, such as "Labels (2)", and the first.
    repeats: dict[str, str] = field(default_factory=dict)
    # The rows as version 0.1 read them, if that may differ: its indexes hold their hashes.
    former_rows: Callable[[], Iterator[Row]] | None = None
    is_survey: bool = False
    # The columns that a survey marks as answered in words.
    open_ended: set[str] = field(default_factory=set)
    has_members: bool = False


@dataclass
class Source:
    """An open file, or a folder, and the name by which the user knows it."""

    file: IO[bytes]
    name: str
    path: PurePath
    encoding: str | None = None
    is_folder: bool = False
    found: Findings = field(default_factory=Findings)

    @property
    def suffix(self) -> str:
        """The ending of the file's name, in lower case."""
        return self.path.suffix.lower()

    @cached_property
    def size(self) -> int:
        """The number of bytes."""
        return self.file.seek(0, os.SEEK_END)

    def open(self) -> io.BufferedReader:
        """Return the bytes from their start, whatever other readers do meanwhile."""
        return io.BufferedReader(_Cursor(self))

    def inner(self, file: IO[bytes], name: str, path: PurePath) -> "Source":
        """Return a file that this one holds."""
        return Source(file, name, path, self.encoding, found=self.found)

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
        encoding = self.encoding or self._detected_encoding
        if self.found.encoding in (None, "utf-8"):
            self.found.encoding = encoding
        lines_read = 0
        try:
            file = io.TextIOWrapper(self.open(), encoding, newline="")
            piece = file.readline(size).removeprefix("\ufeff")
            while piece:
                yield piece
                lines_read += piece[-1] in "\r\n"
                piece = file.readline(size)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                lines_read += error.object[: error.start].count(b"\n")
            raise ValueError(
                f"{self.name}, line {lines_read + 1} is not {encoding} text. Name the file's "
                "encoding with `encoding=`, such as utf-8, cp1252 or utf-16."
            ) from error
        except LookupError as error:
            raise ValueError(
                f'`encoding="{encoding}"` is not a text encoding. Try utf-8, cp1252 or utf-16.'
            ) from error

    @cached_property
    def _detected_encoding(self) -> str:
        # Plain ASCII tells nothing, and the first accent may come after a million rows.
        blocks = iter(partial(self.open().read, 1024), b"")
        telling = (block for block in blocks if not block.isascii() or b"\0" in block[:2])
        sample = b"".join(islice(telling, 190))
        if not sample:
            return "utf-8"
        import chardet

        name = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        return _SPELLINGS.get(name.lower(), name.lower().replace("windows-", "cp"))


class _Cursor(io.RawIOBase):
    """A position of its own in a shared file. Closing it leaves the file open."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._source.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._source.file.seek(self._position)
        data = self._source.file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def open_source(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[Source]:
    """Open a file or a folder. Standard input ("-") and pipes are first copied to disk."""
    name = os.fspath(path)
    if name != STANDARD_INPUT and not (name and Path(name).exists()):
        raise FileNotFoundError(f"{name} does not exist.")
    if name != STANDARD_INPUT and Path(name).is_dir():
        yield Source(io.BytesIO(), name, Path(name), encoding, is_folder=True)
        return
    with ExitStack() as stack:
        file: IO[bytes]
        if name == STANDARD_INPUT:
            file, name = sys.stdin.buffer, "standard input"
        else:
            file = stack.enter_context(Path(name).open("rb", buffering=0))
        if os.fspath(path) == STANDARD_INPUT or not Path(name).is_file():
            # The copy has no name, so nothing is left behind, however the process ends.
            stream, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        yield Source(file, name, PurePath(name), encoding)


class Spool:
    """Batches of plain values in a temporary file, which any thread may read again."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 23)  # noqa: SIM115
        self._ends, self._lock = [0], threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, batch: list[Any]) -> None:
        """Append a batch. All are added before any is read."""
        try:
            self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(batch)))
            self._file.flush()
        except OSError as error:
            raise OSError(_NO_ROOM.format(error)) from error

    def __iter__(self) -> Iterator[list[Any]]:
        for start, end in pairwise(self._ends):
            with self._lock:
                self._file.seek(start)
                data = self._file.read(end - start)
            yield marshal.loads(data)


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Yield a temporary database, which is gone when the block or the process ends."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise OSError(_NO_ROOM.format(error)) from error
