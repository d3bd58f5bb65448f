"""A run's output folder: claimed at the start, resumed after a kill, and at last a model."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..model.folder import check_destination
from .processes import join_processes
from .recipe import Settings
from .trainer import Figures, Objective, Watcher, fit, measure, values_of
from .validation import Measures, interval_of_gain

_REPORT_FILE = "training.json"
_PARTIAL_REPORT_FILE = "training.json.partial"
_CHECKPOINTS = "checkpoints"


class Report(msgspec.Struct, kw_only=True):
    """What a run was given, and its validation figures."""

    format_version: int = 1
    settings: dict[str, object]
    data_hash: str
    before: Figures | None = None
    after: Figures | None = None
    # For each figure, the 95% interval of after minus before.
    gain: dict[str, tuple[float, float]] = {}


def _read_report(folder: Path) -> Report:
    path = folder / _REPORT_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Report)
    except msgspec.DecodeError as error:
        raise ValueError(f"{path} is not a run's report ({error}). Name a new folder.") from None


def is_finished(folder: Path) -> bool:
    return (folder / _REPORT_FILE).is_file() and _read_report(folder).after is not None


def begun_settings(folder: Path) -> dict[str, object] | None:
    """Return the settings of the run that `folder` holds, if it holds one."""
    return _read_report(folder).settings if (folder / _REPORT_FILE).is_file() else None


class Run:
    def __init__(self, folder: Path, settings: Settings, data: Iterable[object]) -> None:
        digest = hashlib.sha256()
        for item in data:
            digest.update(repr(item).encode())
        as_stored = msgspec.json.decode(msgspec.json.encode(settings))
        self.folder = folder
        self._before: Measures = {}
        self.checkpoints = folder / _CHECKPOINTS
        self.report = Report(settings=as_stored, data_hash=digest.hexdigest()[:16])
        if (folder / _REPORT_FILE).is_file():
            self._resume()
        elif not (folder / _PARTIAL_REPORT_FILE).is_file():
            check_destination(folder)

    def _resume(self) -> None:
        stored = _read_report(self.folder)
        if stored.after is not None:
            raise FileExistsError(f"{self.folder} holds a trained model. Name a new folder.")
        ours = self.report.settings
        changed = [k for k in ours | stored.settings if stored.settings.get(k) != ours.get(k)]
        changed += ["data"] if stored.data_hash != self.report.data_hash else []
        if changed:
            raise ValueError(
                f"{self.folder} holds an unfinished run that differs in: {', '.join(changed)}. "
                "Repeat its command to resume it, delete it, or name a new folder."
            )
        self.report = stored

    def claim(self) -> None:
        """Mark the folder as this run's, so that the same command may resume in it."""
        # No process writes before all have looked at the folder.
        join_processes().wait_for_everyone()
        if join_processes().is_main_process:
            self._write()

    def train(self, objective: Objective, settings: Settings, watcher: Watcher) -> bool:
        """Train to the end, and say whether this is the process that saves the result."""
        # A resumed run needs these again: the report keeps no figure of a single row.
        self._before = measure(objective, settings)
        if self.report.before is None:
            self.report.before = values_of(self._before)
        self.claim()
        keep_best = bool(self._before) and settings.keep != "last"
        fit(objective, settings, self.checkpoints, watcher, keep_best=keep_best)
        join_processes().wait_for_everyone()
        return bool(join_processes().is_main_process)

    def finish(self, after: Measures) -> Report:
        self.report.after = values_of(after)
        self.report.gain = {k: interval_of_gain(was, after[k]) for k, was in self._before.items()}
        self._write()
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return self.report

    def _write(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / _PARTIAL_REPORT_FILE
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(self.report)))
        partial.replace(self.folder / _REPORT_FILE)
