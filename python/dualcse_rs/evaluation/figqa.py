"""Fig-QA: which of two readings does a figurative sentence mean?"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..datasets.inli import InliRow
from .encoding import Encoded, Encoder, Floats, paired_cosines


def evaluate_figqa(encoder: Encoder, rows: Sequence[InliRow]) -> float:
    """Return the share of rows whose u is nearer the right reading's r than the wrong one's."""
    return float(figqa_per_row(encoder, rows).mean())


def figqa_per_row(encoder: Encoder, rows: Sequence[InliRow]) -> Floats:
    """Return 100 or 0 for each row that has both readings. A tie is wrong."""
    items = [(r.premise, r.implied, r.contradiction) for r in rows if r.implied and r.contradiction]
    if not items:
        raise ValueError("Fig-QA needs rows with a right (implied) and a wrong reading.")
    encoded = Encoded(encoder, (text for item in items for text in item))
    sentences, right, wrong = zip(*items, strict=True)
    u = encoded.implicit(sentences)
    nearer = paired_cosines(u, encoded.explicit(right)) > paired_cosines(u, encoded.explicit(wrong))
    return np.where(nearer, 100.0, 0.0)
