"""The HTML report of tags: counts as charts, over the texts behind them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...files.labels import FilePath
from ..report import write_page
from .corpus import Corpus
from .counts import Count, Counts, split_period
from .evidence import Tagged

# A chart with more is not read. The largest groups are kept, or the latest periods.
_MOST_BARS, _MOST_PERIODS = 40, 120


class Chart(NamedTuple):
    """Counts on one scale, whose end is the share `top`."""

    by: str | None
    counts: Sequence[Count]
    top: float
    is_timeline: bool
    left_out: int


def write_report(
    path: FilePath,
    corpus: Corpus,
    totals: Counts,
    breakdowns: Sequence[Counts],
    examples: Mapping[str, Sequence[Tagged]],
) -> None:
    """Write one page with no script."""
    fields = corpus.fields()
    charts = {
        statement: [
            _chart([count for count in counts if count.statement == statement], counts.by, fields)
            for counts in breakdowns
        ]
        for statement in examples
    }
    write_page(
        path,
        "tags.html",
        len(corpus),
        corpus.about.origin,
        title="Tags",
        totals=Chart(None, totals, _top(totals), False, 0),
        charts=charts,
        examples=examples,
        notes={count.note for counts in (totals, *breakdowns) for count in counts},
    )


def _chart(counts: list[Count], by: str | None, fields: list[str]) -> Chart:
    is_timeline = by is not None and split_period(by, fields)[1] is not None
    if is_timeline:
        shown = counts[-_MOST_PERIODS:]
    else:
        largest = sorted(range(len(counts)), key=lambda n: -counts[n].total)[:_MOST_BARS]
        shown = [counts[n] for n in sorted(largest)]
    return Chart(by, shown, _top(shown), is_timeline, len(counts) - len(shown))


def _top(counts: Sequence[Count]) -> float:
    """Return the round share at which a chart ends."""
    most = max((max(c.tagged, c.high or 0) / c.total for c in counts if c.total), default=0)
    return next(top for top in (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1) if most <= top)
