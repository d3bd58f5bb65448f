"""What is measured."""

from dataclasses import dataclass

import pytest
from corpora import HARD, REAL_ROWS

MILLION = 1_000_000


def short(count):
    if count >= MILLION:
        return f"{count // MILLION}M"
    return f"{count // 1000}k" if count >= 1000 else str(count)


def count_queries(count):
    return "1 query" if count == 1 else f"{count} queries"


@dataclass(frozen=True)
class Search:
    group: str
    queries: int
    kind: str = "gaussian"
    rows: int = MILLION
    dim: int = 384
    k: int = 10
    views: int = 1
    keep: float = 1
    prepared: bool = True

    @property
    def turns(self):
        """More for the main cases, and for short ones that memory limits, which vary most."""
        varies = self.queries == 1 and self.rows >= REAL_ROWS
        return 7 if self.group == "search" else 4 if varies else 2

    @property
    def label(self):
        parts = [
            f"{self.kind.replace('gaussian', 'Gaussian')} {short(self.rows)}×{self.dim}",
            "both views" if self.views == 2 else "",
            f"k = {self.k}" if self.k != 10 else "",
            f"mask keeps {self.keep:.0%}" if self.keep < 1 else "",
            "" if self.prepared else "unprepared",
            count_queries(self.queries),
        ]
        return ", ".join(filter(None, parts))


def at_three_counts(group, **options):
    return [Search(group, queries, **options) for queries in (1, 16, 256)]


# Cases on one corpus stand together, so that it is prepared once.
SEARCHES = [
    *(Search("search", queries) for queries in (1, 7, 16, 256)),
    *at_three_counts("options", k=100),
    *at_three_counts("options", keep=0.5),
    *at_three_counts("options", keep=0.01),
    *at_three_counts("unprepared", prepared=False),
    *at_three_counts("both", views=2),
    *at_three_counts("options", rows=MILLION // 2, dim=768),
    *at_three_counts("real", kind="real", rows=REAL_ROWS),
    *at_three_counts("real", kind="real", rows=REAL_ROWS, views=2),
    *(
        Search("hard", queries, kind, rows=50_000, prepared=prepared)
        for kind in HARD
        for prepared in (True, False)
        for queries in (1, 16, 256)
    ),
    *(
        Search("queries", queries, rows=50_000)
        for queries in (1, 2, 3, 4, 5, 7, 12, 16, 17, 24, 32, 33, 48, 49, 64)
    ),
    *(
        Search("dimensions", queries, rows=20_000, dim=dim)
        for dim in (3, 17, 64, 65, 127, 385, 1023, 1536)
        for queries in (1, 32)
    ),
    *(Search("rows", queries, rows=rows) for rows in (100, 1000, 10_000) for queries in (1, 32)),
]


def in_turns(contenders, turns=2):
    """Each contender runs more than once, so that a busy spell of the machine hits them all."""
    return [pytest.param(who, id=f"{who}-{turn}") for turn in range(turns) for who in contenders]
