"""Why a document has its tag: the passage that decides, and whether it states or implies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...arrays.checks import Floats
from ...arrays.similarity import cosine_matrix
from ...retrieval.ranking import LOWEST
from .corpus import Batch, Corpus
from .refining import plain_cut
from .rule import Columns, Rule

# A text states a statement if it has this share of its words, weighed by rarity, or else if what
# it says comes within this share of the model's threshold for entailment.
_SHARE_OF_WORDS, _SHARE_OF_CUT = 0.45, 0.9
_BATCH_DOCUMENTS = 512


@dataclass(frozen=True)
class Tagged:
    """A document, and how it stands to one statement.

    `tag` is "states", "implies" or "neither", and `passage` is the part that scored best.
    `explicit_score` and `implicit_score` are plain cosines. `label` is a person's answer, and
    `model_label` a judge's.
    """

    id: str
    text: str
    metadata: dict[str, Any]
    tag: str
    score: float
    passage: str
    explicit_score: float
    implicit_score: float
    label: bool | None
    model_label: bool | None


class Evidence(NamedTuple):
    """For each document of a batch: its best row, its best cosines, and whether it is outright."""

    rows: Columns
    explicit: Floats
    implicit: Floats
    is_outright: list[bool]


def weigh(corpus: Corpus, batch: Batch, rule: Rule) -> Evidence:
    """Read a batch for a rule. Of the documents that match, the outright ones state it."""
    passages = batch.passages
    cosines = np.array([cosine_matrix(v, rule.plain[None])[:, 0] for v in passages.vectors])
    cosines[:, passages.blank] = LOWEST
    explicit, implicit = np.maximum.reduceat(cosines, passages.starts, axis=1)[[0, -1]]
    shares = np.zeros(len(batch.items))
    for stem, share in rule.own_words.items():
        shares[batch.words.places(stem)[0]] += share
    is_outright = (shares >= _SHARE_OF_WORDS) | (explicit > _SHARE_OF_CUT * plain_cut(corpus))
    return Evidence(batch.score(rule)[0], explicit, implicit, is_outright.tolist())


def batches(corpus: Corpus, columns: Iterable[int]) -> Iterator[tuple[tuple[int, ...], Batch]]:
    """Yield documents a few at a time, with their columns."""
    found = corpus.items(columns)
    while some := list(islice(found, _BATCH_DOCUMENTS)):
        present, items = zip(*some, strict=True)
        yield present, Batch(items)
