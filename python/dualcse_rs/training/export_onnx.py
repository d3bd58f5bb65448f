"""Writes a model that ONNX Runtime runs, with one copy of the weights."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from ..model.calibration import FITTING_TEXTS
from ..model.folder import GRAPH_FILE, WEIGHTS_FILE
from ..model.int8 import quantize
from ..model.network import Network
from ..model.onnx_runner import turn_off_telemetry
from ..model.weights import places_in

# ONNX Runtime reads small constants, such as shapes, before it opens external files.
_SMALLEST_EXTERNAL_BYTES = 1024


def export_onnx(network: Network, folder: Path, *, int8: bool) -> None:
    """Save `network` with a graph whose weights point into its safetensors file."""
    turn_off_telemetry()
    encoder = copy.deepcopy(network.encoder).cpu().eval()
    if int8:
        quantize(encoder, [network.tokenizer.split(text)[0] for text in FITTING_TEXTS])
    graph = _trace(encoder, network.spec.max_tokens)
    Network(network.spec, network.tokenizer, encoder).save(folder)
    _state_zero_points(graph)
    _point_at_weights(graph, folder / WEIGHTS_FILE)
    (folder / GRAPH_FILE).write_bytes(graph.SerializeToString())


def _trace(encoder: nn.Module, max_tokens: int) -> onnx.ModelProto:
    from onnxscript import optimizer

    # The exporter's remarks are about PyTorch's insides, not about the user's model.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            encoder,
            (torch.full((1, 3), 2),),
            input_names=["input_ids"],
            output_names=["views"],
            dynamic_shapes=({1: torch.export.Dim("tokens", max=max_tokens)},),
            opset_version=20,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # Folding a weight would give the graph a second copy of it.
    optimizer.optimize(program.model, input_size_limit=256, output_size_limit=256)
    graph: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and with them this computer's paths.
    parts = graph.graph
    for part in (parts, *parts.node, *parts.input, *parts.output, *parts.value_info):
        part.ClearField("metadata_props")
    return graph


def _state_zero_points(graph: onnx.ModelProto) -> None:
    """Without a zero point, ONNX Runtime before 1.30 keeps a product that saturates on AVX2."""
    shapes = {tensor.name: tensor.dims for tensor in graph.graph.initializer}
    for node in graph.graph.node:
        if node.op_type == "DynamicQuantizeMatMul":
            codes = node.input[1]
            zeros = np.zeros(shapes[codes][1], np.int8)
            node.input[3] = name = f"{codes}.zero_point"
            # A cross-encoder uses each layer twice.
            if name not in shapes:
                shapes[name] = zeros.shape
                graph.graph.initializer.append(onnx.numpy_helper.from_array(zeros, name))


def _point_at_weights(graph: onnx.ModelProto, weights: Path) -> None:
    places = places_in(weights)
    for tensor in graph.graph.initializer:
        tensor.ClearField("metadata_props")
        place = places.get(tensor.name)
        if place and len(tensor.raw_data) >= _SMALLEST_EXTERNAL_BYTES:
            onnx.external_data_helper.set_external_data(
                tensor, weights.name, offset=place.start, length=place.end - place.start
            )
            tensor.ClearField("raw_data")
