"""Filters as users write them, and the values of fields in SQLite that answer them."""

import hashlib
import re
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..files.cell_types import UNAMBIGUOUS, parse_boolean, parse_date, parse_iso, parse_number
from ..files.columns import list_names, match_names
from ..files.document import check_text, flatten, plain_value
from .passages import Keys
from .words import select_keys

Where = Mapping[str, Any]
Contains = str | Iterable[str]
Value = str | int | float

SIGNS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_OPERATORS = ("in", "ne", *SIGNS)
_MAX_PHRASES, _MAX_PHRASE_CHARACTERS = 100, 10_000


class Condition(NamedTuple):
    """What one field must satisfy: to be one of some values, none of others, and within bounds."""

    field: str
    one_of: tuple[Value, ...] | None
    bounds: dict[str, Value]
    none_of: tuple[Value, ...] | None = None


class Filter(NamedTuple):
    """Conditions on fields, and phrases that a text must hold. All of them apply."""

    conditions: list[Condition]
    phrases: list[str]

    def __bool__(self) -> bool:
        return bool(self.conditions or self.phrases)

    def __str__(self) -> str:
        """Put it in words that can follow a source's name."""
        tests = [f'the text holds "{phrase}"' for phrase in self.phrases]
        for field, one_of, bounds, none_of in self.conditions:
            tests += [f"{field} = {' or '.join(map(str, one_of))}"] if one_of is not None else []
            tests += [f"{field} != {value}" for value in none_of or ()]
            tests += [f"{field} {SIGNS[operator]} {value}" for operator, value in bounds.items()]
        return f" where {', '.join(tests)}" if tests else ""


def parse_filter(where: Where | None = None, contains: Contains | None = None) -> Filter:
    """Check the arguments that narrow a collection."""
    given = [] if contains is None else [contains] if isinstance(contains, str) else contains
    if not isinstance(given, Iterable):
        raise TypeError(f"`contains=` takes a string or a list of them, not {given!r}.")
    phrases = [check_text(phrase, "`contains=`") for phrase in given]
    if len(phrases) > _MAX_PHRASES or sum(map(len, phrases)) > _MAX_PHRASE_CHARACTERS:
        raise ValueError(
            f"`contains=` is past the limit of {_MAX_PHRASES} phrases, or of "
            f"{_MAX_PHRASE_CHARACTERS:,} characters in all."
        )
    return Filter(parse_where(where), phrases)


def parse_where(where: Where | None) -> list[Condition]:
    """Check a filter and return its conditions, all of which must hold."""
    if where is None:
        return []
    if not isinstance(where, Mapping):
        raise TypeError(
            f'where must be a dict, such as {{"stars": 5}}, not {type(where).__name__}.'
        )
    return [_condition(check_text(field, "A field's name"), test) for field, test in where.items()]


def _condition(field: str, test: object) -> Condition:
    name = f"where[{field!r}]"
    if not isinstance(test, Mapping):
        return Condition(field, (_value(test, name),), {})
    if not test or not all(operator in _OPERATORS for operator in test):
        raise ValueError(
            f"{name} has the operators {list(test)}. Use {', '.join(_OPERATORS)}, "
            "or name a nested field with dots."
        )
    lists = {}
    for operator in test.keys() - SIGNS.keys():
        given = test[operator]
        is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        if operator == "in" and not is_list:
            raise TypeError(f'{name}["in"] must be a list of values.')
        lists[operator] = tuple(_value(value, name) for value in (given if is_list else [given]))
    bounds = {operator: _value(test[operator], name) for operator in test if operator in SIGNS}
    return Condition(field, lists.get("in"), bounds, lists.get("ne"))


def _value(value: object, name: str) -> Value:
    if isinstance(value, list | tuple | set):
        raise TypeError(f'{name} needs one value here. For one of several, write {{"in": [...]}}.')
    plain = plain_value(value, name)
    if plain is None:
        raise ValueError(f"{name} has no value. A filter cannot match a missing one.")
    return plain


_SCHEMA = (
    "CREATE TABLE fields (key INTEGER PRIMARY KEY, name TEXT, kind TEXT, documents INTEGER, "
    "UNIQUE (name, kind))",
    "CREATE TABLE field_values (field INTEGER, value, document INTEGER, "
    "PRIMARY KEY (field, value, document)) WITHOUT ROWID",
)
_ALIASES = "CREATE TABLE IF NOT EXISTS aliases (alias TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID"
_LONGEST_STORED_TEXT = 64
_ROWS_AT_ONCE = 10_000
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _MICROSECOND
_ORDERED = ("number", "date")
_SPELLINGS = {
    "number": "numbers",
    "date": "dates, written like 2024-01-31 or 2024-01-31T09:30",
    "boolean": "true or false",
    "text": "text",
    "other": "lists or objects that no filter reaches",
}

Stored = str | int | float | bytes
Interval = tuple[Stored, Stored]


class Fields:
    """The `fields` and `field_values` tables. A field has a row for each kind of value in it."""

    CONTENTS = ("SELECT * FROM fields", "SELECT * FROM field_values")

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def create_schema(self) -> None:
        for statement in _SCHEMA:
            self._connection.execute(statement)

    def kinds(self) -> dict[str, list[str]]:
        """Return the fields that some document has, with the kinds of their values."""
        kinds: dict[str, list[str]] = {}
        for name, kind, _, count in self._listed():
            if count:
                kinds.setdefault(name, []).append(kind)
        return kinds

    def _listed(self) -> list[tuple[str, str, int, int]]:
        query = "SELECT name, kind, key, documents FROM fields ORDER BY key"
        rows = self._connection.execute(query).fetchall()
        for name, kind, _, count in rows:
            if not (isinstance(name, str) and kind in _SPELLINGS and isinstance(count, int)):
                raise sqlite3.DatabaseError("its list of fields is wrong")
        return rows

    def clear(self) -> None:
        """Forget all values, but not the fields."""
        self._connection.execute("DELETE FROM field_values")
        self._connection.execute("UPDATE fields SET documents = 0")

    def add(self, documents: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
        """Note the metadata of documents, by their keys."""
        self._change(documents, "INSERT INTO field_values VALUES (?, ?, ?)", 1)

    def remove(self, documents: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
        """Undo `add`."""
        statement = "DELETE FROM field_values WHERE field = ? AND value = ? AND document = ?"
        self._change(documents, statement, -1)

    def _change(
        self, documents: Iterable[tuple[int, Mapping[str, Any]]], statement: str, step: int
    ) -> None:
        keys: dict[tuple[str, str], int] = {}
        counts: Counter[int] = Counter()

        def rows() -> Iterator[tuple[int, Stored, int]]:
            for document, metadata in documents:
                for name, given in flatten(metadata):
                    items = given if isinstance(given, list) else (given,)
                    kinds = set()
                    for kind, value in {_classify(item) for item in items if item is not None}:
                        key = keys.get((name, kind)) or self.declare(name, kind)
                        keys[name, kind] = key
                        counts[key] += kind not in kinds
                        kinds.add(kind)
                        yield key, value, document

        pending = rows()
        while some := list(islice(pending, _ROWS_AT_ONCE)):
            self._connection.executemany(statement, some)
        self._connection.executemany(
            "UPDATE fields SET documents = documents + ? WHERE key = ?",
            [(step * count, key) for key, count in counts.items()],
        )

    def declare(self, name: str, kind: str) -> int:
        """Return a field's key. Filters know it from now on, even if no document has it."""
        query = "SELECT key FROM fields WHERE name = ? AND kind = ?"
        for (key,) in self._connection.execute(query, (name, kind)):
            return int(key or 0)
        statement = "INSERT INTO fields VALUES (NULL, ?, ?, 0)"
        return self._connection.execute(statement, (name, kind)).lastrowid or 0

    def add_aliases(self, aliases: Mapping[str, str]) -> None:
        """Let filters know fields by other names too, given as {other name: name}."""
        if aliases:
            self._connection.execute(_ALIASES)
            self._connection.executemany("REPLACE INTO aliases VALUES (?, ?)", aliases.items())

    def aliases(self) -> dict[str, str]:
        if not self._connection.execute("PRAGMA table_info(aliases)").fetchall():
            return {}
        return dict(self._connection.execute("SELECT alias, name FROM aliases"))

    def matching(self, conditions: Sequence[Condition], keys: Keys | None) -> Keys:
        """Narrow some keys, or all, to the documents that meet all conditions. Some may repeat."""
        for condition in conditions:
            if condition.one_of is not None or condition.bounds:
                found = self._meeting(condition)
                keys = found if keys is None else keys[np.isin(keys, found)]
        if keys is None:
            keys = select_keys(self._connection, "SELECT group_concat(key) FROM documents")
        for field, _, _, none_of in conditions:
            if none_of is not None:
                keys = keys[~np.isin(keys, self._meeting(Condition(field, none_of, {})))]
        return keys

    def _meeting(self, condition: Condition) -> Keys:
        name = self.resolve(condition.field)
        kinds = {kind: (key, count) for own, kind, key, count in self._listed() if own == name}
        for value in (*(condition.one_of or ()), *condition.bounds.values()):
            usable = [kind for kind in kinds if kind in _ORDERED or not condition.bounds]
            if all(_interval(value, kind) is None for kind in usable):
                raise ValueError(self._explain(name, kinds, value, is_range=bool(condition.bounds)))
        found = [np.empty(0, np.int64)]
        for kind, (key, count) in kinds.items():
            tests = list(_tests(condition, kind))
            if not tests and condition.bounds and count:
                warnings.warn(
                    f"The range leaves out {count:,} documents whose {name!r} is "
                    f"{_SPELLINGS[kind]}.",
                    stacklevel=2,
                )
            for test, values in tests:
                query = f"SELECT group_concat(document) FROM field_values WHERE field = ?{test}"
                found.append(select_keys(self._connection, query, key, *values))
        return np.concatenate(found)

    def resolve(self, wanted: str) -> str:
        """Return the field that a user means, in whatever case or by an alias."""
        names = list(dict.fromkeys(name for name, *_ in self._listed()))
        found = match_names(wanted, names)
        if not found:
            aliases = self.aliases()
            meant = [aliases[alias] for alias in match_names(wanted, aliases)]
            found = [name for field in meant for name in match_names(field, names)]
        if len(found) != 1:
            raise ValueError(f"There is no field {wanted!r}. The fields are: {list_names(names)}.")
        return found[0]

    def _explain(self, name: str, kinds: dict[str, Any], value: Value, *, is_range: bool) -> str:
        if list(kinds) != ["text"] or not is_range:
            held = " and ".join(_SPELLINGS[kind] for kind in kinds)
            verb = "be compared with" if is_range else "equal"
            return f"The field {name!r} holds {held}, so it cannot {verb} {value!r}."
        query = "SELECT DISTINCT value FROM field_values WHERE field = ? AND value < x''"
        odd = (
            text
            for (text,) in self._connection.execute(query, (kinds["text"][0],))
            if parse_number(text) is None and parse_iso(text) is None
        )
        example = next((f", such as {text!r}" for text in odd), "")
        is_date = re.search(r"\d[/-]\d", example) is not None
        advice = " For dates like 01/02/2024, read the file with `date_order=`." * is_date
        return (
            f"A range needs numbers or dates, but the field {name!r} holds text{example}.{advice}"
        )


def _classify(value: object) -> tuple[str, Stored]:
    if isinstance(value, str):
        return (
            _classify_short(value) if len(value) <= _LONGEST_STORED_TEXT else _classify_text(value)
        )
    if isinstance(value, bool):
        return "boolean", int(value)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return "number", value
    # An integer too large for SQLite is matched by its digits.
    return _classify_text(str(value)) if isinstance(value, int) else ("other", 0)


def _classify_text(text: str) -> tuple[str, Stored]:
    moment = parse_iso(text)
    if moment is not None:
        return "date", _microseconds(moment)
    return "text", _stored_text(text)


_classify_short = lru_cache(4096)(_classify_text)  # Categories and days repeat.


def _stored_text(text: str) -> Stored:
    if len(text) <= _LONGEST_STORED_TEXT:
        return text
    return hashlib.sha256(text.encode()).digest()[:16]


def _microseconds(moment: date) -> int:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    return (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH) // _MICROSECOND


def _interval(value: Value, kind: str) -> Interval | None:
    """Return the lowest and highest stored value of `kind` that `value` stands for, if any."""
    if isinstance(value, str):
        if kind == "text":
            return _stored_text(value), _stored_text(value)
        if kind == "date":
            moment = parse_date(value, UNAMBIGUOUS)
            if moment is None:
                return None
            start = _microseconds(moment)
            return start, start if isinstance(moment, datetime) else start + _DAY - 1
        parsed = parse_boolean(value) if kind == "boolean" else _parse_operand(value)
        return None if parsed is None else _interval(parsed, kind)
    own_kind, stored = _classify(value)
    return (stored, stored) if own_kind == kind else None


def _parse_operand(text: str) -> int | float | None:
    if re.fullmatch(r"[+-]?[0-9]{1,19}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[+-]?[0-9]+[eE][0-9]{1,2}", text) else parse_number(text)


def _tests(condition: Condition, kind: str) -> Iterator[tuple[str, list[Stored]]]:
    """Yield SQL tests, with their values, of which a stored value of `kind` must pass one."""
    test, values = "", []
    for operator, bound in condition.bounds.items():
        interval = _interval(bound, kind) if kind in _ORDERED else None
        if interval is None:
            return
        test += f" AND value {SIGNS[operator]} ?"
        values.append(interval[operator in ("gt", "lte")])
    if condition.one_of is None:
        yield test, values
        return
    for interval in filter(None, (_interval(value, kind) for value in condition.one_of)):
        yield f"{test} AND value BETWEEN ? AND ?", [*values, *interval]
