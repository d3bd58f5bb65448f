"""One statement as it is taught: its labels, the rule that they give, and its counting sample."""

import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...files.labels import Label
from ..display import counted
from .corpus import Corpus, Item, text_key
from .learning import Example, learn
from .refining import unaided_rules
from .rule import Rule
from .sampling import Design

# A document's column, or the text of a labelled one that is not in the collection.
Place = int | str

# More add nothing that a rule can hold, and would make each label slow.
_MOST_LEARNED = 5000


class Answer(NamedTuple):
    """A label, with the document that it is about."""

    place: Place
    item: Item
    label: Label


class Pupil:
    """A statement's rule. It begins at `start`, which has the labels in `learned` behind it."""

    def __init__(
        self, corpus: Corpus, statement: str, start: Rule, learned: Iterable[int] = ()
    ) -> None:
        self.statement, self.rule = statement, start
        self._corpus, self._start, self._learned = corpus, start, frozenset(learned)
        self.people: dict[Place, Answer] = {}
        self.models: dict[Place, Answer] = {}
        self.drawn: set[int] = set()
        self.design: Design | None = None
        self._examples: dict[tuple[Place, bool], tuple[int, Example]] = {}

    def take(self, answers: Iterable[Answer]) -> None:
        """Note answers in the order given, and learn from all that stand."""
        for answer in answers:
            place, item, label = answer
            if label.sample and self.design is None:
                self._plan_again(label)
            given = self.models if label.model else self.people
            if label.holds is None:
                given.pop(place, None)
                self._examples.pop((place, bool(label.model)), None)
                continue
            given[place] = answer
            # Where someone has overruled a judge in the file, its log-odds no longer apply.
            is_kept = label.log_odds is not None and (label.log_odds > 0) == label.holds
            example = Example(item, label.holds, label.log_odds if is_kept else None)
            self._examples[place, bool(label.model)] = _digest(label), example
        self.rule = self._taught(self._start, self._learned)

    def _plan_again(self, first: Label) -> None:
        """Rebuild the design of a stored sample, from the labels that came before its first."""
        if _digest(first) in self._learned:
            # A set that was saved after this sample knows its answers, and would seem too good.
            (unaided,) = unaided_rules(self._corpus, [self.statement])
            self.rule = self._taught(unaided, frozenset())
        else:
            self.rule = self._taught(self._start, self._learned)
        self.plan()

    def _standing(self) -> dict[int, Example]:
        """Return what there is to learn from, by digest, so that copies of a text count once."""
        return {
            digest: example
            for (place, is_model), (digest, example) in self._examples.items()
            if not (is_model and place in self.people) and not len(example.item.passages.blank)
        }

    def _taught(self, start: Rule, learned: frozenset[int]) -> Rule:
        standing = self._standing()
        new = [standing[digest] for digest in sorted(standing.keys() - learned)]
        return learn(start, self._corpus.sample, new[:_MOST_LEARNED])

    def learned(self) -> list[int]:
        """Return the digests of the labels behind the rule."""
        return sorted(self._learned | self._standing().keys())

    def plan(self) -> Design:
        """Return the design of the counting sample, which is fixed by the sample's first label."""
        if self.design is None or not self.sampled():
            self.design = Design(self._corpus.score([self.rule])[0], self._corpus.census.hashes)
        return self.design

    def sampled(self) -> list[int]:
        """Return the columns of the counting sample's labels."""
        return columns_of({p: answer for p, answer in self.people.items() if answer.label.sample})

    def known(self) -> NDArray[np.int8]:
        """Return 1 or 0 for each document that a person has labelled, and -1 for the others."""
        known = np.full(len(self._corpus), -1, np.int8)
        columns = columns_of(self.people)
        known[columns] = [bool(self.people[column].label.holds) for column in columns]
        return known


def _digest(label: Label) -> int:
    return zlib.crc32(f"{label.holds}{label.model}{text_key(label.text)}".encode())


def columns_of(answers: Mapping[Place, Answer]) -> list[int]:
    return [place for place in answers if isinstance(place, int)]


def place_labels(corpus: Corpus, labels: Sequence[Label]) -> list[Answer]:
    """Find the documents that labels from a file are about: by id and text, or else by text.

    A text that is not in the collection still teaches. A label stays in the counting sample only
    if that was drawn from these very documents.
    """
    keys = {text: text_key(text) for text in {label.text for label in labels}}
    named = {corpus.census.columns.get(label.id, -1) for label in labels} - {-1}
    items: dict[Place, Item] = dict(corpus.items(sorted(named)))
    own_keys = {place: text_key(item.document.text) for place, item in items.items()}

    def by_id(label: Label) -> list[int]:
        column = corpus.census.columns.get(label.id, -1)
        return [column] if own_keys.get(column) == keys[label.text] else []

    lost = {keys[label.text]: label.text for label in labels if not by_id(label)}
    by_text = corpus.find(set(lost)) if lost else {}
    items.update(corpus.items(sorted({c for found in by_text.values() for c in found} - named)))
    strangers = [key for key in lost if key not in by_text]
    items.update(zip(strangers, corpus.strangers([lost[key] for key in strangers]), strict=True))

    answers, foreign = [], set()
    for label in labels:
        key = keys[label.text]
        places: Sequence[Place] = by_id(label) or by_text.get(key) or [key]
        is_one = len(places) == 1 and key not in places and not label.model
        is_foreign = bool(label.sample) and not (is_one and label.sample == corpus.census.digest)
        if is_foreign:
            foreign.add((label.statement, label.id))
        own = label._replace(sample="") if is_foreign else label
        answers += [Answer(place, items[place], own) for place in places if place in items]
    if foreign:
        warnings.warn(
            f"{counted(len(foreign), 'label')} came from a counting sample of other documents: "
            "another export, or another filter. They teach, but they check no count here.",
            stacklevel=2,
        )
    return answers
