import copy
import os

import numpy as np
import onnx
import pytest
from tiny_models import tiny_backbone, tiny_network

import dualcse_rs as dc
from dualcse_rs.model.loading import locate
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
    graph = copy.copy(exported)
    graph._runner = OnnxRunner(tmp_path / "exported")
    assert (exported.fingerprint == trained.fingerprint) == (to == "onnx")
    expected = trained.encode(TEXTS)
    # The same weights file also opens in PyTorch, for fine-tuning.
    for runtime in (exported, graph, Network.open(tmp_path / "exported")):
        found = runtime.encode(TEXTS)
        for view in ("explicit", "implicit"):
            cosines = np.sum(getattr(found, view) * getattr(expected, view), axis=1)
            assert cosines.min() > (0.99999 if to == "onnx" else 0.999)
    assert b"site-packages" not in (tmp_path / "exported/model.onnx").read_bytes()
    assert_zero_points(tmp_path / "exported", 9 if to == "onnx-int8" else 0)


def assert_zero_points(folder, count):
    graph = onnx.load(folder / "model.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "DynamicQuantizeMatMul"]
    assert [stored[node.input[3]].any() for node in products] == [False] * count


def test_the_bundled_graph_states_its_zero_points_and_agrees_with_the_core():
    assert_zero_points(locate("bundled"), 39)
    model, graph = dc.load(), dc.load()
    graph._runner = OnnxRunner(locate("bundled"))
    assert np.sum(model.encode(TEXTS).implicit * graph.encode(TEXTS).implicit, axis=1).min() > 0.995


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_another_family_runs_on_onnx_runtime_from_the_hubs_cache_and_quietly(tmp_path, monkeypatch):
    source = tiny_backbone(tmp_path / "source", "electra", embedding_size=16)
    export_model(str(source), tmp_path / "blobs", "onnx")
    (tmp_path / "snapshot").mkdir()
    for number, file in enumerate(list((tmp_path / "blobs").iterdir())):
        (tmp_path / f"{number}").mkdir()
        (tmp_path / "snapshot" / file.name).symlink_to(file.rename(tmp_path / f"{number}/blob"))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    model = dc.load(tmp_path / "snapshot")
    assert isinstance(model._runner, OnnxRunner)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    expected = dc.load(source).encode(TEXTS).explicit
    np.testing.assert_allclose(model.encode(TEXTS).explicit, expected, atol=1e-5)
