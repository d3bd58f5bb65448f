"""Finds the groups of documents in a sample that mean alike, each as a rule for all documents.

k-means is run several times, coarse and fine. The groups that are kept are those that together
best stand for all that the runs found, so they may overlap, and one unlucky run does no harm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ..tags.corpus import Batch, Corpus, Sample, smallest
from ..tags.rule import Rule

_GOOD = ("It is very good.", "I am pleased with them.", "Everything went well.")
_BAD = ("It is very bad.", "I am unhappy with them.", "Everything went badly.")

_AXES, _RIDGE = 64, 1.5
# How much the rest of a document, and the mood, count beside a passage's own unit vector.
_CONTEXT, _MOOD, _CLEAR_MOOD = 0.3, 0.2, 0.125
# A group is no theme if this share of it lies beyond this mood, on both sides.
_TORN, _SIDE = 0.25, 0.3
# Otherwise it ends where more than this share of it would be of the other side.
_STRAYS = 0.1
# Where moods are weaker on average, as in a debate, they follow the wording and not the stance.
_OPINIONATED = 0.7
# The mean and the variances of this many passages are trusted by half.
_HALF_TRUST = 20
# The clusters of each run, as shares of the number of themes.
_RUNS, _ROUNDS = (1 / 3, 1 / 2, 2 / 3, 1, 3 / 2), 6
_FEWEST_CLUSTERS, _ROWS_PER_CLUSTER = 8, 4
# Among few passages, coarse clusters hold nothing together, and more runs cost little.
_FEW_ROWS, _CLUSTERS_IF_FEW, _REPEATS_IF_FEW = 300, 24, 4
# Two passages make a cluster from this cosine up. Among more, less is no longer chance.
_PAIR_COSINE = 0.4
_VOCABULARY, _WORDS, _WORD_WEIGHT = 1500, 10, 0.045
# The cut lies this far from the score of an average passage towards that of the cluster's.
_REACH = 0.52
# Groups whose F1 with each other is higher are one theme. The cosine of their names counts too,
# by as much as it is above the second figure.
_SAME, _RELATED_NAMES = 0.65, 0.55
# A named group takes this share of its rule from its name's tag.
_NAME_PULL = 0.35
# It then ends where the tag would find less than this share of it.
_LEAST_FOUND = 0.55


class Group(NamedTuple):
    """A rule, with its score for each row of the sample and its verdict on each document.

    `mood` and `centre` are the means of its cluster's passages.
    """

    rule: Rule
    scores: Floats
    members: NDArray[np.bool_]
    mood: float
    centre: Floats


def find_groups(sample: Sample, batch: Batch, praise: Floats, limit: int) -> list[Group]:
    """Return all that the runs find. `limit` is the number of themes that is asked for."""
    vectors = batch.passages.vectors[-1]
    trust = len(vectors) / (len(vectors) + _HALF_TRUST)
    moods = mood_of(vectors, praise)
    shares = np.array(list(_clusters(_spread(sample, batch, moods, trust), limit)))
    if not len(shares):
        return []
    centres = shares @ vectors
    rules = _rules(sample, batch, shares, centres - trust * sample.mean, trust)
    scores = batch.by_row(rules)
    usual, own = trust * scores.mean(axis=1), np.einsum("ij,ij->i", shares, scores)
    cuts = usual + _REACH * (own - usual)
    members = np.maximum.reduceat(scores, batch.passages.starts, axis=1) > cuts[:, None]
    rules = [replace(rule, cut=cut) for rule, cut in zip(rules, cuts.tolist(), strict=True)]
    return list(map(Group, rules, scores, members, (shares @ moods).tolist(), centres))


def praise_direction(corpus: Corpus) -> Floats:
    """Return the direction from complaint to praise."""
    good, bad = np.split(corpus.encode([*_GOOD, *_BAD], together=True), 2)
    direction: Floats = (good - bad).sum(axis=0)
    return direction


def mood_of(vectors: Floats, praise: Floats) -> Floats:
    """Return -1 for a clear complaint, up to 1 for clear praise."""
    moods: Floats = np.tanh(cosine_matrix(vectors, praise[None])[:, 0] / _CLEAR_MOOD)
    return moods


def anchored(batch: Batch, groups: Sequence[Group], tags: Sequence[Rule]) -> Iterator[Group]:
    """Move each group towards the tag of its name, so that the name is true of more of it."""
    rules = [_pulled(group.rule, tag) for group, tag in zip(groups, tags, strict=True)]
    by_row = batch.by_row([*rules, *tags])
    by_rule, by_tag = np.split(np.maximum.reduceat(by_row, batch.passages.starts, axis=1), 2)
    for number, (group, best) in enumerate(zip(groups, by_rule, strict=True)):
        tagged = by_tag[number] > tags[number].cut
        size = int(group.members.sum())
        order = smallest(-best, size + 1)
        is_found = np.cumsum(tagged[order[:size]]) >= _LEAST_FOUND * np.arange(1, size + 1)
        size = int(np.flatnonzero(is_found).max(initial=0)) + 1
        cut = float(best[order[size - 1 : size + 1]].mean()) - 1e-4
        rule = replace(rules[number], cut=cut)
        yield group._replace(rule=rule, scores=by_row[number], members=best > cut)


def _pulled(rule: Rule, tag: Rule) -> Rule:
    pull = _NAME_PULL * tag.trust
    direction = unit(((1 - pull) * rule.refined + pull * tag.refined)[None])[0]
    words = {
        stem: (1 - pull) * rule.words.get(stem, 0) + pull * tag.words.get(stem, 0)
        for stem in {**rule.words, **tag.words}
    }
    return replace(rule, plain=direction, refined=direction, words=words)


def is_torn(group: Group, all_moods: Floats) -> bool:
    """Tell a group that holds both praise and complaint."""
    if abs(all_moods).mean() < _OPINIONATED:
        return False
    moods = all_moods[group.scores > group.rule.cut]
    return bool(min((moods > _SIDE).sum(), (moods < -_SIDE).sum()) > _TORN * len(moods))


def of_one_mood(batch: Batch, group: Group, all_moods: Floats) -> Group:
    """Raise a group's cut past the texts that only share its subject, such as late with early."""
    if abs(all_moods).mean() < _OPINIONATED or abs(group.mood) < _SIDE:
        return group
    rows, best = batch.best(group.scores)
    order = smallest(-best, int(group.members.sum()))
    is_stray = all_moods[rows[order]] * np.sign(group.mood) < -_SIDE
    is_fit = np.cumsum(is_stray) <= _STRAYS * np.arange(1, len(order) + 1)
    size = int(np.flatnonzero(is_fit).max(initial=0)) + 1
    if size >= len(order):
        return group
    cut = float(best[order[size - 1 : size + 1]].mean())
    return group._replace(rule=replace(group.rule, cut=cut), members=best > cut)


def _overlaps(a: NDArray[np.bool_], b: NDArray[np.bool_]) -> Floats:
    """Return the F1 of each set of documents in `a` with each in `b`."""
    sizes = np.add.outer(a.sum(axis=1), b.sum(axis=1)).clip(1).astype(np.float32)
    overlaps: Floats = 2 * (a.astype(np.float32) @ b.astype(np.float32).T) / sizes
    return overlaps


def unit(vectors: NDArray[np.floating]) -> Floats:
    """Scale rows to length one. Rows of zeros stay."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Floats = vectors / lengths[:, None].clip(1e-12)
    return scaled.astype(np.float32, copy=False)


def _spread(sample: Sample, batch: Batch, moods: Floats, trust: float) -> Floats:
    """Return the passages as points to cluster.

    Whitening keeps the few loudest directions from deciding everything. The mood is the loudest
    of all, so some of it is put back: praise and complaint must not share a cluster.
    """
    passages, vectors = batch.passages, batch.passages.vectors[-1]
    scales = (trust**4 * sample.variances[-_AXES:] + _RIDGE / vectors.shape[1]) ** -0.5
    axes = sample.axes[:, -_AXES:] * scales
    points = unit(vectors @ axes - trust * sample.mean @ axes)
    context = unit(np.add.reduceat(points, passages.starts))[passages.documents]
    mood = (moods - trust * moods.mean())[:, None]
    return unit(np.hstack([unit(points + _CONTEXT * context), _MOOD * mood]))


def _clusters(points: Floats, limit: int) -> Iterator[Floats]:
    """Yield the clusters of all runs of spherical k-means, as each row's share in them."""
    # This generator's stream is the same in every version of NumPy.
    random = np.random.RandomState(0)
    rows = np.arange(len(points))
    is_few = len(points) < _FEW_ROWS
    fewest = _CLUSTERS_IF_FEW if is_few else _FEWEST_CLUSTERS
    runs = _RUNS * (_REPEATS_IF_FEW if is_few else 1)
    asked = min(max(limit, fewest), len(points) / _ROWS_PER_CLUSTER + 1)
    counts = [min(max(round(share * asked), 1), len(points)) for share in runs]
    centres = np.vstack([points[random.permutation(len(points))[:count]] for count in counts])
    # The runs advance together, so that a round takes two products in all.
    weights = np.empty((len(centres), len(points)), np.float32)
    cosines = np.empty(weights.shape[::-1], np.float32)
    for done in range(_ROUNDS):
        np.matmul(points, (unit(weights @ points) if done else centres).T, out=cosines)
        weights.fill(0)
        for first, end in pairwise([0, *accumulate(counts)]):
            homes = first + cosines[:, first:end].argmax(axis=1)
            weights[homes, rows] = cosines[rows, homes].clip(1e-3) ** 2
    members = weights > 0
    sums = members.astype(np.float32) @ points
    for own, size, total in zip(weights, members.sum(axis=1).tolist(), sums, strict=True):
        together = float(np.square(total).sum()) - size
        if size > 1 and together / (size * (size - 1)) > _PAIR_COSINE * (2 / size) ** 0.5:
            yield own / own.sum()


def _rules(
    sample: Sample, batch: Batch, shares: Floats, centres: Floats, trust: float
) -> list[Rule]:
    """Return for each cluster the direction and the words that set it apart from the rest."""
    whitened = unit(centres @ sample.whitening @ sample.whitening)
    directions = unit(trust**4 * whitened + (1 - trust**4) * unit(centres))

    stems = sorted(sample.telling, key=lambda s: (-sample.holders(s), s))[:_VOCABULARY]
    surplus = batch.totals(np.add.reduceat(shares, batch.passages.starts, axis=1), stems)
    surplus -= np.array(list(map(sample.holders, stems))) / sample.size
    surplus *= [_WORD_WEIGHT * sample.telling[stem] for stem in stems]
    rules = []
    for direction, own in zip(directions, surplus, strict=True):
        best = smallest(-own, _WORDS)
        pairs = zip(best.tolist(), own[best].tolist(), strict=True)
        words = {stems[number]: weight for number, weight in pairs if weight > 0}
        rules.append(Rule(direction, direction, 1.0, 0.0, sample.usual_length, words))
    return rules


def choose(
    groups: Sequence[Group], found: Sequence[Group], limit: int, names: Floats | None = None
) -> list[int]:
    """Pick groups one by one, each the one that most improves how well all `found` are matched."""
    if not groups:
        return []
    members, targets = (np.array([group.members for group in some]) for some in (groups, found))
    weights = np.sqrt(targets.sum(axis=1))
    closeness, reached = np.square(_overlaps(members, targets)) * weights, np.zeros(len(targets))
    alike, is_open = _overlaps(members, members), members.sum(axis=1) > 1
    if names is not None:
        alike += (cosine_matrix(names) - _RELATED_NAMES).clip(0)
    chosen: list[int] = []
    while len(chosen) < limit and is_open.any():
        gains = np.maximum(closeness, reached).sum(axis=1)
        chosen.append(best := int(np.where(is_open, gains, -1).argmax()))
        reached = np.maximum(reached, closeness[best])
        is_open &= alike[best] <= _SAME
    return chosen
