import numpy as np
import pytest
from tiny_models import tiny_network

import dualcse_rs as dc
from dualcse_rs.model.network import Network
from dualcse_rs.model.onnx_runner import OnnxRunner
from dualcse_rs.training.export import export_model

TEXTS = ["", "the soup took hours", "the lamp fell apart again " * 8]


@pytest.mark.parametrize(
    ("kind", "family", "to"),
    [
        ("cross", "roberta", "onnx"),
        ("bi", "distilbert", "onnx"),
        ("one-pass", "bert", "onnx-int8"),
    ],
)
def test_an_export_gives_the_vectors_of_pytorch(backbones, tmp_path, kind, family, to):
    tiny_network(backbones[family], kind).save(tmp_path / "trained")
    export_model(str(tmp_path / "trained"), tmp_path / "exported", to)
    trained, exported = dc.load(tmp_path / "trained"), dc.load(tmp_path / "exported")
    assert isinstance(exported._runner, OnnxRunner)
    assert (exported.fingerprint == trained.fingerprint) == (to == "onnx")
    expected = trained.encode(TEXTS)
    # The same weights file also opens in PyTorch, for fine-tuning.
    for found in (exported.encode(TEXTS), Network.open(tmp_path / "exported").encode(TEXTS)):
        for view in ("explicit", "implicit"):
            cosines = np.sum(getattr(found, view) * getattr(expected, view), axis=1)
            assert cosines.min() > (0.99999 if to == "onnx" else 0.999)
    assert b"site-packages" not in (tmp_path / "exported/model.onnx").read_bytes()
