"""Working tables on disk, so that memory does not grow with a file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager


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
