"""The file of a taught set: each statement's rule, with none of the texts that taught it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ..tables import check_destination, replace_file
from .corpus import Corpus
from .rule import Rule
from .teaching import Pupil

_FORMAT, _VERSION = "dualcse-tags", 1
_MAX_BYTES = 256 << 20


class _Heading(msgspec.Struct):
    format: str
    version: int


class _Entry(msgspec.Struct):
    statement: Annotated[str, msgspec.Meta(min_length=1)]
    rule: Rule
    learned: list[int]


class _Set(_Heading):
    fingerprint: str
    statements: Annotated[list[_Entry], msgspec.Meta(min_length=1)]


def save_taught(path: str | os.PathLike[str], corpus: Corpus, pupils: Sequence[Pupil]) -> None:
    """Write the pupils' rules, whole or not at all."""
    entries = [_Entry(pupil.statement, pupil.rule, pupil.learned()) for pupil in pupils]
    whole = _Set(_FORMAT, _VERSION, corpus.about.fingerprint, entries)
    data = msgspec.json.encode(whole, enc_hook=lambda numbers: numbers.tolist())
    replace_file(check_taught_destination(path), lambda draft: draft.write_bytes(data + b"\n"))


def check_taught_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse to write over anything but another taught set."""
    destination = Path(path).expanduser()
    if destination.is_file():
        with destination.open("rb") as file:
            if _FORMAT.encode() in file.read(64):
                return destination
        raise FileExistsError(f"{path} exists, and is not a taught set. Name a new file.")
    return check_destination(destination, ".json")


class TaughtSet:
    """A file that `save_taught` wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path = Path(path).expanduser()
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"{path} is past the limit of {_MAX_BYTES >> 20} MB for a taught set.")
        data = path.read_bytes().removeprefix("\ufeff".encode())
        try:
            heading = msgspec.json.decode(data, type=_Heading)
            if heading.format != _FORMAT:
                raise msgspec.DecodeError(f"its format is {heading.format!r}")
            if heading.version != _VERSION:
                raise ValueError(
                    f"{path} has format version {heading.version}, and this release reads "
                    f"{_VERSION}. Upgrade dualcse-rs."
                )
            self._set = msgspec.json.decode(data, type=_Set, dec_hook=_as_vector)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{path} is not a taught set, or is damaged: {error}.") from None
        self.statements = list(dict.fromkeys(entry.statement for entry in self._set.statements))

    def check_model(self, fingerprint: str) -> None:
        if self._set.fingerprint != fingerprint:
            raise ValueError(
                f"{self._path} was taught with the model {self._set.fingerprint[:12]}, and these "
                f"texts are read by {fingerprint[:12]}. Name that model with `model=`, or teach "
                "this one from the same labels with `labels=`."
            )

    def pupils(self, corpus: Corpus) -> dict[str, Pupil]:
        """Return each statement as it was left, now for these documents."""
        self.check_model(corpus.about.fingerprint)
        entries = self._set.statements
        for entry in entries:
            rule = entry.rule
            vectors = [rule.plain, rule.refined, *([rule.lesson.direction] if rule.lesson else [])]
            is_sound = 0 <= rule.trust <= 1 and rule.usual_length >= 1
            if not is_sound or any(vector.shape != (corpus.about.dim,) for vector in vectors):
                raise ValueError(f"{self._path} is damaged, at {entry.statement!r}. Save it again.")
        return {e.statement: Pupil(corpus, e.statement, e.rule, e.learned) for e in entries}


def _as_vector(_kind: type, numbers: Any) -> Any:
    return np.array(msgspec.convert(numbers, list[float]), np.float32)
