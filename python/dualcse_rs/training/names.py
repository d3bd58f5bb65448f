"""Gives the people in a row new names, so that a model cannot remember the row by them."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .sources import Example

_WORD = re.compile(r"[A-Za-z]+")


class Names:
    """A name opens a hypothesis, stands in its premise too, and is never seen in lower case."""

    def __init__(self, rows: Sequence[Example]) -> None:
        seen, openers = set(), set()
        for row in rows:
            premise = set(_WORD.findall(row.premise))
            seen |= premise
            for words in map(_WORD.findall, row.hypotheses().values()):
                seen.update(words)
                openers |= premise.intersection(words[:1])
        self._known = {w for w in openers if len(w) > 2 and w.istitle() and w.lower() not in seen}
        self._pool = sorted(self._known)

    def shuffled(self, row: Example, rng: random.Random) -> Example:
        texts = {"premise": row.premise, **row.hypotheses()}
        old = sorted(self._known.intersection(_WORD.findall(" ".join(texts.values()))))
        new = dict(zip(old, rng.sample(self._pool, len(old)), strict=True))
        renamed: dict[str, Any] = {
            field: _WORD.sub(lambda word: new.get(word[0], word[0]), text)
            for field, text in texts.items()
        }
        return replace(row, **renamed)
