"""Reads numbers, dates and booleans from text, and finds the type of a column."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache, partial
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
    if day is None or time is None:
        return day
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

_MISSING = frozenset(
    ["-", "n/a", "na", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"]
)
# No leading zeros, no plus and no bare exponent: 007, +4420 and 1e5 are codes, not amounts.
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?|(\.[0-9]+))([eE][+-][0-9]{1,2})?")


def parse_number(text: str) -> int | float | None:
    """Return the number that `text` spells with a decimal point, if it does."""
    text = text.replace("\u2212", "-")
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    return float(text) if any(match.groups()) else int(text)


def parse_boolean(text: str) -> bool | None:
    """Return the boolean that `text` spells, if it does."""
    return {"true": True, "false": False}.get(text.lower())


def _parse_grouped(text: str, thousands: str, point: str) -> int | float | None:
    whole, mark, fraction = text.partition(point)
    if re.fullmatch(rf"-?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+", whole):
        whole = re.sub(f"[{thousands}]", "", whole)
    return None if "." in whole else parse_number(whole + "." * len(mark) + fraction)


def _parse_date(text: str, formats: tuple[str, ...]) -> str | None:
    day = parse_date(text, formats)
    return None if day is None else day.isoformat()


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
                partial(_parse_date, formats=formats)
                for order, formats in orders.items()
                if date_order in (None, order)
            ),
        ]
        self._disputed: str | None = None
        self._has_values = False

    def observe(self, cell: object) -> None:
        """Rule out the readings that `cell` does not fit."""
        if not self._readings:
            return
        if not isinstance(cell, str):
            self._has_values = True
            return
        if cell.lower() in _MISSING:
            return
        self._has_values = True
        values = {
            reading: value for reading in self._readings if (value := reading(cell)) is not None
        }
        self._readings = list(values)
        if self._disputed is None and parse_number not in values and len(set(values.values())) > 1:
            self._disputed = cell

    @property
    def ambiguous_cell(self) -> str | None:
        """A cell such as 01/02/2024, if nothing in the column tells how to read it."""
        return self._disputed if len(self._readings) > 1 else None

    def convert(self, cell: Any) -> Any:
        """Return the value of a cell, once the whole column has been observed."""
        is_typed = self._has_values and self._readings and self.ambiguous_cell is None
        return self._readings[0](cell) if is_typed and isinstance(cell, str) else cell
