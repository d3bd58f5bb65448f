"""Names each group by the plain statement that finds its documents best.

The candidates are the statements in the group's own passages, and those of a bank whose words the
group uses. Words choose a few for each group, and only those are encoded.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ...retrieval.words import stems
from ...text.cleaning import clean
from ..tags.corpus import Batch, Corpus, Sample, smallest, stop_stems
from ..tags.rule import Rule, Scorer, inner
from .clauses import MOST_WORDS, as_sentence, statements_in
from .groups import Group, unit

_READ_PASSAGES, _OWN, _FROM_BANK = 60, 7, 5
_LONGEST_PASSAGE, _LONGEST_NAME = 600, 100
_EASY_LENGTH, _PER_WORD, _PER_RARE_WORD, _IMPLICIT = 6, 0.015, 0.04, 0.3
_BANK_BONUS, _FRAGMENT = 0.03, 0.25
_SAME_NAME = 0.88
_OWN_WORDS = 0.2


class Candidate(NamedTuple):
    """A possible name. Its `merit` is what speaks for it before it is encoded."""

    text: str
    stems: Sequence[str]
    merit: float


class Name(NamedTuple):
    """A statement, with what tagging needs of it."""

    text: str
    vector: Floats
    stems: Sequence[str]


def name_groups(
    corpus: Corpus, sample: Sample, batch: Batch, groups: Sequence[Group]
) -> list[tuple[Group, Name]]:
    """Name the groups. One whose every name is another's only repeats it, and is dropped."""
    if not groups:
        return []
    offers = [_candidates(corpus, sample, batch, group) for group in groups]
    distinct = {c.text: c.stems for offer in offers for c in offer}
    numbers = {text: number for number, text in enumerate(distinct)}
    vectors = corpus.encode(list(distinct), together=True)
    rules = []
    for direction, words in zip(
        unit(inner(vectors, sample.whitening)), distinct.values(), strict=True
    ):
        rarities = {stem: sample.rarity(stem) for stem in words}
        weights = {
            s: _OWN_WORDS * rarity / sum(rarities.values()) for s, rarity in rarities.items()
        }
        rules.append(Rule(direction, direction, 1.0, 0.0, sample.usual_length, weights))
    scores = Scorer(rules, batch.words)(batch.passages.vectors, batch.passages.documents)
    scores = np.maximum.reduceat(scores, batch.passages.starts, axis=1)
    ranked = []
    for place, (group, offer) in enumerate(zip(groups, offers, strict=True)):
        size = int(group.members.sum())
        for candidate in offer:
            own = scores[numbers[candidate.text]]
            fit = group.members[smallest(-own, size)].mean()
            ranked.append((-(fit + candidate.merit), place, candidate.text))
    alike = cosine_matrix(vectors) > _SAME_NAME
    names: list[str | None] = [None] * len(groups)
    is_taken = np.zeros(len(distinct), np.bool_)
    for _, place, text in sorted(ranked):
        if names[place] is None and not is_taken[numbers[text]]:
            names[place] = text
            is_taken |= alike[numbers[text]]
    named = [(group, text) for group, text in zip(groups, names, strict=True) if text]
    words = stems([text for _, text in named])
    return [
        (group, Name(text, vectors[numbers[text]], own))
        for (group, text), own in zip(named, words, strict=True)
    ]


def _candidates(corpus: Corpus, sample: Sample, batch: Batch, group: Group) -> list[Candidate]:
    size = int(group.members.sum())
    held = Counter(stem for n in np.flatnonzero(group.members) for stem in batch.counts[n])

    def keyness(words: Sequence[str]) -> float:
        total = sum(max(held[s] / size - sample.holders(s) / sample.size, 0) ** 0.5 for s in words)
        return total / math.sqrt(len(words) + 1)

    def merit(text: str, words: Sequence[str]) -> float:
        rare = sum(held[stem] < max(2, 0.03 * size) for stem in words)
        return (
            -_PER_RARE_WORD * rare
            - _PER_WORD * max(len(text.split()) - _EASY_LENGTH, 0)
            - 0.1 * (not words)
        )

    rows = smallest(-group.scores, _READ_PASSAGES)
    rows = rows[group.scores[rows] > group.rule.cut]
    passages = [
        clean(
            batch.items[number].document.text[start:end][:_LONGEST_PASSAGE], corpus.about.cleaning
        )
        for number, (start, end) in zip(
            batch.passages.documents[rows], batch.passages.spans[rows], strict=True
        )
    ]
    found: dict[str, float] = {}
    for passage, score in zip(passages, group.scores[rows].tolist(), strict=True):
        for text in statements_in(passage):
            found.setdefault(text, score)
    own = []
    for (text, score), words in zip(found.items(), _content(list(found)), strict=True):
        own.append(
            (
                -(keyness(words) + score + 3 * merit(text, words)),
                Candidate(text, words, merit(text, words)),
            )
        )
    offer = [candidate for _, candidate in sorted(own)[:_OWN]]
    texts, contents, by_stem = _bank()
    near = {n for stem in group.rule.words for n in by_stem.get(stem, ())}
    usable = [n for n in near if all(map(held.__contains__, contents[n]))]
    best = sorted(
        usable, key=lambda n: (-keyness(contents[n]) - 3 * merit(texts[n], contents[n]), n)
    )[:_FROM_BANK]
    offer += [
        Candidate(texts[n], contents[n], merit(texts[n], contents[n]) + _BANK_BONUS) for n in best
    ]
    if len(offer) < 3:
        whole = [
            as_sentence(" ".join(p.split()[:MOST_WORDS])[:_LONGEST_NAME]) for p in passages[:5]
        ]
        offer += [
            Candidate(t, w, merit(t, w) - _FRAGMENT)
            for t, w in zip(whole, _content(whole), strict=True)
        ]
    return offer


def _content(texts: Sequence[str]) -> list[list[str]]:
    return [sorted(set(words) - stop_stems()) for words in stems(texts)]


@cache
def _bank() -> tuple[list[str], list[list[str]], dict[str, list[int]]]:
    lines = files(__package__).joinpath("statements.txt").read_text("utf-8").splitlines()
    texts = [line for line in lines if line and not line.startswith("#")]
    contents = _content(texts)
    by_stem: dict[str, list[int]] = {}
    for number, words in enumerate(contents):
        for stem in words:
            by_stem.setdefault(stem, []).append(number)
    return texts, contents, by_stem
