"""The SQLite file of an index: reading it, changing it, replacing it, and its errors.

It has a rollback journal. A write keeps its pages in memory until it commits, so the file changes
only while no reader holds the lock, and readers need neither write permission nor SQLite's locks.
"""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from . import locks
from .integrity import DamagedError, sync_file, sync_folder

FILE_NAME = "dualcse.sqlite"

_HEADER_BYTES = 100
_IDLE_CONNECTIONS = 8
_OTHER_PROGRAM_WAIT_SECONDS = 2.0
_NOT_DAMAGE = ("disk is", "I/O", "readonly", "unable to open", "permission", "module: fts5")


class Transaction(NamedTuple):
    """A connection, and a stamp of the committed state that it began at."""

    connection: sqlite3.Connection
    stamp: object


class Database:
    """Any thread may use it, in this process or in a fork."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._journal, self._wal = Path(f"{self.path}-journal"), Path(f"{self.path}-wal")
        self._draft = Path(f"{self.path}-new")
        self._locks = locks.Locks(folder)
        self._idle: list[Transaction] = []
        self._reads: dict[tuple[int, int], Transaction] = {}
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        while idle := self._take_idle():
            idle.connection.close()

    __del__ = close

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """See one committed state throughout. Commits wait meanwhile, so be brief."""
        self._check_open()
        thread = _this_thread()
        with ExitStack() as stack, clear_errors(self.path):
            if thread not in self._reads:
                stack.enter_context(self._locks.reading())
                if self._was_cut_off():
                    stack.close()
                    # Taking the writer's lock recovers. Whoever has it now is doing so already.
                    with suppress(TimeoutError, PermissionError), self.locked(waits=False):
                        pass
                    stack.enter_context(self._locks.reading())
                self._reads[thread] = stack.enter_context(self._reader())
                stack.callback(self._reads.pop, thread)
            yield self._reads[thread]

    @contextmanager
    def _reader(self) -> Iterator[Transaction]:
        stamp = self._stamp()
        while (found := self._take_idle()) and found.stamp != stamp:
            found.connection.close()
        # Format 1 has a log, until the last connection that may write to it has closed.
        if not found and self._wal.exists():
            with closing(_connect(self.path, "mode=rw")) as connection:
                if _can_begin(connection):
                    yield Transaction(connection, stamp)
                    return
        if not found:
            is_whole = not self._wal.exists() and not self._was_cut_off()
            found = Transaction(
                _connect(self.path, "immutable=1") if is_whole else self._recovered_copy(), stamp
            )
        try:
            yield found
        finally:
            # Windows cannot replace a file that is open.
            if locks.HAS_FLOCK and not self._is_closed and len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(found)
            else:
                found.connection.close()

    def _take_idle(self) -> Transaction | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _stamp(self) -> object:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            raise DamagedError(self.path, "it is missing") from None
        stamp = (os.getpid(), status.st_ino, status.st_mtime_ns)
        with suppress(FileNotFoundError):
            return *stamp, self._wal.stat().st_mtime_ns
        with self.path.open("rb", buffering=0) as file:
            return *stamp, file.read(_HEADER_BYTES)  # It counts the commits.

    def _was_cut_off(self) -> bool:
        """Tell whether a writer died in mid-commit. A journal starts with zeros until then."""
        with suppress(FileNotFoundError), self._journal.open("rb", buffering=0) as file:
            return any(file.read(1))
        return False

    def _is_writable(self) -> bool:
        return os.access(self.path.parent, os.W_OK) and (
            os.access(self.path, os.W_OK) or not self.path.exists()
        )

    def _recover(self) -> None:
        """Clear away what a killed writer left."""
        self._draft.unlink(missing_ok=True)
        if self._journal.exists() and self.path.exists():
            with self._locks.committing(), closing(self._writer()) as connection:
                connection.execute("BEGIN IMMEDIATE")  # SQLite rolls the journal back.
                self._journal.unlink(missing_ok=True)

    def _recovered_copy(self) -> sqlite3.Connection:
        """Recover in private what a killed writer left, for a reader who may not do so in place."""
        with tempfile.TemporaryDirectory() as folder:
            for path in (self.path, self._journal, self._wal):
                with suppress(FileNotFoundError):
                    shutil.copyfile(path, Path(folder, path.name))
            with closing(_connect(Path(folder, FILE_NAME), "mode=rw")) as recovered:
                return _private_copy(recovered)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Yield a private copy, for work so slow that commits should not wait for it."""
        with self.reading() as (connection, _):
            copy = _private_copy(connection)
        with closing(copy), clear_errors(self.path):
            yield copy

    @contextmanager
    def locked(self, *, waits: bool = True) -> Iterator[None]:
        """Be the only writer, as `transaction` and `replacement` require."""
        self._check_open()
        if _this_thread() in self._reads:
            raise ValueError("An index cannot be changed from within a call that is reading it.")
        if not self._is_writable():
            raise PermissionError(f"{self.path.parent} is read-only. Check the permissions.")
        with self._locks.writing(waits=waits), clear_errors(self.path):
            self._recover()
            yield

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Make changes that are kept whole or not at all."""
        stamp = self._stamp()
        with closing(self._writer()) as connection:
            if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                with self._locks.committing():
                    connection.execute("PRAGMA journal_mode = DELETE").fetchall()
            connection.execute("BEGIN IMMEDIATE")
            yield Transaction(connection, stamp)
            if connection.total_changes:
                # If the commit fails, closing rolls it back while readers are still kept away.
                with self._locks.committing(), closing(connection):
                    connection.commit()

    def _writer(self) -> sqlite3.Connection:
        """Connect with SQLite's locks as well, which other programs heed."""
        # EXTRA also syncs the removal of the journal, which is the moment of the commit.
        return _connect(
            self.path, "mode=rw", "synchronous=EXTRA", "fullfsync=ON", "cache_spill=OFF"
        )

    @contextmanager
    def replacement(self) -> Iterator[sqlite3.Connection]:
        """Yield an empty database, which takes this one's place when it is complete."""
        draft = self._draft
        try:
            with closing(_connect(draft, "mode=rwc", "journal_mode=OFF")) as connection:
                yield connection
            if self.path.exists():
                shutil.copymode(self.path, draft)
                with suppress(PermissionError, AttributeError):  # Windows has no `chown`.
                    os.chown(draft, self.path.stat().st_uid, self.path.stat().st_gid)
            sync_file(draft)
            with self._locks.committing():
                for path in (self._journal, self._wal, Path(f"{self.path}-shm")):
                    path.unlink(missing_ok=True)
                draft.replace(self.path)
                sync_folder(self.path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError("The index is closed. Open it again with Index.open.")


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _connect(path: Path, mode: str, *pragmas: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"file:{quote(os.fsencode(path), safe='')}?{mode}",
        uri=True,
        timeout=_OTHER_PROGRAM_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        for pragma in ("trusted_schema=OFF", *pragmas):
            connection.execute(f"PRAGMA {pragma}").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _can_begin(connection: sqlite3.Connection) -> bool:
    try:
        connection.executescript("BEGIN; PRAGMA schema_version")
    except sqlite3.OperationalError:
        return False
    return True


def _private_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Copy a database into a temporary file, which has no name and so is never left behind."""
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    copy.execute("PRAGMA trusted_schema = OFF")
    connection.backup(copy)
    return copy


@contextmanager
def clear_errors(path: Path) -> Iterator[None]:
    """Say what SQLite's errors mean for an index."""
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except UnicodeDecodeError as error:  # SQLite's message may quote a damaged schema.
        raise DamagedError(path, "it holds bytes that are not text") from error
    except sqlite3.DatabaseError as error:
        if "is locked" in str(error):
            raise TimeoutError(
                f"Another program has {path} open, such as an older release of dualcse-rs. "
                "Close it, and try again."
            ) from error
        if any(sign in str(error) for sign in _NOT_DAMAGE) and "decode" not in str(error):
            raise OSError(
                f"Could not use {path}: {error}. Check the free space and the permissions."
            ) from error
        raise DamagedError(path, f"{error!s:.200}") from error
