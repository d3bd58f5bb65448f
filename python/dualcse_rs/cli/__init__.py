"""The `dualcse` command: flags in, tables out."""

import sys
import warnings

import typer

from .console import note

app = typer.Typer(
    name="dualcse",
    help="Search text by what it says and by what it means.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_warning(message: Warning | str, *_args: object, **_kwargs: object) -> None:
    note(f"Warning: {message}", "yellow")


def main() -> None:
    """Run the command line. A user's mistake ends in one message and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="dualcse")
        except (ValueError, TypeError, OSError, ImportError) as error:
            note(f"Error: {error}", "red")
            sys.exit(1)
