"""The families of transformers that the Rust core runs: their settings and tensors' names."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .weights import Shape


@dataclass(frozen=True)
class Family:
    """What Hugging Face calls each part. The defaults are BERT's."""

    # What a checkpoint with a task's head puts before the transformer's names.
    prefix: str = "bert."
    layers: str = "encoder.layer"
    joined: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    merge: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    project: str = "output.dense"
    output_norm: str = "output.LayerNorm"
    # A sequence classifier's first layer, activation and second layer.
    classifier: tuple[str, str, str] = ("pooler.dense", "tanh", "classifier")
    tokenizer: str = "BertTokenizer"


_ROBERTA = Family(
    prefix="roberta.",
    classifier=("classifier.dense", "tanh", "classifier.out_proj"),
    tokenizer="RobertaTokenizer",
)
FAMILIES = {
    "bert": Family(),
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, tokenizer="XLMRobertaTokenizer"),
    "mpnet": replace(
        _ROBERTA,
        prefix="mpnet.",
        joined=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        merge="attention.attn.o",
        attention_norm="attention.LayerNorm",
        tokenizer="MPNetTokenizer",
    ),
    "distilbert": Family(
        prefix="distilbert.",
        layers="transformer.layer",
        joined=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        merge="attention.out_lin",
        attention_norm="sa_layer_norm",
        expand="ffn.lin1",
        project="ffn.lin2",
        output_norm="output_layer_norm",
        classifier=("pre_classifier", "relu", "classifier"),
    ),
    "deberta-v2": Family(
        prefix="deberta.",
        joined=tuple(f"attention.self.{part}_proj" for part in ("query", "key", "value")),
        classifier=("pooler.dense", "gelu", "classifier"),
        tokenizer="DebertaV2Tokenizer",
    ),
}

MAX_LAYERS = 128

WORDS = "embeddings.word_embeddings"
POSITIONS = "embeddings.position_embeddings"
TOKEN_TYPES = "embeddings.token_type_embeddings"
EMBEDDING_NORM = "embeddings.LayerNorm"
DISTANCE_BIAS = "encoder.relative_attention_bias"
DISTANCES = "encoder.rel_embeddings"
DISTANCE_NORM = "encoder.LayerNorm"

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu-tanh",
    "gelu_fast": "gelu-tanh",
    "gelu_pytorch_tanh": "gelu-tanh",
    "relu": "relu",
}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
# These number their positions from just after their padding id.
_AFTER_PADDING = {
    *("roberta", "xlm-roberta", "xlm-roberta-xl", "roberta-prelayernorm", "camembert", "xmod"),
    *("data2vec-text", "esm", "ibert", "longformer", "luke"),
}


def first_position(config: dict[str, Any]) -> int:
    """Return the position of a text's first token."""
    if config.get("model_type") in _AFTER_PADDING:
        padding = config.get("pad_token_id")
        return (padding if isinstance(padding, int) else 1) + 1
    return 2 if config.get("model_type") == "mpnet" else 0


def position_limit(config: dict[str, Any]) -> int:
    """Return how many tokens a backbone has positions for."""
    return int(config.get("max_position_embeddings", 512)) - first_position(config)


class Backbone(msgspec.Struct, frozen=True):
    """What the core needs of a Hugging Face configuration, with its defaults and our limits."""

    model_type: str
    vocab_size: Annotated[int, msgspec.Meta(gt=0, le=1 << 22)] = 30522
    hidden_size: Annotated[int, msgspec.Meta(gt=0, le=8192)] = 768
    intermediate_size: Annotated[int, msgspec.Meta(gt=0, le=32768)] = 3072
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=0, le=MAX_LAYERS)] = 12
    num_attention_heads: Annotated[int, msgspec.Meta(gt=0, le=8192)] = 12
    max_position_embeddings: Annotated[int, msgspec.Meta(gt=0, le=65536)] = 512
    type_vocab_size: Annotated[int, msgspec.Meta(ge=0, le=256)] = 2
    layer_norm_eps: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1e-12
    hidden_act: str = "gelu"
    first_position: Annotated[int, msgspec.Meta(ge=0)] = 0
    relative_attention_num_buckets: Annotated[int, msgspec.Meta(ge=32, le=4096)] = 32
    position_buckets: Annotated[int, msgspec.Meta(ge=4, le=4096)] = 256
    max_relative_positions: Annotated[int, msgspec.Meta(le=65536)] = -1

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings - self.first_position

    def tables(self) -> dict[str, Shape]:
        """Return the shape of each table of embeddings."""
        dim = self.hidden_size
        tables: dict[str, Shape] = {WORDS: (self.vocab_size, dim)}
        if self.model_type == "deberta-v2":
            tables[DISTANCES] = (2 * self.position_buckets, dim)
        else:
            tables[POSITIONS] = (self.max_position_embeddings, dim)
        if self.model_type == "mpnet":
            tables[DISTANCE_BIAS] = (self.relative_attention_num_buckets, self.num_attention_heads)
        if self.type_vocab_size:
            tables[TOKEN_TYPES] = (self.type_vocab_size, dim)
        return tables

    def shapes(self) -> dict[str, Shape]:
        """Return the shape of every float32 tensor of the transformer."""
        dim, hidden, family = self.hidden_size, self.intermediate_size, self.family
        parts: dict[str, Shape] = {EMBEDDING_NORM: (dim,)}
        if DISTANCES in self.tables():
            parts[DISTANCE_NORM] = (dim,)
        layer = {
            **dict.fromkeys((*family.joined, family.merge), (dim, dim)),
            **dict.fromkeys((family.attention_norm, family.output_norm), (dim,)),
            family.expand: (hidden, dim),
            family.project: (dim, hidden),
        }
        for number in range(self.num_hidden_layers):
            parts |= {f"{family.layers}.{number}.{name}": shape for name, shape in layer.items()}
        weights = {f"{name}.weight": shape for name, shape in (self.tables() | parts).items()}
        return weights | {f"{name}.bias": shape[:1] for name, shape in parts.items()}

    def buckets(self, tokens: int) -> NDArray[np.uint32]:
        """Return the row of relative positions for each distance of a query after a key."""
        distance = np.arange(1 - tokens, tokens)
        size = np.abs(distance)
        if self.model_type == "mpnet":
            # Exact up to 8, and then two buckets for each doubling.
            far = 8 + np.searchsorted([12, 16, 23, 32, 46, 64, 91], size, side="right")
            return np.array(np.where(size < 8, size, far) + 16 * (distance < 0), np.uint32)
        if self.model_type == "deberta-v2":
            span, half = self.position_buckets, self.position_buckets // 2
            reach = self.max_relative_positions
            reach = max(reach if reach > 0 else self.max_position_embeddings, half + 2)
            share = np.log(np.maximum(size, half) / half) / math.log((reach - 1) / half)
            size = np.where(size <= half, size, half + np.ceil(share * (half - 1)))
            return np.array(np.clip(span + np.sign(distance) * size, 0, 2 * span - 1), np.uint32)
        return np.empty(0, np.uint32)


def backbone_of(config: dict[str, Any], source: Path) -> Backbone | None:
    """Return the settings in `config`, or None if the core cannot run such a transformer."""
    kind = config.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        return None
    if kind == "distilbert":
        config = {_DISTILBERT_KEYS.get(key, key): value for key, value in config.items()}
    if kind in ("distilbert", "mpnet"):
        config = config | {"type_vocab_size": 0}
    if kind == "deberta-v2":
        config = {"type_vocab_size": 0, "layer_norm_eps": 1e-7} | config
    activation = _ACTIVATIONS.get(str(config.get("hidden_act", "gelu")))
    if activation is None or not _is_usual(config):
        return None
    ours = {"hidden_act": activation, "first_position": first_position(config)}
    try:
        return msgspec.convert(config | ours, Backbone)
    except msgspec.ValidationError as error:
        raise ValueError(
            f"{source} describes a transformer that is damaged or too large ({error}). "
            "Copy it again, or choose another model."
        ) from error


def _is_usual(config: dict[str, Any]) -> bool:
    if config["model_type"] != "deberta-v2":
        is_absolute = config.get("position_embedding_type", "absolute") == "absolute"
        return is_absolute and not config.get("is_decoder")
    # DeBERTa's third version alone.
    terms = config.get("pos_att_type")
    return (
        (terms.split("|") if isinstance(terms, str) else terms) in (["p2c", "c2p"], ["c2p", "p2c"])
        and config.get("relative_attention") is config.get("share_att_key") is True
        and config.get("position_biased_input") is False
        and config.get("norm_rel_ebd") == "layer_norm"
        and config.get("position_buckets", -1) != -1
        and config.get("pooler_hidden_act", "gelu") == "gelu"
        and config.get("embedding_size") in (None, config.get("hidden_size"))
        and not config.get("conv_kernel_size")
    )
