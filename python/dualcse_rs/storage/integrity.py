"""Makes files durable, checks them against their records, and names damage."""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple


class DamagedError(OSError):
    """A file of an index is not as it was written."""

    def __init__(self, path: Path, problem: object) -> None:
        self.problem = f"{path} is damaged: {problem}."
        advice = "Restore the index from a backup, or index the original files into a new folder."
        if path.suffix != ".sqlite":
            advice = "The texts are kept apart, so the index can still be the source of a new one."
        super().__init__(f"{self.problem} {advice}")
        self._arguments = (path, str(problem))

    def __reduce__(self) -> tuple[type["DamagedError"], tuple[Path, str]]:
        return type(self), self._arguments


class Record(NamedTuple):
    """A file beside the database, as the `files` table has it."""

    path: Path
    size: int
    sha256: str

    def check_size(self) -> None:
        try:
            found = self.path.stat().st_size
        except FileNotFoundError:
            raise DamagedError(self.path, "it is missing") from None
        if found != self.size:
            raise DamagedError(self.path, f"it has {found:,} bytes, not {self.size:,}")

    def open(self) -> BinaryIO:
        self.check_size()
        return self.path.open("rb")

    def check(self, opened: BinaryIO | None = None) -> None:
        """Read the whole file, or what was opened of it earlier, to tell if it has changed."""
        with opened or self.open() as file:
            if _sha256(file) != self.sha256:
                raise DamagedError(self.path, "its checksum has changed")


def record_files(connection: sqlite3.Connection, folder: Path, paths: Iterable[Path]) -> None:
    """Make finished files of one subfolder durable, and note their sizes and checksums."""
    for path in paths:
        sync_file(path)
        with path.open("rb") as file:
            row = (path.relative_to(folder).as_posix(), path.stat().st_size, _sha256(file))
        connection.execute("INSERT INTO files VALUES (?, ?, ?)", row)
    sync_folder(path.parent)


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        if sys.platform == "darwin":  # There, `fsync` leaves the data in the drive's cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Make a folder's list of files durable, on the systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    for chunk in iter(partial(file.read, 1 << 18), b""):
        digest.update(chunk)
    return digest.hexdigest()
