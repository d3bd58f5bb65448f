"""The figures by which a DualCSE run is followed, and its best checkpoint picked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import topk
from ..datasets.benchmarks import RetrievalCollection
from ..evaluation.bootstrap import Figure, average, difference, figure_of, mean_of
from ..evaluation.eis import evaluate_eis
from ..evaluation.encoding import Encoded, Encoder, paired_cosines
from ..evaluation.figqa import figqa_per_row
from ..evaluation.retrieval import evaluate_retrieval
from ..evaluation.rte import evaluate_rte
from ..evaluation.sts import Pairs, spearman_of
from .batches import DEFAULT_SUBJECT
from .sources import Example, Split
from .topics import TopicBank, opposite

# Fewer relevant rows than this make a query's figure mostly noise.
_FEWEST_RELEVANT = 4
# Fewer rows than this would replace a good threshold with a noisy one.
_FEWEST_TO_TUNE = 20


class Measured(NamedTuple):
    """A figure, and how many rows or queries it rests on."""

    figure: Figure
    items: int


Measures = dict[str, Measured]


def interval_of_gain(before: Measured, after: Measured) -> tuple[float, float]:
    """Return a 95% interval. It is widened by one item's worth, as a few items fool a bootstrap."""
    _, low, high = difference(after.figure, before.figure)
    return max(low - 100 / after.items, -100), min(high + 100 / after.items, 100)


class _Cached:
    """Lets several measures share one encoding of some rows."""

    def __init__(self, encoder: Encoder, texts: list[str]) -> None:
        self.encoded = Encoded(encoder, texts)

    def encode(self, texts: list[str], /) -> DualEmbeddings:
        return self.encoded.embeddings[self.encoded.rows(texts)]


def validate(
    encoder: Encoder, splits: Sequence[Split], bank: TopicBank | None, threshold: float
) -> Measures:
    """Return every figure that each source's validation rows allow, as "source measure"."""
    return {
        f"{split.source.name} {measure}": figure
        for split in splits
        if split.validation
        for measure, figure in _figures(encoder, split, bank, threshold).items()
    }


def similarity(encoder: Encoder, pairs: Pairs) -> Measured:
    return Measured(figure_of(spearman_of(encoder, pairs), len(pairs)), len(pairs))


def tune_threshold(encoder: Encoder, splits: Sequence[Split]) -> float | None:
    """Tune on the first source whose validation rows have entailed and other hypotheses."""
    for split in splits:
        if len(split.validation) >= _FEWEST_TO_TUNE and _has_both_classes(split.validation):
            return evaluate_rte(encoder, split.validation, None).threshold
    return None


def _figures(encoder: Encoder, split: Split, bank: TopicBank | None, threshold: float) -> Measures:
    rows = split.validation
    collection = _collection(split, bank) if bank else None
    texts = [text for row in rows for text in row.texts()]
    cached = _Cached(encoder, [*texts, *(collection.queries.values() if collection else ())])
    figures: Measures = {}
    if collection:
        found = evaluate_retrieval(cached, collection).per_query
        figures |= {f"MAP {v}": _mean(found[v]["map"].values()) for v in ("implicit", "both")}
        if opposed := found["implicit"].get("opposite@10"):
            figures["not opposite@10"] = _mean(100 - share for share in opposed.values())
    if _has_both_classes(rows):
        by_label = evaluate_rte(cached, rows, None).per_row
        figures["RTE"] = Measured(average(map(mean_of, by_label.values())), len(rows))
    if any(row.implied and row.contradiction for row in rows):
        figures["reading"] = _mean(figqa_per_row(cached, rows))
    if pairs := [(row.premise, row.implied) for row in rows if row.implied]:
        figures["meaning@1"] = _finds_meaning(cached.encoded, pairs)
        views = cached.encoded.embeddings
        is_dual = not np.array_equal(views.explicit, views.implicit)
        figures["EIS"] = _mean(
            evaluate_eis(cached, pairs).per_pair if is_dual else [0] * len(pairs)
        )
    if labelled := [row for row in rows if row.verdicts]:
        figures["agreement"] = _agreement(cached.encoded, labelled, threshold)
    return figures


def _mean(values: Iterable[float]) -> Measured:
    listed = np.fromiter(values, float)
    return Measured(mean_of(listed), len(listed))


def _agreement(encoded: Encoded, rows: Sequence[Example], threshold: float) -> Measured:
    """Return the mean of two shares: of yeses that pass the threshold, and of noes that do not."""
    pairs = [(row.premise, *verdict) for row in rows for verdict in row.verdicts]
    texts, statements, chances = zip(*pairs, strict=True)
    views, asked = (encoded.explicit(texts), encoded.implicit(texts)), encoded.explicit(statements)
    passes = np.max([paired_cosines(view, asked) for view in views], axis=0) > threshold
    is_yes = np.array(chances) >= 0.5
    right = 100.0 * (passes == is_yes)
    shares = (mean_of(np.where(is_yes == kind, right, np.nan), texts) for kind in set(is_yes))
    return Measured(average(shares), len(rows))


def _has_both_classes(rows: Sequence[Example]) -> bool:
    return any(r.explicit or r.implied for r in rows) and any(
        r.neutral or r.contradiction for r in rows
    )


def _finds_meaning(encoded: Encoded, pairs: list[tuple[str, str]]) -> Measured:
    """Return the share of premises whose u is nearest their own of all the meanings."""
    premises, own = zip(*pairs, strict=True)
    meanings = list(dict.fromkeys(own))
    nearest = topk(encoded.implicit(premises), encoded.explicit(meanings), 1).indices[:, 0]
    return _mean(100 * (meanings[at] == text) for at, text in zip(nearest, own, strict=True))


def _collection(split: Split, bank: TopicBank) -> RetrievalCollection | None:
    """Make a search task of tagged rows, with statements that training never draws as queries."""
    tags = {str(at): bank.entailed(row.topics) for at, row in enumerate(split.validation)}
    counts = Counter(tag for found in tags.values() for tag in found)
    asked = sorted(tag for tag, count in counts.items() if count >= _FEWEST_RELEVANT)
    if not asked:
        return None
    subject = (split.source.subjects or [DEFAULT_SUBJECT])[0]

    def rows_with(tag: str) -> dict[str, float]:
        return {key: 1 for key, found in tags.items() if tag in found}

    return RetrievalCollection(
        documents={str(at): row.premise for at, row in enumerate(split.validation)},
        queries={tag: bank.validation_query(tag, subject) for tag in asked},
        relevant={tag: rows_with(tag) for tag in asked},
        opposite={tag: rows_with(opposite(tag)) for tag in asked},
    )
