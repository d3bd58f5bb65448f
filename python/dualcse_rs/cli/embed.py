"""`dualcse embed`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options
from .console import counted, note


def embed(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file of texts, or - for standard input.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .safetensors file to write.")],
    model: options.Model = None,
    text_column: options.TextColumn = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    ignore_column: options.IgnoreColumn = None,
    encoding: options.Encoding = None,
    input_format: options.InputFormat = None,
    sheet: options.Sheet = None,
) -> None:
    """Write both embeddings of each text, for DualEmbeddings.load."""
    with options.open_source(context, model=model) as collection:
        with options.encoding_bar(collection, "Encoding", {}):
            ids = collection.embed(out)
        note(f"Wrote {counted(len(collection), 'row')} to {out}, and their ids to {ids}.")
