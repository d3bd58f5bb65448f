"""SimCSE and CLVNS: the methods that train one vector a sentence."""

import functools
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..datasets.benchmarks import STS_DEV, read_sts
from ..model.encoders import embed
from ..model.packing import PackedTexts
from .neutral import neutral_embeddings
from .processes import encode_across_processes, join_processes
from .recipe import ClvnsRecipe, SentenceSettings, SimcseRecipe
from .run import Report, Run
from .sentence_losses import aux_loss, rank_loss, simcse_loss
from .sources import read_examples
from .start import starting_network
from .trainer import Objective, Watcher, measure
from .validation import Measures, similarity

# A sentence alone; or an anchor, its entailment and perhaps its contradiction.
Item = tuple[str, ...]


class SentenceObjective(Objective):
    """What the methods share: batches, the head that only training uses, and STS-B dev."""

    def __init__(self, recipe: SentenceSettings, items: list[Item], sts: Path | None) -> None:
        self._sts = read_sts(sts, STS_DEV) if sts else None
        self._items, self._seed = items, recipe.seed
        self._size = min(recipe.batch_size, len(items))
        self._order: tuple[int, list[Item]] = (-1, [])
        network = starting_network(recipe, "single").to_best_device()
        steps = math.ceil(recipe.epochs * (len(items) // self._size))
        super().__init__(network, steps, recipe)
        dim = network.spec.dim
        head = nn.Sequential(nn.Linear(dim, dim), nn.Tanh()) if recipe.mlp_head else nn.Identity()
        self.head = head.to(network.device)
        dropouts = (m.p for m in network.encoder.modules() if isinstance(m, nn.Dropout))
        if len(items[0]) == 1 and not any(dropouts):
            raise ValueError(
                "Without labels, dropout is what makes a sentence's two encodings differ, and it "
                "is 0. Set dropout = 0.1 in the recipe."
            )

    def batch(self, step: int) -> list[Item]:
        epoch, number = divmod(step, len(self._items) // self._size)
        if self._order[0] != epoch:
            rng = random.Random(f"{self._seed} {epoch}")
            self._order = epoch, rng.sample(self._items, len(self._items))
        return self._order[1][number * self._size : (number + 1) * self._size]

    def vectors(self, texts: Sequence[str], views: Callable[[PackedTexts], list[Tensor]]) -> Tensor:
        """Return unit vectors of shape (views, texts, dim), after the head."""

        def encode(pack: PackedTexts) -> Tensor:
            return functional.normalize(self.head(torch.stack(views(pack))).float(), dim=-1)

        forward = functools.partial(self.network.forward, encode=encode)
        return encode_across_processes(forward, self.token_ids(texts))

    def pooled(self, pack: PackedTexts) -> Tensor:
        return embed(self.encoder.backbone, self.network.spec.pooling, pack)

    def figures(self) -> Measures:
        return {STS_DEV: similarity(self.network, self._sts)} if self._sts else {}


class SimcseObjective(SentenceObjective):
    def __init__(self, recipe: SimcseRecipe, items: list[Item], sts: Path | None) -> None:
        super().__init__(recipe, items, sts)
        self._temperature = recipe.temperature

    def loss(self, step: int) -> Tensor:
        items = self.batch(step)
        # A sentence alone is its own positive, under other dropout.
        candidates = [item[:2][-1] for item in items] + [t for item in items for t in item[2:]]
        texts = [item[0] for item in items] + candidates
        (vectors,) = self.vectors(texts, lambda pack: [self.pooled(pack)])
        ids = torch.tensor([candidates.index(text) for text in candidates], device=vectors.device)
        with self.in_float32():
            return simcse_loss(vectors[: len(items)], vectors[len(items) :], ids, self._temperature)


class ClvnsObjective(SentenceObjective):
    def __init__(self, recipe: ClvnsRecipe, items: list[Item], sts: Path | None) -> None:
        super().__init__(recipe, items, sts)
        self._recipe = recipe

    def loss(self, step: int) -> Tensor:
        recipe = self._recipe
        h0, h1, *neutral = self.vectors([text for (text,) in self.batch(step)], self._views)
        terms = []
        with self.in_float32():
            if "cl" in recipe.losses:
                ids = torch.arange(len(h0), device=h0.device)
                terms.append(simcse_loss(h0, h1, ids, recipe.temperature))
            if "rank" in recipe.losses:
                rank, kept = rank_loss(h0, h1, recipe.margin, recipe.temperature)
                terms.append(rank)
                self.diagnostics["% of pairs kept"] = 100 * kept
            if neutral:
                terms.append(recipe.aux_weight * aux_loss(h0, h1, neutral[0], recipe.temperature))
        return torch.stack(terms).sum()

    def _views(self, pack: PackedTexts) -> list[Tensor]:
        views = [self.pooled(pack), self.pooled(pack)]
        if "aux" in self._recipe.losses:
            backbone: Any = self.encoder.backbone
            tokens = backbone.get_input_embeddings()(pack.inputs()["input_ids"])
            # Dropout would make the sentences differ by more than the noise does.
            backbone.eval()
            sample, similarity = neutral_embeddings(
                tokens, pack, lambda moved: self.pooled(pack.embedded_as(moved)), self._recipe
            )
            backbone.train(self.training)
            self.diagnostics["% neutral similarity"] = 100 * similarity
            views.append(self.pooled(pack.embedded_as(sample)))
        return views


def train_sentences(
    recipe: SimcseRecipe | ClvnsRecipe, data: Path, sts: Path | None, output: Path, watcher: Watcher
) -> Report | None:
    """Train, or resume, and save the best checkpoint. Only the main process has a report."""
    join_processes()
    is_supervised = isinstance(recipe, SimcseRecipe) and recipe.supervised
    items = _triples(data) if is_supervised else _sentences(data)
    if len(items) < 2:
        needed = "rows with an entailment" if is_supervised else "different sentences"
        raise ValueError(f"{data} has {len(items)} {needed}. Training needs two at the very least.")
    run = Run(output, recipe, [sts, *items])
    objective: SentenceObjective
    if isinstance(recipe, SimcseRecipe):
        objective = SimcseObjective(recipe, items, sts)
    else:
        objective = ClvnsObjective(recipe, items, sts)
    cut = objective.describe_cuts(text for item in items for text in item)
    watcher.note(f"{len(items):,} rows to train on.{cut}")
    if not run.train(objective, recipe, watcher):
        return None
    objective.network.save(output)
    return run.finish(measure(objective, recipe))


def _sentences(data: Path) -> list[Item]:
    """A repeated sentence would be its own negative, so each counts once."""
    return list(dict.fromkeys((row.premise,) for row in read_examples("texts", data)))


def _triples(data: Path) -> list[Item]:
    is_snli = data.is_dir() and any(data.glob("labels.*"))
    table = data / "train.csv" if data.is_dir() else data
    rows = read_examples("snli", data) if is_snli else read_examples("rows", table)
    return [
        (row.premise, entailed, *filter(None, [row.contradiction]))
        for row in rows
        for entailed in (row.explicit, row.implied)
        if entailed
    ]
