"""`dualcse train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.table import Table

from .console import note, out, plain
from .watching import require_training, watching

if TYPE_CHECKING:
    from ..training.run import Report

app = typer.Typer(help="Train or fine-tune a model.", no_args_is_help=True)

Output = Annotated[
    Path, typer.Option(help="A new folder for the model. Repeat the command to resume a run.")
]
RecipeFile = Annotated[
    Path | None, typer.Option("--recipe", help="A TOML file of settings, which flags override.")
]
StartModel = Annotated[
    str | None,
    typer.Option(
        "--model", help="The folder or Hugging Face name to start from [default: bundled]."
    ),
]
Epochs = Annotated[float | None, typer.Option(help="Passes over the data.")]
MaxSteps = Annotated[int | None, typer.Option(help="Stop after this many batches.")]
BatchSize = Annotated[int | None, typer.Option(help="Rows in a batch.")]
LearningRate = Annotated[float | None, typer.Option(help="The peak learning rate.")]
Seed = Annotated[int | None, typer.Option(help="Fixes the batches, dropout and new weights.")]


@app.command()
def dualcse(
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Option(
            help="A file of labels, of (text, meaning) pairs or of INLI's columns, INLI's folder, "
            "or the folder that a recipe calls {data}."
        ),
    ],
    output: Output,
    recipe: RecipeFile = None,
    model: StartModel = None,
    validation: Annotated[
        Path | None, typer.Option(help="Rows to validate on [default: a tenth of the data].")
    ] = None,
    scores: Annotated[
        Path | None,
        typer.Option(help="What `dualcse distil` wrote for the texts in --data, to learn from."),
    ] = None,
    encoder: Annotated[
        Literal["one-pass", "cross", "bi"] | None,
        typer.Option(help="How the two views are made [default: as the model's, or one-pass]."),
    ] = None,
    epochs: Epochs = None,
    max_steps: MaxSteps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: Seed = None,
) -> None:
    """Teach a model what texts imply, and print its figures before and after."""
    require_training()
    from ..training.recipe import Paths, Recipe, read_recipe

    flags, paths = _setting_flags(context), Paths(data, recipe.parent if recipe else Path())
    settings = read_recipe(Recipe, recipe, flags).with_data(data, validation, scores)
    from ..training.defaults import fitted_to_data
    from ..training.dualcse import train_dualcse

    if recipe is None:
        settings = fitted_to_data(settings, flags, paths, output)
    with watching() as watcher:
        report = train_dualcse(settings, paths, output, watcher)
    if report:
        _print_report(report, output)


@app.command("simcse", help="Train one vector a sentence by SimCSE, with or without labels.")
@app.command("clvns", help="Train one vector a sentence by CLVNS, without labels.")
def _single_vector(
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Option(help="A file of sentences; for a supervised recipe, INLI's columns or SNLI."),
    ],
    output: Output,
    recipe: RecipeFile = None,
    model: StartModel = None,
    validation: Annotated[
        Path | None, typer.Option(help="A SentEval folder, whose STS-B dev picks the checkpoint.")
    ] = None,
    epochs: Epochs = None,
    max_steps: MaxSteps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: Seed = None,
) -> None:
    require_training()
    from ..training.recipe import ClvnsRecipe, SimcseRecipe, read_recipe

    flags = _setting_flags(context)
    settings: SimcseRecipe | ClvnsRecipe
    if context.info_name == "clvns":
        settings = read_recipe(ClvnsRecipe, recipe, flags)
    else:
        settings = read_recipe(SimcseRecipe, recipe, flags)
    from ..training.sentences import train_sentences

    with watching() as watcher:
        report = train_sentences(settings, data, validation, output, watcher)
    if report:
        _print_report(report, output)


@app.command()
def multilingual(
    context: typer.Context,
    data: Annotated[Path, typer.Option(help="The folder that the recipe calls {data}.")],
    output: Output,
    recipe: Annotated[Path, typer.Option(help="A TOML file, such as recipes/multilingual.toml.")],
    teacher: Annotated[
        str | None, typer.Option(help="The dual model to learn from [default: bundled].")
    ] = None,
    epochs: Epochs = None,
    max_steps: MaxSteps = None,
    seed: Seed = None,
) -> None:
    """Carry an English model's two views over to a backbone of many languages."""
    require_training()
    from ..training.multilingual import MultilingualRecipe, train_multilingual
    from ..training.recipe import Paths, read_recipe

    settings = read_recipe(MultilingualRecipe, recipe, _setting_flags(context))
    with watching() as watcher:
        report = train_multilingual(settings, Paths(data, recipe.parent), output, watcher)
    if report:
        _print_report(report, output)


def _setting_flags(context: typer.Context) -> dict[str, object]:
    """Every flag but the paths is named as the recipe setting that it overrides."""
    paths = ("data", "output", "recipe", "validation", "scores")
    return {name: value for name, value in context.params.items() if name not in paths}


def _print_report(report: "Report", output: Path) -> None:
    if report.before and report.after:
        table = Table("Validation", box=None)
        for heading in ("Before", "After", "Gain, 95% interval"):
            table.add_column(heading, justify="right")
        table.add_column("Verdict")
        for name, (low, high) in report.gain.items():
            figures = (f"{figures[name]:.1f}" for figures in (report.before, report.after))
            verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
            table.add_row(plain(name), *figures, f"{low:+.1f} to {high:+.1f}", verdict)
        out.print(table)
        if all(low <= 0 <= high for low, high in report.gain.values()):
            note(
                "Every change is within noise: these rows cannot show whether training helped. "
                "More rows to validate on (--validation) would.",
                "yellow",
            )
    else:
        note("There was nothing to validate on, so the last weights were kept.", "yellow")
    note(f"Saved the model in {output}. Use it with --model, or dualcse_rs.load().")
