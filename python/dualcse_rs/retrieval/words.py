"""The words of texts: which texts hold a phrase, and the counts that BM25 needs."""

import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..text.cleaning import visible_text
from .passages import Keys

Counts = NDArray[np.int64]

# Stored words depend on these ranges, so they are fixed here and not by the version of Unicode.
_PUNCTUATION = (
    "\x80-\xbf\xd7\xf7\u0589\u05be\u060c\u061b\u061f\u06d4\u0964\u0965\u1361-\u1368\u1680"
    "\u0f0b-\u0f14\u104a\u104b\u17d4-\u17d6\u2000-\u206f\u2e00-\u2e7f\u3000-\u3004\u3008-\u3020"
    "\u30fb\ufe10-\ufe6f\uff01-\uff0f\uff1a-\uff1f"
)
# A word may start or end at each of these: symbols, emoji, and scripts with no space around a word.
_ALONE = (
    "\u0e00-\u109f\u1780-\u17ff\u20a0-\u2bff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffff"
    "\U0001f000-\U0001faff\U00020000-\U0003ffff"
)
_LETTER = f"[^\x00-/:-`{{-\x7f{_PUNCTUATION}{_ALONE}]"
# Runs of those scripts are counted in overlapping pieces about as long as a word, which needs no
# dictionary: pairs in Chinese, Japanese and Korean, and triples in Thai and its kin.
_IN_PAIRS = "\u3005\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_RUN = f"[{_IN_PAIRS}]+|([\u0e00-\u109f\u1780-\u17ff]+)|[{_ALONE}]"
# Hebrew and Arabic are mostly written without their vowel signs. The last only stretches a word.
_OPTIONAL = "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670\u0640]"
# The first words of a phrase narrow the candidates enough.
_LOOKED_UP_WORDS = 16
# Where SQLite's `ascii` tokenizer ends a word.
_MARKS_TO_SPACES = {code: " " for code in range(128) if not chr(code).isalnum()}

_SCHEMA = (
    "CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter ascii')",
    "CREATE VIRTUAL TABLE word_places USING fts5vocab(words, instance)",
)


class Words:
    """A full-text table of Porter stems, by document key. It keeps no copy of the texts."""

    CONTENTS = (
        "SELECT term, count(*), total(doc), total(offset) FROM word_places GROUP BY term",
        "SELECT id, sz FROM words_docsize",
    )

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def create_schema(self) -> None:
        """Make the table, or empty it so that no trace of a word is left."""
        for statement in ("DROP TABLE IF EXISTS word_places", "DROP TABLE IF EXISTS words"):
            self._connection.execute(statement)
        for statement in _SCHEMA:
            self._connection.execute(statement)

    def add(self, texts: Iterable[tuple[int, str]]) -> None:
        self._write("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)

    def remove(self, texts: Iterable[tuple[int, str]]) -> None:
        self._write("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", sorted(texts))

    def _write(self, statement: str, texts: Iterable[tuple[int, str]]) -> None:
        rows = ((key, _spaced(_folded(text))) for key, text in texts)
        self._connection.executemany(statement, rows)

    def last_key(self) -> int:
        query = "SELECT coalesce(max(id), -1) FROM words_docsize"
        return int(self._connection.execute(query).fetchone()[0])

    def candidates(self, phrases: Sequence[str]) -> Keys | None:
        """Return some keys that include every text with all phrases, or None if any text may."""
        words = map(_words_in, phrases)
        quoted = [f'"{" ".join(found[:_LOOKED_UP_WORDS])}"' for found in words if found]
        query = "SELECT group_concat(rowid) FROM words WHERE words MATCH ?"
        return select_keys(self._connection, query, " ".join(quoted)) if quoted else None

    def counts(self, stem: str) -> tuple[Keys, Counts]:
        """Return the rising keys of the texts with a stem, and how often each has it."""
        query = "SELECT group_concat(doc) FROM word_places WHERE term = ?"
        return np.unique(select_keys(self._connection, query, stem), return_counts=True)

    def lengths(self, keys: Keys) -> Counts:
        """Return the number of words in each text, or 0 for one that is gone."""
        query = "SELECT group_concat(id), group_concat(hex(sz), '') FROM words_docsize"
        listed, sizes = self._connection.execute(query).fetchone()
        lengths = np.zeros(len(keys), np.int64)
        if listed is not None:
            found = np.fromstring(listed, np.int64, sep=",")
            # SQLite's varints: seven bits a byte, the highest first, and only the last under 128.
            digits = np.frombuffer(bytes.fromhex(sizes), np.uint8).astype(np.int64)
            ends = np.flatnonzero(digits < 128)
            if len(ends) != len(found) or digits[-1] >= 128:
                raise sqlite3.DatabaseError("its counts of words are wrong")
            starts = np.concatenate([[0], ends[:-1] + 1])
            shifts = 7 * (np.repeat(ends, ends - starts + 1) - np.arange(len(digits)))
            values = np.add.reduceat((digits & 127) << shifts, starts)
            is_wanted, places = locate(found, keys)
            lengths[places] = values[is_wanted]
        return lengths


def stems(texts: Sequence[str]) -> list[list[str]]:
    """Return each text's stems in order, as the table holds them."""
    split = list(map(_words_in, texts))
    distinct = list(set().union(*split))
    with closing(sqlite3.connect(":memory:")) as connection:
        for statement in _SCHEMA:
            connection.execute(statement)
        # Each word is stemmed once, as part of one long text.
        connection.execute("INSERT INTO words VALUES (?)", (" ".join(distinct),))
        connection.text_factory = bytes
        # Porter's rules work on bytes, and can cut a character of another script in two.
        found = connection.execute("SELECT offset, term FROM word_places")
        stem_of = {distinct[offset]: stem.decode(errors="ignore") for offset, stem in found}
    return [list(map(stem_of.__getitem__, words)) for words in split]


def holding(phrases: Sequence[str]) -> Callable[[str], bool]:
    """Return a test of whether a text holds all phrases, each as whole words, in any case."""
    patterns = [_pattern(_folded(phrase).strip() or phrase).search for phrase in phrases]

    def test(text: str) -> bool:
        folded = _folded(text)
        return all(search(folded) for search in patterns)

    return test


def _pattern(phrase: str) -> re.Pattern[str]:
    first, *rest = phrase.split()
    # The check of what comes before follows the first word, so that `re` can skip to that word.
    before = f"(?<!{_LETTER}.{{{len(first)}}})" if re.match(_LETTER, first) else ""
    after = rf"(?!{_LETTER}|'t\b)" if re.match(_LETTER, phrase.strip()[-1:]) else ""
    return re.compile(r"\s+".join([re.escape(first) + before, *map(re.escape, rest)]) + after)


def _words_in(text: str) -> list[str]:
    return _spaced(_folded(text)).translate(_MARKS_TO_SPACES).split()


def _folded(text: str) -> str:
    """Return what a reader sees of a text, in one case."""
    text = visible_text(text)
    if text.isascii():
        return text.lower()
    text = re.sub(_OPTIONAL, "", unicodedata.normalize("NFC", text.casefold()))
    return text.replace("i\u0307", "i").replace("\u0131", "i")  # Turkish has two of the letter.


def _spaced(folded: str) -> str:
    """Put spaces around words, since SQLite's `ascii` tokenizer splits only at ASCII marks."""
    if folded.isascii():
        return folded
    return re.sub(_RUN, _pieces, re.sub(f"[{_PUNCTUATION}]", " ", folded))


def _pieces(found: re.Match[str]) -> str:
    """Any part of a run gives a stretch of the run's own pieces, which `candidates` relies on."""
    run = found[0]
    if found[1]:
        pieces = [run[n : n + 3] for n in range(len(run) - 2)]
    else:
        pieces = []
        for n, character in enumerate(run):
            # A Chinese character or a Korean syllable has a meaning of its own, and kana do not.
            pieces += [] if "\u3041" <= character <= "\u30ff" else [character]
            pieces += [run[n : n + 2]] if n + 1 < len(run) else []
    return f" {' '.join(pieces)} "


def select_keys(connection: sqlite3.Connection, query: str, *values: Any) -> Keys:
    """Read a `group_concat` of keys, which is many times quicker than a row for each."""
    (listed,) = connection.execute(query, values).fetchone()
    if listed and listed.encode().translate(None, b"0123456789,"):
        raise sqlite3.DatabaseError("it has a key that is not a number")
    return np.fromstring(listed or "", np.int64, sep=",")


def locate(found: Keys, keys: Keys) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Tell which of `found` are among the rising `keys`, and where those are."""
    places = np.searchsorted(keys, found)
    is_there = places < len(keys)
    is_there[is_there] = keys[places[is_there]] == found[is_there]
    return is_there, places[is_there]
