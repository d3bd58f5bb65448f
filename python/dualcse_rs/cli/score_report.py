"""What `dualcse score` prints."""

from collections import deque
from collections.abc import Iterable, Sequence

from ..analysis.collection import Collection
from ..analysis.scoring import IMPLIES, NEITHER, STATES, Scored, Tag, Tally
from ..analysis.tuning import Labelled
from . import output
from .console import err, note, out, plain


def ranking(ranked: Sequence[Scored], collection: Collection, form: output.Format) -> None:
    if form == "json":
        output.write_json(
            {**vars(document), "implicitness": score, "passage": passage}
            for document, score, passage in ranked
        )
    elif form == "csv":
        rows = (
            ((row.id, score, passage, row.text), row.metadata) for row, score, passage in ranked
        )
        output.write_csv(("id", "implicitness", "passage", "text"), collection.fields, rows)
    elif ranked:
        table = output.new_table("implicitness", "id", "text")
        for document, score, passage in ranked:
            table.add_row(
                f"{score:.3f}", plain(document.id), output.excerpt(document.text, passage)
            )
        out.print(table)
        if len(ranked) < len(collection):
            note(
                f"The first {len(ranked):,} of {len(collection):,}. For all, use --csv or --json.",
                "dim",
            )


def tags(
    rows: Iterable[list[Tag]], tallies: Sequence[Tally], collection: Collection, form: output.Format
) -> None:
    """Stream every row as JSON or CSV. A table shows only what the tallies keep."""
    statements = [tally.statement for tally in tallies]
    if form == "json":
        output.write_json(
            {
                **vars(row[0].best.document),
                "tags": {
                    statement: {"tag": tag, "score": best.score, "passage": best.passage}
                    for statement, (tag, best) in zip(statements, row, strict=True)
                },
            }
            for row in rows
        )
    elif form == "csv":
        columns = ["id", "text", *statements, *(f"{statement} (score)" for statement in statements)]
        output.write_csv(columns, collection.fields, map(_csv_row, rows))
    else:
        deque(rows, maxlen=0)


def _csv_row(row: list[Tag]) -> tuple[list[object], dict[str, object]]:
    document = row[0].best.document
    cells = [
        document.id,
        document.text,
        *(tag.tag for tag in row),
        *(tag.best.score for tag in row),
    ]
    return cells, document.metadata


def tallies(tallied: Sequence[Tally], form: output.Format) -> None:
    """Print each statement's best rows, and the counts, which stay out of JSON and CSV."""
    console = out if form == "table" else err
    kinds = (STATES, IMPLIES, NEITHER)
    counts = output.new_table("statement", *kinds, "threshold", numeric=kinds)
    for tally in tallied:
        numbers = (f"{tally.counts[kind]:,}" for kind in kinds)
        counts.add_row(plain(tally.statement), *numbers, f"{tally.threshold:.8g}")
        if best := tally.best():
            table = output.new_table("score", "tag", "id", "text")
            for tag, (document, score, passage) in best:
                text = output.excerpt(document.text, passage)
                table.add_row(f"{score:.3f}", output.label(tag), plain(document.id), text)
            console.print(plain(tally.statement, "bold"), table, "")
    console.print(counts)
    if form == "table":
        note("For the tags of every row, use --csv or --json.", "dim")


def quality(
    labelled: Sequence[Labelled],
    thresholds: Sequence[float],
    form: output.Format,
    *,
    is_tuned: bool,
) -> None:
    if not labelled:
        return
    table = output.new_table("statement", "rows", "yes", "threshold", "precision", "recall")
    for labels, threshold in zip(labelled, thresholds, strict=True):
        shares = labels.precision_and_recall(threshold)
        table.add_row(
            plain(labels.statement),
            f"{len(labels.holds):,}",
            f"{labels.holds.sum():,}",
            f"{threshold:.8g}",
            *("-" if share is None else f"{share:.0%}" for share in shares),
        )
    (out if form == "table" else err).print("", "On the labelled rows:", table, sep="\n")
    if is_tuned:
        flags = " ".join(f"--threshold {threshold:.8g}" for threshold in thresholds)
        note(f"Tuned on these same rows, so expect less on others. To reuse: {flags}", "dim")
