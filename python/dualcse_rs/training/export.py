"""Writes any model in the form that another runtime reads."""

import tempfile
from pathlib import Path
from typing import Literal

from .._extras import require
from ..model.folder import check_destination
from ..model.loading import locate
from ..model.pretrained import open_network


def export_model(
    model: str, output: Path, to: Literal["onnx", "onnx-int8", "sentence-transformers"]
) -> None:
    """Export into a new folder, which appears whole or not at all."""
    check_destination(output)
    network = open_network(locate(model))
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        partial = Path(scratch) / "model"
        if to == "sentence-transformers":
            require("sentence_transformers", extra="sentence-transformers")
            from .export_sentence_transformers import export_sentence_transformers

            export_sentence_transformers(network, partial)
        else:
            from .export_onnx import export_onnx

            export_onnx(network, partial, int8=to == "onnx-int8")
        if output.exists():
            output.rmdir()
        partial.rename(output)
