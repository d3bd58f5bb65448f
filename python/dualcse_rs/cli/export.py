"""`dualcse export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .._extras import require
from .console import note


def export(
    model: Annotated[str, typer.Argument(help='A folder, a Hugging Face name, or "bundled".')],
    output: Annotated[Path, typer.Argument(help="A new folder.")],
    to: Annotated[
        Literal["onnx", "onnx-int8", "sentence-transformers"],
        typer.Option(help="ONNX runs on the base install; int8 is smaller and faster."),
    ] = "onnx",
) -> None:
    """Write a model for ONNX Runtime or sentence-transformers."""
    for module in ("torch", "transformers", "onnxscript"):
        require(module, extra="train")
    from ..training.export import export_model

    export_model(model, output, to)
    note(f"Saved the model in {output}.")
