"""Reads JSON Lines, and JSON that holds a list of records."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from .columns import count_expected
from .document import MAX_LINE_CHARACTERS
from .source import Row, Source

_PIECE = 1 << 16
_DEEPEST_LIST = 3
_SPACE = re.compile(r"\s*")
# Half of a character, which version 0.1 read as a question mark.
_LONE_HALF = re.compile(r"\\u[dD][89abAB]\w\w(?!\\u[dD])")
_decode = json.JSONDecoder().raw_decode
_Keys = tuple[str, ...]


def read_json(source: Source, expect: Collection[str]) -> Iterator[Row]:
    """Return the records of JSON Lines, of a JSON list, or of the list inside a JSON object."""
    pieces = filter(str.strip, source.pieces(_PIECE))
    first = next(pieces, "")
    if first.lstrip().startswith("["):
        return _read_document(source, None)
    if not first or source.suffix in (".jsonl", ".ndjson"):
        return _read_lines(source)
    for piece in islice(chain([first], pieces), MAX_LINE_CHARACTERS // _PIECE):
        if piece.endswith(("\n", "\r")):
            if piece.rstrip().endswith("}") and next(pieces, None):
                return _read_lines(source)
            break
    return _read_document(source, expect)


def _read_lines(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            place = f"{source.name}, line {number}"
            try:
                record = json.loads(line)
            except RecursionError as error:
                raise ValueError(f"{place} is nested too deeply. Flatten it.") from error
            except ValueError as error:
                reason = getattr(error, "msg", error)
                raise ValueError(
                    f"{place} is not valid JSON ({reason}). Each line must hold one whole object."
                ) from error
            yield _row(record, place)


def _read_document(source: Source, expect: Collection[str] | None, half: str = "") -> Iterator[Row]:
    """Yield the items of a list, or with `expect` the records that an object holds."""
    parser = partial(_Parser, source, half, partial(_read_document, source, expect, "?"))
    records: Iterator[Any]
    if expect is None:
        records = (item for _, item, _ in parser().walk(0))
    else:
        records = _wrapped_records(parser, source.name, expect)
    number = 0
    try:
        for number, record in enumerate(records, 1):
            yield _row(record, f"{source.name}, item {number}")
    except RecursionError as error:
        raise ValueError(f"{source.name} is nested too deeply. Flatten it.") from error
    except _InvalidError as error:
        where = f" after item {number}" if number else ""
        raise ValueError(
            f"{source.name} is not valid JSON{where} ({error}). Mend it, or export it again."
        ) from error


def _wrapped_records(
    parser: Callable[[], "_Parser"], name: str, expect: Collection[str]
) -> Iterator[Any]:
    """Yield the one list of records in an object, or else the object as itself a record."""
    lists: dict[_Keys, bool] = {}
    streamed, is_record = None, False
    for keys, value, in_list in parser().walk(_DEEPEST_LIST):
        if not in_list:
            is_record |= isinstance(value, str) and bool(
                value and count_expected(keys[-1:], expect)
            )
        elif isinstance(value, dict) and value and not lists.get(keys):
            is_new = keys not in lists
            lists[keys] = count_expected(value, expect) > 0
            if is_new and lists[keys] and len(keys) == 1 and streamed is None:
                streamed = keys  # Unless another list disputes it, which saves a second reading.
        if in_list and keys == streamed:
            yield value
    likely: list[_Keys] = [keys for keys in lists if lists[keys] and len(keys) == 1]
    if not likely and not is_record:
        likely = [k for k in lists if lists[k]] or [k for k in lists if len(k) == 1] or list(lists)
    if len(likely) > 1:
        raise ValueError(
            f"{name} holds several lists of records ({', '.join(map('.'.join, likely))}). "
            "Save the one to read as a file of its own."
        )
    if streamed is None:
        wanted = likely[0] if likely else ()
        for keys, value, in_list in parser().walk(len(wanted)):
            if keys == wanted and (in_list or not wanted):
                yield value


class _InvalidError(Exception):
    pass


class _Parser:
    """Steps through the outer brackets and has `json` read each record, so memory stays flat."""

    def __init__(self, source: Source, half: str, former: Callable[[], Iterator[Row]]) -> None:
        self._found, self._half, self._former = source.found, half, former
        self._pieces = source.pieces(_PIECE)
        self._text, self._at, self._has_ended = "", 0, False

    def walk(self, depth: int) -> Iterator[tuple[_Keys, Any, bool]]:
        """Yield values, `depth` objects deep at most, with their keys and whether in a list."""
        while self._peek():
            yield from self._walk((), depth)

    def _walk(self, keys: _Keys, depth: int) -> Iterator[tuple[_Keys, Any, bool]]:
        if self._peek() == "[":
            for _ in self._members("]"):
                yield keys, self._value(), True
        elif self._peek() == "{" and len(keys) < depth:
            for _ in self._members("}"):
                key = str(self._value())
                self._take(":")
                yield from self._walk((*keys, key), depth)
        else:
            yield keys, self._value(), False

    def _members(self, closing: str) -> Iterator[None]:
        self._take("[{")
        if self._peek() == closing:
            self._take(closing)
            return
        yield None
        while self._take("," + closing) == ",":
            yield None

    def _take(self, allowed: str) -> str:
        mark = self._peek()
        if not mark or mark not in allowed:
            raise _InvalidError(f"expected {' or '.join(allowed)} and found {mark or 'the end'!r}")
        self._at += 1
        return mark

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._has_ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
                if end + 2 < len(self._text) or self._has_ended:  # A number may go on.
                    start, self._at = self._at, end
                    if _LONE_HALF.search(self._text, start, end):
                        self._found.former_rows = self._former
                        if self._half:
                            return _decode(_LONE_HALF.sub(self._half, self._text[start:end]))[0]
                    return value
            except ValueError as error:
                reason = getattr(error, "msg", error)
                if self._has_ended:
                    raise _InvalidError(reason) from error
                if len(self._text) - self._at > MAX_LINE_CHARACTERS:
                    limit = f"a record is past the limit of {MAX_LINE_CHARACTERS:,} characters"
                    raise _InvalidError(f"{reason}, or {limit}") from error
            self._read_more()

    def _read_more(self) -> None:
        parts = [self._text[self._at :]]
        wanted = max(len(parts[0]), _PIECE)
        while wanted > 0 and not self._has_ended:
            parts.append(next(self._pieces, ""))
            wanted -= len(parts[-1])
            self._has_ended = not parts[-1]
        self._text, self._at = "".join(parts), 0


def _row(record: object, place: str) -> Row:
    if isinstance(record, dict):
        return Row(record, place)
    if isinstance(record, str) or record is None:
        return Row({"text": record}, place)
    raise ValueError(f'{place} is not a record. Write it as an object, such as {{"text": "..."}}.')
