"""Writes a model that ONNX Runtime runs, with one copy of the weights."""

import copy
import json
import logging
import struct
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from ..model.folder import GRAPH_FILE, WEIGHTS_FILE
from ..model.int8 import quantize
from ..model.network import Network

# ONNX Runtime reads small constants, such as shapes, before it opens external files.
_SMALLEST_EXTERNAL_BYTES = 1024
# Model-written. Large activations sit in fixed channels, which a few varied texts reveal.
_CALIBRATION_TEXTS = (
    "ok",
    "The parcel arrived two weeks late, and nobody answered the phone.",
    "why was i charged $14.99 twice?? pls refund",
    'Mara asks, "Are you coming tonight?" Her brother replies, "I have an early start."',
    "The bridge (opened in 1932) carries four lanes of traffic across the river; it is 503 m long.",
    "Best pizza I've had in years - we'll definitely be back!",
    "A man in a red jacket is not walking his dog on the beach.",
    "Oh wonderful, another update that deletes all of my settings...",
    "Shares fell 3% on Monday after the company said that it would close its plants in Europe.",
    "She was over the moon, but her plan turned out to be a house of cards.",
    "Battery lasts about 6 hours, screen is bright, keyboard feels cheap",
    "Cells that lack this protein divide more slowly, which suggests a role in growth.",
)


def export_onnx(network: Network, folder: Path, *, int8: bool) -> None:
    """Save `network` with a graph whose weights point into its safetensors file."""
    encoder = copy.deepcopy(network.encoder).cpu().eval()
    if int8:
        quantize(encoder, [network.tokenizer.split(text)[0] for text in _CALIBRATION_TEXTS])
    graph = _trace(encoder, network.spec.max_tokens)
    Network(network.spec, network.tokenizer, encoder).save(folder)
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


def _point_at_weights(graph: onnx.ModelProto, weights: Path) -> None:
    with weights.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_size))
    for tensor in graph.graph.initializer:
        tensor.ClearField("metadata_props")
        if tensor.name in header and len(tensor.raw_data) >= _SMALLEST_EXTERNAL_BYTES:
            start, end = header[tensor.name]["data_offsets"]
            onnx.external_data_helper.set_external_data(
                tensor, weights.name, offset=8 + header_size + start, length=end - start
            )
            tensor.ClearField("raw_data")
