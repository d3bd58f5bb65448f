"""Filters on metadata and on words, as users write them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..files.document import check_text, plain_value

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
