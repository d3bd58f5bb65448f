"""Distils a dual model into low-rank updates and a head on a backbone of many languages."""

import math
import random
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from msgspec import Meta, Struct
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from ..arrays.similarity import cosine_matrix
from ..datasets.benchmarks import RetrievalCollection
from ..datasets.named_rows import read_named_rows
from ..evaluation.bootstrap import mean_of
from ..evaluation.encoding import Encoded, Encoder
from ..evaluation.retrieval import evaluate_retrieval
from ..model.calibration import FITTING_TEXTS
from ..model.families import backbone_of
from ..model.folder import SPEC_FILE, TOKENIZER_FILE
from ..model.int8 import quantize
from ..model.loading import load, locate
from ..model.model import Model
from ..model.multilingual import BACKBONE
from ..model.updates import merge, write_updates
from ..model.weights import Floats
from .processes import encode_across_processes, join_processes
from .recipe import Count, Paths, Positive, Settings, Share, Weight
from .run import Report, Run
from .start import starting_network
from .trainer import Objective, Watcher, in_precision
from .validation import Measured, Measures

UPDATES_FILE = "updates.safetensors"

_ROWS_TO_ALIGN, _ROWS_TO_CALIBRATE, _STATEMENTS_PER_STEP = 2048, 32, 2048
# In validation, the teacher's best few texts for a statement are the relevant ones.
_RELEVANT_SHARE = 0.02


class Texts(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A column of a file. The teacher reads the column `original`, if that is another."""

    name: str
    file: str
    column: str = "text"
    original: str | None = None
    # Keeps the rows whose `source` column has one of these.
    only: list[str] = []
    repeat: Positive = 1


class MultilingualRecipe(Settings, frozen=True, kw_only=True):
    """The settings of `dualcse train multilingual`. The texts named "statements" are queries."""

    model: str = BACKBONE
    teacher: str = "bundled"
    epochs: Positive = 1
    layers: Count = 6
    rank: Annotated[int, Meta(ge=1, le=1024)] = 32
    ranking: Weight = 0.3
    temperature: Positive = 0.07
    holdout: Share = 0.01
    texts: list[Texts] = []  # noqa: RUF012


class Row(NamedTuple):
    name: str
    text: str
    original: str


class LowRank(nn.Module):
    """A frozen linear layer plus a trained product of two thin matrices, as in LoRA."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        outputs, inputs = linear.weight.shape
        self.linear = linear
        self.down = nn.Parameter(torch.randn(rank, inputs) / math.sqrt(inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_autocast_enabled(inputs.device.type):  # Once, not for each product.
            inputs = inputs.to(torch.get_autocast_dtype(inputs.device.type))
        change = functional.linear(functional.linear(inputs, self.down), self.up)
        outputs: Tensor = self.linear(inputs) + change
        return outputs


class Imitation(Objective):
    """Gives each text the teacher's two views of its original, and its order of statements."""

    rotation: Tensor

    def __init__(
        self, recipe: MultilingualRecipe, teacher: Model, rows: list[Row], held: list[Row]
    ) -> None:
        network = starting_network(recipe, "one-pass")
        super().__init__(network, math.ceil(len(rows) / recipe.batch_size), recipe)
        if teacher.dim != network.spec.dim or not teacher.dual:
            raise ValueError(
                f"The teacher must be a dual model with {network.spec.dim} dimensions, like "
                f"the backbone's, and {teacher.name} is not. Choose another."
            )
        self._recipe, self._rows, self._held, self._teacher = recipe, rows, held, teacher
        self._adapted = self._adapt()
        network.to_best_device()
        self._targets = Encoded(teacher, [row.original for row in (*rows, *held)])
        self._statements = [row.original for row in rows if row.name == "statements"]
        # No head turns the explicit view, so the teacher's space is turned to face the backbone's.
        some = rows[:_ROWS_TO_ALIGN]
        with in_precision(network, recipe):
            ours = network.encode([row.text for row in some]).explicit
        left, _, right = np.linalg.svd(self._targets.explicit([r.original for r in some]).T @ ours)
        self.register_buffer("rotation", torch.tensor(left @ right, device=network.device))

    def _adapt(self) -> dict[str, LowRank]:
        """Freeze the backbone, but for its top layers' biases, norms and new factors."""
        backbone = backbone_of(self.network.spec.backbone, Path(self._recipe.model, SPEC_FILE))
        if backbone is None:
            raise ValueError(f"The core does not run {self._recipe.model}. Choose another model.")
        self.encoder.backbone.requires_grad_(False)
        adapted = {}
        for number in range(backbone.num_hidden_layers)[-self._recipe.layers :]:
            at = f"backbone.{backbone.family.layers}.{number}"
            for name, module in list(self.encoder.get_submodule(at).named_modules(prefix=at)):
                for parameter in module.parameters(recurse=False):
                    parameter.requires_grad_(parameter.ndim == 1)
                if isinstance(module, nn.Linear):
                    adapted[name] = LowRank(module, self._recipe.rank)
                    self.encoder.set_submodule(name, adapted[name])
        return adapted

    def loss(self, step: int) -> Tensor:
        recipe, targets = self._recipe, self._targets
        rows = self._rows[step * recipe.batch_size : (step + 1) * recipe.batch_size]
        texts, originals = [row.text for row in rows], [row.original for row in rows]
        views = encode_across_processes(self.network.forward, self.token_ids(texts))
        count = min(_STATEMENTS_PER_STEP, len(self._statements))
        asked = random.Random(f"{recipe.seed} {step}").sample(self._statements, count)
        with self.in_float32():
            theirs = views.new_tensor(
                np.stack([targets.explicit(originals), targets.implicit(originals)])
            )
            ours = views @ self.rotation.T
            statements = views.new_tensor(targets.explicit(asked)).T / recipe.temperature
            odds, wanted = ((v @ statements).flatten(0, 1).log_softmax(1) for v in (ours, theirs))
            order = functional.kl_div(odds, wanted, reduction="batchmean", log_target=True)
            return (1 - (ours * theirs).sum(-1)).mean() + recipe.ranking * order

    def figures(self) -> Measures:
        return self.agreement(self.network)

    def agreement(self, student: Encoder) -> Measures:
        """Return the MAP on each kind of held-out text, with the teacher's best as relevant."""
        queries = {row.text: row.text for row in self._held if row.name == "statements"}
        figures = {}
        for name in dict.fromkeys(row.name for row in self._held if row.name != "statements"):
            rows = [row for row in self._held if row.name == name]
            scores = _cosines(self._targets, list(queries), [row.original for row in rows])
            best = np.argsort(-scores)[:, : math.ceil(_RELEVANT_SHARE * len(rows))]
            relevant = {
                q: dict.fromkeys(map(str, own), 1.0) for q, own in zip(queries, best, strict=True)
            }
            documents = {str(number): row.text for number, row in enumerate(rows)}
            collection = RetrievalCollection(documents, queries, relevant, {})
            found = evaluate_retrieval(student, collection).per_query["both"]["map"]
            figures[f"{name} MAP"] = Measured(mean_of(np.array([*found.values()])), len(found))
        return figures

    def _threshold(self) -> float | None:
        """Return the cosine that as many held-out pairs pass as pass the teacher's threshold."""
        if self._teacher.threshold is None:
            return None
        asked = [row.text for row in self._held if row.name == "statements"]
        rows = [row for row in self._held if row.name != "statements"]
        texts = [row.text for row in rows]
        theirs = _cosines(self._targets, asked, [row.original for row in rows])
        ours = _cosines(Encoded(self.network, [*asked, *texts]), asked, texts)
        return float(np.quantile(ours, np.mean(theirs <= self._teacher.threshold)))

    def save(self, path: Path) -> None:
        """Write what was trained, and how int8 scales each layer's inputs. This ends training."""
        spec = replace(self.network.spec, threshold=self._threshold())
        encoder, factors = self.encoder.cpu().eval(), {}
        for name, layer in self._adapted.items():
            layer.linear.weight.data += layer.up.data @ layer.down.data
            encoder.set_submodule(name, layer.linear)
            factors[name] = layer.up.data.numpy(), layer.down.data.numpy()
        trained = {name for name, tensor in encoder.named_parameters() if tensor.requires_grad}
        samples = [*FITTING_TEXTS, *(row.text for row in self._rows[:_ROWS_TO_CALIBRATE])]
        quantize(encoder, self.token_ids(samples))
        tensors = {
            name: tensor.contiguous().numpy()
            for name, tensor in encoder.state_dict().items()
            if name in trained or name.startswith("head.") or name.endswith(".input_scale")
        }
        write_updates(path, spec, factors, tensors)


def _cosines(encoded: Encoded, statements: Sequence[str], texts: Sequence[str]) -> Floats:
    asked = encoded.explicit(statements)
    views = encoded.explicit(texts), encoded.implicit(texts)
    better: Floats = np.max([cosine_matrix(asked, view) for view in views], axis=0)
    return better


def _read(recipe: MultilingualRecipe, paths: Paths) -> tuple[list[Row], list[Row]]:
    """Return the rows to train on, in order, and those held out with all their translations."""
    rows: list[Row] = []
    held: list[Row] = []
    rng = random.Random(recipe.seed)
    for source in recipe.texts:
        own: list[Row] = []
        for read in read_named_rows(paths(source.file), expect=[source.column]):
            if not source.only or read.required("source") in source.only:
                text = read.required(source.column)
                row = Row(source.name, text, read.required(source.original or source.column))
                is_held = zlib.crc32(row.original.casefold().encode()) < recipe.holdout * 2**32
                (held if is_held else own).append(row)
        passes, rest = divmod(source.repeat * recipe.epochs, 1)
        rows += own * int(passes) + rng.sample(own, round(rest * len(own)))
    rng.shuffle(rows)
    for part, remedy in ((rows, "Add [[texts]]"), (held, "Raise `holdout`")):
        names = {row.name for row in part}
        if "statements" not in names or len(names) < 2:
            raise ValueError(
                'Training and validation each need texts named "statements", and other texts. '
                f"{remedy} in the recipe."
            )
    return rows[: recipe.max_steps and recipe.max_steps * recipe.batch_size], held


def train_multilingual(
    recipe: MultilingualRecipe, paths: Paths, output: Path, watcher: Watcher
) -> Report | None:
    """Train, or resume, and save the updates beside the whole model that they make."""
    join_processes()
    rows, held = _read(recipe, paths)
    teacher, backbone = load(recipe.teacher), locate(recipe.model)
    if (backbone / SPEC_FILE).exists() or not (backbone / TOKENIZER_FILE).exists():
        raise ValueError(
            f"{recipe.model} is not a Hugging Face backbone with a {TOKENIZER_FILE}. Choose one."
        )
    run = Run(output, recipe, [teacher.fingerprint, *rows])
    watcher.note(f"The teacher reads {len({row.original for row in rows}):,} texts.")
    objective = Imitation(recipe, teacher, rows, held)
    if not run.train(objective, recipe, watcher):
        return None
    objective.save(output / UPDATES_FILE)
    merge(output / UPDATES_FILE, backbone, output)
    return run.finish(objective.agreement(load(output)))
