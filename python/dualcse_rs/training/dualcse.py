"""DualCSE training, from a recipe to a saved model."""

import csv
import dataclasses
import random
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from torch import Tensor

from ..datasets.benchmarks import STS_DEV, read_sts
from ..model import load
from ..model.folder import write_spec
from ..model.network import Network
from .batches import make_batch, plan_steps
from .losses import total_loss
from .names import Names
from .processes import encode_across_processes, join_processes
from .recipe import Paths, Recipe, read_recipe
from .run import Report, Run, is_finished
from .sources import Split, excluded_keys, read_split
from .start import Guides, move_towards, starting_network
from .topics import TopicBank
from .trainer import Objective, Watcher, in_precision, measure
from .validation import Measures, similarity, tune_threshold, validate

_FIRST_STAGE = "first"


class DualObjective(Objective):
    def __init__(self, recipe: Recipe, paths: Paths) -> None:
        excluded = excluded_keys(recipe.exclude, paths)
        self.splits = [read_split(source, paths, excluded) for source in recipe.sources]
        self._bank = None
        if recipe.topics:
            self._bank = TopicBank(recipe.topics, paths(recipe.topics.statements), excluded)
            self._bank.check(tag for s in self.splits for row in s.train for tag in row.topics)
        self._sts = read_sts(paths(recipe.sts_dev), STS_DEV) if recipe.sts_dev else None
        self._recipe = recipe
        self._names = {s.source.name: Names(s.train) for s in self.splits if s.source.shuffle_names}
        self._plan = plan_steps(self.splits, recipe.epochs, recipe.batch_size, recipe.seed)
        network = starting_network(recipe, recipe.encoder).to_best_device()
        if recipe.guides and recipe.guide_share:
            move_towards(network, recipe.guides[0], recipe.guide_share)
        super().__init__(network, len(self._plan), recipe)
        # Guides are no Module, so they stay out of checkpoints and the optimiser.
        losses = map(recipe.loss_of, recipe.sources)
        self._guides = None
        if any(loss.hold or loss.guided for loss in losses):
            self._guides = Guides(recipe.guides or [], network)

    def loss(self, step: int) -> Tensor:
        split, rows = self._plan[step]
        weights = self._recipe.loss_of(split.source)
        rng = random.Random(f"{self._recipe.seed} {step}")
        if names := self._names.get(split.source.name):
            rows = [names.shuffled(row, rng) for row in rows]
        if not (weights.ranking or weights.entailment or weights.implicitness or weights.hold):
            # The paper's loss does not read them, so they need no encoding.
            rows = [dataclasses.replace(row, neutral=None) for row in rows]
        batch = make_batch(rows, rng, self._bank, split.source.subjects)
        token_ids = self.token_ids(batch.texts)
        views = encode_across_processes(self.network.forward, token_ids)
        start = None
        if self._guides and (weights.hold or weights.guided):
            start = self._guides.views(batch, token_ids, whole=bool(weights.guided))
        with self.in_float32():
            return total_loss(views, batch.to(views.device), weights, start)

    def figures(self) -> Measures:
        threshold = self.network.spec.threshold or self._recipe.loss.threshold
        figures = validate(self.network, self.splits, self._bank, threshold)
        if self._sts:
            figures[STS_DEV] = similarity(self.network, self._sts)
        return figures


def train_dualcse(recipe: Recipe, paths: Paths, output: Path, watcher: Watcher) -> Report | None:
    """Train, or resume, and save the best checkpoint. Only the main process has a report."""
    join_processes()
    objective = DualObjective(recipe, paths)
    splits, network = objective.splits, objective.network
    examples = [row for s in splits for row in (*s.train, *s.validation)]
    rows = [*examples, *(row.verdicts for row in examples if row.verdicts)]
    if recipe.continues:
        first, first_paths = _first_stage(recipe, paths(recipe.continues), paths.data)
        run = Run(output, recipe, [first, *rows])
        run.claim()
        _take_weights(network, first, first_paths, output / _FIRST_STAGE, watcher)
    else:
        run = Run(output, recipe, rows)
    for split in splits:
        texts = (text for row in split.train for text in row.texts())
        watcher.note(
            f"{split.source.name}: {len(split.train):,} rows to train on, "
            f"{len(split.validation):,} to validate on.{objective.describe_cuts(texts)}"
        )
    if not run.train(objective, recipe, watcher):
        return None

    with in_precision(network, recipe):
        threshold = tune_threshold(network, splits)
    if threshold is not None:
        network.spec = replace(network.spec, threshold=threshold)
    network.save(output)
    _write_set_aside(splits, output / "set-aside")
    if recipe.export_int8:
        _export_int8(network, splits, output / "int8")
    return run.finish(measure(objective, recipe))


def _first_stage(recipe: Recipe, file: Path, data: Path) -> tuple[Recipe, Paths]:
    first = read_recipe(Recipe, file, {}).with_data(data, None)
    if first.continues:
        raise ValueError(f"{file} continues another recipe. A run can have two stages at most.")
    if (first.model, first.encoder, first.pooling) != (
        recipe.model,
        recipe.encoder,
        recipe.pooling,
    ):
        raise ValueError(
            f"A run that continues {file} needs the same model, encoder and pooling as it. "
            "Make them equal, or remove `continues`."
        )
    return first, Paths(data, file.parent)


def _take_weights(
    network: Network, first: Recipe, paths: Paths, folder: Path, watcher: Watcher
) -> None:
    """Train the first stage, unless that is done, and give `network` what it learned."""
    if not is_finished(folder):
        watcher.note(f"Training the first stage into {folder}.")
        train_dualcse(first, paths, folder, watcher)
    join_processes().wait_for_everyone()
    trained = Network.open(folder)
    network.encoder.load_state_dict(trained.encoder.state_dict())
    network.spec = replace(network.spec, threshold=trained.spec.threshold)


def _write_set_aside(splits: Sequence[Split], folder: Path) -> None:
    """Write the rows that took no part in training or validation, for `dualcse eval`."""
    for split in splits:
        if split.set_aside:
            folder.mkdir(exist_ok=True)
            with (folder / f"{split.source.name}.csv").open("w", encoding="utf-8", newline="") as f:
                rows = csv.writer(f)
                rows.writerow(
                    [
                        "premise",
                        "explicit_entailment",
                        "implied_entailment",
                        "neutral",
                        "contradiction",
                    ]
                )
                rows.writerows(
                    [row.premise, row.explicit, row.implied, row.neutral, row.contradiction]
                    for row in split.set_aside
                )


def _export_int8(network: Network, splits: Sequence[Split], folder: Path) -> None:
    from .export_onnx import export_onnx

    export_onnx(network, folder, int8=True)
    # Rounding moves the cosines a little, so the threshold is tuned on the model as it ships.
    if (threshold := tune_threshold(load(folder), splits)) is not None:
        write_spec(folder, replace(network.spec, threshold=threshold))
