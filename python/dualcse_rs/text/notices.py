"""Tells the user of texts that a model cannot make sense of."""

import random
import re
import warnings
from collections.abc import Iterable
from typing import Protocol

from . import CLEANING
from .cleaning import clean
from .language import is_foreign, reads_only_english

_SAMPLE = 300
_SAMPLED_CHARACTERS = 1_000
_GOOD_SHARE = 0.2
# Cleaning never takes such a start away.
_FIRST_WORD = re.compile(r"(?!RT )[A-Za-z][A-Za-z']{0,30},? ")


class _Model(Protocol):
    def count_tokens(self, texts: list[str], /) -> list[int]: ...


class Notices:
    """Watches the texts of one job, and warns at its end."""

    def __init__(self, model: _Model, cleaning: int = CLEANING) -> None:
        self._model = model
        self._cleaning = cleaning
        self._random = random.Random(0)
        self._sample: list[str] = []
        self._count = self._blank = 0

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._count += 1
            if not _FIRST_WORD.match(text) and not clean(text, self._cleaning):
                self._blank += 1
            elif len(self._sample) < _SAMPLE:
                self._sample.append(text[:_SAMPLED_CHARACTERS])
            elif (place := int(self._random.random() * (self._count - self._blank))) < _SAMPLE:
                self._sample[place] = text[:_SAMPLED_CHARACTERS]

    def warn(self) -> None:
        """Warn of the texts added since the last call."""
        blank, count, share = self._blank, self._count, self._foreign_share()
        self._sample, self._count, self._blank = [], 0, 0
        if blank:
            has, it = ("has", "It ranks last and gets")
            if blank > 1:
                has, it = ("have", "They rank last and get")
            warnings.warn(
                f"{blank:,} of {count:,} texts {has} nothing to read, such as only punctuation "
                f"or a link. {it} no tag.",
                stacklevel=2,
            )
        if share >= _GOOD_SHARE:
            warnings.warn(
                f"About {round(share, 1):.0%} of the texts are not English, and this model reads "
                "only English, so their scores mean little. Give "
                '`model="multilingual"`, which reads some fifty languages.',
                stacklevel=2,
            )

    def _foreign_share(self) -> float:
        count_tokens = self._model.count_tokens
        if not self._sample or not reads_only_english(count_tokens):
            return 0
        verdicts = [is_foreign(clean(text), count_tokens) for text in self._sample]
        foreign, english = verdicts.count(True), verdicts.count(False)
        # One odd text proves nothing, and nor do a few among many that are too short to tell.
        if foreign < min(2, len(verdicts)) or foreign < _GOOD_SHARE / 2 * len(verdicts):
            return 0
        return foreign / (foreign + english)
