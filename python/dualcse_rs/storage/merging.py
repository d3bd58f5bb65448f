"""Chooses which neighbouring segments to rewrite as one."""

from collections.abc import Sequence

from .segments import Segment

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
