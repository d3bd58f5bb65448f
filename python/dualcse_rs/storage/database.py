"""The SQLite file of an index: its schema, its transactions and its errors."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .integrity import DamagedError

FILE_NAME = "dualcse.sqlite"
FORMAT_VERSION = 2
WRITER_WAIT_SECONDS = 60.0

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "CREATE TABLE files (name TEXT PRIMARY KEY, size INTEGER, sha256 TEXT) WITHOUT ROWID",
    "CREATE TABLE deleted (key INTEGER PRIMARY KEY)",
    """CREATE TABLE segments (
        number INTEGER PRIMARY KEY, first_key INTEGER, last_key INTEGER, rows INTEGER,
        dead_rows INTEGER, codes_version INTEGER)""",
)


class Database:
    """One connection, used by one thread at a time. Its write lock guards the whole folder."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.path = folder / FILE_NAME
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._is_closed = False
        mode = "mode=rwc" if create else "mode=rw"
        # Where SQLite cannot make its shared-memory file, it opens only what cannot change.
        if not os.access(folder, os.W_OK) and not Path(f"{self.path}-wal").exists():
            mode = "immutable=1"
        with self._clear_errors():
            self.connection = sqlite3.connect(
                f"{self.path.as_uri()}?{mode}",
                uri=True,
                timeout=0.05,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self.run("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON")
            self.run("PRAGMA journal_size_limit = 4194304", "PRAGMA trusted_schema = OFF")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.connection.close()

    def version(self) -> int:
        """Return the format's version, which is 0 until the index has been created."""
        return int(self.connection.execute("PRAGMA user_version").fetchone()[0])

    def create_schema(self) -> None:
        for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
            self.connection.execute(statement)

    def run(self, *statements: str) -> None:
        """Run statements that may have to wait for another process."""
        # SQLite's own wait cannot be interrupted by Ctrl-C, so it is kept short and repeated.
        deadline = time.monotonic() + WRITER_WAIT_SECONDS
        with self._lock, self._clear_errors():
            for statement in statements:
                while not self._try(statement):
                    if time.monotonic() > deadline:
                        raise TimeoutError(
                            f"Another process has been writing to {self.path.parent} for "
                            f"{WRITER_WAIT_SECONDS:.0f} seconds. Try again when it has finished."
                        )
                    time.sleep(0.005)

    def _try(self, statement: str) -> bool:
        try:
            self.connection.execute(statement).fetchall()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            return False
        return True

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """See one state of the index throughout. A write is kept whole or not at all."""
        if os.getpid() != self._process:
            raise ValueError("An index cannot cross a fork. Open it in each process.")
        with self._lock, self._clear_errors():
            if self._is_closed:
                raise ValueError("The index is closed. Open it again with Index.open.")
            if self.connection.in_transaction and not write:
                yield self.connection
                return
            try:
                self.run("BEGIN IMMEDIATE" if write else "BEGIN", "PRAGMA schema_version")
                yield self.connection
                self.connection.commit()
            finally:
                if not self._is_closed:
                    self.connection.rollback()

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            if any(sign in str(error) for sign in ("disk is", "I/O", "readonly", "unable to open")):
                raise OSError(
                    f"Could not use {self.path}: {error}. Check the free space and the permissions."
                ) from error
            raise DamagedError(self.path, error) from error
