"""`dualcse download`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Fetch a public data set.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def inli(
    folder: Annotated[
        Path | None, typer.Argument(help="Where to keep it [default: the Hugging Face cache].")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A mirror of the folder that holds it.")] = None,
) -> None:
    """Fetch INLI (Havaldar et al. 2025, CC BY-SA 4.0) unless it is there, and print its folder."""
    from huggingface_hub import cached_assets_path

    from ..datasets.inli import INLI_URL, download_inli

    folder = folder or cached_assets_path("dualcse", "inli")
    download_inli(folder, url or INLI_URL)
    typer.echo(folder)
