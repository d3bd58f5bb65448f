"""Lets a large model answer a statement's questions in a person's place."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ...files.labels import Label
from ...text.cleaning import clean
from .corpus import Batch, Corpus, Item
from .learning import most_instructive
from .teaching import Answer, Pupil, columns_of

QUESTIONS = 100
_ROUND = 20
# Of a longer text, the judge reads the best passage and what is around it.
_CHARACTERS = 600


@runtime_checkable
class Judge(Protocol):
    """Gives the log-odds that a text entails a statement, for each such pair."""

    def log_odds(self, pairs: Sequence[tuple[str, str]], /) -> ArrayLike: ...


JudgeLike = bool | str | os.PathLike[str] | Judge | None


def as_judge(judge: JudgeLike) -> Judge | None:
    """Load the default judge for True, or the one that is named."""
    if judge is None or judge is False:
        return None
    if isinstance(judge, Judge):
        return judge
    if judge is not True and not isinstance(judge, str | os.PathLike):
        raise TypeError(f"judge must be True or a model's name, not {type(judge).__name__}.")
    from ...model.judge import load_judge

    return load_judge(None if judge is True else os.fspath(judge))


def interview(corpus: Corpus, pupil: Pupil, judge: Judge) -> Iterator[list[Answer]]:
    """Yield rounds of answers. The pupil must take each before the next is asked for."""
    # Labels get passed around, so they name no folders.
    name = Path(getattr(judge, "name", None) or type(judge).__name__).name
    while (left := QUESTIONS - sum(a.label.model == name for a in pupil.models.values())) > 0:
        own = {place: a for place, a in pupil.models.items() if a.label.model == name}
        answered = columns_of(own | pupil.people)
        scores = corpus.score([pupil.rule])[0]
        asked = most_instructive(corpus, pupil.rule, scores, answered, min(left, _ROUND))
        if not asked:
            return
        batch = Batch([item for _, item in asked])
        spans = batch.passages.spans[batch.score(pupil.rule)[0]].tolist()
        parts = (excerpt(item, *span) for item, span in zip(batch.items, spans, strict=True))
        texts = [clean(part, corpus.about.cleaning) or part for part in parts]
        odds = np.asarray(judge.log_odds([(text, pupil.statement) for text in texts]), float)
        if odds.shape != (len(texts),) or not np.isfinite(odds).all():
            raise ValueError(f"The judge {name} must give one finite number for each pair.")
        answers = []
        for (column, item), z in zip(asked, odds.round(3).tolist(), strict=True):
            document = item.document
            label = Label(pupil.statement, z > 0, document.id, document.text, "", name, z)
            answers.append(Answer(column, item, label))
        yield answers


def excerpt(item: Item, start: int, end: int) -> str:
    """Return a text, or as much of it around a passage as the judge reads."""
    text = item.document.text
    room = max(_CHARACTERS - (end - start), 0)
    first = max(min(start - room // 2, len(text) - max(_CHARACTERS, end - start)), 0)
    return text[first : max(end, first + _CHARACTERS)]
