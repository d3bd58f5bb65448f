"""The untrained baselines, and the committed experiments."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_models import tiny_network

from dualcse_rs.experiments.baselines import FirstLastEncoder, Whitening
from dualcse_rs.experiments.plan import key_of, read_experiment, trials_of
from dualcse_rs.model.network import build_backbone
from dualcse_rs.training.recipe import ClvnsRecipe, Recipe, SimcseRecipe

ROOT = Path(__file__).parents[2]
EXPERIMENTS = ROOT / "recipes" / "experiments"


def test_stored_results_keep_their_keys_when_settings_are_added():
    released = [Recipe(), SimcseRecipe(), ClvnsRecipe(aux_weight=0.1)]
    assert key_of(released) == "449c665f76c1"


@pytest.mark.parametrize("name", ["dualcse-minilm", "clvns-distilbert"])
def test_documented_results_come_from_the_committed_settings(name):
    experiment = read_experiment(EXPERIMENTS / f"{name}.toml")
    planned = {
        (key_of(trial, experiment.tests), row.name)
        for row in experiment.rows
        for trial in trials_of(experiment, row, EXPERIMENTS)
    }
    stored = json.loads((ROOT / "docs" / "results" / f"{name}.json").read_bytes())["results"]
    assert stored
    assert {(key, result["row"]) for key, result in stored.items()} <= planned


def test_first_last_is_the_mean_of_those_layers(backbones):
    network = tiny_network(backbones["bert"], "single")
    backbone = build_backbone(network.spec.backbone | {"num_hidden_layers": 3}).eval()
    network.encoder = FirstLastEncoder(backbone, network.spec).eval()
    texts = ["the soup took hours", "look"]
    found = network.encode(texts).explicit

    layers = []
    for layer in backbone.encoder.layer:
        layer.register_forward_hook(lambda _module, _inputs, states: layers.append(states))
    for text, vector in zip(texts, found, strict=True):
        with torch.no_grad():
            backbone(torch.tensor([network.tokenizer.split(text)[0]]))
        expected = (layers[-3] + layers[-1])[0].mean(0)
        np.testing.assert_allclose(vector, expected / expected.norm(), atol=1e-5)


def test_whitening_gives_unit_covariance_and_drops_a_flat_direction():
    random = np.random.default_rng(0)
    sample = (random.normal(size=(200, 5)) @ random.normal(size=(5, 6)) + 3).astype(np.float32)
    whitened = Whitening(sample)(sample)
    np.testing.assert_allclose(whitened.mean(0), 0, atol=1e-4)
    np.testing.assert_allclose(np.cov(whitened, rowvar=False), np.eye(5), atol=1e-4)
    with pytest.raises(ValueError, match="more sentences"):
        Whitening(sample[:6])


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("*.toml")), ids=lambda path: path.stem)
def test_the_rows_of_a_committed_table_have_one_budget(path):
    experiment = read_experiment(path)
    trials = [t for row in experiment.rows for t in trials_of(experiment, row, EXPERIMENTS)]
    trained = [trial.settings for trial in trials if trial.trains]
    assert len({(s.model, s.epochs, s.max_steps, s.batch_size) for s in trained}) == 1
