"""Writes a model with sentence-transformers' own modules, so that it loads without this package."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Router,
    Transformer,
)
from torch import Tensor, nn

from ..model.encoders import BiEncoder, CrossEncoder, OnePassEncoder
from ..model.network import Network


def export_sentence_transformers(network: Network, folder: Path) -> None:
    """`encode(texts)` gives the explicit view, and `encode(texts, task="implicit")` the other."""
    with tempfile.TemporaryDirectory() as scratch:
        shared, explicit, implicit = _modules(network, Path(scratch))
        router = Router(
            {"explicit": explicit, "implicit": implicit},
            default_route="explicit",
            route_mappings={("query", None): "explicit", ("document", None): "explicit"},
        )
        model = SentenceTransformer(modules=[*shared, router, Normalize()], device="cpu")
        model.save(str(folder), create_model_card=False)


def _modules(network: Network, scratch: Path) -> tuple[list[Any], list[Any], list[Any]]:
    """Return the modules that the views share, and those of each view."""
    encoder = network.encoder
    pooling = Pooling(network.spec.dim, network.spec.pooling)
    if isinstance(encoder, CrossEncoder):
        routes = [(encoder.backbone, word) for word in encoder.view_tokens]
    elif isinstance(encoder, BiEncoder):
        routes = [(encoder.backbone, []), (encoder.implicit_backbone, [])]
    else:
        implicit = _head(encoder, pooling) if isinstance(encoder, OnePassEncoder) else [pooling]
        return [_transformer(network, encoder.backbone, [], scratch)], [pooling], implicit
    first, second = (
        _transformer(network, backbone, suffix, scratch / str(view))
        for view, (backbone, suffix) in enumerate(routes)
    )
    return [], [first, pooling], [second, pooling]


def _transformer(network: Network, backbone: Any, suffix: list[int], folder: Path) -> Any:
    backbone = copy.deepcopy(backbone)
    if hasattr(backbone, "pooler"):
        # No view uses the pooler, but loading warns of a missing one.
        backbone.pooler = type(backbone)(backbone.config).pooler
    backbone.save_pretrained(folder)
    tokenizer = network.tokenizer.appending(suffix)
    limit = network.spec.max_tokens + len(suffix)
    transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizer,
        pad_token=tokenizer.id_to_token(network.spec.backbone.get("pad_token_id") or 0),
        model_max_length=limit,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
    ).save_pretrained(folder)
    return Transformer(str(folder), max_seq_length=limit)


def _head(encoder: OnePassEncoder, pooling: Pooling) -> list[Any]:
    """Dense layers cannot add an input two layers on, so it passes as GELU(x) − GELU(−x) = x."""
    weights = encoder.head.state_dict()
    dim = len(weights["project.bias"])
    identity = torch.eye(dim)
    gate = _dense(weights["gate.weight"], weights["gate.bias"], nn.GLU(), "token_embeddings")
    expand = _dense(
        torch.cat([weights["expand.weight"], identity, -identity]),
        torch.cat([weights["expand.bias"], torch.zeros(2 * dim)]),
        nn.GELU(),
    )
    project = _dense(
        torch.cat([weights["project.weight"], identity, -identity], 1),
        weights["project.bias"],
        nn.Identity(),
    )
    return [gate, pooling, expand, project]


def _dense(
    weight: Tensor, bias: Tensor, activation: nn.Module, feature: str = "sentence_embedding"
) -> Dense:
    return Dense(
        in_features=weight.shape[1],
        out_features=weight.shape[0],
        activation_function=activation,
        init_weight=weight,
        init_bias=bias,
        module_input_name=feature,
    )
