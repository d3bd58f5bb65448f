"""A model in PyTorch: its encoder, tokenizer and settings, kept and saved together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..arrays.embeddings import DualEmbeddings
from .encoders import ENCODERS, Encoder
from .families import MAX_LAYERS
from .folder import WEIGHTS_FILE, Spec, damaged, read_spec, write_spec
from .int8 import dequantized
from .packing import PackedTexts, groups_of
from .tokens import TextTokenizer
from .weights import Weights

# On a CPU, the states of a small group stay in the cache.
_TOKENS_PER_GROUP = {"cpu": 1024, "cuda": 32768}


def build_backbone(config: dict[str, Any]) -> nn.Module:
    """Build a transformer with random weights, and without the pooler that no encoder uses."""
    backbone: nn.Module = transformers.AutoModel.from_config(  # type: ignore[no-untyped-call]
        transformers.AutoConfig.for_model(**config),
        # On a CPU, the fused attention's backward pass takes twice as long for sentences.
        attn_implementation=None if torch.cuda.is_available() else "eager",
        dtype=torch.float32,
        trust_remote_code=False,
    )
    if hasattr(backbone, "pooler"):
        backbone.register_module("pooler", None)
    return backbone


def check_fits(config: dict[str, Any], files: list[Path]) -> None:
    """Refuse settings that ask for far more weights than there are, before making room for them."""
    stored = sum(math.prod(place.shape) for place in Weights(files).places.values())
    try:
        settings = transformers.AutoConfig.for_model(**config)
        if getattr(settings, "num_hidden_layers", 0) > MAX_LAYERS:
            raise ValueError(f"there are more than {MAX_LAYERS} layers")
        with torch.device("meta"):
            wanted = sum(weight.numel() for weight in build_backbone(config).parameters())
    # transformers checks its settings with errors of many kinds.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise ValueError(
            f"The settings in {files[0].parent} are not those of a transformer that can be built "
            f"({cause}). Choose a BERT- or RoBERTa-style encoder."
        ) from error
    if wanted > 2 * stored:
        raise damaged(files[0], f"it has {stored:,} weights, and its settings ask for {wanted:,}")


@dataclass
class Network:
    spec: Spec
    tokenizer: TextTokenizer
    encoder: Encoder

    @classmethod
    def open(cls, folder: Path) -> "Network":
        spec = read_spec(folder)
        check_fits(spec.backbone, [folder / WEIGHTS_FILE])
        encoder = ENCODERS[spec.encoder](build_backbone(spec.backbone), spec)
        try:
            encoder.load_state_dict(dequantized(load_file(folder / WEIGHTS_FILE)))
        except (SafetensorError, RuntimeError, KeyError) as error:
            raise damaged(folder / WEIGHTS_FILE, str(error).partition("\n")[0]) from error
        return cls(spec, TextTokenizer.open(folder, spec.max_tokens), encoder.eval())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        state = {name: t.cpu().contiguous() for name, t in self.encoder.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(state))
        self.tokenizer.save(folder)
        # Last, so that a folder with settings is a whole model.
        write_spec(folder, self.spec)

    @property
    def device(self) -> torch.device:
        return next(self.encoder.parameters()).device

    def to_best_device(self) -> "Network":
        self.encoder.to("cuda" if torch.cuda.is_available() else "cpu")
        return self

    def forward(
        self, token_ids: Sequence[list[int]], encode: Callable[[PackedTexts], Tensor] | None = None
    ) -> Tensor:
        """Return unit vectors of shape (2, n, dim), with gradients, in the order given.

        A training method may pass its own `encode`, which makes other views of packed texts.
        """
        budget = _TOKENS_PER_GROUP.get(self.device.type, _TOKENS_PER_GROUP["cpu"])
        groups = list(groups_of([len(ids) for ids in token_ids], budget))
        packs = (
            PackedTexts([token_ids[text] for text in group], self.spec.backbone, self.device)
            for group in groups
        )
        views = torch.cat([(encode or self.encoder)(pack) for pack in packs], 1)
        return views[:, torch.tensor([text for group in groups for text in group]).argsort()]

    def run(self, token_ids: Sequence[list[int]]) -> NDArray[np.float32]:
        """Like `forward`, without dropout or gradients."""
        was_training = self.encoder.training
        self.encoder.eval()
        try:
            with torch.no_grad():
                return self.forward(token_ids).cpu().numpy()
        finally:
            self.encoder.train(was_training)

    def encode(self, texts: Sequence[str]) -> DualEmbeddings:
        """Encode with the weights as they are now, for validation."""
        explicit, implicit = self.run([self.tokenizer.split(text)[0] for text in texts])
        return DualEmbeddings(explicit, implicit)
