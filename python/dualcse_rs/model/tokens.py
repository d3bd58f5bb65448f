"""Texts to token ids, the same way in training and in every runtime."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from .folder import TOKENIZER_FILE, damaged, read_small

_REMEMBERED_WORDS = 100_000
_LONGEST_REMEMBERED = 40


def checked_texts(texts: str | Iterable[str]) -> list[str]:
    """Return the texts as a list, in the order given, or say which one is not text."""
    if isinstance(texts, str):
        texts = [texts]
    # Tables and mappings iterate over their column names, and sets in no fixed order.
    is_table = getattr(texts, "ndim", 1) != 1 or hasattr(texts, "column_names")
    if is_table or isinstance(texts, Mapping | Set | bytes) or not isinstance(texts, Iterable):
        raise TypeError(
            f"texts must be a string, or a list or one column of strings, "
            f"not {type(texts).__name__}."
        )
    listed = list(texts)
    for position, text in enumerate(listed):
        if not isinstance(text, str):
            raise TypeError(
                f"texts[{position}] is {text!r:.40}, not a string. Drop or fill missing values."
            )
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"texts[{position}] holds half of a surrogate pair at character {error.start}. "
                "Read the text again with its right encoding."
            ) from error
    return listed


def open_tokenizer(folder: Path) -> Tokenizer:
    stored = read_small(folder / TOKENIZER_FILE)
    try:
        return Tokenizer.from_buffer(stored)
    except ValueError as error:
        raise damaged(folder / TOKENIZER_FILE, error) from error


class _Words(dict[str, list[int]]):
    """The ids of each run of characters between spaces, which BERT's tokenizer reads by itself.

    Most words recur, so this is several times faster than the tokenizer, and starts no threads.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        marked = tokenizer.encode("a")
        text = [at for at, sequence in enumerate(marked.sequence_ids) if sequence is not None]
        self.before, self.after = marked.ids[: text[0]], marked.ids[text[-1] + 1 :]

    @staticmethod
    def suits(tokenizer: Tokenizer) -> bool:
        added = (token.content for token in tokenizer.get_added_tokens_decoder().values())
        return (
            isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
            and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and all(content.split() == [content] and content.isascii() for content in added)
        )

    def __missing__(self, word: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(word, add_special_tokens=False).ids
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= _LONGEST_REMEMBERED:
            self[word] = ids
        return ids

    def of(self, text: str) -> list[int]:
        return list(chain.from_iterable(map(self.__getitem__, text.split(" "))))


class TextTokenizer:
    """Splits texts into at most `max_tokens` tokens, the special ones included."""

    def __init__(self, tokenizer: Tokenizer, max_tokens: int) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # A "[SEP]" that a user typed is text, not a marker.
        tokenizer.encode_special_tokens = True
        self._tokenizer = tokenizer
        self._special_count: int = tokenizer.num_special_tokens_to_add(False)
        self._words = _Words(tokenizer) if _Words.suits(tokenizer) else None
        self.max_tokens = max_tokens

    def __getstate__(self) -> dict[str, Any]:
        return {"_tokenizer": self._tokenizer, "max_tokens": self.max_tokens}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickled tokenizer forgets how it treats special tokens.
        TextTokenizer.__init__(self, state["_tokenizer"], state["max_tokens"])

    @classmethod
    def open(cls, folder: Path, max_tokens: int) -> "TextTokenizer":
        return cls(open_tokenizer(folder), max_tokens)

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)

    def count(self, text: str) -> int:
        """Count the tokens of the whole text."""
        if self._words is not None:
            return len(self._words.of(text)) + self._special_count
        return len(self._tokenizer.encode(text))

    def split(self, text: str) -> tuple[list[int], bool]:
        """Return the token ids, and whether the text was cut to fit."""
        room = self.max_tokens - self._special_count
        if self._words is not None:
            ids = self._words.of(text)
            return self._words.before + ids[:room] + self._words.after, len(ids) > room
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        was_cut = len(encoding) > room
        if was_cut:
            encoding.truncate(room)
        return self._tokenizer.post_process(encoding).ids, was_cut

    def suffix(self, word: str) -> list[int]:
        """Return the ids that follow a text when `word` is paired with it."""
        alone, paired = self._tokenizer.encode("a").ids, self._tokenizer.encode("a", word).ids
        return list(paired[len(alone) :])

    def appending(self, suffix: list[int]) -> Tokenizer:
        """Return a plain tokenizer that ends every text with `suffix`, even one that it cuts."""
        tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
        if suffix:
            ids = self.split("")[0] + suffix
            first, *last = tokens = [str(tokenizer.id_to_token(number)) for number in ids]
            tokenizer.post_processor = processors.TemplateProcessing(
                single=[first, "$A", *last],
                special_tokens=sorted(set(zip(tokens, ids, strict=True))),
            )
        return tokenizer
