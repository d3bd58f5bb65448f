"""The model named "multilingual": its backbone is fetched, checked and merged once, then kept."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .folder import SPEC_FILE, TOKENIZER_FILE, WEIGHTS_FILE, fingerprint_of, hash_files, read_spec
from .model import Model

MULTILINGUAL = "multilingual"
BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BACKBONE_VARIABLE = "DUALCSE_BACKBONE"

_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_SHA256 = {
    TOKENIZER_FILE: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    WEIGHTS_FILE: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
}
_UPDATES = Path(__file__).with_name("multilingual.safetensors")
_FINGERPRINT_FILE = "fingerprint"


def is_named(source: object) -> bool:
    """A user's own model in a folder of this name comes first."""
    own = (Path(MULTILINGUAL, name) for name in (SPEC_FILE, "config.json"))
    return source == MULTILINGUAL and not any(path.exists() for path in own)


def merged_folder() -> Path:
    """Return the folder of the whole model, which the first call on a machine makes."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    name = hash_files([_UPDATES])[:16]
    folder = Path(HF_ASSETS_CACHE, "dualcse-rs", MULTILINGUAL, name).absolute()
    if not folder.exists():
        backbone = _checked(_given_backbone() or _fetched_backbone())
        try:
            _merge_into(folder, backbone)
        except OSError as error:
            raise OSError(
                f"The multilingual model could not be written to {folder.parent} ({error}). "
                "Set HF_ASSETS_CACHE to a folder that you can write to, with 130 MB free."
            ) from error
    return folder


def open_merged(open_folder: Callable[[Path], Model]) -> Model:
    """Open the whole model, and merge it again if it no longer holds what was written."""
    folder = merged_folder()
    with suppress(ValueError, FileNotFoundError):
        model = open_folder(folder)
        if model.fingerprint == (folder / _FINGERPRINT_FILE).read_text():
            return model
    shutil.rmtree(folder)
    return open_folder(merged_folder())


def _merge_into(folder: Path, backbone: Path) -> None:
    """The folder appears whole or not at all, however many processes make it at once."""
    from .updates import merge

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        merge(_UPDATES, backbone, partial)
        (partial / _FINGERPRINT_FILE).write_text(fingerprint_of(partial, read_spec(partial)))
        # safetensors writes a file that only its owner can read.
        shutil.copymode(partial / SPEC_FILE, partial / WEIGHTS_FILE)
        try:
            partial.rename(folder)
        except OSError:
            if not folder.exists():
                raise


def _given_backbone() -> Path | None:
    if not (given := os.environ.get(BACKBONE_VARIABLE)):
        return None
    folder = Path(given).expanduser()
    if missing := [name for name in _SHA256 if not (folder / name).is_file()]:
        raise FileNotFoundError(
            f"{BACKBONE_VARIABLE} names {folder}, which has no {missing[0]}. Unset it, or run "
            f"`{_download_command(folder)}`."
        )
    return folder


def _fetched_backbone() -> Path:
    from huggingface_hub import hf_hub_download

    # A mirror, or an earlier download, may have only the main branch. The hashes decide.
    for revision in (_REVISION, "main"):
        try:
            paths = [hf_hub_download(BACKBONE, name, revision=revision) for name in _SHA256]
            return Path(paths[0]).parent
        # The hub client's errors share no base class with those of its HTTP library.
        except Exception as error:
            failure = error
    cause = str(failure).strip().partition("\n")[0].partition(". ")[0]
    raise FileNotFoundError(
        f"The multilingual model needs {BACKBONE} (480 MB), which could not be fetched from the "
        f"Hugging Face Hub ({cause}). Check the network. Or, on a machine that has one, run "
        f"`{_download_command(Path('backbone'))}`, copy that folder here, and set "
        f"{BACKBONE_VARIABLE} to its path."
    ) from failure


def _checked(folder: Path) -> Path:
    for name, expected in _SHA256.items():
        if (found := hash_files([folder / name])) != expected:
            raise ValueError(
                f"{(folder / name).resolve()} is not the {name} that the multilingual model was "
                f"trained on: its SHA-256 is {found}, not {expected}. Delete it, and fetch it "
                f"again from {BACKBONE}."
            )
    return folder


def _download_command(folder: Path) -> str:
    place = shlex.quote(str(folder))
    return f"hf download {BACKBONE} {' '.join(_SHA256)} --revision {_REVISION} --local-dir {place}"
