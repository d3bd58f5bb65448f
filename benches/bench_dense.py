"""Cosine matrices and InfoNCE beside NumPy and torch, normalising included."""

import math

import numpy as np
import peers
import pytest
import torch
from cases import in_turns
from corpora import normal

import dualcse_rs as dc

COSINES = {
    "dualcse": dc.cosine_matrix,
    "NumPy": peers.cosines_by_numpy,
    "torch": peers.cosines_by_torch,
}
SHAPES = {"4096×4096×768": (4096, 768), "64 batches of 64×64×384": (64, 64, 384)}


@pytest.mark.parametrize("who", in_turns(COSINES, 4))
@pytest.mark.parametrize("label", SHAPES, ids=["large", "batched"])
def test_dense_cosine_matrix(measure, label, who):
    shape = SHAPES[label]
    a, b = normal(*shape, seed=0), normal(*shape, seed=1)
    result = measure(
        lambda: COSINES[who](a, b),
        group="dense",
        label=f"cosine_matrix, {label}",
        who=who,
        seconds=0.4,
        float32=math.prod(shape) * shape[-2],
    )
    assert np.abs(np.asarray(result) - dc.cosine_matrix(a, b)).max() < 1e-5


@pytest.mark.parametrize("who", in_turns(["dualcse", "torch"], 12))
@pytest.mark.parametrize("n", [64, 512, 4096])
def test_dense_info_nce(measure, n, who):
    anchors, candidates = normal(n, 768, seed=0), normal(n, 768, seed=1)
    mask = (np.random.default_rng(0).random((n, n)) < 0.9) | np.eye(n, dtype=bool)
    hidden, targets = torch.from_numpy(~mask), torch.arange(n)
    calls = {
        "dualcse": lambda: dc.info_nce(anchors, candidates, mask=mask),
        "torch": lambda: peers.info_nce_by_torch(anchors, candidates, hidden, targets),
    }
    label = f"masked info_nce, N = {n}, d = 768"
    loss = measure(
        calls[who], group="dense", label=label, who=who, seconds=0.1, float32=n * n * 768
    )
    assert loss == pytest.approx(calls["dualcse"](), rel=1e-5)
