"""The report: one HTML file with no script and nothing to fetch, from autoescaped templates."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays.checks import Floats
from ..files.document import flatten
from ..retrieval.ranking import MostImplicit, Result
from ..retrieval.selection import Selection
from .display import around, counted, direction, spelled_out, without_embeddings
from .tables import check_destination, replace_file

if TYPE_CHECKING:
    from jinja2 import Environment

# A page with more texts in one list is slow to open, and nobody reads it.
_MAX_LISTED = 500
_FEWEST_BARS, _MOST_BARS = 11, 25
# In thousandths. The last covers the whole range of 1 − cosine.
_BAR_WIDTHS = (1, 2, 5, 10, 20, 50, 100)


class Section(NamedTuple):
    """Lists of results side by side, each with a view and a heading."""

    heading: str
    about: str
    columns: Sequence[tuple[str, str, Sequence[Result]]]


class Bar(NamedTuple):
    start: float
    end: float
    texts: int


def listed(k: int | None) -> int:
    """Return how many texts each list of a report shows."""
    return min(k or _MAX_LISTED, _MAX_LISTED)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            spelled_out(without_embeddings(value)) if type(value) is str else value
        ),
    )
    environment.globals.update(around=around, counted=counted, direction=direction, flatten=flatten)
    return environment


def render(template: str, **values: Any) -> str:
    """Fill a template from the folder `templates`."""
    return _environment().get_template(template).render(values)


def origin(selection: Selection) -> str:
    """Name a selection's source, filter and model, but no folders, as reports get passed on."""
    source = selection.source
    name, model = Path(source.name).absolute().name, Path(source.model_name).name
    named = source.fingerprint[:8] if model == "model" else model
    return f"{name}{selection.filter}. Model: {named}."


def write_page(
    path: str | os.PathLike[str], template: str, texts: int, origin: str, **values: Any
) -> None:
    """Write a template that extends `page.html`, which needs a `title`."""
    page = render(template, about=f"{counted(texts, 'text')} of {origin}", **values)
    replace_file(check_destination(path, ".html"), lambda draft: draft.write_text(page, "utf-8"))


def write_survey(
    path: str | os.PathLike[str],
    selection: Selection,
    title: str,
    sections: Sequence[Section],
    implicit: MostImplicit,
    k: int | None,
) -> None:
    """Write some sections, and after them the implicitness of all the texts."""
    figures = implicit.figures()
    write_page(
        path,
        "survey.html",
        len(selection),
        origin(selection),
        title=title,
        sections=sections,
        is_dual=selection.model.dual,
        bars=histogram(figures) if figures.size else [],
        quantiles=np.quantile(figures, [0.5, 0.9]) if figures.size else None,
        most_implicit=selection.results(implicit.matches()[: listed(k)]),
    )


def histogram(scores: Floats) -> list[Bar]:
    """Count the scores in a few bars from zero up. There must be a score."""
    thousandths = (1000 * scores.astype(np.float64)).clip(0).astype(np.int64)
    width = next(width for width in _BAR_WIDTHS if thousandths.max() < width * _MOST_BARS)
    counts = np.bincount(thousandths // width, minlength=_FEWEST_BARS).tolist()
    return [Bar(n * width / 1000, (n + 1) * width / 1000, texts) for n, texts in enumerate(counts)]
