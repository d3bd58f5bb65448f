"""The sizes and checksums of the files beside the database, and the error for damage."""

import hashlib
import os
import sqlite3
from contextlib import suppress
from pathlib import Path


class DamagedError(OSError):
    """A file of an index is not as it was written."""

    def __init__(self, path: Path, problem: object) -> None:
        self.problem = f"{path} is damaged: {problem}."
        advice = "Restore the index from a backup, or index the original files into a new folder."
        if path.suffix != ".sqlite":
            advice = (
                "The texts are kept apart, so `dualcse index DIR NEW_DIR` can rebuild the index."
            )
        super().__init__(f"{self.problem} {advice}")
        self._arguments = (path, str(problem))

    def __reduce__(self) -> tuple[type["DamagedError"], tuple[Path, str]]:
        return type(self), self._arguments


class Checksums:
    """The `files` table. Names are relative to the index's folder."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._connection, self._folder = connection, folder

    def names(self) -> list[str]:
        return [name for (name,) in self._connection.execute("SELECT name FROM files")]

    def record(self, *names: str) -> None:
        """Make finished files of one folder durable, and note their sizes and checksums."""
        for name in names:
            path = self._folder / name
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            row = (name, path.stat().st_size, _sha256(path))
            self._connection.execute("INSERT INTO files VALUES (?, ?, ?)", row)
        sync_folder(path.parent)

    def forget(self, name: str) -> None:
        self._connection.execute("DELETE FROM files WHERE name = ?", (name,))

    def check(self, name: str, *, contents: bool = False) -> int:
        """Return a file's size if it is as recorded. With `contents`, read it all to tell."""
        path = self._folder / name
        query = "SELECT size, sha256 FROM files WHERE name = ?"
        size, checksum = self._connection.execute(query, (name,)).fetchone() or (0, "")
        check_size(path, size)
        if contents and _sha256(path) != checksum:
            raise DamagedError(path, "its checksum has changed")
        return int(size)


def check_size(path: Path, size: int) -> None:
    """Refuse a file that is missing, or whose size has changed."""
    try:
        found = path.stat().st_size
    except FileNotFoundError:
        raise DamagedError(path, "it is missing") from None
    if found != size:
        raise DamagedError(path, f"it has {found:,} bytes, not {size:,}")


def sync_folder(folder: Path) -> None:
    """Make a folder's list of files durable, on the systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 18):
                digest.update(chunk)
    except FileNotFoundError:
        raise DamagedError(path, "it is missing") from None
    return digest.hexdigest()
