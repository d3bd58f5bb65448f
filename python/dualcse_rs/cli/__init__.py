"""The `dualcse` command: flags in, tables out."""

import copy
import io
import sys
import warnings
from functools import cache
from typing import Annotated

import typer

from .. import __version__
from . import (
    distil,
    download,
    embed,
    evaluate,
    experiment,
    export,
    index,
    score,
    search,
    serve,
    tag,
    themes,
    train,
)
from .console import note, out, with_flags

app = typer.Typer(
    name="dualcse",
    help="Search text by what it says and by what it means.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(search.search)
app.command()(themes.themes)
app.command(cls=tag.Command)(tag.tag)
app.command()(serve.serve)
app.command()(score.score)
app.command()(embed.embed)
app.command()(export.export)
app.command()(distil.distil)
app.command()(experiment.experiment)
app.add_typer(index.app, name="index")
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="eval")
app.add_typer(download.app, name="download")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        out.print(f"dualcse {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_args: object, **_kwargs: object) -> None:
    _note_once(f"Warning: {with_flags(message)}", "yellow")


_note_once = cache(note)


def _narrowed_to(name: list[str]) -> typer.Typer:
    """Leave out the commands that are not named, since Typer is slow to build each."""
    commands = [c for c in app.registered_commands if c.callback and [c.callback.__name__] == name]
    groups = [group for group in app.registered_groups if [group.name] == name]
    narrowed = copy.copy(app)
    if commands or groups:
        narrowed.registered_commands, narrowed.registered_groups = commands, groups
    return narrowed


def main() -> None:
    """Run the command line. A user's mistake ends in one message and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has every character.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            _narrowed_to(sys.argv[1:2])(prog_name="dualcse")
        except (ValueError, TypeError, OSError, ImportError) as error:
            note(f"Error: {with_flags(error)}", "red")
            sys.exit(1)
