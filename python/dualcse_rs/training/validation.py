"""The figures by which a DualCSE run is followed, and its best checkpoint picked."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import topk
from ..datasets.benchmarks import RetrievalCollection
from ..evaluation.eis import evaluate_eis
from ..evaluation.encoding import Encoded, Encoder
from ..evaluation.figqa import evaluate_figqa
from ..evaluation.retrieval import evaluate_retrieval
from ..evaluation.rte import evaluate_rte
from .batches import DEFAULT_SUBJECT
from .sources import Example, Split
from .topics import TopicBank, opposite

# Fewer relevant rows than this make a query's figure mostly noise.
_FEWEST_RELEVANT = 4
# Fewer rows than this would replace a good threshold with a noisy one.
_FEWEST_TO_TUNE = 20


class _Cached:
    """Lets several measures share one encoding of some rows."""

    def __init__(self, encoder: Encoder, texts: list[str]) -> None:
        self.encoded = Encoded(encoder, texts)

    def encode(self, texts: list[str], /) -> DualEmbeddings:
        return self.encoded.embeddings[self.encoded.rows(texts)]


def validate(encoder: Encoder, splits: Sequence[Split], bank: TopicBank | None) -> dict[str, float]:
    """Return every figure that each source's validation rows allow, as "source measure"."""
    return {
        f"{split.source.name} {measure}": figure
        for split in splits
        if split.validation
        for measure, figure in _figures(encoder, split, bank).items()
    }


def tune_threshold(encoder: Encoder, splits: Sequence[Split]) -> float | None:
    """Tune on the first source whose validation rows have entailed and other hypotheses."""
    for split in splits:
        if len(split.validation) >= _FEWEST_TO_TUNE and _has_both_classes(split.validation):
            return evaluate_rte(encoder, split.validation, None).threshold
    return None


def _figures(encoder: Encoder, split: Split, bank: TopicBank | None) -> dict[str, float]:
    rows = split.validation
    collection = _collection(split, bank) if bank else None
    texts = [text for row in rows for text in row.texts()]
    cached = _Cached(encoder, [*texts, *(collection.queries.values() if collection else ())])
    figures: dict[str, float] = {}
    if collection:
        means = evaluate_retrieval(cached, collection).means
        figures |= {f"MAP {view}": means[view]["map"] for view in ("implicit", "both")}
        if (opposed := means["implicit"].get("opposite@10")) is not None:
            figures["not opposite@10"] = 100 - opposed
    if _has_both_classes(rows):
        figures["RTE"] = evaluate_rte(cached, rows, None).mean
    if any(row.implied and row.contradiction for row in rows):
        figures["reading"] = evaluate_figqa(cached, rows)
    if pairs := [(row.premise, row.implied) for row in rows if row.implied]:
        figures["meaning@1"] = _finds_meaning(cached.encoded, pairs)
        views = cached.encoded.embeddings
        is_dual = not np.array_equal(views.explicit, views.implicit)
        figures["EIS"] = evaluate_eis(cached, pairs).accuracy if is_dual else 0.0
    return figures


def _has_both_classes(rows: Sequence[Example]) -> bool:
    return any(r.explicit or r.implied for r in rows) and any(
        r.neutral or r.contradiction for r in rows
    )


def _finds_meaning(encoded: Encoded, pairs: list[tuple[str, str]]) -> float:
    """Return the share of premises whose u is nearest their own of all the meanings."""
    premises, own = zip(*pairs, strict=True)
    meanings = list(dict.fromkeys(own))
    nearest = topk(encoded.implicit(premises), encoded.explicit(meanings), 1).indices[:, 0]
    return 100 * float(
        np.mean([meanings[at] == text for at, text in zip(nearest, own, strict=True)])
    )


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
