"""`dualcse themes`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from . import options, output
from .console import note, out, plain

if TYPE_CHECKING:
    from ..analysis.themes import Themes


def themes(
    context: typer.Context,
    source: options.Source,
    limit: Annotated[
        int, typer.Option("--limit", "-k", metavar="N", help="The most themes to find.")
    ] = 30,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STATEMENT", help="Leave out the texts that this tags. May be repeated."
        ),
    ] = None,
    statements_file: Annotated[
        str | None,
        typer.Option(
            "--without-file", metavar="FILE", help="Likewise for a file of statements, one a line."
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labels that teach the statements of --without."),
    ] = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Show each theme's examples.")
    ] = False,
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
    """List what the texts of a file or an index are about, as plain statements."""
    from ..analysis.arguments import read_statements

    destination, narrowed = output.Destination(context), options.narrowing(context)
    known = [*(without or ()), *read_statements(statements_file, None)]
    if labels and not known:
        raise ValueError("--labels teaches the statements of --without. Give at least one.")
    if labels and not labels.is_file():
        raise FileNotFoundError(f"There is no file of labels at {labels}.")
    with (
        options.open_source(context, model=model) as collection,
        options.encoding_bar(collection, "Reading", narrowed),
    ):
        taught = collection.tag(known, labels=labels, **narrowed) if labels else known
        found = collection.themes(limit, without=taught, **narrowed)
    destination.send(found)
    if found and not destination.takes_rows:
        (_print_examples if examples else _print_table)(found)
    note(found.summary(), "dim")
    if html:
        found.report(html)
        note(f"Wrote {html}.", "dim")


def _print_table(found: "Themes") -> None:
    table = output.new_table(
        "texts", "share", "found", "theme", numeric=("texts", "share", "found")
    )
    for theme in found:
        figures = f"{theme.size:,}", f"{theme.share:.1%}", f"{theme.found:.0%}"
        table.add_row(*figures, plain(theme.name))
    out.print(table)


def _print_examples(found: "Themes") -> None:
    for theme in found:
        figures = f"  {theme.size:,} ({theme.share:.1%}), {theme.found:.0%} found by this name"
        out.print(Text.assemble(plain(theme.name, "bold"), plain(figures, "dim")))
        for example in theme.examples:
            is_last = example is theme.examples[-1] and len(theme.examples) > 1
            mark = Text("most implicit: " if is_last else "- ", style="magenta" if is_last else "")
            out.print(
                Padding(mark + output.excerpt(example.text, example.passage), (0, 2), expand=False)
            )
        out.print()
