"""Two CPU processes against one. `torchrun` runs this file as a script."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny_models import tiny_backbone
from watchers import Watcher

FREEZING = {"default": [], "freezing": [0.3]}


def train(backbone, data, output, shares):
    """Train, and store the gradients that the optimiser sees on the first step."""
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from dualcse_rs.training.dualcse import train_dualcse
    from dualcse_rs.training.recipe import Loss, Paths, Recipe

    gradients, watcher = {}, Watcher()

    def record(optimizer, *_):
        parameters = (p for group in optimizer.param_groups for p in group["params"])
        for number, parameter in enumerate(parameters):
            if str(number) not in gradients:
                gradients[str(number)] = parameter.grad.numpy().copy()

    # These weights keep the gradient's norm under 1, so that clipping cannot hide a wrong scale.
    loss = Loss(paper=0.001, ranking=0.001, entailment=0.001, hold=0.001)
    recipe = Recipe(
        model=str(backbone),
        loss=loss,
        dropout=0,
        batch_size=7,
        max_steps=3,
        freeze_layers_after=shares,
        precision="float32",
    )
    hook = register_optimizer_step_pre_hook(record)
    try:
        report = train_dualcse(recipe.with_data(data, None), Paths(data, data), output, watcher)
    finally:
        hook.remove()
    if report:
        save_file(gradients, output / "gradients.safetensors")
        (output / "losses.json").write_text(json.dumps(watcher.losses))


def train_each(backbone, data, folder):
    for name, shares in FREEZING.items():
        train(backbone, data, folder / name, shares)


@pytest.fixture(scope="module")
def runs(toy_inli, tmp_path_factory):
    """One launch serves all cases, since starting three processes takes most of the time."""
    folder = tmp_path_factory.mktemp("runs")
    backbone = tiny_backbone(folder / "backbone", layers=2)
    train_each(backbone, toy_inli, folder / "one")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    subprocess.run(
        [sys.executable, *launch, *local, __file__, backbone, toy_inli, folder / "two"],
        env=os.environ | loopback | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
        timeout=600,
    )
    return folder


@pytest.mark.parametrize("case", FREEZING)
def test_two_processes_give_the_loss_and_gradients_of_one(runs, case):
    one, two = runs / "one" / case, runs / "two" / case
    losses = [json.loads((run / "losses.json").read_text()) for run in (one, two)]
    assert len(losses[0]) == 3
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    expected, found = (load_file(run / "gradients.safetensors") for run in (one, two))
    assert 1e-3 < np.sqrt(sum(np.sum(g**2) for g in expected.values())) < 0.5
    for name, gradient in expected.items():
        np.testing.assert_allclose(found[name], gradient, rtol=1e-3, atol=1e-7)


if __name__ == "__main__":
    train_each(*map(Path, sys.argv[1:]))
