"""Draws the spread of implicitness."""

import numpy as np

from ...arrays.checks import Floats
from ..console import counted
from .markup import Markup, element

_FEWEST_BARS, _MOST_BARS = 11, 25
# In thousandths. The last covers the whole range of 1 − cosine.
_BAR_WIDTHS = (1, 2, 5, 10, 20, 50, 100)
_BARS_PER_LABEL = 5


def histogram(scores: Floats) -> Markup:
    """Return bars from zero up, each with its count. There must be a score."""
    thousandths = (1000 * scores.astype(np.float64)).clip(0).astype(np.int64)
    width = next(width for width in _BAR_WIDTHS if thousandths.max() < width * _MOST_BARS)
    counts = np.bincount(thousandths // width, minlength=_FEWEST_BARS).tolist()
    bars = []
    for number, count in enumerate(counts):
        start, end = number * width / 1000, (number + 1) * width / 1000
        bar = element(
            "div",
            element("span", f"{count:,}" if count else "", kind="count"),
            element("span", "" if number % _BARS_PER_LABEL else f"{start:g}", kind="tick"),
            style=f"height:{count / max(counts):.1%}",
            title=f"{start:g} to {end:g}: {counted(count, 'text')}",
        )
        bars.append(bar)
    return element("div", bars, kind="histogram crowded" if max(counts) > 99 else "histogram")
