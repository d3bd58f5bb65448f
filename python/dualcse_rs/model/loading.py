"""Finds a model by name or path, and picks the runtime for it."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import PathLike, fspath
from pathlib import Path

from .._extras import require
from ..arrays.embeddings import FORMER_MODELS
from . import multilingual
from .families import Backbone, backbone_of
from .folder import (
    GRAPH_FILE,
    MAX_JSON_BYTES,
    MAX_WEIGHTS_BYTES,
    MODEL_FILES,
    SPEC_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Spec,
    check_graph,
    check_size,
    fingerprint_of,
    read_spec,
    remove_with,
)
from .model import Model, Runner
from .tokens import TextTokenizer
from .transformer import CoreRunner

BUNDLED = "bundled"
# Settings, vocabularies and safetensors only: pickled weights are never fetched.
_HUB_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model", "model*.safetensors"]


def load(source: str | PathLike[str] | None = None) -> Model:
    """Load the bundled model, a model folder, or a model on the Hugging Face Hub.

    The bundled model reads English, and is also named "bundled". "bundled-1" is the one of
    version 0.1. "multilingual" reads some fifty languages, and downloads 480 MB on first use.

    BERT, RoBERTa, XLM-R, DistilBERT, MPNet and any ONNX export run in the base install; other
    families need the `train` extra. A single-vector model loads with both views equal.
    """
    if not isinstance(source, str | PathLike | None):
        raise TypeError(f"source must be a folder or a model's name, not {type(source).__name__}.")
    name = BUNDLED if source is None else fspath(source)
    if multilingual.is_named(source):
        return multilingual.open_merged(lambda merged: _open(name, merged))
    folder = locate(BUNDLED if source is None else source)
    if (folder / SPEC_FILE).exists():
        return _open(name, folder)

    from .hub import convert

    converted = Path(tempfile.mkdtemp(prefix="dualcse-"))
    try:
        if not convert(folder, converted):
            require_torch()
            from .pretrained import from_pretrained

            from_pretrained(folder).save(converted)
        model = _open(name, converted)
    except BaseException:
        shutil.rmtree(converted)
        raise
    remove_with(model, converted)
    return model


def require_torch() -> None:
    for module in ("torch", "transformers"):
        require(module, extra="train")


def locate(source: str | PathLike[str]) -> Path:
    """Return the folder that holds a model, downloading it if `source` is a Hub name."""
    if source in (BUNDLED, *FORMER_MODELS.values()):
        return Path(__file__).parent / source
    if multilingual.is_named(source):
        return multilingual.merged_folder()
    path = Path(source).expanduser()
    if path.is_dir():
        if not (path / SPEC_FILE).exists() and not (path / "config.json").exists():
            raise FileNotFoundError(
                f"{path} is not a model: it has neither {SPEC_FILE} nor config.json. "
                "Name the folder that training or export wrote."
            )
        return path.resolve()
    if path.exists():
        raise NotADirectoryError(f"{path} is a file. Name the model's folder.")
    if not isinstance(source, str) or path.is_absolute() or source.startswith("."):
        raise FileNotFoundError(f"There is no model folder {path}. Check the path.")
    return _download(source)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=_HUB_FILES))
        if (folder / SPEC_FILE).exists():
            snapshot_download(name, allow_patterns=list(MODEL_FILES))
    # The hub client's errors share no base class with those of its HTTP library.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise FileNotFoundError(
            f"{name!r} is not a folder here, and could not be fetched from the Hugging Face Hub "
            f"({cause}). Check the name and the network."
        ) from error
    return folder


def has_gpu() -> bool:
    """Whether PyTorch can use a GPU. It is slow to import, so a driver is looked for first."""
    if "torch" not in sys.modules and not _has_gpu_driver():
        return False
    try:
        require_torch()
    except ImportError:
        return False
    return bool(sys.modules["torch"].cuda.is_available())


def _has_gpu_driver() -> bool:
    import ctypes

    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's
    return True


def _open(name: str, folder: Path) -> Model:
    spec = read_spec(folder)
    backbone = backbone_of(spec.backbone, folder / SPEC_FILE)
    check_size([folder / WEIGHTS_FILE], MAX_WEIGHTS_BYTES)
    check_size([folder / TOKENIZER_FILE], MAX_JSON_BYTES)
    # Hashing takes a quarter of the time of loading, and needs no GIL.
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(fingerprint_of, folder, spec)
        tokenizer = TextTokenizer.open(folder, spec.max_tokens)
        runner = _runner(folder, spec, backbone, tokenizer)
        return Model(name, folder, spec, runner, tokenizer, fingerprint.result())


def _runner(
    folder: Path, spec: Spec, backbone: Backbone | None, tokenizer: TextTokenizer
) -> Runner:
    is_export = (folder / GRAPH_FILE).exists()
    if backbone and (is_export or not has_gpu()):
        if is_export:
            check_graph(folder / GRAPH_FILE)
        return CoreRunner(folder, spec, backbone, tokenizer)
    if is_export:
        from .onnx_runner import OnnxRunner

        return OnnxRunner(folder)
    require_torch()
    from .network import Network

    return Network.open(folder).to_best_device().run
