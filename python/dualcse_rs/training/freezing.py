"""Stops training the lowest layers as a run goes on, which spares their backward pass."""

from collections.abc import Sequence
from typing import Any

import transformers
from torch import nn


class FreezeLayers(transformers.TrainerCallback):
    """Freezes each layer after its share of the run, and the embeddings with the first."""

    def __init__(self, encoder: nn.Module, shares: Sequence[float]) -> None:
        self._schedule: list[tuple[float, nn.Module]] = []
        for backbone in encoder.children():
            if shares and isinstance(backbone, transformers.PreTrainedModel):
                layers = next(m for m in backbone.modules() if isinstance(m, nn.ModuleList))
                if len(shares) >= len(layers):
                    raise ValueError(
                        f"freeze_layers_after must leave one of the model's {len(layers)} layers "
                        f"to train. Give it at most {len(layers) - 1} shares."
                    )
                self._schedule += [(shares[0], backbone.get_submodule("embeddings"))]
                self._schedule += zip(shares, layers, strict=False)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for share, module in self._schedule:
            if state.global_step >= share * state.max_steps:
                module.requires_grad_(False)
