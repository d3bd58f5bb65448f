"""INLI: fetching it, and reading premises with hypotheses in its columns or as plain pairs."""

from __future__ import annotations

import difflib
import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from ..files.columns import column_key, count_expected
from .named_rows import headers_of, read_named_rows

INLI_URL = (
    "https://raw.githubusercontent.com/google-deepmind/inli/"
    "5fe253e3cc1686dbb256d23ced4684cfe2750d63/INLI%20Data"
)
INLI_HASHES = {
    "train.csv": "e643900306fdb9ac2c4aa4534ec6eb0f253a87be62bf7b5ac5f2aac9c5f75042",
    "val.csv": "fa13b6603e2a99c6c16e8d770fa35d259f3fb7f4be31e3a41d69e7a71196458b",
    "test.csv": "28153a6f601ccaacf70e1f091c35548a7d72cf196b9462e0fe44ca1062131cf2",
}
# Several times the largest file. A longer answer is cut, and so fails its hash.
_MOST_BYTES = 32 << 20
_TIMEOUT_SECONDS = 60

_INLI = {
    "premise": "premise",
    "explicit_entailment": "explicit",
    "implied_entailment": "implied",
    "neutral": "neutral",
    "contradiction": "contradiction",
}
# Each layout maps a column to a field of InliRow; its first column is the premise.
_LAYOUTS = (
    _INLI,
    {"text": "premise", "meaning": "implied"},
    {"implicit": "premise", "explicit": "implied"},
)
_ACCEPTED = (
    "The accepted columns are: premise with any of explicit_entailment, implied_entailment, "
    "neutral and contradiction; or text and meaning; or implicit and explicit."
)


class ColumnsError(ValueError):
    """The file's columns fit none of the accepted layouts."""


@dataclass(frozen=True)
class InliRow:
    """A premise and whichever of its four hypotheses are known."""

    premise: str
    explicit: str | None = None
    implied: str | None = None
    neutral: str | None = None
    contradiction: str | None = None
    subject: str | None = None
    topics: tuple[str, ...] = ()

    def hypotheses(self) -> dict[str, str]:
        """Return the hypotheses that this row has, by label."""
        texts = {
            "explicit": self.explicit,
            "implied": self.implied,
            "neutral": self.neutral,
            "contradiction": self.contradiction,
        }
        return {label: text for label, text in texts.items() if text is not None}


def read_inli(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[InliRow]:
    """Read INLI's columns, (text, meaning) pairs or (implicit, explicit) pairs.

    The second text of a pair becomes the implied hypothesis. Empty cells become None.
    """
    expected = [column for layout in _LAYOUTS for column in layout]
    table = list(read_named_rows(path, encoding=encoding, expect=expected))
    if not table:
        raise ValueError(f"{path} has no rows. {_ACCEPTED}")
    layout = _layout_of(path, headers_of(table))
    premise_column, *hypothesis_columns = layout
    return [
        InliRow(
            premise=row.required(premise_column),
            subject=row.text("subject") or None,
            topics=tuple(row.text("topics").split()),
            **{layout[column]: row.text(column) or None for column in hypothesis_columns},
        )
        for row in table
        if any(row.text(column) for column in layout)
    ]


def _layout_of(path: str | os.PathLike[str], headers: list[str]) -> dict[str, str]:
    for layout in _LAYOUTS:
        premise, *hypotheses = layout
        if count_expected(headers, [premise]) and count_expected(headers, hypotheses):
            if layout is _INLI:
                _refuse_misspelt(path, headers)
            return layout
    raise ColumnsError(f"{path} has the columns {headers}. {_ACCEPTED}")


def _refuse_misspelt(path: str | os.PathLike[str], headers: list[str]) -> None:
    """Other columns are ignored, so a misspelt one would drop a whole label unnoticed."""
    others = {column_key(name): name for name in headers if not count_expected([name], _INLI)}
    missing = (column for column in _INLI if not count_expected(headers, [column]))
    for column in missing:
        for spelling in (column_key(column), _INLI[column]):
            if close := difflib.get_close_matches(spelling, others, cutoff=0.8):
                raise ValueError(
                    f"{path} has a column {others[close[0]]!r}: if it means {column!r}, rename it "
                    f"so; otherwise remove it. {_ACCEPTED}"
                )


def download_inli(folder: Path, url: str = INLI_URL) -> None:
    """Fetch the files that `folder` lacks. One that is there, but differs, is never replaced."""
    for name, expected in INLI_HASHES.items():
        path = folder / name
        if not path.exists():
            content = _fetch(f"{url.rstrip('/')}/{name}", expected)
            folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_bytes(content)
            partial.replace(path)
        elif hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise FileExistsError(f"{path} is not INLI's {name}. Move it, or name another folder.")


def _fetch(url: str, expected: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MOST_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise OSError(
            f"Could not fetch {url} ({error}). Check the network, or give a mirror as `url=`."
        ) from error
    if (found := hashlib.sha256(content).hexdigest()) != expected:
        raise ValueError(
            f"{url} has the SHA-256 {found}, not {expected}, and was not kept. "
            "Try again, or give another mirror as `url=`."
        )
    return content
