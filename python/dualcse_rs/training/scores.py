"""The file of a teacher's scores. It names texts by their hash, so it holds none of them."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ..analysis.tables import replace_file
from ..files.document_file import ReadOptions, open_documents
from ..text.cleaning import clean

_FORMAT_VERSION = 1
_PAIR = np.dtype([("text", "<u8"), ("statement", "<u4"), ("log_odds", "<f2")])


class _Header(msgspec.Struct):
    format: Literal["dualcse-scores"]
    format_version: int


class _Stored(_Header):
    teacher: str
    reading: ReadOptions
    statements: list[str]
    pairs: bytes


@dataclass
class Scores:
    """Model-labelled log-odds by a text's hash and a statement, in the order they were asked."""

    teacher: str
    reading: ReadOptions
    log_odds: dict[tuple[int, str], float] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Scores":
        content = path.read_bytes()
        try:
            version = msgspec.msgpack.decode(content, type=_Header).format_version
            if version <= _FORMAT_VERSION:
                stored = msgspec.msgpack.decode(content, type=_Stored)
                pairs = np.frombuffer(stored.pairs, _PAIR)
                if not np.isfinite(pairs["log_odds"]).all():
                    raise ValueError("a score is not a number")
                odds = {(text, stored.statements[at]): z for text, at, z in pairs.tolist()}
                return cls(stored.teacher, stored.reading, odds)
        except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
            raise ValueError(
                f"{path} is not a file of scores, or is damaged ({error}). Name another file."
            ) from error
        raise ValueError(f"{path} was written by a later release. Upgrade dualcse-rs.")

    def write(self, path: Path) -> None:
        """Replace the file, whole or not at all."""
        numbers: dict[str, int] = {}
        pairs = [
            (text, numbers.setdefault(statement, len(numbers)), odds)
            for (text, statement), odds in self.log_odds.items()
        ]
        packed = np.array(pairs, _PAIR).tobytes()
        stored = _Stored(
            "dualcse-scores", _FORMAT_VERSION, self.teacher, self.reading, [*numbers], packed
        )
        replace_file(path, lambda draft: draft.write_bytes(msgspec.msgpack.encode(stored)))


def chance_of(log_odds: float) -> float:
    """Return the sigmoid of (log_odds + 1) / 2: a teacher is too sure, and too slow to say yes."""
    return 0.5 + 0.5 * math.tanh((log_odds + 1) / 4)


def texts_by_hash(source: Path, reading: ReadOptions) -> dict[int, str]:
    """Read the distinct texts of a file, cleaned. The hash is of the text as it was written."""
    with open_documents(source, reading) as file:
        return {
            int.from_bytes(hashlib.sha256(document.text.encode()).digest()[:8], "little"): text
            for document in file
            if (text := clean(document.text))
        }
