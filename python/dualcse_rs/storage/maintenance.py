"""Merges, compacts and verifies an index."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .integrity import DamagedError
from .segments import Segment, codes_name, vectors_name
from .store import Store

# Segments of like size merge eight at a time, so a row is rewritten only a few times.
_FAN_IN = 8
# A segment this large is left alone, which bounds the work that one small write can set off.
_SETTLED_ROWS = 65_536
_MAX_DEAD_SHARE = 0.25
_COMPACTED_ROWS = 1 << 20


def next_merge(segments: Sequence[Segment]) -> Sequence[Segment]:
    """Return a run of segments that is due for rewriting, or nothing."""
    for segment in segments:
        if segment.dead_rows > _MAX_DEAD_SHARE * len(segment.passages):
            return [segment]
    end = len(segments)
    due: Sequence[Segment] = []
    rows_after = 0
    for start in reversed(range(end)):
        rows = segments[start].live_rows
        if rows >= _SETTLED_ROWS:
            if due:
                break
            end, rows_after = start, 0
            continue
        is_stranded = end < len(segments) and rows_after > 0  # No new neighbour will ever come.
        if is_stranded or rows * (_FAN_IN - 1) <= rows_after:
            due = segments[start:end]
        rows_after += rows
    return due


def compaction_runs(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Group all segments into the fewest runs of a size that needs little spare disk space."""
    runs: list[list[Segment]] = []
    rows = 0
    for segment in segments:
        if not runs or rows + segment.live_rows > _COMPACTED_ROWS:
            runs.append([])
            rows = 0
        runs[-1].append(segment)
        rows += segment.live_rows
    return runs


def tidy(store: Store) -> None:
    """Merge what is due after a write. That write stands, so a failure here is only a warning."""
    try:
        _merge_while(store, next_merge)
    except OSError as error:
        warnings.warn(f"The write is saved, but tidying up after it failed: {error}", stacklevel=3)


def compact(store: Store) -> None:
    """Drop dead rows, join segments, renew their codes, and shrink the database."""
    sound: set[int] = set()

    def next_run(segments: Sequence[Segment]) -> Sequence[Segment]:
        for run in compaction_runs(segments):
            if len(run) > 1 or run[0].dead_rows or run[0].passages.codes is None:
                return run
            number = run[0].number
            if number not in sound:
                try:
                    store.checksums.check(vectors_name(number), contents=True)
                    store.checksums.check(codes_name(number), contents=True)
                except DamagedError:
                    return run  # This mends the codes, or reports the vectors.
                sound.add(number)
        return []

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* until the index is compacted")
        _merge_while(store, next_run)
    with store.writing():
        store.documents.store_words()
    store.database.run("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")


def _merge_while(store: Store, choose: Callable[[Sequence[Segment]], Sequence[Segment]]) -> None:
    """Commit one merge at a time. Each turn also sweeps away the files of the one before."""
    while True:
        with store.writing() as segments:
            run = choose(segments)
            if not run:
                return
            _merge(store, run)


def _merge(store: Store, run: Sequence[Segment]) -> None:
    live = [segment for segment in run if segment.live_rows]
    for segment in live:  # A new checksum must never vouch for damaged rows.
        store.checksums.check(vectors_name(segment.number), contents=True)
    if live:
        parts = [(segment.passages, segment.live) for segment in live]
        number = store.advance("next_segment")
        store.segments.add(number, live[0].first_key, live[-1].last_key, parts)
    for segment in run:
        store.segments.drop(segment)


def verify(store: Store) -> None:
    """Read the whole index, and raise an error that names each damaged file."""
    earlier: set[str] = set()
    while True:
        with store.database.transaction():
            generation = store.setting("generation")
            problems = list(_problems(store))
        if not problems:
            return
        with store.database.transaction():
            # A writer may have merged files away meanwhile, but never makes one problem twice.
            if generation == store.setting("generation") or not earlier.isdisjoint(problems):
                raise OSError("\n".join(problems))
        earlier.update(problems)


def _problems(store: Store) -> Iterator[str]:
    is_whole = True
    for name in store.checksums.names():
        try:
            store.checksums.check(name, contents=True)
        except DamagedError as error:
            is_whole = False
            is_cache = ".codes." in name
            yield f"{error.problem} Compact the index to mend it." if is_cache else str(error)
    try:
        _check_database(store, against_segments=is_whole)
    except DamagedError as error:
        yield str(error)


def _check_database(store: Store, *, against_segments: bool) -> None:
    path = store.database.path
    (verdict,) = store.database.connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise DamagedError(path, " ".join(verdict.split()))
    listed = np.fromiter((old.key for old in store.documents for _ in range(old.rows)), np.int64)
    if against_segments:
        found = [
            segment.passages.documents[slice(None) if segment.live is None else segment.live]
            for segment in store.segments.current()
        ]
        if not np.array_equal(listed, np.concatenate([listed[:0], *found])):
            raise DamagedError(path, "its documents are not those of the segments")
