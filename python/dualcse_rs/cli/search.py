"""`dualcse search`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from . import options, output
from .console import note, out, plain, progress_bar

if TYPE_CHECKING:
    from ..retrieval.ranking import Result

_COLUMNS = ("id", "score", "view", "implicitness", "passage", "text")


def search(
    context: typer.Context,
    source: options.Source,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A statement to look for.")],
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
    """Search a file or an index by what its texts say and mean."""
    from ..analysis.collection import open_collection
    from ..retrieval.filters import parse_flags
    from ..retrieval.ranking import Request
    from . import html_report

    form = output.choose_format(as_json=as_json, as_csv=as_csv)
    request = Request(None if every else k, view, query_view, min_score)
    reading = options.read_options(context)
    page = html and html_report.Report(html, source, where or ())
    with open_collection(source, reading, model, parse_flags(where or ())) as collection:
        options.describe(collection.file)
        collection = page.watch(collection, request.k) if page else collection
        with progress_bar("Searching", len(collection)) as advance:
            results = collection.search(query, request, advance)
    if not results:
        has_rows = len(collection) > 0
        note("No text reaches --min-score." if has_rows else options.nothing_found(where))
    if form == "json":
        output.write_json(map(vars, results))
    elif form == "csv":
        rows = (([getattr(hit, name) for name in _COLUMNS], hit.metadata) for hit in results)
        output.write_csv(_COLUMNS, collection.fields, rows)
    elif results:
        _print_table(results)
    if page:
        page.write_search(query, request)


def _print_table(results: "list[Result]") -> None:
    table = output.new_table("score", "view", "id", "text")
    for hit in results:
        text = output.excerpt(hit.text, hit.passage)
        table.add_row(f"{hit.score:.3f}", output.label(hit.view), plain(hit.id), text)
    out.print(table)
