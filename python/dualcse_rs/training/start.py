"""The network that a run starts from, and the guides that it stays near."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from ..arrays.checks import Floats
from ..model.encoders import ENCODERS
from ..model.folder import EncoderKind
from ..model.loading import load, locate
from ..model.network import Network
from ..model.pretrained import open_network, position_limit
from .batches import Batch
from .processes import encode_across_processes
from .recipe import Settings

_MOST_KEPT = 200_000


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


def move_towards(network: Network, model: str, share: float) -> None:
    """Mix the transformer's weights with those of the model that it was tuned from."""
    ours = network.encoder.backbone.state_dict()
    theirs = open_network(locate(model)).encoder.backbone.state_dict()
    if {k: v.shape for k, v in ours.items()} != {k: v.shape for k, v in theirs.items()}:
        raise ValueError(
            f"guide_share needs a first guide of the model's own shape, and {model} has another. "
            "Name the backbone that the model was tuned from, or remove guide_share."
        )
    for name, weight in ours.items():
        weight.lerp_(theirs[name].to(weight), share)


class Guides:
    """Frozen models: those named, or else a copy of `network` as it is now."""

    def __init__(self, names: Sequence[str], network: Network) -> None:
        self._device = network.device
        self._models = [load(name) for name in names]
        self._known: list[dict[str, Floats]] = [{} for _ in names]
        self._dim = max([network.spec.dim, *(model.dim for model in self._models)])
        if not names:
            frozen = copy.deepcopy(network.encoder).eval().requires_grad_(False)
            self._copy = Network(network.spec, network.tokenizer, frozen)
        elif (first := self._models[0]).dim != network.spec.dim:
            raise ValueError(
                f"The first guide, {first.name}, has {first.dim} dimensions, and the model "
                f"{network.spec.dim}. Put one of the same size first, such as the model's backbone."
            )

    def views(self, batch: Batch, token_ids: Sequence[list[int]], *, whole: bool) -> Tensor:
        """Return (guides, 2, texts, dim): if not `whole`, the first guide's of the premises.

        A narrower guide's vectors end in zeros.
        """
        rows = list(range(len(token_ids))) if whole else batch.premises.tolist()
        if self._models:
            texts = [batch.texts[at] for at in rows]
            found = [self._encode(n, texts) for n in range(len(self._models) if whole else 1)]
        else:
            found = [encode_across_processes(self._copy.forward, [token_ids[at] for at in rows])]
        views = torch.zeros(len(found), 2, len(token_ids), self._dim, device=self._device)
        for padded, own in zip(views, found, strict=True):
            padded[:, rows, : own.shape[2]] = own.to(views)
        return views

    def _encode(self, guide: int, texts: Sequence[str]) -> Tensor:
        """A large guide costs as much as the step, so the vectors of a text are kept."""
        known = self._known[guide]
        if len(known) > _MOST_KEPT:
            known.clear()
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            own = self._models[guide].encode(new)
            known.update(zip(new, np.stack([own.explicit, own.implicit], axis=1), strict=True))
        return torch.from_numpy(np.stack([known[text] for text in texts], axis=1))
