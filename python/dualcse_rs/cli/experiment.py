"""`dualcse experiment`."""

from pathlib import Path
from typing import Annotated

import typer

from .._extras import require
from .console import note, out, plain
from .watching import require_training, watching


def experiment(
    file: Annotated[Path, typer.Argument(help="A TOML file of rows and tests.")],
    data: Annotated[Path, typer.Option(help="The folder that the file calls {data}.")],
    output: Annotated[
        Path, typer.Option(help="A folder for the results. Repeat the command to resume.")
    ],
) -> None:
    """Train and test the models of a table, and write the table and a plot."""
    require_training()
    require("matplotlib", extra="train")
    from ..experiments.running import run_experiment

    with watching() as watcher:
        table = run_experiment(file, data, output, watcher)
    out.print(plain(table), soft_wrap=True, end="")
    note(f"Wrote {output / file.stem}.md, .svg and .json.")
