"""`dualcse score`."""

from typing import Annotated

import typer

from . import options, output
from .console import note, progress_bar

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
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    html: options.Html = None,
    model: options.Model = None,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    ignore_column: options.IgnoreColumn = None,
    encoding: options.Encoding = None,
    input_format: options.InputFormat = None,
    sheet: options.Sheet = None,
    date_order: options.DateOrder = None,
) -> None:
    """Rank texts by implicitness, or tag them by statements."""
    from ..analysis import scoring, tuning
    from ..analysis.collection import open_collection
    from ..files.tables import read_statements
    from ..retrieval.filters import parse_flags
    from . import html_report
    from . import score_report as report

    form = output.choose_format(as_json=as_json, as_csv=as_csv)
    reading = options.read_options(context)
    page = html and html_report.Report(html, source, where or ())
    statements = [*(statement or ()), *read_statements(statements_file, encoding)]
    if not statements and (threshold or labels):
        raise ValueError("--threshold and --labels are for tagging. Give a --statement too.")
    if statements and k and form != "table":
        raise ValueError(f"Tagging with --{form} prints every row. Leave out -k.")
    k = k or (_TABLE_ROWS if form == "table" else None)

    with open_collection(source, reading, model, parse_flags(where or ())) as collection:
        options.describe(collection.file)
        collection = page.watch(collection, k or _TABLE_ROWS) if page else collection
        if not len(collection):
            note(options.nothing_found(where))
        if not statements:
            with progress_bar("Scoring", len(collection)) as advance:
                ranked = scoring.rank_by_implicitness(collection, k, advance)
            report.ranking(ranked, collection, form)
            if page:
                page.write_score()
            return

        vectors = scoring.encode_statements(collection.model, statements)
        labelled = (
            tuning.read_labels(labels, reading, collection.model, statements) if labels else []
        )
        if labelled and not threshold:
            thresholds = tuning.tune(labelled, collection.model)
        else:
            thresholds = scoring.choose_thresholds(
                collection.model, threshold or (), len(statements)
            )
        tallies = [
            scoring.Tally(*pair, k or 0) for pair in zip(statements, thresholds, strict=True)
        ]
        with progress_bar("Tagging", len(collection), beside_output=form != "table") as advance:
            rows = scoring.tag(collection.batches(advance), vectors, tallies)
            report.tags(page.survey.noting_tags(rows) if page else rows, tallies, collection, form)
        report.tallies(tallies, form)
        report.quality(labelled, thresholds, form, is_tuned=not threshold)
        if page:
            page.write_score(tallies)
