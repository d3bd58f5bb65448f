"""Opens a Hugging Face or sentence-transformers folder in PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Encoding
from torch.nn.utils.rnn import pad_sequence

from . import hub
from .encoders import SingleEncoder
from .families import backbone_of
from .families import position_limit as position_limit
from .folder import SPEC_FILE, read_json
from .hub_tokenizer import read_tokenizer
from .network import Network, build_backbone, check_fits
from .weights import Floats

_PAIRS_PER_BATCH = 16


def open_network(folder: Path) -> Network:
    """Open one of our models, or somebody else's."""
    return Network.open(folder) if (folder / SPEC_FILE).exists() else from_pretrained(folder)


def from_pretrained(folder: Path) -> Network:
    """Read a folder as a single-vector model."""
    hub.pooling_of(folder)
    loaded = _load(transformers.AutoModel, folder)
    unsuited = ValueError(
        f"{folder} holds a {loaded.config.model_type} model. "
        "Choose a BERT- or RoBERTa-style encoder."
    )
    config = loaded.config.to_diff_dict()
    # Our own reading comes first, so that an export has the fingerprint of every install.
    known = backbone_of(config, folder / hub.CONFIG_FILE)
    tokenizer = read_tokenizer(folder, config, known.family.tokenizer) if known else None
    limit = None
    if tokenizer is None:
        theirs = pretrained_tokenizer(folder)
        if loaded.config.is_encoder_decoder or theirs.cls_token is None:
            raise unsuited
        tokenizer, limit = theirs.backend_tokenizer, theirs.model_max_length
    dim = loaded.config.hidden_size
    spec, text_tokenizer = hub.single_vector(folder, config, dim, tokenizer, limit)
    backbone = build_backbone(spec.backbone)
    backbone.load_state_dict(loaded.state_dict(), strict=False)
    network = Network(spec, text_tokenizer, SingleEncoder(backbone, spec).eval())
    if not _can_pack(network):
        raise unsuited
    return network


def pretrained_tokenizer(folder: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def pretrained_classifier(folder: Path) -> Callable[[Sequence[Encoding]], Floats]:
    """Return a function from pairs of texts to their logits."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = _load(transformers.AutoModelForSequenceClassification, folder).float().to(device).eval()

    def padded(rows: list[list[int]], filler: int = 0) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], True, filler).to(device)

    def classify(pairs: Sequence[Encoding]) -> Floats:
        logits = np.empty((len(pairs), model.config.num_labels), np.float32)
        order = np.argsort([len(pair) for pair in pairs])
        for start in range(0, len(pairs), _PAIRS_PER_BATCH):
            rows = order[start : start + _PAIRS_PER_BATCH]
            batch = [pairs[row] for row in rows]
            inputs = {
                "input_ids": padded([pair.ids for pair in batch], model.config.pad_token_id or 0),
                "attention_mask": padded([pair.attention_mask for pair in batch]),
            }
            if getattr(model.config, "type_vocab_size", 0) > 1:
                inputs["token_type_ids"] = padded([pair.type_ids for pair in batch])
            with torch.no_grad():
                logits[rows] = model(**inputs).logits.cpu().numpy()
        return logits

    return classify


def _load(kind: Any, folder: Path) -> Any:
    files = hub.weight_files(folder)
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    check_fits(read_json(folder / hub.CONFIG_FILE), files)
    loaded, report = kind.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if missing := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
        raise hub.lacking(folder, missing)
    return loaded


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
