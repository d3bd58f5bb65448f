"""Names each group by the plain statement that finds its documents best.

The candidates are the statements in the group's own passages, and those of a bank that lie nearest
to it. The bank names what people only imply, and the passages what no bank foresees.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ...retrieval.words import stems
from ...text.cleaning import clean
from ...text.language import is_foreign
from ..tags.corpus import Batch, Corpus, Sample, smallest, stop_stems
from ..tags.rule import Columns, Rule, inner
from .clauses import MOST_WORDS, as_sentence, statements_in
from .groups import Group, mood_of, unit

# A group's best passages are read until they have given enough statements.
_READ_PASSAGES, _ENOUGH_STATEMENTS = 30, 6
_LONGEST_PASSAGE, _LONGEST_NAME = 400, 100
# Each group's candidates. Words choose among its own, so that few need encoding.
_OWN, _FROM_BANK = 2, 5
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

# This much of the sample tells how the words that a theme shares are capitalised.
_SPELLING_CHARACTERS = 100_000
_INNER_WORD = re.compile(r" (?<=[a-z,] )([A-Za-z]+)\b")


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
        self._batch, self._shared = batch, _bank().pairs
        written = " | ".join(item.document.text for item in batch.items)[:_SPELLING_CHARACTERS]
        spellings = Counter(_INNER_WORD.findall(written))
        self._usual = {word.lower(): word for word, _ in reversed(spellings.most_common())}

    def look_for(self, texts: Iterable[Sequence[str]]) -> None:
        """Find out which pairs of adjacent stems in some texts have more than one writer."""
        wanted = set(chain.from_iterable(map(pairwise, texts))) - self._shared
        held = (wanted.intersection(pairwise(item.stems)) for item in self._batch.items)
        writers = Counter(chain.from_iterable(held))
        self._shared = self._shared | {pair for pair, count in writers.items() if count > 1}

    def oddness(self, words: Sequence[str]) -> int:
        """Count the pairs of adjacent stems that nobody else wrote. Slips of grammar are such."""
        return sum(pair not in self._shared for pair in pairwise(words))

    def recased(self, text: str) -> str:
        """Give each word the capitals that most writers give it."""
        words = (self._usual.get(word.lower(), word) for word in text.split())
        return as_sentence(" ".join(words))


class _Vocabulary:
    """The words of a group, beside those of the whole sample."""

    def __init__(self, sample: Sample, usage: _Usage, group: Group, held: dict[str, float]) -> None:
        """`held` counts the group's documents with each stem that its candidates have."""
        self._sample, self._usage, self._held = sample, usage, held
        self._size = int(group.members.sum())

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
        own = [numbers[candidate.text] for candidate in offer]
        worths = _fits(scores[own], group) + priors[place, own]
        for (text, _, merit), worth in zip(offer, worths.tolist(), strict=True):
            ranked.append((-(worth + merit), place, text))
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
    return batch.by_document(rules)


def _fits(scores: Floats, group: Group) -> Floats:
    """Return for each row of scores the group's share of its best documents, as many as it has."""
    size = int(group.members.sum())
    is_best = scores >= np.partition(scores, -size, axis=1)[:, [-size]]
    fits: Floats = (is_best & group.members).sum(axis=1) / is_best.sum(axis=1)
    return fits


def _offers(
    sample: Sample, batch: Batch, groups: Sequence[Group], nearest: Sequence[Columns], cleaning: int
) -> list[list[_Candidate]]:
    """Return for each group the few candidates that are worth encoding."""
    usage, bank = _Usage(batch), _bank()
    usual = is_foreign(" ".join(item.document.text[:100] for item in batch.items[:50]))

    @cache
    def said(passage: str) -> list[str]:
        # To English rules, German's "im Hotel" is "I'm Hotel".
        verdict = is_foreign(passage)
        is_other = usual if verdict is None else verdict
        return [] if is_other else list(map(usage.recased, statements_in(passage)))

    scored = [_statements(_best_passages(batch, group, cleaning), said) for group in groups]
    texts = list(set().union(*scored))
    words = dict(zip(texts, stems(texts), strict=True))
    usage.look_for(words.values())
    banked = [[(bank.texts[n], bank.stems[n]) for n in near] for near in nearest]
    used = list(set().union(*words.values(), *(own for some in banked for _, own in some)))
    counts = batch.totals(np.array([group.members for group in groups]), used).tolist()
    offers = []
    for group, scores, near, held in zip(groups, scored, banked, counts, strict=True):
        vocabulary = _Vocabulary(sample, usage, group, dict(zip(used, held, strict=True)))
        own = [vocabulary.weigh(text, words[text]) for text in scores]
        own.sort(key=lambda c: (-vocabulary.promise(c) - scores[c.text], c.text))
        offers.append([*own[:_OWN], *(vocabulary.weigh(*pair, is_banked=True) for pair in near)])
    return offers


def _statements(
    passages: Iterable[tuple[str, float]], said: Callable[[str], list[str]]
) -> dict[str, float]:
    """Return the statements of some passages, each with the score of the first to hold it."""
    found: dict[str, float] = {}
    cut: dict[str, float] = {}
    for passage, score in passages:
        cut.setdefault(" ".join(passage.split()[:MOST_WORDS])[:_LONGEST_NAME], score)
        for text in said(passage):
            found.setdefault(text, score)
        if len(found) >= _ENOUGH_STATEMENTS:
            break
    # Texts in another language, or with no verb, are named by one of themselves.
    return found or {as_sentence(text): score for text, score in cut.items()}


def _best_passages(batch: Batch, group: Group, cleaning: int) -> Iterator[tuple[str, float]]:
    """Yield a group's best passages as the model read them, with their scores."""
    passages, rows = batch.passages, smallest(-group.scores, _READ_PASSAGES)
    rows = rows[group.scores[rows] > group.rule.cut]
    columns = (passages.documents[rows], passages.spans[rows], group.scores[rows])
    for number, (start, end), score in zip(*(column.tolist() for column in columns), strict=True):
        passage = batch.items[number].document.text[start : min(end, start + _LONGEST_PASSAGE)]
        yield clean(passage, cleaning), score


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
