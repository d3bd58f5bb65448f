"""`dualcse tag`."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperCommand

from . import options, output
from .console import counted, err, note, out, plain, progress_bar

if TYPE_CHECKING:
    from .. import Counts, Tags
    from ..analysis.tags.tags import Purpose

DEFAULT = "default"
_QUESTIONS = {"teach": 20, "count": 100}
_SHOWN_CHARACTERS = 2000

Judge = Annotated[
    str | None,
    typer.Option(
        metavar="[MODEL]",
        help="Let an NLI model answer 100 questions a statement. The default one is a download "
        "of 370 MB from Hugging Face.",
    ),
]


class Command(TyperCommand):
    """Lets a flag whose value is shown as [MODEL] stand alone, which Typer does not."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = {name for p in self.params if p.metavar == "[MODEL]" for name in p.opts}
        filled = [
            f"{word}={DEFAULT}" if word in flags and following.startswith("-") else word
            for word, following in pairwise([*args, "-"])
        ]
        return super().parse_args(ctx, filled)


def tag(
    context: typer.Context,
    source: options.Source,
    statement: Annotated[
        list[str] | None,
        typer.Option("--statement", "-s", metavar="TEXT", help="Tag by this. May be repeated."),
    ] = None,
    statements_file: Annotated[
        str | None, typer.Option("--statements", metavar="FILE", help="Statements, one a line.")
    ] = None,
    label_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--labels",
            metavar="FILE",
            help="Learn from these labels. May be repeated, and new labels go into the last.",
        ),
    ] = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Teach: label the texts in most doubt, one key each.")
    ] = False,
    count: Annotated[
        bool, typer.Option("--count", help="Ask about a random sample, which checks the count.")
    ] = False,
    questions: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="How many to ask a statement. [default: 20, or 100 to count]"
        ),
    ] = None,
    judge: Judge = None,
    taught: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tag by the statements of a saved set.")
    ] = None,
    save_taught: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the statements as now taught.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD",
            help="Count by a field, or by date:day, date:week or date:month. May be repeated.",
        ),
    ] = None,
    counts: Annotated[
        bool,
        typer.Option("--counts", help="Export the counts rather than the texts, as --by does."),
    ] = False,
    k: Annotated[
        int, typer.Option("-k", min=0, metavar="N", help="Examples to show for each statement.")
    ] = 5,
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
    """Tag texts by statements, and count them."""
    from ..analysis.arguments import read_statements
    from ..analysis.tags.counts import Counts, split_period
    from ..analysis.tags.judging import QUESTIONS, as_judge
    from ..analysis.tags.taught import check_taught_destination

    destination, narrowed = output.Destination(context), options.narrowing(context)
    statements = [*(statement or ()), *read_statements(statements_file, encoding)]
    is_asking = ask or count
    if not statements and not taught:
        raise ValueError("Give a --statement to tag by, or a saved set with --taught.")
    if questions and not is_asking:
        raise ValueError("--questions is for --ask or --count. Give one of those too.")
    _check_labels(label_files or [], is_asking, judge is not None, [output_file, html, save_taught])
    if save_taught:
        check_taught_destination(save_taught)

    with options.open_source(context, model=model) as collection:
        for field in by or ():
            # Refuses a misspelt field now, and not after the encoding.
            collection._select().field(split_period(field, collection.fields)[0])
        nli = as_judge(True if judge == DEFAULT else judge)
        arguments = {"labels": label_files, "taught": taught, **narrowed}
        with options.encoding_bar(collection, "Tagging", narrowed):
            tags = collection.tag(statements, **arguments)
        if nli:
            with progress_bar("Judging", QUESTIONS * len(tags.statements)) as advance:
                tags = collection.tag(statements, judge=nli, progress=advance, **arguments)
        if is_asking:
            purpose: Purpose = "count" if count else "teach"
            most = min(questions or _QUESTIONS[purpose], len(tags.ids))
            for asked in tags.statements:
                if not _interview(tags, asked, purpose, most):
                    break
        if save_taught:
            tags.save_taught(save_taught)
            note(f"Wrote {save_taught}.", "dim")

        tables = [tags.counts(field) for field in (None, *(by or ()))]
        exported = Counts(found for table in tables[1:] or tables for found in table)
        destination.send(exported if by or counts else tags)
        if k and not destination.takes_rows:
            _print_examples(tags, k)
        for table in tables:
            _print_counts(table, err if destination.prints_rows else out)
        _print_remarks(tags, tables)
        if html:
            tags.report(html, by, max(k, 1))
            note(f"Wrote {html}.", "dim")


def _check_labels(
    paths: Sequence[Path], is_asking: bool, is_judging: bool, written: Sequence[Path | None]
) -> None:
    if is_asking and not paths:
        raise ValueError("Your answers need a file to go into. Add --labels labels.csv.")
    for path in paths[:-1] if is_asking or is_judging else paths:
        if not path.expanduser().exists():
            raise FileNotFoundError(f"{path} does not exist. To begin it, add --ask.")
    kept = {path.expanduser().resolve() for path in paths}
    for other in filter(None, written):
        if other.expanduser().resolve() in kept:
            raise FileExistsError(f"{other} holds the labels. Name another file to write.")


def _interview(tags: "Tags", statement: str, purpose: "Purpose", questions: int) -> bool:
    """Ask about one statement. Return False if the user quits."""
    tags.label(statement, {})  # Finds out, before any answer, whether the file can take one.
    err.print("", plain(f"Does the text say or imply: {statement}", "bold"), sep="\n")
    note("y yes   n no   s skip   u undo   q quit", "dim")
    answered: list[str] = []
    skipped: set[str] = set()
    current = None
    while len(answered) < questions:
        if current is None:
            ids = tags.ask(statement, len(skipped) + 1, purpose=purpose)
            if (current := next((key for key in ids if key not in skipped), None)) is None:
                note("No texts are left to ask about.", "dim")
                break
        for found in tags.explain(statement, [current]):
            is_short = len(found.text) <= _SHOWN_CHARACTERS
            err.print(plain(f"\n{len(answered) + 1} of {questions}, id {found.id}", "dim"))
            err.print(plain(found.text) if is_short else output.excerpt(found.text, found.passage))
        key = _read_key("ynsuq" if answered else "ynsq")
        if key == "q":
            return False
        if key == "u":
            current = answered.pop()
            tags.label(statement, {current: None})
            note("Undone.", "dim")
            continue
        if key == "s":
            skipped.add(current)
        else:
            tags.label(statement, {current: key == "y"})
            answered.append(current)
        note({"y": "yes", "n": "no", "s": "skipped"}[key], "cyan")
        current = None
    return True


def _read_key(allowed: str) -> str:
    """Wait for one of some keys, at the terminal or from a pipe. The end of input quits."""
    while True:
        try:
            key = typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)
        except (EOFError, KeyboardInterrupt):
            return "q"
        if not key or key.lower() in tuple(allowed):
            return key.lower() or "q"
        if not sys.stdin.isatty() and not key.isspace() and key.lower() != "u":
            # Else "yes" would be read as a yes and a skip.
            raise ValueError(f"{key!r} is not an answer. Give y, n, s, u or q for each text.")


def _print_examples(tags: "Tags", k: int) -> None:
    for statement in tags.statements:
        table = output.new_table("score", "tag", "id", "text")
        for found in tags.examples(statement, k):
            text = output.excerpt(found.text, found.passage)
            table.add_row(f"{found.score:.3f}", output.label(found.tag), plain(found.id), text)
        if table.rows:
            out.print(plain(statement, "bold"), table, "")


def _print_counts(counts: "Counts", console: Console) -> None:
    numeric = ("texts", "tagged", "share", "estimate (95%)")
    table = output.new_table(
        "statement", *(["group"] if counts.by else []), *numeric, numeric=numeric
    )
    if counts.by:
        table.columns[1].header = plain(counts.by)
    previous = None
    for found in counts:
        names = [plain(found.statement if found.statement != previous else "")]
        if counts.by:
            names.append(plain("(none)" if found.group is None else found.group))
        check = found.note or f"{found.estimate:,} ({found.low:,} to {found.high:,})"
        table.add_row(*names, f"{found.total:,}", f"{found.tagged:,}", f"{found.share:.1%}", check)
        previous = found.statement
    console.print(table, "")


def _print_remarks(tags: "Tags", tables: "Sequence[Counts]") -> None:
    from ..analysis.tags.counts import remarks

    people = sum(len(tags.labels(statement)) for statement in tags.statements)
    models = sum(len(tags.labels(statement, judged=True)) for statement in tags.statements)
    sampled = sum(found.sampled for found in tables[0])
    if people:
        note(f"{counted(people, 'label')} on these texts, {sampled:,} of them to count.", "dim")
    if models:
        note(f"{counted(models, 'answer')} model-labelled. They teach, but check no count.", "dim")
    how = "run this again with --labels labels.csv --count"
    for remark in remarks((found for table in tables for found in table), how):
        note(remark, "yellow")
