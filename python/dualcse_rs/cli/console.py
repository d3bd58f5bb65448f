"""The terminal: results on standard output, progress and warnings on standard error."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

# With markup off, no string can be taken for it by mistake. Style with `Text` or `style=`.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control codes but the line feed, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, style: str = "") -> Text:
    """Return a user's text for display, with its control codes spelled out."""
    spaced = str(text).replace("\r\n", "\n").replace("\t", " ")
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], spaced), style=style)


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
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
        disable=not err.is_terminal or (beside_output and out.is_terminal),
    ) as bar:
        task = bar.add_task(plain(description).plain, total=total)
        yield lambda steps: bar.advance(task, steps)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,048 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
