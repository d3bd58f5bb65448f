"""Names each group by the plain statement that finds its documents best.

The candidates are the statements in the group's own passages, and those of a bank that lie nearest
to it. The bank names what people only imply, and the passages what no bank foresees.
"""

import math
import re
import statistics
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
from ..tags.rule import Columns, Rule, inner
from .clauses import MOST_WORDS, as_sentence, statements_in
from .groups import Group, by_document, mood_of, unit

_READ_PASSAGES, _LONGEST_PASSAGE, _LONGEST_NAME = 40, 400, 100
# Each group's candidates. Words choose among its own, so that few need encoding.
_OWN, _FROM_BANK = 4, 12
# A name is worth the share of its group among its best matches, and its cosine with the group's
# centre times this, less the faults below.
_CENTRAL = 0.8
_KNOWN_IN_SAMPLE, _KNOWN_IN_GROUP, _STRANGE_SUBJECT = 0.002, 0.03, 0.08
_EASY_LENGTH, _PER_WORD = 6, 0.015
_USUAL_SHARE, _USUAL_WRITERS, _PER_RARE_WORD, _PER_IMPLIED_WORD = 0.1, 4, 0.02, 0.035
_PER_ODD_PAIR, _MOOD, _BARE_PRONOUN, _NOT_FROM_BANK = 0.04, 0.08, 0.04, 0.05
# No two themes get names with a higher cosine.
_SAME_NAME = 0.88
# A group whose best name is taken is dropped, unless another comes this close to it.
_SECOND_BEST = 0.12
# So is one whose name is worth less than this share of the median name.
_OF_MEDIAN = 0.72
_OWN_WORDS = 0.2

_INNER_WORD = re.compile(r"(?<=[a-z,] )[A-Za-z]+\b")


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
        spellings = Counter(_INNER_WORD.findall(" | ".join(i.document.text for i in batch.items)))
        self._usual = {word.lower(): word for word, _ in reversed(spellings.most_common())}

    def oddness(self, words: Sequence[str]) -> int:
        """Count the pairs of adjacent stems that nobody else wrote. Slips of grammar are such."""
        return sum(pair not in self._shared for pair in pairwise(words))

    def recased(self, text: str) -> str:
        """Give each word the capitals that most writers give it."""
        words = (self._usual.get(word.lower(), word) for word in text.split())
        return as_sentence(" ".join(words))


class _Vocabulary:
    """The words of a group, beside those of the whole sample."""

    def __init__(self, sample: Sample, batch: Batch, usage: _Usage, group: Group) -> None:
        self._sample, self._usage, self._size = sample, usage, int(group.members.sum())
        self._held: Counter[str] = Counter()
        for number in np.flatnonzero(group.members):
            self._held.update(batch.counts[number].keys())

    def weigh(self, text: str, words: Sequence[str], *, is_banked: bool = False) -> _Candidate:
        """Short is good, and a word that few of the group use is one writer's detail."""
        content, usual = _content(words), max(_USUAL_SHARE * self._size, _USUAL_WRITERS)
        others = [max(self._held[stem] - (not is_banked), 0.5) for stem in content] or [0.5]
        rare = [_PER_RARE_WORD * max(math.log(usual / count), 0) ** 2 for count in others]
        faults = _PER_WORD * max(text.count(" ") + 1 - _EASY_LENGTH, 0)
        if is_banked:
            # A group may imply it in other words, but hardly in a field that never uses them.
            faults += sum(min(fault, _PER_IMPLIED_WORD) for fault in rare)
            faults += _PER_IMPLIED_WORD * sum(not self._sample.holders(stem) for stem in content)
            if text.startswith(("The ", "My ")):
                faults += self._strangeness(words[1])
        else:
            faults += _NOT_FROM_BANK + sum(rare) + _PER_ODD_PAIR * self._usage.oddness(words)
            faults += _BARE_PRONOUN * text.startswith(("It ", "They ", "This "))
        return _Candidate(text, content, -faults)

    def _strangeness(self, subject: str) -> float:
        """Keep "The router is slow" from naming slow waiters."""
        sample = self._sample
        in_sample = sample.holders(subject) < _KNOWN_IN_SAMPLE * sample.size
        return _STRANGE_SUBJECT * (in_sample + (self._held[subject] < _KNOWN_IN_GROUP * self._size))

    def promise(self, candidate: _Candidate) -> float:
        """Guess a candidate's worth from how much more the group uses its words than the rest."""
        sample, words = self._sample, candidate.stems
        surplus = (self._held[s] / self._size - sample.holders(s) / sample.size for s in words)
        keyness = sum(max(share, 0) ** 0.5 for share in surplus)
        return keyness / math.sqrt(len(words) + 1) + 2 * candidate.merit


def name_groups(
    corpus: Corpus, sample: Sample, batch: Batch, groups: Sequence[Group], praise: Floats
) -> list[tuple[Group, Name]]:
    """Name the groups. Those that fit no name, or only another's, are dropped."""
    if not groups:
        return []
    known = _bank_vectors(corpus)
    centres = np.array([group.centre for group in groups])
    directions = np.array([group.rule.refined for group in groups])
    nearness = cosine_matrix(centres, known) + cosine_matrix(directions, known)
    nearest = [smallest(-row, _FROM_BANK) for row in nearness]
    offers = _offers(sample, batch, groups, nearest, corpus.about.cleaning)
    distinct = {candidate.text: candidate.stems for offer in offers for candidate in offer}
    numbers = {text: number for number, text in enumerate(distinct)}
    by_text = dict(zip(_bank().texts, known, strict=True))
    if fresh := [text for text in distinct if text not in by_text]:
        by_text.update(zip(fresh, corpus.encode(fresh, together=True), strict=True))
    vectors = np.array([by_text[text] for text in distinct])

    scores = _scores(sample, batch, vectors, list(distinct.values()))
    clashes = abs(np.subtract.outer([group.mood for group in groups], mood_of(vectors, praise)))
    priors = _CENTRAL * cosine_matrix(centres, vectors) - _MOOD * clashes
    ranked = []
    for place, (group, offer) in enumerate(zip(groups, offers, strict=True)):
        size = int(group.members.sum())
        for text, _, merit in offer:
            fit = group.members[smallest(-scores[numbers[text]], size)].mean()
            ranked.append((-float(fit + priors[place, numbers[text]] + merit), place, text))
    alike = cosine_matrix(vectors) > _SAME_NAME
    names: dict[int, Name] = {}
    best = {place: cost for cost, place, _ in sorted(ranked, reverse=True)}
    worst = _OF_MEDIAN * statistics.median(best.values())
    is_taken = np.zeros(len(distinct), np.bool_)
    for cost, place, text in sorted(ranked):
        is_good = cost <= min(best[place] + _SECOND_BEST, worst)
        if is_good and place not in names and not is_taken[numbers[text]]:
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
    return by_document(batch, rules)


def _offers(
    sample: Sample, batch: Batch, groups: Sequence[Group], nearest: Sequence[Columns], cleaning: int
) -> list[list[_Candidate]]:
    """Return for each group the few candidates that are worth encoding."""
    usage, bank = _Usage(batch), _bank()
    read = [_best_passages(batch, group, cleaning) for group in groups]
    said = {p: list(map(usage.recased, statements_in(p))) for p in set().union(*read)}
    texts = list(set().union(*said.values()))
    words = dict(zip(texts, stems(texts), strict=True))
    offers = []
    for group, passages, near in zip(groups, read, nearest, strict=True):
        vocabulary = _Vocabulary(sample, batch, usage, group)
        scores = {text: score for p, score in reversed(passages.items()) for text in said[p]}
        own = [vocabulary.weigh(text, words[text]) for text in scores]
        if not own:
            # Texts in another language, or with no verb, are named by one of themselves.
            cut = [as_sentence(" ".join(p.split()[:MOST_WORDS])[:_LONGEST_NAME]) for p in passages]
            scores = dict(zip(cut, passages.values(), strict=True))
            own = list(map(vocabulary.weigh, cut, stems(cut)))
        own.sort(key=lambda c: (-vocabulary.promise(c) - scores[c.text], c.text))
        banked = (vocabulary.weigh(bank.texts[n], bank.stems[n], is_banked=True) for n in near)
        offers.append([*own[:_OWN], *banked])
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
    """Statements, their stems, all their pairs of adjacent stems, and their vectors by model."""

    texts: list[str]
    stems: list[list[str]]
    pairs: set[tuple[str, str]]
    vectors: dict[tuple[str, int], Floats]


@cache
def _bank() -> _Bank:
    lines = files(__package__).joinpath("statements.txt").read_text("utf-8").splitlines()
    texts = [line for line in lines if line and not line.startswith("#")]
    words = stems(texts)
    return _Bank(texts, words, {pair for own in words for pair in pairwise(own)}, {})


def _bank_vectors(corpus: Corpus) -> Floats:
    bank, key = _bank(), (corpus.about.fingerprint, corpus.about.cleaning)
    if key not in bank.vectors:
        bank.vectors[key] = corpus.encode(bank.texts, together=True)
    return bank.vectors[key]
