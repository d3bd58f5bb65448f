"""Reads dates, as ISO 8601 and as people write them."""

import re
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache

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
