"""Figures that can be resampled, and the paired bootstrap interval between two of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .encoding import Floats

RESAMPLES = 2000
SEED = 0


@dataclass(frozen=True)
class Figure:
    """A score, and a way to work it out again on each resample of its items."""

    value: float
    resample: Callable[[], Floats]

    @cached_property
    def replicates(self) -> Floats:
        """The score on each resample."""
        return self.resample()


class Difference(NamedTuple):
    """One figure minus another, with a 95% interval."""

    value: float
    low: float
    high: float


def figure_of(statistic: Callable[[Floats], float], size: int) -> Figure:
    """Make a figure from a function of how often each of `size` items is drawn."""

    def resample() -> Floats:
        # The draws depend on the size alone. That pairs two models' figures over the same items.
        random = np.random.default_rng([SEED, size])
        draws = (random.integers(size, size=size) for _ in range(RESAMPLES))
        return np.array([statistic(np.bincount(d, minlength=size).astype(float)) for d in draws])

    return Figure(statistic(np.ones(size)), resample)


def mean_of(values: Floats, groups: Iterable[Hashable] | None = None) -> Figure:
    """Return the mean of the values that are not NaN. Values of one group are drawn together."""
    numbers: dict[Hashable, int] = {}
    keys = range(len(values)) if groups is None else groups
    members = [numbers.setdefault(key, len(numbers)) for key in keys]
    sums = np.bincount(members, weights=np.nan_to_num(values))
    sizes = np.bincount(members, weights=~np.isnan(values))

    def mean(counts: Floats) -> float:
        drawn = np.sum(counts * sizes)
        return float(np.sum(counts * sums) / drawn) if drawn else np.nan

    return figure_of(mean, len(numbers))


def average(figures: Iterable[Figure]) -> Figure:
    """Return the plain mean of several figures."""
    parts: Sequence[Figure] = list(figures)
    value = float(np.mean([part.value for part in parts]))
    return Figure(value, lambda: np.mean([part.replicates for part in parts], axis=0))


def difference(figure: Figure, baseline: Figure) -> Difference:
    """Return `figure` minus `baseline`, both over the same items, with its percentile interval."""
    low, high = np.nanpercentile(figure.replicates - baseline.replicates, [2.5, 97.5])
    return Difference(figure.value - baseline.value, float(low), float(high))
