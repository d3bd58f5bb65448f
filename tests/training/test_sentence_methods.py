"""SimCSE and CLVNS: each loss against a plain loop and the Rust core, and whole tiny runs."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_models import MAX_TOKENS, tiny_network
from watchers import Watcher

import dualcse_rs as dc
from dualcse_rs.datasets.inli import read_inli
from dualcse_rs.evaluation.figqa import evaluate_figqa
from dualcse_rs.model.encoders import embed
from dualcse_rs.model.packing import PackedTexts
from dualcse_rs.training.neutral import neutral_embeddings
from dualcse_rs.training.recipe import ClvnsRecipe, SimcseRecipe, read_recipe
from dualcse_rs.training.sentence_losses import aux_loss, rank_loss, simcse_loss
from dualcse_rs.training.sentences import SimcseObjective, train_sentences

TAU, N = 0.05, 5
RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def h():
    random = torch.randn(3, N, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return torch.nn.functional.normalize(random, dim=2)


@pytest.fixture
def sentences(toy_inli, tmp_path):
    path = tmp_path / "sentences.txt"
    path.write_text("\n".join(row.premise for row in read_inli(toy_inli / "train.csv")))
    return path


def v(a, b):
    return math.exp(a @ b / TAU)


def test_simcse_loss_with_hard_negatives(h):
    candidates = torch.cat([h[1], h[2]])
    found = simcse_loss(h[0], candidates, torch.arange(2 * N), TAU).item()
    shares = [v(h[0, i], h[1, i]) / sum(v(h[0, i], c) for c in candidates) for i in range(N)]
    assert found == pytest.approx(-np.log(shares).mean())
    assert found == pytest.approx(dc.info_nce(h[0], candidates), rel=1e-5)


def test_aux_loss(h):
    pairs = [(a * N + i, b * N + i) for a, b in ((0, 2), (1, 2), (2, 0), (2, 1)) for i in range(N)]
    flat, others = h.flatten(0, 1), ~np.eye(3 * N, dtype=bool)
    shares = [v(flat[a], flat[b]) / sum(v(flat[a], c) for c in flat[others[a]]) for a, b in pairs]
    anchors, targets = np.transpose(pairs)
    in_rust = dc.info_nce(flat[anchors], flat, targets, mask=others[anchors])
    assert aux_loss(*h, TAU).item() == pytest.approx(-np.log(shares).mean())
    assert aux_loss(*h, TAU).item() == pytest.approx(in_rust, rel=1e-5)


@pytest.mark.parametrize("margin", [0.05, 0.2, 2.1])
def test_rank_loss(h, margin):
    flat = h[:2].flatten(0, 1)
    targets = (np.arange(2 * N) + N) % (2 * N)
    mask, expected = np.zeros((2 * N, 2 * N), bool), []
    for a, p in enumerate(targets):
        positive = flat[a] @ flat[p]
        kept = [
            n for n in range(2 * N) if n not in (a, p) and flat[a] @ flat[n] > positive - margin
        ]
        expected.append(math.log(1 + sum(v(flat[a], flat[n]) / v(flat[a], flat[p]) for n in kept)))
        mask[a, [p, *kept]] = True
    loss, share = rank_loss(h[0], h[1], margin, TAU)
    assert loss.item() == pytest.approx(np.mean(expected))
    assert loss.item() == pytest.approx(dc.info_nce(flat, flat, targets, mask=mask), rel=1e-5)
    assert share == pytest.approx((mask.sum() - 2 * N) / (2 * N * (2 * N - 2)))
    # Past 2, every negative counts: the loss is symmetric NT-Xent.
    assert (share == 1) == (margin > 2)


@pytest.mark.parametrize("compare", ["tokens", "sentences"])
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_virtual_step_nears_a_half_and_spares_padding_and_weights(backbones, family, compare):
    network = tiny_network(backbones[family], "single")
    backbone = network.encoder.backbone
    ids = [network.tokenizer.split(text)[0] for text in ("the soup took hours", "so the lamp")]
    pack = PackedTexts(ids, network.spec.backbone, network.device)
    clean = backbone.get_input_embeddings()(pack.inputs()["input_ids"])

    def encode(tokens):
        return embed(backbone, "mean", pack.embedded_as(tokens))

    def distance(neutral):
        torch.manual_seed(0)
        recipe = ClvnsRecipe(neutral=neutral, compare=compare)
        sample, logged = neutral_embeddings(clean, pack, encode, recipe)
        assert torch.equal(sample[~pack.is_real], clean[~pack.is_real])
        pair = [t[pack.is_real] if compare == "tokens" else encode(t) for t in (sample, clean)]
        similarity = torch.cosine_similarity(*pair, dim=-1)
        assert logged == pytest.approx(similarity.mean().item(), abs=1e-5)
        return (similarity - 0.5).abs().mean()

    assert distance("virtual") < distance("uniform") * (0.4 if compare == "tokens" else 0.8)
    assert all(parameter.grad is None for parameter in backbone.parameters())


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (SimcseRecipe, {"mlp_head": True}),
        (ClvnsRecipe, {"compare": "sentences"}),
        (ClvnsRecipe, {"losses": ("cl", "aux"), "neutral": "normal"}),
        (ClvnsRecipe, {"losses": ("cl", "rank", "aux"), "neutral": "uniform", "noise_alone": True}),
        (ClvnsRecipe, {"losses": ("aux",)}),
    ],
)
def test_training_without_labels_lowers_the_loss(backbones, sentences, tmp_path, kind, settings):
    shared = {"epochs": 2, "batch_size": 16, "learning_rate": 5e-3, "precision": "float32"}
    recipe, watcher = kind(model=str(backbones["roberta"]), **shared, **settings), Watcher()
    train_sentences(recipe, sentences, None, tmp_path / "model", watcher)
    assert watcher.losses[-1] < 0.9 * watcher.losses[0]
    assert not dc.load(tmp_path / "model").dual


def test_supervised_simcse_learns_entailments_from_contradictions(backbones, toy_inli, tmp_path):
    settings = {"epochs": 6, "batch_size": 16, "learning_rate": 5e-3, "precision": "float32"}
    recipe = SimcseRecipe(model=str(backbones["bert"]), supervised=True, **settings)
    train_sentences(recipe, toy_inli, None, tmp_path, Watcher())
    rows = read_inli(toy_inli / "val.csv")
    assert evaluate_figqa(dc.load(backbones["bert"]), rows) < 65
    assert evaluate_figqa(dc.load(tmp_path), rows) > 90


@pytest.mark.parametrize("kind", [SimcseRecipe, ClvnsRecipe])
def test_no_dropout_or_a_batch_of_one_is_explained(backbones, sentences, tmp_path, kind):
    recipe = kind(model=str(backbones["bert"]), dropout=0)
    with pytest.raises(ValueError, match=r"Set dropout = 0\.1"):
        train_sentences(recipe, sentences, None, tmp_path / "model", Watcher())
    with pytest.raises(ValueError, match="batch_size must be at least 2"):
        read_recipe(kind, None, {"batch_size": 1})
    sentences.write_text("the same\nthe same\n")
    with pytest.raises(ValueError, match="1 different sentences"):
        train_sentences(recipe, sentences, None, tmp_path / "model", Watcher())


def test_the_command_runs_a_committed_recipe(backbones, sentences, tmp_path, dualcse):
    paths = {"recipe": RECIPES / "clvns-bert.toml", "data": sentences, "output": tmp_path / "model"}
    flags = [f"--{name}={path}" for name, path in {**paths, "model": backbones["bert"]}.items()]
    assert "% neutral similarity" in dualcse("train", "clvns", "--max-steps=2", *flags).err
    assert dc.load(tmp_path / "model").max_tokens == MAX_TOKENS


def test_train_tokens_cuts_texts_in_training_alone(backbones):
    recipe = SimcseRecipe(model=str(backbones["bert"]), train_tokens=5)
    long = "well the soup took hours"
    objective = SimcseObjective(recipe, [(long,), ("look",)], None)
    assert objective.token_ids([long]) == objective.token_ids(["well the soup"])
    whole, cut = objective.network.encode([long, "well the soup"]).explicit
    assert not np.allclose(whole, cut)
