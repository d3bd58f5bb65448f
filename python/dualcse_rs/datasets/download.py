"""Fetches INLI, and keeps only files that have the known hashes."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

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
            f"Could not fetch {url} ({error}). Check the network, or give a mirror as --url."
        ) from error
    if (found := hashlib.sha256(content).hexdigest()) != expected:
        raise ValueError(
            f"{url} has the SHA-256 {found}, not {expected}, and was not kept. "
            "Try again, or give another mirror as --url."
        )
    return content
