"""The network that a run starts from."""

import torch
from msgspec.structs import replace
from torch import nn

from ..model.encoders import ENCODERS
from ..model.folder import EncoderKind
from ..model.loading import locate
from ..model.network import Network
from ..model.pretrained import open_network, position_limit
from .recipe import Settings


def starting_network(settings: Settings, kind: EncoderKind | None) -> Network:
    """Open `settings.model` as an encoder of `kind`; None keeps a dual model's, or is one-pass."""
    torch.manual_seed(settings.seed)
    opened = open_network(locate(settings.model))
    was, tokenizer = opened.spec, opened.tokenizer
    kind = kind or ("one-pass" if was.encoder == "single" else was.encoder)
    if kind == "one-pass" and settings.pooling == "cls":
        raise ValueError('The one-pass encoder pools by the mean. Remove pooling = "cls".')

    view_tokens = None
    room = position_limit(was.backbone)
    if kind == "cross":
        view_tokens = tokenizer.suffix("explicit"), tokenizer.suffix("implicit")
        if view_tokens[0] == view_tokens[1]:
            raise ValueError(
                f"The tokenizer of {settings.model} cannot tell 'explicit' from 'implicit'. "
                "Choose another model or encoder."
            )
        room -= max(map(len, view_tokens))
    if settings.max_tokens and settings.max_tokens > room:
        raise ValueError(f"max_tokens can be at most {room} for {settings.model}.")
    tokenizer.max_tokens = settings.max_tokens or min(was.max_tokens, room)
    spec = replace(
        was,
        encoder=kind,
        pooling="mean" if kind == "one-pass" else settings.pooling or was.pooling,
        max_tokens=tokenizer.max_tokens,
        view_tokens=view_tokens,
        threshold=was.threshold if kind == was.encoder else None,
    )
    is_same = (kind, spec.pooling) == (was.encoder, was.pooling)
    encoder = opened.encoder if is_same else ENCODERS[kind](opened.encoder.backbone, spec)

    for name, module in encoder.named_modules():
        if isinstance(module, nn.Dropout) and settings.dropout is not None:
            module.p = settings.dropout
        if name.endswith("word_embeddings") and settings.freeze_word_embeddings:
            module.requires_grad_(False)
    return Network(spec, tokenizer, encoder)
