"""Who may read or write an index when, among threads and processes alike.

SQLite's own locks will not do on Unix. They belong to a process, so a fork does not carry them, and
closing any descriptor of the file drops them. A lock here belongs to the one call that took it.
"""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from itertools import cycle
from pathlib import Path

WRITER_WAIT_SECONDS = 60.0
COMMIT_WAIT_SECONDS = 600.0
HAS_FLOCK = sys.platform != "win32"
WRITER, TURNSTILE, READERS = (f"dualcse.{name}.lock" for name in ("writer", "turn", "readers"))


class Locks:
    """One writer at a time prepares a change beside any readers, and is alone only to commit it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer, self._turnstile = folder / WRITER, folder / TURNSTILE
        # Even a reader who may not create a file can lock the folder.
        self._readers = folder if HAS_FLOCK else folder / READERS

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep commits away."""
        with ExitStack() as held:
            _take(held, self._turnstile, WRITER_WAIT_SECONDS, alone=False)
            held.close()
            if not _take(held, self._readers, WRITER_WAIT_SECONDS, alone=False):
                raise self.busy("committing to", WRITER_WAIT_SECONDS)
            yield

    @contextmanager
    def writing(self, *, waits: bool = True) -> Iterator[None]:
        """Keep other writers away."""
        with ExitStack() as held:
            if not _take(held, self._writer, WRITER_WAIT_SECONDS * waits, alone=True):
                raise self.busy("writing to", WRITER_WAIT_SECONDS)
            yield

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Keep readers away too, once those under way have finished."""
        start = time.monotonic()
        # A shut turnstile stops a stream of readers from starving the writer. It is shut only in
        # spells, so that one slow reader does not hold up all others.
        for shuts in cycle((True, False)):
            waited = time.monotonic() - start
            if waited > COMMIT_WAIT_SECONDS:
                raise self.busy("reading", COMMIT_WAIT_SECONDS)
            spell = min(0.1 + waited / 20, 5)
            with ExitStack() as held:
                if shuts:
                    _take(held, self._turnstile, spell, alone=True)
                if _take(held, self._readers, spell, alone=True):
                    yield
                    return

    def busy(self, doing: str, seconds: float) -> TimeoutError:
        return TimeoutError(
            f"Another process or thread has been {doing} {self._folder} for {seconds:.0f} seconds. "
            "Try again when it has finished."
        )


def _take(held: ExitStack, path: Path, seconds: float, *, alone: bool) -> bool:
    """Add a lock to those held. Polling keeps the wait open to Ctrl-C."""
    start = time.monotonic()
    while True:
        try:
            held.enter_context(_flock(path, alone) if HAS_FLOCK else _sqlite_lock(path, alone))
            return True
        except BlockingIOError:
            waited = time.monotonic() - start
            if waited >= seconds:
                return False
            time.sleep(min(0.0005 + waited / 10, 0.005))


@contextmanager
def _flock(path: Path, alone: bool) -> Iterator[None]:
    assert sys.platform != "win32"
    import fcntl

    with ExitStack() as stack:
        descriptors = stack.enter_context((_WRITES if path.name == WRITER else _READS).passed())
        creates = os.O_CREAT if alone and not path.is_dir() else 0
        try:
            descriptors.append(os.open(path, os.O_RDONLY | creates, 0o666))
        except FileNotFoundError:
            if alone:  # For a reader, it only means that no writer has come yet.
                raise
        try:
            for descriptor in descriptors:
                fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            yield
        finally:
            while descriptors:
                descriptor = descriptors.pop()
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A starting subprocess may hold a copy.
                os.close(descriptor)


@contextmanager
def _sqlite_lock(path: Path, alone: bool) -> Iterator[None]:
    """Lock an empty database. On Windows, SQLite's locks belong to one handle, as `flock` does."""
    with ExitStack() as stack:
        try:
            connection = sqlite3.connect(path, timeout=0, isolation_level=None)
            begin = "BEGIN EXCLUSIVE" if alone else "BEGIN; SELECT * FROM sqlite_master"
            stack.enter_context(closing(connection))
            connection.executescript(f"PRAGMA journal_mode = MEMORY; {begin}")
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                raise BlockingIOError from None
            if alone or path.exists():
                raise OSError(f"Could not lock {path}: {error}. Check the permissions.") from error
        yield


class _Gate:
    """Makes a fork wait for other threads to let go of their locks, and so to be out of SQLite.

    The child would otherwise inherit those locks, SQLite's mutexes, and half a transaction.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._entry = threading.Lock()
        self._inside: dict[object, tuple[int, list[int]]] = {}

    @contextmanager
    def passed(self) -> Iterator[list[int]]:
        """Yield a list for the descriptors that a child must not keep."""
        ticket, descriptors, own = object(), list[int](), threading.get_ident()
        try:
            with nullcontext() if own in self._threads() else self._entry:
                self._inside[ticket] = (own, descriptors)
            yield descriptors
        finally:
            self._inside.pop(ticket, None)

    def _threads(self) -> set[int]:
        return {thread for thread, _ in self._inside.copy().values()}

    def shut(self) -> None:
        self._entry.acquire()
        own, deadline = threading.get_ident(), time.monotonic() + self._patience
        while time.monotonic() < deadline and self._threads() - {own}:
            time.sleep(0.001)

    def open(self) -> None:
        self._entry.release()

    def open_in_child(self) -> None:
        while self._inside:
            _, (_, descriptors) = self._inside.popitem()
            while descriptors:
                os.close(descriptors.pop())
        self._entry = threading.Lock()


# A write always ends by itself, whereas a read may be waiting for the thread that forks.
_READS, _WRITES = _Gate(patience=5), _Gate(patience=float("inf"))
if sys.platform != "win32":
    for _gate in (_READS, _WRITES):  # The last is shut first, since a commit passes the other.
        os.register_at_fork(
            before=_gate.shut, after_in_parent=_gate.open, after_in_child=_gate.open_in_child
        )
