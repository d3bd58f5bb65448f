"""`dualcse eval`: score one or more models on a benchmark."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .console import progress_bar
from .tag import DEFAULT, Command, Judge

if TYPE_CHECKING:
    from ..arrays.embeddings import DualEmbeddings
    from ..evaluation.tasks import Task
    from ..model import Model

app = typer.Typer(
    help="Score models on a benchmark or on your own labelled data.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


class QueryView(str, Enum):
    """The query's vector."""

    explicit = "explicit"
    implicit = "implicit"


Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        help="'bundled' (the default), a folder or a Hugging Face name. Repeat it to compare "
        "models with the first.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Encoding = Annotated[str | None, typer.Option(help="The file's text encoding, if not UTF-8.")]


@app.command()
def rte(
    data: Annotated[Path, typer.Option(help="INLI's folder, or a file with its columns.")],
    models: Models = None,
    threshold: Annotated[
        float | None, typer.Option(min=-1, max=1, help="Use this threshold for every model.")
    ] = None,
    tune_on: Annotated[
        Path | None, typer.Option(help="Tune every model's threshold on this file.")
    ] = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Entailment: accuracy per label, and the mean.

    The threshold is the model's own if it has one, or else is tuned on val.csv.
    """
    from ..evaluation.tasks import rte_task

    _run(rte_task(data, threshold, tune_on, encoding), models, as_json)


@app.command()
def eis(
    data: Annotated[
        Path, typer.Option(help="INLI, or a file of pairs with the more implicit text first.")
    ],
    models: Models = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Implicitness: the share of pairs put in order."""
    from ..evaluation.tasks import eis_task

    _run(eis_task(data, encoding), models, as_json)


@app.command()
def sts(
    data: Annotated[Path, typer.Option(help="The folder that holds SentEval's STS/ and SICK/.")],
    models: Models = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            help="Some of STS12 to STS16, STS-B, SICK-R and STS-B-dev, with commas between. "
            "The default is all but STS-B-dev."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Similarity: Spearman's correlation, by the explicit view."""
    from ..evaluation.tasks import sts_task

    names = [name for value in tasks or () for name in value.replace(",", " ").split()]
    _run(sts_task(data, names), models, as_json)


@app.command()
def retrieval(
    data: Annotated[Path, typer.Option(help="A folder in BEIR's layout.")],
    models: Models = None,
    split: Annotated[str, typer.Option(help="Judge by qrels/SPLIT.tsv.")] = "test",
    query_view: Annotated[
        QueryView, typer.Option(case_sensitive=False, help="The query's vector.")
    ] = QueryView.explicit,
    per_query: Annotated[
        bool | None,
        typer.Option(
            "--per-query/--no-per-query",
            help="List each query's average precision. The default is to, when comparing models "
            "on up to 30 queries.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Search: MAP, nDCG@10, P@10 and recall@100 of each view."""
    from ..evaluation.tasks import retrieval_task

    task = retrieval_task(data, split, query_view.value)
    if per_query is None:
        per_query = len(models or ()) > 1 and len(task.queries) <= 30
    _run(task, models, as_json, per_query)


@app.command()
def figqa(
    data: Annotated[Path, typer.Option(help="A Fig-QA file, or the folder that holds dev.csv.")],
    models: Models = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Figures of speech: the share of right readings picked."""
    from ..evaluation.tasks import figqa_task

    _run(figqa_task(data, encoding), models, as_json)


@app.command(cls=Command)
def tags(
    data: Annotated[
        list[Path], typer.Option(help="A folder in BEIR's layout. Repeat it for a mean over sets.")
    ],
    model: Annotated[
        str | None, typer.Option(help="'bundled' (the default), a folder or a Hugging Face name.")
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="[MODEL]", help=f"Add another model's plain cosines; by default {_BACKBONE}."
        ),
    ] = None,
    judge: Judge = None,
    trials: Annotated[int, typer.Option(min=0, help="Counting samples for each statement.")] = 5,
    split: Annotated[str, typer.Option(help="Judge by qrels/SPLIT.tsv.")] = "test",
    as_json: Json = False,
) -> None:
    """Tagging: MAP, F1 and counts, unaided, taught and judged, beside BM25.

    With --judge, that model is also measured as a zero-shot classifier, on a sample.
    """
    from .. import load
    from .. import open as open_collection
    from ..analysis.tags.judging import as_judge
    from ..datasets.benchmarks import read_beir
    from ..evaluation.retrieval import judged_queries
    from ..evaluation.tagging import evaluate_tags
    from .evaluate_report import print_tagging

    sets = {str(path): read_beir(path, split) for path in data}
    total = sum(len(judged_queries(labelled)) for labelled in sets.values())
    models = [
        load(model),
        *([load(_BACKBONE if backbone == DEFAULT else backbone)] if backbone else []),
    ]
    asked = as_judge(True if judge == DEFAULT else judge)
    figures = {}
    with progress_bar("Tagging", total) as advance:
        for name, labelled in sets.items():
            with ExitStack() as stack:
                texts = list(labelled.documents.values())
                own, *other = (stack.enter_context(open_collection(texts, model=m)) for m in models)
                figures[name] = evaluate_tags(
                    labelled,
                    own,
                    backbone=next(iter(other), None),
                    judge=asked,
                    trials=trials,
                    progress=advance,
                )
    print_tagging(figures, models[0].fingerprint, as_json=as_json)


@dataclass(frozen=True)
class _Watched:
    """A model that moves a progress bar as it encodes."""

    name: str
    model: "Model"
    advance: Callable[[int], None]

    @property
    def dual(self) -> bool:
        return self.model.dual

    @property
    def threshold(self) -> float | None:
        return self.model.threshold

    def encode(self, texts: list[str], /) -> "DualEmbeddings":
        return self.model.encode(texts, progress=self.advance)


def _run(task: "Task", names: list[str] | None, as_json: bool, per_query: bool = False) -> None:
    from ..model import load
    from . import evaluate_report as report

    # All are loaded first, so that a misspelt name does not surface after hours of encoding.
    models = [(name, load(name)) for name in names or ["bundled"]]
    entries = []
    for name, model in models:
        with progress_bar(f"Encoding with {name}", task.texts) as advance:
            scores = task.score(_Watched(name, model, advance))
        entries.append(report.Entry(name, model.fingerprint, scores))
    if as_json:
        report.print_json(task, entries)
        return
    report.print_figures(task, entries)
    if per_query:
        report.print_queries(task, entries)
