"""The PyTorch encoders. Each maps texts to unit vectors of shape (2, texts, dim): r, then u."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from .folder import Pooling, Spec
from .packing import OneText, Texts


def embed(backbone: nn.Module, pooling: Pooling, texts: Texts) -> Tensor:
    """Run a transformer and pool its token states into one vector a text."""
    states = backbone(**texts.inputs()).last_hidden_state.float()
    return texts.first(states) if pooling == "cls" else texts.mean(states)


class Encoder(nn.Module):
    def __init__(self, backbone: nn.Module, spec: Spec) -> None:
        super().__init__()
        self.backbone = backbone
        self.pooling = spec.pooling

    def forward(self, input_ids: Texts | Tensor) -> Tensor:
        texts = OneText(input_ids) if isinstance(input_ids, Tensor) else input_ids
        return functional.normalize(torch.stack(self.views(texts)).float(), dim=-1)

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class SingleEncoder(Encoder):
    """An ordinary sentence encoder: both views are its one vector."""

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        vector = embed(self.backbone, self.pooling, texts)
        return vector, vector


class BiEncoder(Encoder):
    """One transformer for each view."""

    def __init__(self, backbone: nn.Module, spec: Spec) -> None:
        super().__init__(backbone, spec)
        self.implicit_backbone = copy.deepcopy(backbone)

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        return (
            embed(self.backbone, self.pooling, texts),
            embed(self.implicit_backbone, self.pooling, texts),
        )


class CrossEncoder(Encoder):
    """One transformer, run on the text followed by the word "explicit", then by "implicit"."""

    def __init__(self, backbone: nn.Module, spec: Spec) -> None:
        super().__init__(backbone, spec)
        if spec.view_tokens is None:
            raise ValueError("A cross-encoder's settings must hold view_tokens.")
        self.view_tokens = spec.view_tokens

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        # The word is added after the text was cut to length, so it is never lost.
        explicit, implicit = (texts.followed_by(word) for word in self.view_tokens)
        return (
            embed(self.backbone, self.pooling, explicit),
            embed(self.backbone, self.pooling, implicit),
        )


class OnePassEncoder(Encoder):
    """One transformer, run once. r is the mean of its token states; u has a head of its own.

    The head gates each token, averages, and adds an MLP's correction. A gate does the work of
    attention pooling with layers that sentence-transformers has built in. Untrained, u equals r.
    """

    def __init__(self, backbone: nn.Module, spec: Spec) -> None:
        super().__init__(backbone, spec)
        self.head = nn.ModuleDict(
            {
                "gate": nn.Linear(spec.dim, 2 * spec.dim),
                "expand": nn.Linear(spec.dim, 4 * spec.dim),
                "project": nn.Linear(4 * spec.dim, spec.dim),
            }
        )
        with torch.no_grad():
            for parameter in (*self.head["gate"].parameters(), *self.head["project"].parameters()):
                parameter.zero_()
            # The gates start half open, so the values start doubled.
            self.head.get_parameter("gate.weight")[: spec.dim] = 2 * torch.eye(spec.dim)

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        states = self.backbone(**texts.inputs()).last_hidden_state.float()
        gated = texts.mean(functional.glu(self.head["gate"](states).float()))
        correction = self.head["project"](functional.gelu(self.head["expand"](gated)))
        return texts.mean(states), gated + correction


ENCODERS: dict[str, type[Encoder]] = {
    "one-pass": OnePassEncoder,
    "cross": CrossEncoder,
    "bi": BiEncoder,
    "single": SingleEncoder,
}
