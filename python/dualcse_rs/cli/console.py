"""The terminal: results on standard output, progress and warnings on standard error."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from ..analysis.display import counted as counted
from ..analysis.display import spelled_out

# With markup off, no string can be taken for it by mistake. Style with `Text` or `style=`.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# The library's messages name arguments: `text_column=`, or `date_order="dmy"`.
_ARGUMENT = re.compile(r"`([a-z_]+)=([^`]*)`")
_FLAGS = {"k=": "-k", "k=None": "--all"}


def plain(text: object, style: str = "") -> Text:
    """Return a user's text for display, with its control codes spelled out."""
    return Text(spelled_out(text), style=style)


def with_flags(message: object) -> str:
    """Rewrite the arguments that a message names as the command's flags."""

    def flag(match: re.Match[str]) -> str:
        value = "" if match[2] == "True" else match[2].strip("\"'")
        return _FLAGS.get(match[0].strip("`"), f"--{match[1].replace('_', '-')} {value}".strip())

    return _ARGUMENT.sub(flag, str(message))


def note(message: object, style: str = "") -> None:
    """Tell the user something on standard error."""
    err.print(plain(message, style), soft_wrap=True)


@contextmanager
def progress_bar(
    description: str, total: int | None, *, beside_output: bool = False
) -> Iterator[Callable[[int], None]]:
    """Show a bar while the block runs, in a terminal only, and yield `advance(n)`.

    If the block prints results (`beside_output`), the bar shows only when they go elsewhere.
    """
    if not err.is_terminal or (beside_output and out.is_terminal):
        yield lambda _steps: None
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(plain(description).plain, total=total)
        yield lambda steps: bar.advance(task, steps)
