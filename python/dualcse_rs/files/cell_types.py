"""Reads numbers, dates and booleans from text, and finds the type of a column."""

import operator
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache, partial
from itertools import compress, filterfalse, takewhile
from typing import Any, Literal

_TIME = re.compile(
    r"(?:T|,? )(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([AP]M))?"
    r"(?: ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?$",
    re.IGNORECASE,
)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LONGEST = 60

UNAMBIGUOUS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d/%b/%y",
    "%d/%b/%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
DAY_FIRST = (*UNAMBIGUOUS, "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
MONTH_FIRST = (*UNAMBIGUOUS, "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")


def parse_iso(text: str) -> date | None:
    """Return the date or time that `text` spells in ISO 8601, if it does."""
    return parse_date(text, UNAMBIGUOUS[:1]) if _ISO_DAY.match(text) else None


def parse_date(text: str, formats: tuple[str, ...]) -> date | None:
    """Return the day that `text` spells in one of `formats`, with its time if it has one."""
    if len(text) > _LONGEST:
        return None
    time = _TIME.search(text)
    day = _parse_day(text[: time.start()] if time else text, formats)
    return day if day is None or time is None else _at_time(day, time)


def _at_time(day: date, time: re.Match[str]) -> datetime | None:
    hour, minute, second, fraction, half, zone = time.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    microseconds = int((fraction or "").ljust(6, "0")[:6])
    try:
        clock = (hours, int(minute), int(second or 0), microseconds)
        return datetime(day.year, day.month, day.day, *clock, _parse_zone(zone))
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _parse_day(text: str, formats: tuple[str, ...]) -> date | None:
    for spelling in formats:
        try:
            return datetime.strptime(text, spelling).date()
        except ValueError:
            continue
    return None


def _parse_zone(zone: str | None) -> timezone | None:
    if zone is None:
        return None
    if zone[0] not in "+-":
        return timezone.utc
    offset = timedelta(hours=int(zone[1:3]), minutes=int(zone[3:].lstrip(":") or 0))
    return timezone(-offset if zone[0] == "-" else offset)


DateOrder = Literal["dmy", "mdy"]
_Reading = Callable[[str], Any]

EXCEL_ERRORS = frozenset(
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!"]
)
_MISSING = frozenset(["-", "n/a", "na", "nan", "null", "none", *map(str.lower, EXCEL_ERRORS)])
# Twitter's "Wed Oct 10 20:19:24 +0000 2018", and mail's "Wed, 10 Oct 2018 20:19:24 +0000".
_WEEKDAY_FIRST = re.compile(
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? (?:(\w{3}) (\d\d) ([\d:]{8} \S+) (\d{4})$)?"
)
_USUAL_STAMP = re.compile(
    r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[T ]((?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2})(Z)?$",
    re.MULTILINE,
)
_SHAPES = str.maketrans("23456789", "11111111")
_is_value = partial(operator.is_not, None)
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)([+-])(\d\d?)(:\d\d)?$")
_LOOKS = {
    "numbers": re.compile(r"-?[\d.,]*\d").fullmatch,
    "dates": re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b").match,
}
# No leading zeros, no plus and no bare exponent: 007, +4420 and 1e5 are codes, not amounts.
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?|(\.[0-9]+))([eE][+-][0-9]{1,2})?")


def parse_number(text: str) -> int | float | None:
    """Return the number that `text` spells with a decimal point, if it does."""
    text = text.replace("\u2212", "-")
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    return float(text) if match.lastindex else int(text)


def parse_boolean(text: str) -> bool | None:
    """Return the boolean that `text` spells, if it does."""
    return {"true": True, "false": False}.get(text.lower())


def _parse_grouped(text: str, thousands: str, point: str) -> int | float | None:
    whole, mark, fraction = text.partition(point)
    if re.fullmatch(rf"-?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+", whole):
        whole = re.sub(f"[{thousands}]", "", whole)
    return None if "." in whole else parse_number(whole + "." * len(mark) + fraction)


def _parse_date(formats: tuple[str, ...], text: str) -> str | None:
    """Return a cell in ISO 8601. Its day and its clock are read apart, since days repeat."""
    if len(text) > _LONGEST:
        return None
    day, clock = _split_clock(text)
    start = _iso_day(day, formats)
    return start and start + clock


@lru_cache(maxsize=4096)
def _iso_day(text: str, formats: tuple[str, ...]) -> str | None:
    day = _parse_day(text, formats)
    return None if day is None else day.isoformat()


@lru_cache(maxsize=1024)  # Both orders of day and month ask for the cells of a batch.
def _split_clock(text: str) -> tuple[str, str]:
    if usual := _USUAL_STAMP.fullmatch(text):
        return usual[1], f"T{usual[2]}+00:00" if usual[3] else f"T{usual[2]}"
    text = text.replace("\u202f", " ")
    if day_first := _WEEKDAY_FIRST.match(text):
        text = day_first.expand(r"\2 \1 \4 \3") if day_first[1] else text[day_first.end() :]
    if ("GMT" in text or "UTC" in text) and (zone := _NAMED_OFFSET.search(text)):
        text = f"{text[: zone.start()]}{zone[1]}{zone[2]:0>2}{zone[3] or ''}"
    time = _TIME.search(text)
    moment = time and _at_time(date.min, time)
    return (text[: time.start()], moment.isoformat()[10:]) if time and moment else (text, "")


class ColumnType:
    """The readings that fit every cell seen. A column that none fits, or two, stays text."""

    def __init__(self, date_order: DateOrder | None) -> None:
        orders = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST}
        self._readings: list[_Reading] = [
            parse_number,
            parse_boolean,
            partial(_parse_grouped, thousands=",", point="."),
            partial(_parse_grouped, thousands=". \u00a0\u202f", point=","),
            *(
                partial(_parse_date, formats)
                for order, formats in orders.items()
                if date_order in (None, order)
            ),
        ]
        self._disputed: str | None = None
        self._cells = self._texts = 0
        self._alike = dict.fromkeys(_LOOKS, 0)
        self._unlike: dict[str, str] = {}

    def observe(self, cells: list[Any]) -> None:
        """Rule out the readings that some of `cells` do not fit."""
        counts = self._stand_ins([cell for cell in cells if type(cell) is str])
        typed = len(cells) - counts.total()
        self._texts += counts.total()
        texts = [cell for cell in counts if len(cell) > 7 or cell.lower() not in _MISSING]
        self._cells += typed + sum(map(counts.__getitem__, texts))
        self._alike["numbers"] += sum(type(cell) in (int, float) for cell in cells) if typed else 0
        for kind, looks in _LOOKS.items():
            self._alike[kind] += sum(map(counts.__getitem__, filter(looks, texts)))
            if kind not in self._unlike and (odd := next(filterfalse(looks, texts), None)):
                self._unlike[kind] = odd
        values = {read: list(takewhile(_is_value, map(read, texts))) for read in self._readings}
        self._readings = [read for read in values if len(values[read]) == len(texts)]
        if not self._disputed and len(self._readings) > 1 and parse_number not in self._readings:
            first, last = values[self._readings[0]], values[self._readings[-1]]
            self._disputed = next(compress(texts, map(operator.ne, first, last)), None)

    def _stand_ins(self, cells: list[str]) -> Counter[str]:
        """Count cells, or a few that fit the same readings: the shapes of numbers, or days."""
        joined = "\n".join(cells) if self._readings else ""
        if joined and joined.count("\n") == len(cells) - 1:
            if parse_number in self._readings:
                shapes = Counter(joined.translate(_SHAPES).split("\n"))
                if None not in map(parse_number, shapes):
                    return shapes
            if len(stamps := _USUAL_STAMP.findall(joined)) == len(cells):
                return Counter([day for day, _, _ in stamps])
        return Counter(cells)

    def doubt(self) -> str | None:
        """Say why the column stays text, if its user would expect numbers or dates."""
        if self._disputed and len(self._readings) > 1:
            is_date = re.search(r".[/-]", self._disputed)
            advice = (
                'Pass `date_order="dmy"` or `date_order="mdy"`'
                if is_date
                else "Write 1234 or 1.234"
            )
            return f"{self._disputed!r} can be read in two ways. {advice} to filter on it by range."
        for kind, count in self._alike.items():
            others = self._cells - count
            if not self._readings and 0 < 2 * others <= count and kind in self._unlike:
                return (
                    f"not all of its cells are {kind}: {others:,} of {self._cells:,}, such as "
                    f"{self._unlike[kind][:40]!r}. Mend or empty those to filter on it by range."
                )
        return None

    def reading(self) -> _Reading | None:
        """Return what gives a text cell's value, once all are observed, unless it stays text."""
        is_ambiguous = self._disputed and len(self._readings) > 1
        if not (self._cells and self._texts and self._readings) or is_ambiguous:
            return None
        return self._readings[0]
