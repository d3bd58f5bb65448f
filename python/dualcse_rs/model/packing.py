"""How texts are laid out for a transformer, and how its token states are pooled back by text."""

import bisect
import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .families import first_position

_NARROWEST_ROW = 32
# The last group of a batch is padded to a multiple of this.
_TOKEN_STEP = 128


class Texts(Protocol):
    def inputs(self) -> dict[str, Tensor]:
        """Return the transformer's arguments."""

    def mean(self, states: Tensor) -> Tensor:
        """Return the mean of each text's token states."""

    def first(self, states: Tensor) -> Tensor:
        """Return the state of each text's first token."""

    def followed_by(self, suffix: list[int]) -> "Texts":
        """Return the same texts with tokens added to the end of each."""


class OneText:
    """A tensor of shape (1, tokens), as an exported graph takes it."""

    def __init__(self, input_ids: Tensor) -> None:
        self._ids = input_ids

    def inputs(self) -> dict[str, Tensor]:
        return {"input_ids": self._ids}

    def mean(self, states: Tensor) -> Tensor:
        return states.mean(1)

    def first(self, states: Tensor) -> Tensor:
        return states[:, 0]

    def followed_by(self, suffix: list[int]) -> "OneText":
        return OneText(torch.cat([self._ids, torch.tensor([suffix])], 1))


class PackedTexts:
    """Texts laid end to end in rows of one width. Each attends to its own tokens alone.

    Little is lost to padding, and the shapes repeat. That matters on a CPU, where every new shape
    of a bf16 product compiles a new kernel.
    """

    def __init__(
        self, token_ids: Sequence[list[int]], backbone: dict[str, Any], device: torch.device
    ) -> None:
        self._token_ids, self._backbone, self._device = token_ids, backbone, device
        lengths = [len(ids) for ids in token_ids]
        width = _row_width(max(lengths))
        rows = list(_fill_rows(_by_length(lengths), width))
        height = math.ceil(math.ceil(len(rows) * width / _TOKEN_STEP) * _TOKEN_STEP / width)
        # A slot holds a token, its position and its text. Padding is one more text.
        padding = (backbone.get("pad_token_id") or 0, 0, len(lengths))
        slots = [padding] * (height * width)
        starts = [0] * len(lengths)
        for number, row in enumerate(rows):
            at = number * width
            for text in row:
                starts[text] = at
                slots[at : at + lengths[text]] = [
                    (t, p, text) for p, t in enumerate(token_ids[text])
                ]
                at += lengths[text]
        table = torch.tensor(slots, device=device).view(height, width, 3)
        self._ids, self._positions, self._owners = table.unbind(2)
        self._starts = torch.tensor(starts, device=device)
        self._lengths = torch.tensor(lengths, device=device)
        self._tokens = {"input_ids": self._ids}

    @property
    def is_real(self) -> Tensor:
        """Which slots hold a text's token, not padding."""
        return self._owners < len(self._lengths)

    def embedded_as(self, embeddings: Tensor) -> "PackedTexts":
        """Return the same layout with these token embeddings in place of the ids."""
        texts = copy.copy(self)
        texts._tokens = {"inputs_embeds": embeddings}
        return texts

    def inputs(self) -> dict[str, Tensor]:
        is_apart = self._owners[:, None, :, None] != self._owners[:, None, None, :]
        return {
            **self._tokens,
            "position_ids": self._positions + first_position(self._backbone),
            "attention_mask": is_apart * -1e9,
        }

    def sum(self, states: Tensor) -> Tensor:
        sums = states.new_zeros(len(self._lengths) + 1, states.shape[-1])
        return sums.index_add(0, self._owners.flatten(), states.flatten(0, 1))[:-1]

    def spread(self, values: Tensor) -> Tensor:
        """Give each token its text's row of `values`, and padding zeros."""
        return torch.cat([values, torch.zeros_like(values[:1])])[self._owners]

    def mean(self, states: Tensor) -> Tensor:
        return self.sum(states) / self._lengths[:, None]

    def first(self, states: Tensor) -> Tensor:
        return states.flatten(0, 1)[self._starts]

    def followed_by(self, suffix: list[int]) -> "PackedTexts":
        return PackedTexts([ids + suffix for ids in self._token_ids], self._backbone, self._device)


def groups_of(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Divide texts into groups that each pack into about `tokens` slots."""
    waiting = _by_length(lengths)
    while waiting:
        width = _row_width(waiting[-1][0])
        rows = zip(range(max(tokens // width, 1)), _fill_rows(waiting, width), strict=False)
        yield sorted(text for _, row in rows for text in row)


def _by_length(lengths: Sequence[int]) -> list[tuple[int, int]]:
    return sorted((length, text) for text, length in enumerate(lengths))


def _row_width(longest: int) -> int:
    return max(_NARROWEST_ROW, 1 << (longest - 1).bit_length())


def _fill_rows(waiting: list[tuple[int, int]], width: int) -> Iterator[list[int]]:
    """Take texts out of `waiting`, always the longest that fits the row."""
    while waiting:
        row, room = [], width
        while fitting := bisect.bisect_left(waiting, (room + 1, 0)):
            length, text = waiting.pop(fitting - 1)
            row.append(text)
            room -= length
        yield row
