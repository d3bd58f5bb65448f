"""Reads a Hugging Face or sentence-transformers folder without PyTorch or transformers."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, normalizers

from .families import Backbone, backbone_of, position_limit
from .folder import WEIGHTS_FILE, Pooling, Spec, damaged, read_json, write_spec
from .hub_tokenizer import read_tokenizer
from .tokens import TextTokenizer
from .weights import Weights

CONFIG_FILE = "config.json"
_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
}
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS_FILE).exists():
        return [folder / WEIGHTS_FILE]
    if shards := sorted(folder.glob("model-*-of-*.safetensors")):
        return shards
    raise FileNotFoundError(
        f"{folder} has no model.safetensors. Pickled weights are never read: "
        "convert them to safetensors first."
    )


def read_weights(folder: Path, backbone: Backbone) -> Weights:
    """Name the tensors as a bare transformer of today does."""

    def rename(name: str) -> str:
        part, dot, kind = name.removeprefix(backbone.family.prefix).rpartition(".")
        return part + dot + _OLD_NAMES.get(kind, kind)

    return Weights(weight_files(folder), rename)


def token_limit(folder: Path, config: dict[str, Any], tokenizer_limit: object = None) -> int:
    """As in sentence-transformers, its own setting overrides the tokenizer's."""
    limit = (
        _sentence_settings(folder).get("max_seq_length")
        or tokenizer_limit
        or read_json(folder / "tokenizer_config.json").get("model_max_length")
        or position_limit(config)
    )
    if not isinstance(limit, int | float) or not limit > 2:
        raise damaged(folder, f"its longest text is {limit!r:.20} tokens")
    return int(min(limit, position_limit(config)))


def single_vector(
    folder: Path, config: dict[str, Any], dim: int, tokenizer: Tokenizer, limit: object = None
) -> tuple[Spec, TextTokenizer]:
    """Apply the folder's sentence-transformers settings, if it has any."""
    if _sentence_settings(folder).get("do_lower_case"):
        _lower_case(tokenizer)
    spec = Spec(
        encoder="single",
        pooling=pooling_of(folder),
        dim=dim,
        max_tokens=token_limit(folder, config, limit),
        backbone={key: value for key, value in config.items() if key != "_name_or_path"},
    )
    return spec, TextTokenizer(tokenizer, spec.max_tokens)


def convert(folder: Path, destination: Path) -> bool:
    """Write a model in our format, byte for byte as through transformers, which the fingerprint
    needs. Return False, with nothing written, if only transformers can read it."""
    weight_files(folder)
    pooling_of(folder)
    config = read_json(folder / CONFIG_FILE)
    backbone = backbone_of(config, folder / CONFIG_FILE)
    tokenizer = read_tokenizer(folder, config, backbone.family.tokenizer) if backbone else None
    if backbone is None or tokenizer is None:
        return False
    spec, text_tokenizer = single_vector(folder, config, backbone.hidden_size, tokenizer)
    weights, shapes = read_weights(folder, backbone), backbone.shapes()
    if missing := [name for name in shapes if name not in weights]:
        raise lacking(folder, missing)
    for name, shape in shapes.items():
        weights.check(name, shape)
    state = {f"backbone.{name}": weights.floats(name, *shape) for name, shape in shapes.items()}
    # transformers first brings the weights to the type that the configuration names.
    if (config.get("dtype") or config.get("torch_dtype")) == "float16":
        for tensor in state.values():
            tensor[:] = tensor.astype(np.float16)
    save_file(state, destination / WEIGHTS_FILE)
    text_tokenizer.save(destination)
    write_spec(destination, spec)
    return True


def lacking(folder: Path, missing: list[str]) -> ValueError:
    return ValueError(f"{folder} lacks weights such as {min(missing)}. Save the model again.")


def _sentence_settings(folder: Path) -> dict[str, Any]:
    # Older releases named the file after the family.
    paths = [folder / "sentence_bert_config.json", *sorted(folder.glob("sentence_*_config.json"))]
    return next((read_json(path) for path in paths if path.exists()), {})


def _lower_case(tokenizer: Tokenizer) -> None:
    normalizer = tokenizer.normalizer
    described = "" if normalizer is None else json.dumps(json.loads(normalizer.__getstate__()))
    if not re.search(r'"type": "Lowercase"|"lowercase": true', described):
        steps = [normalizers.Lowercase(), *([] if normalizer is None else [normalizer])]
        tokenizer.normalizer = normalizers.Sequence(steps)


def pooling_of(folder: Path) -> Pooling:
    """Return the pooling that a sentence-transformers folder asks for, or else the mean."""
    pooling: Pooling = "mean"
    for module in read_json(folder / "modules.json", list[dict[str, Any]]):
        kind = str(module.get("type")).rpartition(".")[2]
        if kind == "Pooling":
            settings = read_json(folder / str(module.get("path", "")) / CONFIG_FILE)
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
