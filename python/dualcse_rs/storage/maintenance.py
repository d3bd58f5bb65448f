"""Merges, compacts, verifies and backs up an index."""

import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..retrieval.passages import Keys
from . import segments
from .documents import Documents
from .integrity import DamagedError, sync_file, sync_folder
from .segments import Entry, Segment
from .state import MODEL_FOLDER
from .store import Store, claimed

# Segments of like size merge eight at a time, so a row is rewritten only a few times.
_FAN_IN = 8
# A segment this large is left alone, which bounds the work that one small write can set off.
_SETTLED_ROWS = 65_536
_MAX_DEAD_SHARE = 0.25
_COMPACTED_ROWS = 1 << 20


def next_merge(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Return a run of segments that is due for rewriting, or nothing."""
    for entry in entries:
        if entry.dead_rows > _MAX_DEAD_SHARE * entry.rows:
            return [entry]
    end = len(entries)
    due: Sequence[Entry] = []
    rows_after = 0
    for start in reversed(range(end)):
        rows = entries[start].live_rows
        if rows >= _SETTLED_ROWS:
            if due:
                break
            end, rows_after = start, 0
            continue
        is_stranded = end < len(entries) and rows_after > 0  # No new neighbour will ever come.
        if is_stranded or rows * (_FAN_IN - 1) <= rows_after:
            due = entries[start:end]
        rows_after += rows
    return due


def tidy(store: Store) -> None:
    """Merge what is due after a write. That write stands, so a failure here is only a warning."""

    def next_run(mapped: Sequence[Segment]) -> Sequence[Segment]:
        due = next_merge([segment.entry for segment in mapped])
        return [segment for segment in mapped if segment.entry in due]

    try:
        while next_merge(store.state().entries):
            _merge(store, next_run)
    except OSError as error:
        warnings.warn(f"The write is saved, but tidying up after it failed: {error}", stacklevel=3)


def compact(store: Store) -> None:
    """Drop dead rows, join segments, renew their codes, and write the database anew."""
    newest = store.state().settings.next_segment
    sound: set[int] = set()

    def next_run(mapped: Sequence[Segment]) -> Sequence[Segment]:
        for run in _fewest_runs(mapped):
            entry, records = run[0].entry, run[0].records
            if entry.number >= newest and not any(s.entry.number < newest for s in run):
                continue  # Done already. Other writers must not keep a compaction going for ever.
            if len(run) > 1 or entry.dead_rows or run[0].passages.codes is None:
                return run
            try:
                for record in records if entry.number not in sound else ():
                    record.check()
            except DamagedError:
                return run  # This mends the codes, or reports the vectors.
            sound.add(entry.number)
        return []

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* until the index is compacted")
        while _merge(store, next_run):
            pass
    database = store.database
    with database.locked(), database.replacement() as copy:
        with database.reading() as (connection, _):
            connection.backup(copy)
        copy.execute("BEGIN")
        Documents(copy, database.path).rebuild()
        copy.executescript(
            "UPDATE settings SET value = value + 1 WHERE name = 'generation'; VACUUM"
        )
    store.segments()  # Lets go of the files that were replaced.


def _fewest_runs(mapped: Sequence[Segment]) -> list[list[Segment]]:
    """Group all segments into runs of a size that needs little spare disk space."""
    runs: list[list[Segment]] = []
    rows = 0
    for segment in mapped:
        if not runs or rows + segment.entry.live_rows > _COMPACTED_ROWS:
            runs.append([])
            rows = 0
        runs[-1].append(segment)
        rows += segment.entry.live_rows
    return runs


def _merge(store: Store, choose: Callable[[Sequence[Segment]], Sequence[Segment]]) -> bool:
    """Rewrite a run of segments as one, in a commit of its own. Tell whether there was one."""
    with store.writing() as (_, edit):
        run = choose(edit.segments)
        live = [segment for segment in run if segment.entry.live_rows]
        for segment in live:  # A new checksum must never vouch for damaged rows.
            segment.records[0].check()
        if live:
            parts = [(segment.passages, segment.live) for segment in live]
            edit.add_segment(live[0].entry.first_key, live[-1].entry.last_key, parts)
        for segment in run:
            edit.drop_segment(segment.entry)
    return bool(run)


def verify(store: Store) -> None:
    """Read the whole index, and raise an error that names each damaged file."""
    problems: list[str] = []

    @contextmanager
    def noting(path: Path) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            advice = f"{error.problem} Compact the index to mend it."
            problems.append(advice if ".codes." in path.name else str(error))

    path, opened, mapped = store.database.path, {}, None
    with ExitStack() as stack:
        with store.database.reading():  # What is open or copied here outlasts later commits.
            state, copy = store.state(), stack.enter_context(store.database.snapshot())
            for record in state.files.values():
                with noting(record.path):
                    opened[record] = stack.enter_context(record.open())
            if not problems:
                with noting(path):
                    mapped = store.segments()
        for record, file in opened.items():
            with noting(record.path):
                record.check(file)
        is_whole = not problems
        with noting(path):
            documents = Documents(copy, path)
            (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise DamagedError(path, " ".join(verdict.split()))
            listed = np.fromiter((old.key for old in documents for _ in range(old.rows)), np.int64)
            if is_whole and mapped is not None and not _has_rows(mapped, listed):
                raise DamagedError(path, "its documents are not those of the segments")
            before = documents.digest()
            copy.execute("BEGIN")
            documents.rebuild()
            if documents.digest() != before:
                problems.append(
                    f"{path} is damaged: its tables of words and fields do not agree with its "
                    "documents. Compact the index to mend it."
                )
    if problems:
        raise OSError("\n".join(dict.fromkeys(problems)))


def _has_rows(mapped: Sequence[Segment], keys: Keys) -> bool:
    found = [keys[:0]]
    for segment in mapped:
        own, entry = segment.passages.documents, segment.entry
        if not entry.first_key <= own[0] <= own[-1] <= entry.last_key:
            return False
        found.append(own if segment.live is None else own[segment.live])
    return np.array_equal(keys, np.concatenate(found))


def backup(store: Store, folder: Path) -> None:
    """Copy one committed state into a vacant folder, which is no index until all is there."""
    if folder.resolve().is_relative_to(store.folder.resolve()):
        raise ValueError(f"{folder} is within the index. Name a folder elsewhere.")
    with claimed(folder) as database, ExitStack() as undo:
        for name in (MODEL_FOLDER, segments.FOLDER):
            undo.callback(shutil.rmtree, folder / name, ignore_errors=True)
            (folder / name).mkdir()
        with database.replacement() as copy, ExitStack() as stack:
            with store.database.reading() as (connection, _):
                records = store.state().files
                opened = [stack.enter_context(record.open()) for record in records.values()]
                connection.backup(copy)
            for (name, record), file in zip(records.items(), opened, strict=True):
                with (folder / name).open("xb") as written:
                    shutil.copyfileobj(file, written, 1 << 20)
                record.check((folder / name).open("rb"))
                sync_file(folder / name)
            for name in (MODEL_FOLDER, segments.FOLDER):
                sync_folder(folder / name)
        undo.pop_all()
