"""An index's folder as a whole: consistent reads, atomic writes, and the model's copy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..model import Model, load
from ..text import CLEANING
from .checksums import Checksums
from .creation import MODEL_FOLDER
from .database import FILE_NAME, FORMAT_VERSION, Database
from .documents import Documents, SpareWords
from .errors import DamagedError
from .segments import Segment, Segments


class Store:
    """The parts of an open index."""

    def __init__(self, folder: Path) -> None:
        if not (folder / FILE_NAME).is_file():
            state = f"has no {FILE_NAME}" if folder.exists() else "does not exist"
            raise FileNotFoundError(
                f"{folder} is not an index: it {state}. Make one with `dualcse index FILE DIR`."
            )
        self.folder = folder
        self.database = Database(folder)
        try:
            with self.database.transaction():
                self._check_version()
                self.fingerprint: str = self.setting("fingerprint")
                self.dim: int = self.setting("dim")
                self.cleaning: int = self.setting("cleaning", 1)
                if self.cleaning > CLEANING:
                    raise ValueError(
                        f"{folder} was built with text cleaning {self.cleaning}, and this release "
                        f"knows up to {CLEANING}. Upgrade dualcse-rs."
                    )
                self.dual: bool = self.setting("views") == 2
        except BaseException:
            self.database.close()
            raise
        connection = self.database.connection
        self.checksums = Checksums(connection, folder)
        self.documents = Documents(connection, self.database.path, SpareWords(self.cleaning))
        self.segments = Segments(connection, folder, self.dim, 1 + self.dual)

    def _check_version(self) -> None:
        version = self.database.version()
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self.folder} has index format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        if version < 1:
            raise DamagedError(self.database.path, "it is empty, or its creation was interrupted")

    def close(self) -> None:
        self.database.close()
        self.segments.unmap()

    @cached_property
    def model(self) -> Model:
        """The index's own copy of its model, loaded when first needed."""
        self.check_model(contents=True)
        model = load(self.folder / MODEL_FOLDER)
        if model.fingerprint != self.fingerprint:
            raise DamagedError(self.folder / MODEL_FOLDER, "it is not the model of these vectors")
        return model

    def check_model(self, *, contents: bool) -> None:
        with self.database.transaction():
            for name in self.checksums.names():
                if name.startswith(f"{MODEL_FOLDER}/"):
                    self.checksums.check(name, contents=contents)

    def setting(self, name: str, default: object = None) -> Any:
        query = "SELECT value FROM settings WHERE name = ?"
        row = self.database.connection.execute(query, (name,)).fetchone()
        if row is None and default is None:
            raise DamagedError(self.database.path, f"it lacks the setting {name!r}")
        return default if row is None else row[0]

    def advance(self, counter: str, steps: int = 1) -> int:
        """Move a counter on, and return the value that it had."""
        value = int(self.setting(counter))
        statement = "UPDATE settings SET value = ? WHERE name = ?"
        self.database.connection.execute(statement, (value + steps, counter))
        return value

    @contextmanager
    def reading(self) -> Iterator[list[Segment]]:
        """Yield the segments of one committed state, which the tables show throughout."""
        failed_at = None
        while True:
            with self.database.transaction():
                try:
                    segments = self.segments.current()
                except DamagedError:
                    # A writer may have merged a segment away since this state was committed.
                    if failed_at == (failed_at := self.setting("generation")):
                        raise
                    continue
                yield segments
                return

    @contextmanager
    def writing(self) -> Iterator[list[Segment]]:
        """Yield the segments under the write lock. All changes commit together or not at all."""
        with self.database.transaction(write=True) as connection:
            segments = self.segments.current()
            self.segments.sweep()
            if self.database.version() < FORMAT_VERSION:
                self.documents.store_words()
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.execute("SAVEPOINT write")
            changes = connection.total_changes
            try:
                yield segments
            except BaseException:
                # Give a full disk its space back, while the lock still keeps other writers out.
                if connection.in_transaction:
                    with suppress(Exception):
                        connection.execute("ROLLBACK TO write")
                        self.segments.sweep()
                raise
            if connection.total_changes != changes:
                self.advance("generation")
