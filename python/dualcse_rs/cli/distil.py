"""`dualcse distil`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from . import options
from .console import counted, note
from .watching import logged_progress

_PAIRS_PER_STATEMENT = 100


def distil(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A file of texts.")],
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="The file of scores. Repeat the command to resume.")
    ],
    statement: Annotated[
        list[str] | None,
        typer.Option("--statement", "-s", metavar="TEXT", help="Ask this. May be repeated."),
    ] = None,
    statements_file: Annotated[
        str | None, typer.Option("--statements", metavar="FILE", help="Statements, one a line.")
    ] = None,
    pairs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Pairs to score in all. [default: 100 a statement]"),
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="An NLI classifier's folder or Hugging Face name. The default one is a download "
            "of 370 MB.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="The model to be taught. Repeat it to let others, such as its backbone, help to "
            "find the pairs. [default: bundled]",
        ),
    ] = None,
    text_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of texts, if that is unclear.")
    ] = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """Have a large model label texts, to train on with `dualcse train dualcse --scores`.

    It is asked about the pairs of a text and a statement that would teach --model most.
    """
    from ..files.document_file import ReadOptions
    from ..files.tables import read_statements
    from ..model import load
    from ..model.judge import DEFAULT_JUDGE, load_judge
    from ..training.distilling import Distillation, Student

    statements = [*(statement or ()), *read_statements(statements_file, encoding)]
    reading = ReadOptions(text_column, id_column="none", encoding=encoding, sheet=sheet)
    # Scores get passed around, so they name no folders.
    work = Distillation(output, source, reading, statements, Path(teacher or DEFAULT_JUDGE).name)
    asked = len(work.statements)
    total = min(pairs or _PAIRS_PER_STATEMENT * asked, len(work.texts) * asked)
    if (left := total - len(work.scored)) > 0:
        encoders, judge = [load(name) for name in model or ["bundled"]], load_judge(teacher)
        with logged_progress("Encoding", len(work.texts) * len(encoders)) as advance:
            student = Student(encoders, work.texts, work.statements, advance)
        with logged_progress("Scoring", left) as advance:
            work.extend(total, student, judge, advance)
    note(
        f"{output} holds {counted(len(work.scored), 'model-labelled pair')} of these texts and "
        "statements. To train on them, run:\n"
        f"dualcse train dualcse --data {quote(str(source))} --scores {quote(str(output))} "
        "--output tuned"
    )
