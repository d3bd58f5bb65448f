"""Whole runs on tiny models."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from tiny_models import tiny_backbone
from watchers import Killed, Watcher

import dualcse_rs as dc
from dualcse_rs.datasets.inli import read_inli
from dualcse_rs.evaluation.bootstrap import mean_of
from dualcse_rs.evaluation.rte import evaluate_rte
from dualcse_rs.training.dualcse import DualObjective, train_dualcse
from dualcse_rs.training.recipe import Loss, Paths, Recipe
from dualcse_rs.training.trainer import uses_bf16
from dualcse_rs.training.validation import Measured


@pytest.fixture
def train(backbones, toy_inli):
    def run(output, watcher=None, family="bert", **settings):
        defaults = {"model": str(backbones[family]), "learning_rate": 5e-3, "precision": "float32"}
        recipe = Recipe(batch_size=16, **defaults | settings).with_data(toy_inli, None)
        return train_dualcse(recipe, Paths(toy_inli, toy_inli), output, watcher or Watcher())

    return run


@pytest.mark.parametrize(
    ("encoder", "family"), [("cross", "bert"), ("bi", "roberta"), ("one-pass", "distilbert")]
)
def test_each_encoder_learns_with_the_papers_loss(train, toy_inli, tmp_path, encoder, family):
    report = train(tmp_path, family=family, encoder=encoder, loss=Loss(), epochs=12, dropout=0)
    assert report.before["data meaning@1"] < 50
    assert report.after["data meaning@1"] > 80
    assert report.after["data EIS"] > 90
    model = dc.load(tmp_path)
    saved = evaluate_rte(model, read_inli(toy_inli / "val.csv"), model.threshold)
    assert saved.mean == pytest.approx(report.after["data RTE"])
    assert saved.mean > report.before["data RTE"] + 10


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(train, tmp_path):
    model = str(tiny_backbone(tmp_path / "backbone", layers=3))
    settings = {"max_steps": 20, "validate_every": 5, "dropout": 0.1}
    settings |= {"model": model, "freeze_layers_after": [0.3, 0.8]}
    train(tmp_path / "unbroken", **settings)
    with pytest.raises(Killed):
        train(tmp_path / "broken", Watcher(kill_at=13), **settings)
    half_written = tmp_path / "broken/checkpoints/checkpoint-15"
    half_written.mkdir()
    (half_written / "trainer_state.json").write_text('{"global_st')
    with pytest.raises(ValueError, match="unfinished run that differs in: seed"):
        train(tmp_path / "broken", seed=1, **settings)

    watcher = Watcher()
    train(tmp_path / "broken", watcher, **settings)
    assert watcher.steps == list(range(11, 21))
    unbroken, resumed = (
        load_file(tmp_path / f"{n}/model.safetensors") for n in ("unbroken", "broken")
    )
    for name, weights in unbroken.items():
        np.testing.assert_array_equal(resumed[name], weights)


@pytest.fixture
def first_stage(backbones, tmp_path):
    def write(more=""):
        settings = f"model = '{backbones['bert']}'\nmax_steps = 6\nlearning_rate = 5e-3\n"
        path = tmp_path / "first.toml"
        path.write_text(f"{settings}validate_every = 3\nprecision = 'float32'\n{more}")
        return str(path)

    return write


def test_a_second_stage_goes_on_from_the_first_and_resumes_in_either(train, first_stage, tmp_path):
    settings = {"continues": first_stage(), "max_steps": 8, "validate_every": 4}
    for kill_at in (5, 7):
        with pytest.raises(Killed):
            train(tmp_path / "run", Watcher(kill_at=kill_at), **settings)
    first_stage("seed = 1")
    with pytest.raises(ValueError, match="unfinished run that differs"):
        train(tmp_path / "run", **settings)

    first_stage()
    watcher = Watcher()
    report = train(tmp_path / "run", watcher, **settings)
    assert watcher.steps == [5, 6, 7, 8]
    first = json.loads((tmp_path / "run/first/training.json").read_text())
    assert report.before == first["after"] != first["before"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("continues = 'first.toml'", "two stages at most"), ("encoder = 'bi'", "the same model")],
)
def test_a_first_stage_that_does_not_fit_is_refused(train, first_stage, tmp_path, line, message):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "run", continues=first_stage(line))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("settings", "kept"), [({}, 2), ({"keep": "last"}, 3)])
def test_the_best_checkpoint_is_kept_or_on_request_the_last(
    train, tmp_path, monkeypatch, settings, kept
):
    scores, seen = iter([0, 1, 5, 2, 0]), []

    def scripted(objective):
        seen.append(objective.network.encode(["the soup took hours"]).implicit)
        return {"score": Measured(mean_of(np.array([next(scores)], float)), 1)}

    monkeypatch.setattr(DualObjective, "figures", scripted)
    train(tmp_path, max_steps=7, validate_every=3, **settings)
    saved = dc.load(tmp_path).encode("the soup took hours").implicit
    assert [at for at in range(4) if np.allclose(saved, seen[at], atol=1e-6)] == [kept]


@pytest.mark.parametrize(("encoder", "family"), [("bi", "bert"), ("one-pass", "distilbert")])
def test_layers_stop_changing_after_their_share_of_the_run(
    train, tmp_path, monkeypatch, encoder, family
):
    states = []

    def record(objective):
        states.append({k: v.clone() for k, v in objective.encoder.state_dict().items()})
        return {}

    def changed(part):
        names = [name for name in states[0] if part in name]
        assert names
        return [any(not a[n].equal(b[n]) for n in names) for a, b in pairwise(states[:3])]

    monkeypatch.setattr(DualObjective, "figures", record)
    model = str(tiny_backbone(tmp_path / "backbone", family, layers=3))
    settings = {"model": model, "encoder": encoder, "max_steps": 8, "validate_every": 4}
    train(tmp_path / "run", freeze_layers_after=[0, 0.5], **settings)
    assert changed("embeddings.") == changed("layer.0.") == [False, False]
    assert changed("layer.1.") == [True, False]
    assert changed("layer.2.") == [True, True]

    with pytest.raises(ValueError, match="at most 2 shares"):
        train(tmp_path / "refused", freeze_layers_after=[0, 0, 0], **settings)
    assert not (tmp_path / "refused").exists()


def test_bf16_trains_and_saves_float32(train, tmp_path):
    report = train(tmp_path, precision="bf16", epochs=2)
    assert report.after["data RTE"] > report.before["data RTE"]
    assert {t.dtype.name for t in load_file(tmp_path / "model.safetensors").values()} == {"float32"}


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("avx512_bf16 amx_bf16", True),
        ("avx512_bf16 sse4a", True),
        ("avx512_bf16", False),
        ("sse4a", False),
    ],
)
def test_bf16_is_chosen_only_on_cpus_that_are_faster_in_it(monkeypatch, features, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), 1))
    assert uses_bf16(Recipe()) is expected


def test_a_folder_in_use_is_left_alone(train, tmp_path):
    train(tmp_path / "model", max_steps=1)
    with pytest.raises(FileExistsError, match="holds a trained model"):
        train(tmp_path / "model", max_steps=1)
    with pytest.raises(FileExistsError, match="new or empty folder"):
        train(tmp_path, max_steps=1)


def test_the_command_fine_tunes_the_bundled_model_on_plain_pairs(tmp_path, dualcse):
    pairs = [
        f"ticket {i} is a code {i % 3};{['billing', 'fraud', 'outage'][i % 3]}" for i in range(60)
    ]
    (tmp_path / "pairs.csv").write_text("\n".join(["Text;Meaning", *pairs]))
    arguments = "train dualcse --data pairs.csv --output tuned --max-steps 2 --batch-size 8"
    printed = dualcse(*arguments.split()).out
    report = json.loads((tmp_path / "tuned/training.json").read_text())
    figures = [f"{report[when]['data meaning@1']:.1f}" for when in ("before", "after")]
    assert ["data", "meaning@1", *figures] in [line.split()[:4] for line in printed.splitlines()]
    tuned, bundled = dc.load(tmp_path / "tuned"), dc.load()
    assert tuned.fingerprint != bundled.fingerprint
    text = "The soup never came."
    assert tuned.encode(text).implicit[0] @ bundled.encode(text).implicit[0] > 0.9
