"""`dualcse search`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from . import options, output
from .console import note, out, plain

if TYPE_CHECKING:
    from .. import Results


def search(
    context: typer.Context,
    source: options.Source,
    queries: Annotated[
        list[str],
        typer.Argument(
            metavar="QUERY...", help="A statement to look for, or several, each in quotes."
        ),
    ],
    view: Annotated[
        Literal["explicit", "implicit", "both"],
        typer.Option(help="Match what the texts say, what they mean, or the better of the two."),
    ] = "both",
    query_view: Annotated[
        Literal["explicit", "implicit"],
        typer.Option(help="Search for what the query says, or for what it means."),
    ] = "explicit",
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many results to show.")] = 10,
    every: Annotated[bool, typer.Option("--all", help="Show every match, whatever -k.")] = False,
    min_score: Annotated[
        float | None, typer.Option(min=-1, max=1, metavar="S", help="The lowest cosine to show.")
    ] = None,
    unique: Annotated[
        bool, typer.Option("--unique", help="Show identical texts once, with their number.")
    ] = False,
    rank: Annotated[
        Literal["cosine", "blended"],
        typer.Option(help="Rank by plain cosines, or as tagging does, with the query's words too."),
    ] = "cosine",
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
    """Search a file or an index by what its texts say and mean."""
    destination, narrowed = output.Destination(context), options.narrowing(context)
    if len(queries) > 1 and all(len(query.split()) == 1 for query in queries):
        note("Each word is searched for alone. For one query, put them in quotes.", "yellow")
    is_one_pass = rank == "cosine" and not unique
    with options.open_source(context, model=model, stream=is_one_pass) as collection:
        with options.encoding_bar(collection, "Searching", narrowed):
            found = collection.search(
                queries,
                None if every else k,
                view=view,
                query_view=query_view,
                min_score=min_score,
                unique=unique,
                rank=rank,
                report=html,
                **narrowed,
            )
        if not any(found) and collection.count(**narrowed):
            note("No text reaches --min-score.")
    destination.send(found if len(queries) > 1 else found[0])
    if not destination.takes_rows:
        for query, results in zip(queries, found, strict=True):
            if len(queries) > 1:
                out.print("", plain(query, "bold"), sep="\n")
            if results:
                _print_table(results, unique=unique)
    if html:
        note(f"Wrote {html}.", "dim")


def _print_table(results: "Results", *, unique: bool) -> None:
    table = output.new_table("score", "view", "id", *["count"] * unique, "text")
    for hit in results:
        count = [f"{vars(hit)['count']:,}"] if unique else []
        text = output.excerpt(hit.text, hit.passage)
        table.add_row(f"{hit.score:.3f}", output.label(hit.view), plain(hit.id), *count, text)
    out.print(table)
