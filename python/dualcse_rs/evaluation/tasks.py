"""Each benchmark as a task: data read once from a path, on which any model can be scored."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from ..datasets import benchmarks
from ..datasets.inli import InliRow, read_inli
from . import eis, figqa, retrieval, rte, sts
from .bootstrap import Figure, average, figure_of, mean_of
from .encoding import Encoder

Key = tuple[str, ...]
"""A figure's name, such as ("mean",) or ("implicit", "map")."""


class Candidate(Encoder, Protocol):
    """A model under evaluation."""

    @property
    def name(self) -> str:
        """What to call it in a message."""

    @property
    def dual(self) -> bool:
        """False for a single-vector model."""

    @property
    def threshold(self) -> float | None:
        """The RTE threshold saved with it."""


@dataclass(frozen=True)
class Scores:
    """One model's figures on a task. `note` says in words what `details` holds."""

    figures: dict[Key, Figure]
    note: str = ""
    details: dict[str, object] = field(default_factory=dict)
    per_query: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """Data in memory, and the way to score a model on it."""

    name: str
    path: Path
    counts: dict[str, int]
    score: Callable[[Candidate], Scores]
    baselines: dict[str, float] = field(default_factory=dict)
    queries: dict[str, str] = field(default_factory=dict)
    texts: int | None = None
    """About how many texts a model will encode, where that takes long enough to matter."""


def rte_task(
    path: Path, threshold: float | None, tune_on: Path | None, encoding: str | None = None
) -> Task:
    """RTE on a file, or on a folder's test.csv.

    The threshold is the first of: the one given, one tuned on `tune_on`, the model's own, one
    tuned on the val.csv beside the scored file.
    """
    if threshold is not None and tune_on is not None:
        raise ValueError("Give --threshold or --tune-on, not both.")
    path = _file_in(path, "test.csv")
    rows = read_inli(path, encoding=encoding)

    def threshold_for(model: Candidate) -> tuple[float, str]:
        if threshold is not None:
            return threshold, "given"
        if tune_on is None and model.threshold is not None:
            return model.threshold, "saved with the model"
        source = _file_in(tune_on, "val.csv") if tune_on else _validation_beside(path, model.name)
        tuning = read_inli(source, encoding=encoding)
        _warn_of_overlap(tuning, rows, source)
        return rte.evaluate_rte(model, tuning, None).threshold, f"tuned on {source}"

    def score(model: Candidate) -> Scores:
        gamma, source = threshold_for(model)
        result = rte.evaluate_rte(model, rows, gamma)
        figures: dict[Key, Figure] = {(k,): mean_of(right) for k, right in result.per_row.items()}
        figures["mean",] = average(figures.values())
        details = {"threshold": gamma, "threshold_source": source}
        return Scores(figures, f"threshold {gamma:.4f}, {source}", details)

    return Task("rte", path, {"rows": len(rows)}, score)


def _validation_beside(path: Path, model: str) -> Path:
    validation = path.with_name("val.csv")
    if validation.is_file() and not (path.exists() and validation.samefile(path)):
        return validation
    raise ValueError(
        f"The model {model} has no saved RTE threshold, and there is no separate val.csv beside "
        f"{path} to tune one on. Give --tune-on FILE or --threshold NUMBER."
    )


def _warn_of_overlap(tuning: Sequence[InliRow], scored: Sequence[InliRow], source: Path) -> None:
    seen = set(tuning)
    if shared := sum(row in seen for row in scored):
        warnings.warn(
            f"{shared} of the {len(scored)} scored rows are also in {source}, on which the "
            "threshold is tuned, so the figures are optimistic.",
            stacklevel=2,
        )


def eis_task(path: Path, encoding: str | None = None) -> Task:
    """EIS on INLI rows (a file, or a folder's test.csv) or on a file of pairs."""
    path = _file_in(path, "test.csv")
    pairs = eis.pairs_of(benchmarks.read_pairs(path, encoding=encoding))

    def score(model: Candidate) -> Scores:
        if not model.dual:
            return Scores({}, "a single-vector model has no EIS score")
        per_pair = eis.evaluate_eis(model, pairs).per_pair
        return Scores({("accuracy",): mean_of(per_pair, (premise for premise, _ in pairs))})

    baselines = {"length_baseline": eis.length_baseline(pairs)}
    return Task("eis", path, {"pairs": len(pairs)}, score, baselines)


def figqa_task(path: Path, encoding: str | None = None) -> Task:
    """Fig-QA on a file, or on a folder's dev.csv."""
    path = _file_in(path, "dev.csv")
    rows = benchmarks.read_figqa(path, encoding=encoding)
    # Fig-QA's sentences come in twins that share their two readings.
    twins = [frozenset((row.implied, row.contradiction)) for row in rows]

    def score(model: Candidate) -> Scores:
        return Scores({("accuracy",): mean_of(figqa.figqa_per_row(model, rows), twins)})

    return Task("figqa", path, {"rows": len(rows)}, score)


def sts_task(folder: Path, names: Sequence[str] = ()) -> Task:
    """The named STS tasks, or all seven, with their mean."""
    tasks = dict.fromkeys(map(benchmarks.sts_task_named, names or benchmarks.STS_TASKS))
    data = {task: benchmarks.read_sts(folder, task) for task in tasks}

    def score(model: Candidate) -> Scores:
        figures: dict[Key, Figure] = {
            (task,): figure_of(sts.spearman_of(model, pairs), len(pairs))
            for task, pairs in data.items()
        }
        if len(figures) > 1:
            figures["mean",] = average(figures.values())
        return Scores(figures)

    texts = sum(len({text for pair in pairs for text in pair[:2]}) for pairs in data.values())
    return Task("sts", folder, {"pairs": sum(map(len, data.values()))}, score, texts=texts)


def retrieval_task(
    folder: Path, split: str = "test", query_view: Literal["explicit", "implicit"] = "explicit"
) -> Task:
    """Retrieval on a BEIR folder."""
    collection = benchmarks.read_beir(folder, split)
    queries = {key: collection.queries[key] for key in retrieval.judged_queries(collection)}

    def score(model: Candidate) -> Scores:
        result = retrieval.evaluate_retrieval(model, collection, query_view=query_view)
        figures: dict[Key, Figure] = {
            (view, measure): mean_of(np.array(list(values.values())))
            for view, measures in result.per_query.items()
            for measure, values in measures.items()
        }
        note = "" if model.dual else "single-vector, so its views are equal"
        return Scores(figures, note, {"split": split, "query_view": query_view}, result.per_query)

    counts = {"queries": len(queries), "documents": len(collection.documents)}
    texts = len(set(queries.values())) + len(set(collection.documents.values()))
    return Task("retrieval", folder, counts, score, queries=queries, texts=texts)


def _file_in(path: Path, name: str) -> Path:
    """Return `path`, or the file `name` in it if it is a folder."""
    if not path.is_dir():
        return path
    if not (path / name).is_file():
        raise FileNotFoundError(f"The folder {path} has no {name}. Give the path of a file.")
    return path / name
