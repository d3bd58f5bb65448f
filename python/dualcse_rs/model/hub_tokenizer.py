"""Gives a Hugging Face folder the tokenizer that transformers 5 gives it, without transformers.

That library takes only the vocabulary from tokenizer.json, and the other stages from the class and
the settings in tokenizer_config.json. A model's fingerprint covers the result.
"""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from .folder import TOKENIZER_FILE, damaged, read_json, read_small

Settings = dict[str, Any]

_AS_STORED = ("PreTrainedTokenizer", "TokenizersBackend")
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_BRACKETS = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_ANGLES = dict(zip(_ROLES, ["<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"], strict=True))
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def read_tokenizer(folder: Path, config: Settings, usual_class: str) -> Tokenizer | None:
    """Return None for a tokenizer that only transformers can read."""
    settings = read_json(folder / "tokenizer_config.json")
    named = settings.get("tokenizer_class") or config.get("tokenizer_class") or usual_class
    kind = str(named).removesuffix("Fast")
    if "added_tokens_decoder" not in settings:
        settings |= read_json(folder / "special_tokens_map.json")
    stored = read_json(folder / TOKENIZER_FILE)
    if kind not in _CLASSES:
        return None
    make, specials = _CLASSES[kind]
    given = {role: settings.get(f"{role}_token", specials.get(role)) for role in _ROLES}
    if given["cls"] is None:
        return None
    try:
        words = {role: _content(token) for role, token in given.items() if token}
        tokenizer = make(folder, stored, settings, words)
        if tokenizer is not None:
            _add_tokens(tokenizer, folder, stored, settings, given, kind)
            if kind not in _AS_STORED:
                tokenizer.post_processor = _marks(kind, tokenizer, settings, words)
    # The library's errors are plain Exceptions.
    except Exception as error:
        raise damaged(folder / TOKENIZER_FILE, error) from error
    return tokenizer


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)


def _as_stored(folder: Path, stored: Settings, *_: Settings) -> Tokenizer | None:
    return Tokenizer.from_buffer(read_small(folder / TOKENIZER_FILE)) if stored else None


def _word_pieces(
    folder: Path, stored: Settings, settings: Settings, words: Settings
) -> Tokenizer | None:
    if not stored and not (folder / "vocab.txt").exists():
        return None
    if stored:
        vocabulary = stored["model"]["vocab"]
    else:
        vocabulary = models.WordPiece.read_file(str(folder / "vocab.txt"))
    if not isinstance(vocabulary, dict):
        return None
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=words["unk"]))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _byte_pairs(
    folder: Path, stored: Settings, settings: Settings, _: Settings
) -> Tokenizer | None:
    files = folder / "vocab.json", folder / "merges.txt"
    merges: list[Any]
    if stored:
        vocabulary, listed = stored["model"]["vocab"], stored["model"].get("merges", [])
        merges = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in listed]
    elif all(path.exists() for path in files):
        vocabulary, merges = models.BPE.read_file(*map(str, files))
    else:
        return None
    pairs = models.BPE(vocabulary, merges, continuing_subword_prefix="", end_of_word_suffix="")
    tokenizer = Tokenizer(pairs)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(settings.get("add_prefix_space", False))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _unigrams(folder: Path, stored: Settings, settings: Settings, _: Settings) -> Tokenizer | None:
    if not stored:
        return None
    tokenizer = Tokenizer(models.Unigram(list(map(tuple, stored["model"]["vocab"])), 3, False))
    normalizer = stored.get("normalizer") or {}
    for step in normalizer.get("normalizers", [normalizer]):
        if step.get("type") == "Precompiled":
            table = base64.b64decode(step["precompiled_charsmap"])
            tokenizer.normalizer = normalizers.Precompiled(table)
            break
    scheme = "always" if settings.get("add_prefix_space", True) else "never"
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
    )
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return tokenizer


_Maker = Callable[[Path, Settings, Settings, Settings], Tokenizer | None]
_CLASSES: dict[str, tuple[_Maker, dict[str, str]]] = {
    **dict.fromkeys(_AS_STORED, (_as_stored, {})),
    "BertTokenizer": (_word_pieces, _BRACKETS),
    "DistilBertTokenizer": (_word_pieces, _BRACKETS),
    "MPNetTokenizer": (_word_pieces, _ANGLES | {"unk": "[UNK]"}),
    "RobertaTokenizer": (_byte_pairs, _ANGLES),
    "XLMRobertaTokenizer": (_unigrams, _ANGLES),
}


def _add_tokens(
    tokenizer: Tokenizer,
    folder: Path,
    stored: Settings,
    settings: Settings,
    roles: Settings,
    kind: str,
) -> None:
    """Add the numbered tokens in order, then the special ones that were not among them."""
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    specials = [
        *filter(None, roles.values()),
        *(extra.values() if isinstance(extra, dict) else extra),
    ]
    named = {_content(token) for token in roles.values() if token}
    if "added_tokens_decoder" in settings:
        numbered = {int(at): token for at, token in settings["added_tokens_decoder"].items()}
    else:
        is_special = set(map(_content, specials)).__contains__
        numbered = {
            at: {"content": word, "special": is_special(word), "normalized": not is_special(word)}
            for word, at in read_json(folder / "added_tokens.json").items()
        }
        numbered |= {token["id"]: token for token in stored.get("added_tokens", [])}
    tokens = {_content(token): token for _, token in sorted(numbered.items())}
    present = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for token in specials:
        if isinstance(token, str):
            is_mask = kind == "MPNetTokenizer" and token == roles["mask"]
            token = {"content": token, "lstrip": is_mask}
        if _content(token) not in present:
            tokens.setdefault(_content(token), token | {"special": True})
    for content, token in tokens.items():
        added = AddedToken(content, **{flag: token[flag] for flag in _FLAGS if flag in token})
        if content in named and not added.special:
            added.special = True
        tokenizer.add_tokens([added])


def _marks(kind: str, tokenizer: Tokenizer, settings: Settings, words: Settings) -> Any:
    """Return the stage that puts the special tokens around a text."""
    roles = ("bos", "eos") if kind == "XLMRobertaTokenizer" else ("cls", "sep")
    marks: list[Any] = [(words[role], tokenizer.token_to_id(words[role])) for role in roles]
    first, last = marks
    if kind == "RobertaTokenizer":
        trims, spaces = settings.get("trim_offsets", True), settings.get("add_prefix_space", False)
        return processors.RobertaProcessing(last, first, trims, spaces)
    if kind == "MPNetTokenizer":
        return processors.RobertaProcessing(last, first, True, False)
    single, end = [first[0], "$A", last[0]], last[0]
    second = [end, "$B", end] if kind == "XLMRobertaTokenizer" else ["$B:1", f"{end}:1"]
    return processors.TemplateProcessing(single=single, pair=single + second, special_tokens=marks)
