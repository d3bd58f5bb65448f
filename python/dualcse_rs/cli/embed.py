"""`dualcse embed`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options
from .console import counted, note, progress_bar


def embed(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file of texts, or - for standard input.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .safetensors file to write.")],
    model: options.Model = None,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    ignore_column: options.IgnoreColumn = None,
    encoding: options.Encoding = None,
    input_format: options.InputFormat = None,
    sheet: options.Sheet = None,
) -> None:
    """Write both embeddings of each text, for DualEmbeddings.load."""
    from ..analysis.embedding import check_destination, embed_file
    from ..files.document_file import open_documents
    from ..model import load

    check_destination(out)
    with open_documents(source, options.read_options(context)) as file:
        options.describe(file)
        with progress_bar("Encoding", len(file)) as advance:
            ids = embed_file(file, load(model), out, advance)
    note(f"Wrote {counted(len(file), 'row')} to {out}, and their ids to {ids}.")
