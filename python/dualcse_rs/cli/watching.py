"""What the commands that train or distil share: the check for PyTorch, and a run's progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from .._extras import require
from .console import err, note, progress_bar

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_PER_LINE = 15
# One step of a large model can outlast rich's default of 30 seconds.
_SECONDS_TO_AVERAGE = 600


def require_training() -> None:
    for module in ("torch", "transformers", "accelerate"):
        require(module, extra="train")


@contextmanager
def logged_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar in a terminal, and a line now and then in a log."""
    done, last_line = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        move_bar(count)
        if _is_line_due(last_line):
            note(f"{description}: {done:,} of {total:,}")
            last_line = time.monotonic()

    with progress_bar(description, total) as move_bar:
        yield advance


def _is_line_due(last_line: float) -> bool:
    return not err.is_terminal and time.monotonic() - last_line >= _SECONDS_PER_LINE


class _Watcher:
    def __init__(self, bar: "Progress", is_main: bool) -> None:
        self._is_main = is_main
        self._bar = bar
        self._task = bar.add_task("Training", total=None)
        self._steps = 0
        self._last_line = time.monotonic()

    def note(self, message: str) -> None:
        if self._is_main:
            note(message)
            self._last_line = time.monotonic()

    def stepped(self, step: int, steps: int) -> None:
        self._steps = steps
        self._bar.update(self._task, completed=step, total=steps)
        # A log has no bar, and a long run validates only every few hours.
        if _is_line_due(self._last_line):
            left = self._bar.tasks[0].time_remaining
            self.note(
                f"Step {step} of {steps}" + (f", {timedelta(seconds=left)} left" if left else "")
            )

    def validated(self, step: int, loss: float | None, figures: dict[str, float]) -> None:
        parts = [] if loss is None else [f"loss {loss:.3f}"]
        parts += [f"{name} {figure:.1f}" for name, figure in figures.items()]
        self.note(f"Step {step} of {self._steps}: {', '.join(parts)}")


@contextmanager
def watching() -> Iterator[_Watcher]:
    from rich.progress import MofNCompleteColumn, Progress

    from ..training.processes import join_processes

    is_main = join_processes().is_main_process
    is_shown = is_main and err.is_terminal
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns,
        console=err,
        transient=True,
        disable=not is_shown,
        speed_estimate_period=_SECONDS_TO_AVERAGE,
    ) as bar:
        yield _Watcher(bar, is_main)
