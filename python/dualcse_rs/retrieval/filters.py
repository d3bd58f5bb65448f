"""Filters on metadata, as users write them in Python and on the command line."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..files.document import check_text, plain_value

Where = Mapping[str, Any]
Value = str | int | float

_RANGES = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_OPERATORS = ("in", *_RANGES.values())


class Condition(NamedTuple):
    """What one field must satisfy: to be one of some values, and to lie within some bounds."""

    field: str
    one_of: tuple[Value, ...] | None
    bounds: dict[str, Value]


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
    one_of = None
    if "in" in test:
        if isinstance(test["in"], str | Mapping) or not isinstance(test["in"], Iterable):
            raise TypeError(f'{name}["in"] must be a list of values.')
        one_of = tuple(_value(value, name) for value in test["in"])
    bounds = {operator: _value(value, name) for operator, value in test.items() if operator != "in"}
    return Condition(field, one_of, bounds)


def _value(value: object, name: str) -> Value:
    if isinstance(value, list | tuple | set):
        raise TypeError(f'{name} needs one value here. For one of several, write {{"in": [...]}}.')
    plain = plain_value(value, name)
    if plain is None:
        raise ValueError(f"{name} has no value. A filter cannot match a missing one.")
    return plain


def parse_flags(flags: Iterable[str]) -> Where:
    """Turn flags such as `stars>=4` into a filter. `=` repeated for a field means one of."""
    where: dict[str, dict[str, Any]] = {}
    for flag in flags:
        match = re.fullmatch(r"([^<>=]+)(<=|>=|==|<|>|=)(.+)", flag, re.DOTALL)
        if match is None or match[1].endswith("!") or match[3][0] in "<>=":
            raise ValueError(
                f"--where {flag} is not a filter. Write FIELD=VALUE, or compare with <, <=, > "
                "or >=, in quotes: --where 'stars>=4'."
            )
        field, sign, value = (part.strip() for part in match.groups())
        test = where.setdefault(field, {})
        if sign not in _RANGES:
            test.setdefault("in", []).append(value)
        elif test.setdefault(_RANGES[sign], value) != value:
            raise ValueError(f"--where {field}{sign} is given twice. Keep one.")
    return where
