"""Tagging: how well tags rank, learn and count on a labelled set, beside other methods.

The set's labels stand in for the user's. Each statement is tagged alone, through the public API.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..analysis.collection import Collection
from ..analysis.scoring import STATES
from ..analysis.tags import Tags
from ..analysis.tags.corpus import stop_stems
from ..analysis.tags.judging import Judge
from ..analysis.tags.rule import saturated
from ..datasets.benchmarks import Qrels, RetrievalCollection
from ..retrieval.selection import Selection
from .retrieval import judged_queries

Figures = dict[str, dict[str, float]]
"""By method and measure, times 100."""

Flags = NDArray[np.bool_]
Numbers = NDArray[Any]

LABELS, _ROUND = (20, 50), 5
COUNTING_LABELS = 100
# The classifier reads this many relevant texts, as many near misses and as many others.
_SAMPLED, _NEAR = 16, 0.1
_CUTS = 200


class _Truth(NamedTuple):
    statement: str
    relevant: Flags
    implied: Flags
    opposite: Flags


class _Record:
    """Each statement's figures, or each trial's."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, method: str, measure: str, *values: float) -> None:
        self._values[method][measure] += values

    def add_ranking(self, method: str, truth: _Truth, scores: Numbers) -> None:
        self.add(method, "map", average_precision(scores, truth.relevant))
        if truth.opposite.any():
            best = np.argsort(-scores, kind="stable")[:10]
            self.add(method, "opposite@10", truth.opposite[best].sum() / 10)

    def add_matches(self, method: str, truth: _Truth, matches: Flags) -> None:
        self.add(method, "f1", f1(matches, truth.relevant))
        self.add(method, "count_error", abs(matches.sum() / truth.relevant.sum() - 1))

    def figures(self) -> Figures:
        medians = ("count_error", "width")
        return {
            method: {
                name: 100 * float(np.median(values) if name in medians else np.mean(values))
                for name, values in measures.items()
            }
            for method, measures in self._values.items()
        }


def evaluate_tags(
    labelled: RetrievalCollection,
    texts: Collection,
    *,
    backbone: Collection | None = None,
    judge: Judge | None = None,
    trials: int = 5,
    progress: Callable[[int], object] = lambda _: None,
) -> Figures:
    """Measure every method. The collections hold the set's documents as lists, in its order.

    `progress` is told of each statement done.
    """
    truths, record = _truths(labelled), _Record()
    selection = texts._select()
    _add_baseline(record, "BM25", truths, [_bm25(selection, t.statement) for t in truths], None)
    for name, collection in (("backbone", backbone), ("plain cosines", texts)):
        if collection is not None:
            scores = [_cosines(collection, truth.statement) for truth in truths]
            _add_baseline(record, name, truths, scores, collection.model.threshold)
    outright: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for truth in truths:
        unaided = texts.tag([truth.statement])
        found = {"unaided": unaided}
        if judge:
            found["judged"] = texts.tag([truth.statement], judge=judge)
        for name, tags in found.items():
            record.add_ranking(name, truth, tags.scores[0])
            record.add_matches(name, truth, tags.matches[0])
        _teach(record, truth, texts.tag([truth.statement]))
        for seed in range(trials):
            _count(record, truth, texts.tag([truth.statement]), seed)
        if judge:
            _classify(record, truth, list(labelled.documents.values()), judge, found)
        if any(other.implied.any() for other in truths):
            _tell_apart(outright, truth, unaided, texts.model.threshold)
        progress(1)
    for method, pairs in outright.items():
        said, is_stated = np.array(pairs).T
        kinds = (is_stated == kind for kind in np.unique(is_stated))
        record.add(method, "states_or_implies", *((said == is_stated)[k].mean() for k in kinds))
    return record.figures()


def average_precision(scores: Numbers, relevant: Flags, weights: Numbers | None = None) -> float:
    """Return the mean precision at the relevant documents, each standing for its weight."""
    order = np.argsort(-scores, kind="stable")
    seen = np.ones(len(order)) if weights is None else weights[order]
    found = seen * relevant[order]
    # Those that a document stands for lie on both sides of it.
    spread = (seen - 1) / 2
    precisions = (np.cumsum(found) - spread) / (np.cumsum(seen) - spread)
    return float(precisions @ found / found.sum())


def f1(matches: Flags, relevant: Flags, weights: Numbers | float = 1.0) -> float:
    """Return the harmonic mean of precision and recall. Something must be relevant."""
    right, tagged, wanted = (
        (rows * weights).sum() for rows in (matches & relevant, matches, relevant)
    )
    return float(2 * right / (tagged + wanted))


def _truths(labelled: RetrievalCollection) -> list[_Truth]:
    def flags(qrels: Qrels, query: str) -> Flags:
        grades = qrels.get(query, {})
        return np.array([grades.get(key, 0) > 0 for key in labelled.documents])

    kinds = (labelled.relevant, labelled.implied, labelled.opposite)
    truths = (
        _Truth(labelled.queries[query], *(flags(qrels, query) for qrels in kinds))
        for query in judged_queries(labelled)
    )
    return [truth for truth in truths if truth.relevant.any()]


def _bm25(selection: Selection, statement: str) -> Numbers:
    lengths, scores = selection.lengths(), np.zeros(len(selection))
    for stem in sorted(set(selection.stems([statement])[0]) - stop_stems()):
        keys, counts = selection.word_counts(stem)
        columns = np.searchsorted(selection.keys, keys)
        rarity = np.log((len(scores) + 1) / (len(keys) + 0.5))
        scores[columns] += rarity * saturated(counts, lengths[columns] / lengths.mean())
    return scores


def _cosines(collection: Collection, statement: str) -> Numbers:
    scores = np.full(len(collection), -1.0)
    for result in collection.search(statement, None):
        scores[int(result.id) - 1] = result.score
    return scores


def _add_baseline(
    record: _Record, name: str, truths: Sequence[_Truth], scores: list[Numbers], cut: float | None
) -> None:
    """A method with no threshold gets the one that is best for the set, which flatters it."""
    pairs = list(zip(truths, scores, strict=True))
    if cut is None:
        cuts = np.quantile(scores, 1 - np.geomspace(1e-4, 1, _CUTS))
        cut = max(cuts, key=lambda at: sum(f1(own > at, truth.relevant) for truth, own in pairs))
    for truth, own in pairs:
        record.add_ranking(name, truth, own)
        record.add_matches(name, truth, own > cut)


def _answer(tags: Tags, truth: _Truth, ids: Sequence[str]) -> None:
    tags.label(truth.statement, {key: truth.relevant[int(key) - 1] for key in ids})


def _teach(record: _Record, truth: _Truth, tags: Tags) -> None:
    for given in range(_ROUND, max(LABELS) + 1, _ROUND):
        _answer(tags, truth, tags.ask(truth.statement, _ROUND))
        if given in LABELS:
            record.add_ranking(f"{given} labels", truth, tags.scores[0])
            record.add_matches(f"{given} labels", truth, tags.matches[0])


def _count(record: _Record, truth: _Truth, tags: Tags, seed: int) -> None:
    _answer(tags, truth, tags.ask(truth.statement, COUNTING_LABELS, purpose="count", seed=seed))
    (count,), true = tags.counts(), truth.relevant.sum()
    if count.estimate is not None and count.low is not None and count.high is not None:
        method = f"sample of {COUNTING_LABELS}"
        record.add(method, "count_error", abs(count.estimate / true - 1))
        record.add(method, "coverage", count.low <= true <= count.high)
        record.add(method, "width", (count.high - count.low) / true)


def _classify(
    record: _Record, truth: _Truth, texts: Sequence[str], judge: Judge, found: dict[str, Tags]
) -> None:
    """Measure the judge as a zero-shot classifier on a weighted sample, and tags on the same."""
    scores = found["unaided"].scores[0]
    is_near = scores >= np.quantile(scores, 1 - _NEAR)
    kinds = (truth.relevant, ~truth.relevant & is_near, ~truth.relevant & ~is_near)
    strata = [np.flatnonzero(kind) for kind in kinds if kind.any()]
    random = np.random.default_rng(0)
    drawn = [random.permutation(stratum)[:_SAMPLED] for stratum in strata]
    sizes = np.array([len(some) for some in drawn])
    rows, weights = np.concatenate(drawn), np.repeat(list(map(len, strata)) / sizes, sizes)
    odds = np.asarray(judge.log_odds([(texts[row], truth.statement) for row in rows]))
    answers = {name: (tags.scores[0, rows], tags.matches[0, rows]) for name, tags in found.items()}
    for name, (own, matches) in {"zero-shot NLI": (odds, odds > 0), **answers}.items():
        record.add(f"{name}, sampled", "map", average_precision(own, truth.relevant[rows], weights))
        record.add(f"{name}, sampled", "f1", f1(matches, truth.relevant[rows], weights))


def _tell_apart(
    outright: dict[str, list[tuple[bool, bool]]], truth: _Truth, tags: Tags, cut: float | None
) -> None:
    """Note whether each relevant text is said to state the statement, and whether it does."""
    columns = np.flatnonzero(truth.relevant)
    ids = [tags.ids[column] for column in columns]
    _answer(tags, truth, ids)
    for found, is_implied in zip(
        tags.explain(truth.statement, ids), truth.implied[columns], strict=True
    ):
        outright["unaided"].append((found.tag == STATES, not is_implied))
        if cut is not None:
            outright["plain cosines"].append((found.explicit_score > cut, not is_implied))


def mean_over(sets: Sequence[Figures]) -> Figures:
    """Return the mean of each figure over the sets that have it."""
    record = defaultdict(list)
    for figures in sets:
        for method, measures in figures.items():
            for name, value in measures.items():
                record[method, name].append(value)
    means: Figures = {}
    for (method, name), values in record.items():
        means.setdefault(method, {})[name] = float(np.mean(values))
    return means
