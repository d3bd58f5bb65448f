"""Evaluation results as tables or JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.table import Column, Table

from ..evaluation.bootstrap import RESAMPLES, SEED, Difference, difference
from ..evaluation.tagging import Figures, mean_over
from ..evaluation.tasks import Key, Scores, Task
from .console import out, plain

_TITLES = {
    "rte": "RTE accuracy",
    "eis": "EIS",
    "sts": "STS Spearman",
    "figqa": "Fig-QA",
    "retrieval": "Retrieval",
}
_LABELS = {
    "map": "MAP",
    "ndcg@10": "nDCG@10",
    "p@10": "P@10",
    "implied_map": "implied MAP",
    "length_baseline": "length baseline",
    "f1": "F1",
    "count_error": "count's error",
    "coverage": "interval holds",
    "width": "interval's width",
    "states_or_implies": "states or implies",
}


class Entry(NamedTuple):
    """A model, as the user named it, and how it did."""

    model: str
    fingerprint: str
    scores: Scores


def print_json(task: Task, entries: Sequence[Entry]) -> None:
    """Print everything as one object, unrounded."""
    models = []
    for at, (model, fingerprint, scores) in enumerate(entries):
        figures = _nested({key: figure.value for key, figure in scores.figures.items()})
        record = {"model": model, "fingerprint": fingerprint, "figures": figures, **scores.details}
        if at:
            gains = _differences(scores, entries[0].scores)
            record["difference"] = _nested({key: gain._asdict() for key, gain in gains.items()})
        if scores.per_query:
            record["per_query"] = scores.per_query
        models.append(record)
    report = {"task": task.name, "data": str(task.path), **task.counts, **task.baselines}
    if len(entries) > 1:
        report["bootstrap"] = {"resamples": RESAMPLES, "seed": SEED, "level": 0.95}
    print(json.dumps({**report, "models": models}))


def print_figures(task: Task, entries: Sequence[Entry]) -> None:
    """Print a column for each model, and each one's difference from the first."""
    counts = ", ".join(f"{name}: {count:,}" for name, count in task.counts.items())
    out.print(plain(f"{_TITLES[task.name]} on {task.path} ({counts})", "bold"), soft_wrap=True)
    tags = _tags(entries)
    for tag, (model, _, scores) in zip(tags, entries, strict=True):
        label = tag if len(entries) > 1 else "Model"
        note = f" ({scores.note})" if scores.note else ""
        out.print(plain(f"{label}: {model}{note}"), soft_wrap=True)

    keys = list(dict.fromkeys(key for entry in entries for key in entry.scores.figures))
    keys = keys or [("accuracy",)]
    gains = [_differences(entry.scores, entries[0].scores) for entry in entries[1:]]
    by_view = len(keys[0]) == 2
    table = _table(["view", ""] if by_view else [""], tags + [f"{t} - A" for t in tags[1:]])
    for previous, key in zip([(), *keys], keys, strict=False):
        names = [_LABELS.get(part, part) for part in key]
        if by_view and previous[:1] == key[:1]:
            names[0] = ""
        elif by_view and previous:
            table.add_section()
        figures = (entry.scores.figures.get(key) for entry in entries)
        values = [f"{figure.value:.2f}" if figure else "n/a" for figure in figures]
        table.add_row(*names, *values, *(_interval(gain.get(key)) for gain in gains))
    for name, value in task.baselines.items():
        table.add_row(_LABELS[name], *[f"{value:.2f}"] * len(entries))
    out.print(table)
    if any(gains):
        out.print("In brackets: the 95% interval of a paired bootstrap.", style="dim")
    if ("both", "opposite@10") in keys:
        out.print("Lower is better for opposite@10.", style="dim")


def print_queries(task: Task, entries: Sequence[Entry]) -> None:
    """Print each query's average precision, by view and model."""
    out.print("\nAverage precision of each query", style="bold")
    views = list(entries[0].scores.per_query)
    table = _table(["query", "view"], _tags(entries))
    for key, text in task.queries.items():
        columns = (
            "\n".join(f"{entry.scores.per_query[view]['map'][key]:.2f}" for view in views)
            for entry in entries
        )
        short = text if len(text) <= 100 else f"{text[:100]}..."
        table.add_row(plain(f"{key}: {short}"), "\n".join(views), *columns)
    out.print(table)


def print_tagging(sets: Mapping[str, Figures], fingerprint: str, *, as_json: bool) -> None:
    """Print a row for each method, on each set and as the mean of several."""
    mean = mean_over(list(sets.values()))
    if as_json:
        print(json.dumps({"task": "tags", "fingerprint": fingerprint, "sets": sets, "mean": mean}))
        return
    for name, figures in [*sets.items(), *([("average", mean)] if len(sets) > 1 else [])]:
        measures = list(dict.fromkeys(measure for row in figures.values() for measure in row))
        table = _table(["method"], [_LABELS.get(m, m).replace(" ", "\n") for m in measures])
        for method, row in figures.items():
            table.add_row(method, *(f"{row[m]:.1f}" if m in row else "" for m in measures))
        out.print(plain(f"Tags on {name}", "bold"), table)
    out.print("Errors and widths are medians, in percent of the true count.", style="dim")


def _tags(entries: Sequence[Entry]) -> list[str]:
    """Models' names are too long for column heads."""
    if len(entries) == 1:
        return ["score"]
    return [chr(ord("A") + at) if at < 26 else str(at + 1) for at in range(len(entries))]


def _table(names: Sequence[str], numbers: Sequence[str]) -> Table:
    return Table(
        *(Column(name, overflow="fold") for name in names),
        *(Column(name, justify="right", overflow="fold") for name in numbers),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )


def _differences(scores: Scores, baseline: Scores) -> dict[Key, Difference]:
    return {
        key: difference(figure, baseline.figures[key])
        for key, figure in scores.figures.items()
        if key in baseline.figures
    }


def _interval(gain: Difference | None) -> str:
    return "n/a" if gain is None else f"{gain.value:+.2f} [{gain.low:+.2f}, {gain.high:+.2f}]"


def _nested(values: Mapping[Key, object]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*groups, name), value in values.items():
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[name] = value
    return tree
