"""Runs the trials of an experiment that have no result yet."""

from pathlib import Path

import msgspec

from ..datasets.benchmarks import STS_DEV
from ..evaluation.tasks import Task, eis_task, rte_task, sts_task
from ..training.recipe import Paths
from ..training.trainer import Watcher
from .contenders import contender_of
from .plan import Test, Trial, key_of, read_experiment, trials_of
from .report import TestFigures, markdown_table, write_plot

_FORMAT_VERSION = 1


class Result(msgspec.Struct):
    row: str
    trial: dict[str, object]
    figures: TestFigures


class Results(msgspec.Struct):
    format_version: int
    results: dict[str, Result]


def run_experiment(path: Path, data: Path, output: Path, watcher: Watcher) -> str:
    """Write the results, table and plot into `output`, named as `path` is. Return the table."""
    experiment, paths = read_experiment(path), Paths(data, path.parent)
    trials = {row.name: trials_of(experiment, row, path.parent) for row in experiment.rows}
    tasks = {name: _task_of(test, paths) for name, test in experiment.tests.items()}
    output.mkdir(parents=True, exist_ok=True)
    results_file = output / f"{path.stem}.json"
    stored = _read_results(results_file)

    figures: dict[str, list[TestFigures]] = {name: [] for name in trials}
    for name, seeded in trials.items():
        for trial in seeded:
            key = key_of(trial, experiment.tests)
            if key not in stored.results:
                watcher.note(f"{name}, seed {trial.settings.seed}" if trial.trains else name)
                found = _test(trial, tasks, paths, output / "models", watcher)
                stored.results[key] = Result(name, msgspec.to_builtins(trial), found)
                partial = results_file.with_suffix(".partial")
                partial.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
                partial.replace(results_file)
            figures[name].append(stored.results[key].figures)

    table = markdown_table(figures)
    results_file.with_suffix(".md").write_text(table, encoding="utf-8")
    write_plot(figures, results_file.with_suffix(".svg"))
    return table


def _task_of(test: Test, paths: Paths) -> Task:
    if test.task == "rte":
        return rte_task(paths(test.data), None, None)
    if test.task == "eis":
        return eis_task(paths(test.data))
    return sts_task(paths(test.data), [STS_DEV] if test.task == "sts-dev" else [])


def _test(
    trial: Trial, tasks: dict[str, Task], paths: Paths, models: Path, watcher: Watcher
) -> TestFigures:
    if trial.method == "length":
        return {
            name: {"accuracy": task.baselines["length_baseline"]}
            for name, task in tasks.items()
            if task.baselines
        }
    contender = contender_of(trial, paths, models, watcher)
    return {
        name: {key: figure.value for (key,), figure in figures.items()}
        for name, task in tasks.items()
        if (figures := task.score(contender).figures)
    }


def _read_results(path: Path) -> Results:
    if not path.exists():
        return Results(_FORMAT_VERSION, {})
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=Results)
    except msgspec.DecodeError as error:
        raise ValueError(
            f"{path} does not hold an experiment's results ({error}). Name another `output=`."
        ) from error
    if stored.format_version > _FORMAT_VERSION:
        raise ValueError(f"{path} was written by a later release. Upgrade dualcse-rs.")
    return stored
