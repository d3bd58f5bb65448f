"""Reads a Hugging Face or sentence-transformers folder as a single-vector model."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from .encoders import SingleEncoder
from .families import position_limit
from .folder import SPEC_FILE, Pooling, Spec
from .network import Network, build_backbone
from .tokens import TextTokenizer

_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
}


def open_network(folder: Path) -> Network:
    """Open one of our models, or somebody else's."""
    return Network.open(folder) if (folder / SPEC_FILE).exists() else from_pretrained(folder)


def from_pretrained(folder: Path) -> Network:
    if not any(folder.glob("model*.safetensors")):
        raise FileNotFoundError(
            f"{folder} has no model.safetensors. Pickled weights are never read: "
            "convert them to safetensors first."
        )
    pooling = _pooling(folder)
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    loaded, report = transformers.AutoModel.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if missing := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(f"{folder} lacks weights such as {min(missing)}. Save the model again.")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    unsuited = ValueError(
        f"{folder} holds a {loaded.config.model_type} model. "
        "Choose a BERT- or RoBERTa-style encoder."
    )
    if loaded.config.is_encoder_decoder or tokenizer.cls_token is None:
        raise unsuited
    config = loaded.config.to_diff_dict()
    config.pop("_name_or_path", None)
    backbone = build_backbone(config)
    backbone.load_state_dict(loaded.state_dict(), strict=False)
    max_tokens = min(
        _settings(folder / "sentence_bert_config.json").get("max_seq_length") or 10**9,
        tokenizer.model_max_length,
        position_limit(config),
    )
    spec = Spec(
        encoder="single",
        pooling=pooling,
        dim=loaded.config.hidden_size,
        max_tokens=max_tokens,
        backbone=config,
    )
    text_tokenizer = TextTokenizer(tokenizer.backend_tokenizer, max_tokens)
    network = Network(spec, text_tokenizer, SingleEncoder(backbone, spec).eval())
    if not _can_pack(network):
        raise unsuited
    return network


def _can_pack(network: Network) -> bool:
    """Check that the backbone follows the positions and the mask of packed texts."""
    # The first has the greatest reach, which shows up attention that is meant to be local.
    texts = [network.tokenizer.split(text)[0] for text in ("a b c " * 50, "d e", "f")]
    try:
        with torch.no_grad():
            alone = torch.cat([network.encoder(torch.tensor([ids])) for ids in texts], 1)
            return torch.allclose(network.forward(texts), alone, atol=1e-4)
    except (RuntimeError, TypeError, ValueError):
        return False


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _pooling(folder: Path) -> Pooling:
    """Return the pooling that a sentence-transformers folder asks for, or else the mean."""
    pooling: Pooling = "mean"
    for module in _settings(folder / "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            settings = _settings(folder / module["path"] / "config.json")
            kind = settings.get("pooling_mode") or "+".join(
                key.removeprefix("pooling_mode_")
                for key, is_on in settings.items()
                if key.startswith("pooling_mode_") and is_on
            )
            if str(kind) in _POOLINGS:
                pooling = _POOLINGS[kind]
                continue
        if kind not in ("Transformer", "Normalize"):
            raise ValueError(
                f"{folder} uses the sentence-transformers step {kind!r}. Only a transformer with "
                "mean or CLS pooling can be loaded; choose such a model."
            )
    return pooling
