"""`dualcse index` and its subcommands."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal
from rich.table import Table
from typer.core import TyperGroup

from . import options, output
from .console import counted, note, out, plain, progress_bar


class _BuildByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in self.commands and args[0] not in ctx.help_option_names:
            args = ["build", *args]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_BuildByDefault,
    no_args_is_help=True,
    subcommand_metavar="SOURCE DIR | COMMAND DIR",
    short_help="Build, update and look after an index.",
    help="`dualcse index SOURCE DIR` builds or updates an index. It is short for `dualcse index "
    "build SOURCE DIR`, whose --help lists the options.",
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The index's folder.")]


@app.command()
def build(
    context: typer.Context,
    source: options.Source,
    folder: Folder,
    prune: Annotated[
        bool, typer.Option("--prune", help="Also delete the documents that SOURCE lacks.")
    ] = False,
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
    """Add a file's texts to an index, new or old.

    Only new or changed texts are encoded, so running it again resumes an interrupted build.
    With an index as SOURCE, its texts are embedded again into DIR, by --model.
    """
    from .. import Index

    with options.open_source(context) as collection, ExitStack() as stack:
        collection._lasting()  # A file with unsound ids leaves no empty index behind.
        index = stack.enter_context(Index.open_or_create(folder, model))
        with progress_bar("Indexing", len(collection)) as advance:
            changes = index.add_file(collection, prune=prune, progress=advance)
        if not collection.has_ids and 0 < changes.added < len(index) and not prune:
            note(
                "Without an id column, an edited row is added beside its old version. "
                "Name one with --id-column, or drop what the file lacks with --prune.",
                "dim",
            )
        deleted = f", {vars(changes)['deleted']:,} deleted" if prune else ""
        _say(
            f"{changes.added:,} added, {changes.updated:,} updated, "
            f"{changes.unchanged:,} unchanged{deleted}; {counted(changes.encoded, 'text')} "
            f"encoded. {folder} holds {counted(len(index), 'document')}."
        )


@app.command()
def info(folder: Folder, as_json: options.AsJson = False) -> None:
    """Show what an index holds."""
    from .. import Index

    with Index.open(folder) as index:
        summary = index.summary()
    if as_json:
        output.write_json([vars(summary)])
        return
    fields = (f"{name} ({', '.join(kinds)})" for name, kinds in summary.fields.items())
    facts = {
        "documents": f"{summary.documents:,}",
        "passages": f"{summary.passages:,} in {counted(summary.segments, 'segment')}, "
        f"and {summary.deleted_passages:,} deleted",
        "fields": ", ".join(fields) or "none",
        "size": decimal(summary.disk_bytes),
        "model": f"{summary.model}, {summary.dim} dimensions, fingerprint {summary.fingerprint}",
        "format": summary.format_version,
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, value in facts.items():
        table.add_row(name, plain(value))
    out.print(table)


@app.command()
def delete(
    folder: Folder,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The documents' ids.")],
) -> None:
    """Delete documents by id."""
    from .. import Index

    with Index.open(folder) as index:
        for unknown in (name for name in ids if name not in index):
            note(f"There is no document {unknown!r}.", "yellow")
        _say(f"{index.delete(ids):,} deleted. {folder} holds {counted(len(index), 'document')}.")


@app.command()
def compact(folder: Folder) -> None:
    """Give back the space of deleted documents."""
    from .. import Index

    with Index.open(folder) as index, progress_bar("Compacting", None):
        before = index.summary().disk_bytes
        index.compact()
        after = index.summary().disk_bytes
    _say(f"{folder} went from {decimal(before)} to {decimal(after)}.")


@app.command()
def backup(
    folder: Folder,
    copy: Annotated[Path, typer.Argument(metavar="NEW_DIR", help="A new or empty folder.")],
) -> None:
    """Copy an index, even while it is being written to."""
    from .. import Index

    with Index.open(folder) as index, progress_bar("Copying", None):
        index.backup(copy)
    _say(f"{folder} is copied to {copy}.")


@app.command()
def verify(folder: Folder) -> None:
    """Check every file against its checksum."""
    from ..analysis.index import verify_folder

    with progress_bar("Verifying", None):
        verify_folder(folder)
    _say(f"{folder} is intact.")


def _say(message: str) -> None:
    out.print(plain(message), soft_wrap=True)
