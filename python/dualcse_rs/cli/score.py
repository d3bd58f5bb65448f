"""`dualcse score`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from . import options, output
from .console import err, note, out, plain

if TYPE_CHECKING:
    from .. import Results
    from ..analysis.scoring import Tally

_TABLE_ROWS = 10


def score(
    context: typer.Context,
    source: options.Source,
    statement: Annotated[
        list[str] | None,
        typer.Option("--statement", "-s", metavar="TEXT", help="Tag by this. May be repeated."),
    ] = None,
    statements_file: Annotated[
        str | None, typer.Option("--statements", metavar="FILE", help="Statements, one a line.")
    ] = None,
    threshold: Annotated[
        list[float] | None,
        typer.Option(
            metavar="COSINE",
            help="The score to exceed: one for all statements, or one each. [default: the model's]",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Texts with a yes/no column named after each statement. Tunes the thresholds, "
            "unless they are given, and shows precision and recall.",
        ),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option(
            "-k",
            min=1,
            metavar="N",
            help="Texts to rank or show. [default: 10 in a table, else all]",
        ),
    ] = None,
    where: options.Where = None,
    contains: options.Contains = None,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    output_file: options.Output = None,
    html: options.Html = None,
    model: options.Model = None,
    text_column: options.TextColumn = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    ignore_column: options.IgnoreColumn = None,
    encoding: options.Encoding = None,
    input_format: options.InputFormat = None,
    sheet: options.Sheet = None,
    date_order: options.DateOrder = None,
) -> None:
    """Rank texts by implicitness, or tag them by statements."""
    from ..analysis.arguments import read_statements

    destination, narrowed = output.Destination(context), options.narrowing(context)
    statements = [*(statement or ()), *read_statements(statements_file, encoding)]
    if not statements and (threshold or labels):
        raise ValueError("--threshold and --labels are for tagging. Give a --statement too.")
    if statements and k and destination.takes_rows:
        raise ValueError("Tagging with --json, --csv or --output gives every row. Leave out -k.")
    console = err if destination.prints_rows else out

    with options.open_source(context, model=model, stream=True) as collection:
        if statements:
            with options.encoding_bar(
                collection, "Tagging", narrowed, prints=destination.prints_rows
            ):
                scores = collection.score(
                    statements, threshold=threshold, labels=labels, k=k or _TABLE_ROWS, **narrowed
                )
                destination.send(scores)
                tallies = scores.tallies()
            if not destination.takes_rows:
                _print_best(tallies, k or _TABLE_ROWS)
            _print_counts(tallies, console)
            if not destination.takes_rows:
                note("For the tags of every row, use --output, --csv or --json.", "dim")
            if labels:
                _print_quality(tallies, console, is_tuned=not threshold)
            if html:
                scores.report(html)
        else:
            with options.encoding_bar(collection, "Scoring", narrowed):
                shown = k or (None if destination.takes_rows else _TABLE_ROWS)
                ranked = collection.most_implicit(shown, report=html, **narrowed)
            destination.send(ranked)
            if ranked and not destination.takes_rows:
                _print_ranking(ranked, collection.count(**narrowed))
    if html:
        note(f"Wrote {html}.", "dim")


def _print_ranking(ranked: "Results", total: int) -> None:
    table = output.new_table("implicitness", "id", "text")
    for hit in ranked:
        table.add_row(f"{hit.score:.3f}", plain(hit.id), output.excerpt(hit.text, hit.passage))
    out.print(table)
    if len(ranked) < total:
        note(f"The first {len(ranked):,} of {total:,}. For all, use --csv or --json.", "dim")


def _print_best(tallies: "Sequence[Tally]", k: int) -> None:
    for tally in tallies:
        best = [(tag, hit) for tag, hits in tally.best.items() for hit in hits]
        table = output.new_table("score", "tag", "id", "text")
        for tag, hit in sorted(best, key=lambda row: -row[1].score)[:k]:
            text = output.excerpt(hit.text, hit.passage)
            table.add_row(f"{hit.score:.3f}", output.label(tag), plain(hit.id), text)
        if best:
            out.print(plain(tally.statement, "bold"), table, "")


def _print_counts(tallies: "Sequence[Tally]", console: Console) -> None:
    kinds = ("states", "implies", "neither")
    table = output.new_table("statement", *kinds, "threshold", numeric=kinds)
    for tally in tallies:
        numbers = (f"{tally.counts[kind]:,}" for kind in kinds)
        table.add_row(plain(tally.statement), *numbers, f"{tally.threshold:.4g}")
    console.print(table)


def _print_quality(tallies: "Sequence[Tally]", console: Console, *, is_tuned: bool) -> None:
    table = output.new_table("statement", "rows", "yes", "threshold", "precision", "recall")
    for tally in tallies:
        if labels := tally.labelled:
            shares = labels.precision_and_recall(tally.threshold)
            table.add_row(
                plain(tally.statement),
                f"{len(labels.holds):,}",
                f"{labels.holds.sum():,}",
                f"{tally.threshold:.4g}",
                *("-" if share is None else f"{share:.0%}" for share in shares),
            )
    console.print("", "On the labelled rows:", table, sep="\n")
    if is_tuned:
        flags = " ".join(f"--threshold {tally.threshold:.8g}" for tally in tallies)
        note(f"Tuned on these same rows, so expect less on others. To reuse: {flags}", "dim")
