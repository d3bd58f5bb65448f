"""Makes a statement's rule with no labels: the collection refines its vector and adds words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ...retrieval.words import stems
from .corpus import Batch, Corpus, Sample, smallest, stop_stems
from .rule import Rule

# From plain cosines at the first number of documents to the refined score at the second.
_FEW, _ENOUGH = 30, 300
# For a model that was saved without a threshold.
_PLAIN_CUT = 0.5
_OWN_WORDS = 0.2
# Feedback comes from the best documents, but only by as much as they score above the floor. With
# `_HALF_SUPPORT` of that in all it has half its strength, and with none it has none.
_BEST, _FLOOR, _HALF_SUPPORT = 30, 0.4, 0.3
_VECTOR_FEEDBACK, _WORD_FEEDBACK, _ADDED_WORDS = 1.5, 0.06, 10
# Whitening all but erases the axis of most variance, which often runs from complaint to praise.
# This share of the statement along it is put back, to keep opposites apart.
_MAIN_AXIS = 0.5
# The cut lies one standard deviation of the scores above this.
_CUT = 0.38
_RULES_AT_ONCE = 64


def unaided_rules(corpus: Corpus, statements: Sequence[str]) -> list[Rule]:
    """Return each statement's rule, which does not depend on the other statements."""
    if not statements:
        return []
    return refine(corpus, corpus.encode(statements), stems(statements))


def plain_cut(corpus: Corpus) -> float:
    """Return the plain cosine above which the model takes a text to entail a statement."""
    return _PLAIN_CUT if corpus.about.threshold is None else corpus.about.threshold


def refine(corpus: Corpus, vectors: Floats, words: Sequence[Sequence[str]]) -> list[Rule]:
    """Return the rule for each statement's vector and stems. They share only the products."""
    sample, batch = corpus.sample, corpus.sample.batch
    plain = [_plain(corpus, *pair) for pair in zip(vectors, words, strict=True)]
    trust = min((len(corpus) - _FEW) / (_ENOUGH - _FEW), 1.0)
    if trust <= 0 or batch is None:
        return plain
    axis, rules = sample.axes[:, -1], []
    for first in range(0, len(plain), _RULES_AT_ONCE):
        some = plain[first : first + _RULES_AT_ONCE]
        whitened = [_whitened(rule, sample) for rule in some]
        cosines = cosine_matrix(batch.passages.vectors[-1], [rule.refined for rule in whitened])
        refined = []
        for start, own in zip(whitened, np.ascontiguousarray(cosines.T), strict=True):
            rule = _with_feedback(start, own, sample, batch)
            restored = _unit(rule.refined + _MAIN_AXIS * (axis @ rule.plain) * axis)
            refined.append(replace(rule, refined=restored))
        for rule, scores in zip(refined, batch.by_document(refined), strict=True):
            cut = trust * (_CUT + float(scores.std())) + (1 - trust) * rule.cut
            rules.append(replace(rule, trust=trust, cut=cut))
    return rules


def _plain(corpus: Corpus, vector: Floats, words: Sequence[str]) -> Rule:
    sample = corpus.sample
    rarities = {stem: sample.rarity(stem) for stem in words if stem not in stop_stems()}
    own = {stem: rarity / sum(rarities.values()) for stem, rarity in rarities.items()}
    return Rule(vector, vector, 0.0, plain_cut(corpus), sample.usual_length, own_words=own)


def _whitened(rule: Rule, sample: Sample) -> Rule:
    weights = {stem: _OWN_WORDS * share for stem, share in rule.own_words.items()}
    return replace(rule, trust=1.0, refined=_unit(sample.whitening @ rule.plain), words=weights)


def _with_feedback(rule: Rule, cosines: Floats, sample: Sample, batch: Batch) -> Rule:
    """Move a rule towards the documents that it scores highest, given its cosine with each row."""
    vectors = batch.passages.vectors[-1]
    rows, scores = batch.best(cosines)
    scores = scores + batch.words.weigh(rule.words, rule.usual_length)
    best = smallest(-scores, _BEST)
    excess = (scores[best] - max(scores[best[-1]], _FLOOR)).clip(0)
    if not (total := float(excess.sum())):
        return rule
    shares, support = excess / total, total / (total + _HALF_SUPPORT)
    pull = _unit(sample.whitening @ (shares @ vectors[rows[best]] - sample.mean))

    held: dict[str, float] = {}
    telling = sample.telling
    for number, share in zip(best.tolist(), shares.tolist(), strict=True):
        for stem in dict.fromkeys(batch.items[number].stems):
            if stem in telling:
                held[stem] = held.get(stem, 0) + share
    surplus = {s: (own - batch.holders[s] / sample.size) * telling[s] for s, own in held.items()}
    words = dict(rule.words)
    for stem in sorted(surplus, key=surplus.__getitem__, reverse=True)[:_ADDED_WORDS]:
        if surplus[stem] > 0:
            words[stem] = words.get(stem, 0) + _WORD_FEEDBACK * support * surplus[stem]
    refined = _unit(rule.refined + _VECTOR_FEEDBACK * support * pull)
    return replace(rule, refined=refined, words=words)


def _unit(vector: NDArray[np.floating]) -> Floats:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
