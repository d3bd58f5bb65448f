"""An NLI cross-encoder, which reads a text and a statement together and judges entailment."""

import warnings
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from .calibration import CHECKING_TEXTS, FITTING_TEXTS
from .families import Backbone, backbone_of
from .folder import TOKENIZER_FILE, read_json
from .hub import CONFIG_FILE, read_weights, token_limit, weight_files
from .hub_tokenizer import read_tokenizer
from .loading import has_gpu, locate, require_torch
from .tokens import checked_texts, open_tokenizer
from .transformer import TOKEN_TYPE, Source, Tokens
from .weights import Floats

DEFAULT_JUDGE = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"

Classifier = Callable[[Sequence[Encoding]], Floats]

_MAX_TOKENS = 512
_PAIRS_PER_CHUNK = 64
# Model-written, to pair with the calibration texts.
_STATEMENTS = ("The customer is unhappy.", "This is about money", "Something was late or slow.")
# The mean shift in log-odds that int8 may cause on the checking pairs.
_INT8_SHIFT = 0.12


class Judge:
    """Judges whether texts entail statements. Get one from `load_judge`.

    Attributes:
        name: What the judge was loaded as.
    """

    def __init__(self, name: str, tokenizer: Tokenizer, classify: Classifier, label: int) -> None:
        self.name = name
        self._tokenizer, self._classify, self._label = tokenizer, classify, label

    def __repr__(self) -> str:
        return f"Judge({self.name!r})"

    def log_odds(
        self, pairs: Sequence[tuple[str, str]], *, progress: Callable[[int], object] | None = None
    ) -> Floats:
        """Return the log-odds that each (text, statement) is an entailment: above 0 means yes.

        A pair that is too long loses the end of its longer part, with a warning. `progress` is
        called now and then with the number of pairs done since its last call.
        """
        pairs = list(pairs)
        if any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
            raise TypeError("pairs must be a list of (text, statement).")
        texts, statements = (checked_texts([pair[side] for pair in pairs]) for side in (0, 1))
        odds, is_cut = np.empty(len(pairs), np.float32), False
        for start in range(0, len(pairs), _PAIRS_PER_CHUNK):
            rows = slice(start, start + _PAIRS_PER_CHUNK)
            chunk = list(map(self._tokenizer.encode, texts[rows], statements[rows]))
            is_cut |= any(pair.overflowing for pair in chunk)
            odds[rows] = _log_odds(self._classify(chunk), self._label)
            if progress:
                progress(len(chunk))
        if is_cut:
            warnings.warn("The judge read only the start of the longest texts.", stacklevel=2)
        return odds


def load_judge(name_or_folder: str | PathLike[str] | None = None) -> Judge:
    """Load an NLI classifier from a folder or the Hugging Face Hub; by default, DEFAULT_JUDGE.

    BERT, RoBERTa, XLM-R, DistilBERT, MPNet and DeBERTa-v3 run in the base install. Others need
    the `train` extra.
    """
    source = DEFAULT_JUDGE if name_or_folder is None else name_or_folder
    if not isinstance(source, str | PathLike):
        raise TypeError(f"A judge is a folder or a model's name, not {type(source).__name__}.")
    name, folder = fspath(source), locate(source)
    config = read_json(folder / CONFIG_FILE)
    label, labels = _entailment(name, config)
    weight_files(folder)
    backbone = backbone_of(config, folder / CONFIG_FILE)
    tokenizer = read_tokenizer(folder, config, backbone.family.tokenizer) if backbone else None
    if tokenizer is None and (folder / TOKENIZER_FILE).exists():
        tokenizer = open_tokenizer(folder)
    if tokenizer is None:
        require_torch()
        from .pretrained import pretrained_tokenizer

        tokenizer = pretrained_tokenizer(folder).backend_tokenizer
    max_tokens = min(token_limit(folder, config), _MAX_TOKENS)
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    # A "[SEP]" that a user typed is text, not a marker.
    tokenizer.encode_special_tokens = True
    if backbone and not has_gpu():
        classify = _in_core(folder, backbone, tokenizer, max_tokens, label, labels)
    else:
        require_torch()
        from .pretrained import pretrained_classifier

        classify = pretrained_classifier(folder)
    return Judge(name, tokenizer, classify, label)


def _entailment(name: str, config: dict[str, Any]) -> tuple[int, int]:
    """Return the number of the label that means entailment, and how many labels there are."""
    labels = config.get("id2label")
    labels = labels if isinstance(labels, dict) else {}
    for number in range(len(labels)):
        if str(labels.get(str(number))).lower().startswith("entail") and len(labels) > 1:
            return number, len(labels)
    raise ValueError(
        f"{name} cannot judge: none of its labels is 'entailment'. "
        f"Choose an NLI classifier, such as {DEFAULT_JUDGE}."
    )


def _log_odds(logits: Floats, label: int) -> Floats:
    odds: Floats = logits[:, label] - np.logaddexp.reduce(np.delete(logits, label, 1), axis=1)
    return odds


def _tokens(pairs: Sequence[Encoding]) -> Tokens:
    return [
        [word + TOKEN_TYPE * kind for word, kind in zip(pair.ids, pair.type_ids, strict=True)]
        for pair in pairs
    ]


def _in_core(
    folder: Path, backbone: Backbone, tokenizer: Tokenizer, max_tokens: int, label: int, labels: int
) -> Classifier:
    def paired(texts: Sequence[str]) -> Tokens:
        return _tokens(list(map(tokenizer.encode, texts, _STATEMENTS * len(texts))))

    def agree(rounded: Floats, exact: Floats) -> bool:
        shifts = _log_odds(rounded, label) - _log_odds(exact, label)
        return bool(np.abs(shifts).mean() <= _INT8_SHIFT)

    source = Source(read_weights(folder, backbone), backbone, "classifier", labels=labels)
    transformer = source.open(
        max_tokens, lambda: (paired(FITTING_TEXTS), paired(CHECKING_TEXTS)), agree
    )
    return lambda pairs: transformer.run(_tokens(pairs))
