"""Names each group by the plain statement that finds its documents best.

The candidates are the statements in the group's own passages, and those of a bank whose words the
group uses. Words choose a few for each group, and only those are encoded.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ...retrieval.words import stems
from ...text.cleaning import clean
from ..tags.corpus import Batch, Corpus, Sample, smallest, stop_stems
from ..tags.rule import Rule, Scorer, inner
from .clauses import MOST_WORDS, as_sentence, statements_in
from .groups import Group, mood_of, unit

_READ_PASSAGES, _OWN, _FROM_BANK = 50, 5, 3
_LONGEST_PASSAGE, _LONGEST_NAME = 400, 100
_EASY_LENGTH, _PER_WORD, _PER_RARE_WORD, _USUAL_SHARE = 6, 0.015, 0.02, 0.1
_PER_ODD_PAIR = 0.04
_BANK_BONUS, _MOOD = 0.03, 0.08
_SAME_NAME = 0.88
_OWN_WORDS = 0.2


class Name(NamedTuple):
    """A statement for a group."""

    text: str
    vector: Floats


class _Candidate(NamedTuple):
    """A possible name. Its `merit` is what speaks for it before it is encoded."""

    text: str
    stems: Sequence[str]
    merit: float


class _Usage:
    """How the sample's writers use words."""

    def __init__(self, batch: Batch) -> None:
        pairs = Counter(pair for item in batch.items for pair in set(pairwise(item.stems)))
        self._shared = {pair for pair, writers in pairs.items() if writers > 1} | _bank().pairs
        self._written = {word for item in batch.items for word in item.document.text.split()}

    def oddness(self, words: Sequence[str]) -> int:
        """Count the pairs of adjacent stems that nobody else wrote. Slips of grammar are such."""
        return sum(pair not in self._shared for pair in pairwise(words))

    def recased(self, text: str) -> str:
        """Take the capitals off the words that others write without."""
        words = (word.lower() if word.lower() in self._written else word for word in text.split())
        return as_sentence(" ".join(words))


class _Vocabulary:
    """The words of a group, beside those of the whole sample."""

    def __init__(self, sample: Sample, batch: Batch, usage: _Usage, group: Group) -> None:
        self._sample, self._usage, self._size = sample, usage, int(group.members.sum())
        self.held: Counter[str] = Counter()
        for number in np.flatnonzero(group.members):
            self.held.update(batch.counts[number].keys())

    def weigh(self, text: str, words: Sequence[str], bonus: float = 0) -> _Candidate:
        """Short is good, and a word that few of the group use is one writer's detail."""
        content, usual = _content(words), max(_USUAL_SHARE * self._size, 2)
        counts = [max(self.held[stem], 0.5) for stem in content] or [0.5]
        faults = (
            _PER_RARE_WORD * sum(max(math.log(usual / count), 0) ** 2 for count in counts)
            + _PER_WORD * max(text.count(" ") + 1 - _EASY_LENGTH, 0)
            + _PER_ODD_PAIR * self._usage.oddness(words)
        )
        return _Candidate(text, content, bonus - faults)

    def promise(self, candidate: _Candidate) -> float:
        """Guess a candidate's worth from how much more the group uses its words than the rest."""
        sample, words = self._sample, candidate.stems
        surplus = (self.held[s] / self._size - sample.holders(s) / sample.size for s in words)
        keyness = sum(max(share, 0) ** 0.5 for share in surplus)
        return keyness / math.sqrt(len(words) + 1) + 2 * candidate.merit


def name_groups(
    corpus: Corpus, sample: Sample, batch: Batch, groups: Sequence[Group], praise: Floats
) -> list[tuple[Group, Name]]:
    """Name the groups. One whose every name is another's only repeats it, and is dropped."""
    offers = _offers(sample, batch, groups, corpus.about.cleaning)
    distinct = {candidate.text: candidate.stems for offer in offers for candidate in offer}
    if not distinct:
        return []
    numbers = {text: number for number, text in enumerate(distinct)}
    vectors = corpus.encode(list(distinct), together=True)
    scores, moods = (
        _scores(sample, batch, vectors, list(distinct.values())),
        mood_of(vectors, praise),
    )
    ranked = []
    for place, (group, offer) in enumerate(zip(groups, offers, strict=True)):
        size = int(group.members.sum())
        for text, _, merit in offer:
            fit = float(group.members[smallest(-scores[numbers[text]], size)].mean())
            clash = abs(float(moods[numbers[text]]) - group.mood)
            ranked.append((_MOOD * clash - fit - merit, place, text))
    alike = cosine_matrix(vectors) > _SAME_NAME
    names: dict[int, Name] = {}
    is_taken = np.zeros(len(distinct), np.bool_)
    for _, place, text in sorted(ranked):
        if place not in names and not is_taken[numbers[text]]:
            names[place] = Name(text, vectors[numbers[text]])
            is_taken |= alike[numbers[text]]
    return [(groups[place], names[place]) for place in sorted(names)]


def _scores(
    sample: Sample, batch: Batch, vectors: Floats, words: Sequence[Sequence[str]]
) -> Floats:
    """Score each document for each statement, as tagging does before its feedback."""
    rules = []
    for direction, own in zip(unit(inner(vectors, sample.whitening)), words, strict=True):
        total = sum(map(sample.rarity, own))
        weights = {stem: _OWN_WORDS * sample.rarity(stem) / total for stem in own}
        rules.append(Rule(direction, direction, 1.0, 0.0, sample.usual_length, weights))
    scores = Scorer(rules, batch.words)(batch.passages.vectors, batch.passages.documents)
    return np.maximum.reduceat(scores, batch.passages.starts, axis=1)


def _offers(
    sample: Sample, batch: Batch, groups: Sequence[Group], cleaning: int
) -> list[list[_Candidate]]:
    """Return for each group the few candidates that are worth encoding."""
    usage = _Usage(batch)
    read = [_best_passages(batch, group, cleaning) for group in groups]
    said = {p: list(map(usage.recased, statements_in(p))) for p in set().union(*read)}
    texts = list(set().union(*said.values()))
    words = dict(zip(texts, stems(texts), strict=True))
    offers = []
    for group, passages in zip(groups, read, strict=True):
        vocabulary = _Vocabulary(sample, batch, usage, group)
        scores = {text: score for p, score in reversed(passages.items()) for text in said[p]}
        own = [vocabulary.weigh(text, words[text]) for text in scores]
        banked = [
            vocabulary.weigh(*entry, _BANK_BONUS)
            for entry in {e for stem in group.rule.words for e in _bank().by_stem.get(stem, ())}
            if all(stem in vocabulary.held or stem in stop_stems() for stem in entry[1])
        ]
        if not own and not banked:
            # Texts in another language, or with no verb, are named by one of themselves.
            cut = [as_sentence(" ".join(p.split()[:MOST_WORDS])[:_LONGEST_NAME]) for p in passages]
            scores = dict(zip(cut, passages.values(), strict=True))
            own = list(map(vocabulary.weigh, cut, stems(cut)))
        own.sort(key=lambda c: (-vocabulary.promise(c) - scores[c.text], c.text))
        banked.sort(key=lambda c: (-vocabulary.promise(c), c.text))
        offers.append(own[:_OWN] + banked[:_FROM_BANK])
    return offers


def _best_passages(batch: Batch, group: Group, cleaning: int) -> dict[str, float]:
    """Return a group's best passages as the model read them, with their scores."""
    passages, rows = batch.passages, smallest(-group.scores, _READ_PASSAGES)
    read: dict[str, float] = {}
    for row in rows[group.scores[rows] > group.rule.cut]:
        passage = batch.items[passages.documents[row]].document.text[slice(*passages.spans[row])]
        read.setdefault(clean(passage[:_LONGEST_PASSAGE], cleaning), float(group.scores[row]))
    return read


def _content(words: Sequence[str]) -> list[str]:
    return sorted(set(words) - stop_stems())


class _Bank(NamedTuple):
    """Statements with their stems, under each stem, and all their pairs of adjacent stems."""

    by_stem: dict[str, list[tuple[str, tuple[str, ...]]]]
    pairs: set[tuple[str, str]]


@cache
def _bank() -> _Bank:
    lines = files(__package__).joinpath("statements.txt").read_text("utf-8").splitlines()
    texts = [line for line in lines if line and not line.startswith("#")]
    bank = _Bank({}, set())
    for text, words in zip(texts, stems(texts), strict=True):
        bank.pairs.update(pairwise(words))
        for stem in _content(words):
            bank.by_stem.setdefault(stem, []).append((text, tuple(words)))
    return bank
