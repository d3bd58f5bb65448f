"""Ids for rows that have none, which stay the same across files and across versions."""

import hashlib
import sqlite3
import warnings
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from typing import Any

from .columns import column_key
from .document import to_json

Stored = Callable[[list[str]], Container[str]]
"""Tells which of some ids an index holds."""

# Later rows are counted on disk, which is slower.
_COUNTED_IN_MEMORY = 200_000


class Hashes:
    """Gives each row a hash of its contents. Identical rows are told apart by a count."""

    def __init__(self, scratch: sqlite3.Connection, table: str) -> None:
        self._scratch, self._table = scratch, table
        self._counts: dict[str, int] = {}
        scratch.execute(f"CREATE TABLE {table} (digest PRIMARY KEY, count) WITHOUT ROWID")

    def of(self, text: str, cells: Mapping[str, Any]) -> str:
        """Return the next row's id. Indexes hold these, so the recipe must never change."""
        pairs = sorted([(column_key(name), str(cell)) for name, cell in cells.items()])
        digest = hashlib.sha256(to_json([text, pairs]).encode()).hexdigest()[:16]
        if digest in self._counts or len(self._counts) < _COUNTED_IN_MEMORY:
            count = self._counts[digest] = self._counts.get(digest, 0) + 1
            return digest if count == 1 else f"{digest}-{count}"
        run, table = self._scratch.execute, self._table
        if run(f"INSERT OR IGNORE INTO {table} VALUES (?, 1)", (digest,)).rowcount:
            return digest
        run(f"UPDATE {table} SET count = count + 1 WHERE digest = ?", (digest,))
        (count,) = run(f"SELECT count FROM {table} WHERE digest = ?", (digest,)).fetchone()
        return f"{digest}-{count}"


class IdKeeper:
    """Lets a row keep the id under which version 0.1, reading it otherwise, put it in an index.

    `former` holds the place, the text and the cells of each row as that version read it. It is
    not read until some row is missing from the index.
    """

    def __init__(
        self,
        scratch: sqlite3.Connection,
        stored: Stored,
        former: Iterable[tuple[str, str, Mapping[str, Any]]],
    ) -> None:
        self._scratch, self._stored, self._former = scratch, stored, iter(former)
        self._hashes = Hashes(scratch, "former_hashes")
        scratch.execute("CREATE TABLE former (place, id, PRIMARY KEY (place, id)) WITHOUT ROWID")
        scratch.execute("CREATE TABLE given (id PRIMARY KEY) WITHOUT ROWID")

    def keep(self, ids: list[str], places: list[str]) -> list[str]:
        """Return the ids of a batch, with the former ones where only those are in the index."""
        run, held = self._scratch.execute, self._stored(ids)
        if not all(own in held for own in ids):
            self._read_former()
        query = "SELECT id FROM former WHERE place = ?"
        formers = [[old for (old,) in run(query, (place,))] for place in places]
        held_before = self._stored([old for olds in formers for old in olds])
        kept = []
        for own, olds in zip(ids, formers, strict=True):
            olds = [old for old in olds if old in held_before]
            choices = [own, *olds] if own in held else [*olds, own]
            while not run("INSERT OR IGNORE INTO given VALUES (?)", choices[:1]).rowcount:
                choices = choices[1:] or [f"{choices[0]}+"]
            kept.append(choices[0])
        return kept

    def _read_former(self) -> None:
        # A file that version 0.1 could not read is in none of its indexes.
        with warnings.catch_warnings(), suppress(ValueError, TypeError):
            warnings.simplefilter("ignore")
            for place, text, cells in self._former:
                row = place, self._hashes.of(text, cells)
                self._scratch.execute("INSERT INTO former VALUES (?, ?)", row)
