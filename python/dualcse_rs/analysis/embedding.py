"""Writes both views of each text of a file."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np

from ..arrays.embeddings import DualEmbeddings
from ..files.document import in_batches
from ..files.document_file import DocumentFile
from ..model import Model
from .collection import Progress


def check_destination(path: Path, suffix: str = ".safetensors") -> None:
    """Refuse, before any slow work, a path that cannot be written or holds something else."""
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if path.is_dir() or (path.exists() and path.suffix != suffix):
        raise FileExistsError(f"{path} already exists. Name a new file, such as out{suffix}.")


def embed_file(file: DocumentFile, model: Model, path: Path, progress: Progress) -> Path:
    """Write one row per text, and beside it the rows' ids as JSON, whose path is returned."""
    ids_path = path.with_suffix(".ids.json")
    ids: list[str] = []
    cut: list[str] = []
    with tempfile.TemporaryFile(dir=path.absolute().parent) as spool:  # It may outgrow memory.
        view_bytes = 4 * len(file) * model.dim
        for batch in in_batches(file):
            texts = [document.text for document in batch]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                embeddings = model.encode(texts, progress=progress)
            if caught:
                counts = zip(batch, model.count_tokens(texts), strict=True)
                cut += [document.id for document, count in counts if count > model.max_tokens]
            for number, view in enumerate((embeddings.explicit, embeddings.implicit)):
                spool.seek(number * view_bytes + 4 * len(ids) * model.dim)
                spool.write(view.data)
            ids += [document.id for document in batch]
        spool.flush()
        explicit, implicit = np.memmap(spool, np.float32, "r", shape=(2, len(ids), model.dim))
        DualEmbeddings(explicit, implicit, model.fingerprint).save(path)
    ids_path.write_text(json.dumps(ids) + "\n")
    if cut:
        warnings.warn(
            f"Texts past the model's {model.max_tokens} tokens were cut: {len(cut):,}, the first "
            f"with the id {cut[0]!r}. `dualcse search` and `dualcse index` read long texts whole.",
            stacklevel=2,
        )
    return ids_path
