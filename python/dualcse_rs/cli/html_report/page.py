"""Lays a survey out as one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np

from ...analysis.collection import Collection
from ...analysis.embedding import check_destination
from ...analysis.scoring import IMPLIES, NEITHER, STATES, Scored, Tally
from ...files.document import Document, flatten
from ...retrieval.ranking import Request
from ..console import counted, note
from ..output import excerpt
from .histogram import histogram
from .markup import Markup, element
from .survey import Survey

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_HEADINGS = {"explicit": "By what they say", "implicit": "By what they mean"}
_FIELDS_SHOWN = 6
_FIELD_CHARACTERS = 60


class Report:
    """A page to be written. Make it before any slow work, and run the command on `watch(...)`."""

    def __init__(self, path: Path, source: str, where: Sequence[str]) -> None:
        check_destination(path, ".html")
        self._path, self._source, self._where = path, source, where

    def watch(self, collection: Collection, rows: int | None) -> Collection:
        """Return the collection, set to note what passes through it."""
        self.survey = Survey(collection, rows)
        return self.survey

    def write_search(self, query: str, request: Request) -> None:
        """Write each view's hits side by side."""
        survey = self.survey
        columns = [
            _column(
                view,
                heading,
                [
                    Scored(Document(hit.id, hit.text, hit.metadata), hit.score, hit.passage)
                    for hit in survey.hits[view]
                ],
            )
            for view, heading in _HEADINGS.items()
            if survey.model.dual or view == "explicit"
        ]
        aim = "says" if request.query_view == "explicit" else "means"
        floor = "" if request.min_score is None else f", from {request.min_score:g} up"
        about = f"Up to {survey.rows:,} each, by cosine with what the query {aim}{floor}."
        self._write(query, [_section("Best matches", about, columns)])

    def write_score(self, tallies: Sequence[Tally] = ()) -> None:
        """Write, for each statement, the texts that state it beside those that imply it."""
        survey = self.survey
        sections = []
        for number, tally in enumerate(tallies):
            columns = [
                _column(view, f"{verb} it: {tally.counts[tag]:,}", survey.tagged(number, tag))
                for view, tag, verb in (
                    ("explicit", STATES, "State"),
                    ("implicit", IMPLIES, "Imply"),
                )
            ]
            about = (
                f"Neither: {tally.counts[NEITHER]:,}. The threshold is {tally.threshold:.8g}, "
                f"and each list shows up to {survey.rows:,}."
            )
            sections.append(_section(tally.statement, about, columns))
        self._write("Tags" if tallies else "Implicitness", sections)

    def _write(self, title: str, sections: Sequence[Markup]) -> None:
        path, survey, source, where = self._path, self.survey, self._source, self._where
        # Reports get passed around, so they name no folders.
        name = survey.file.name if source == "-" and survey.file else Path(source).absolute().name
        filters = f" where {', '.join(where)}" if where else ""
        model = Path(survey.model.name).name
        facts = f"{counted(len(survey), 'text')} of {name}{filters}. Model: {model}."
        style = Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
        page = element(
            "html",
            element("head", _HEAD, element("title", title), element("style", style)),
            element(
                "body",
                element("h1", title, dir="auto"),
                element("p", facts),
                sections,
                _implicitness(survey),
            ),
            lang="en",
        )
        path.write_text(f"<!doctype html>\n{page}\n", encoding="utf-8")
        note(f"Wrote {path}.", "dim")


def _implicitness(survey: Survey) -> Markup:
    scores = survey.implicitness()
    if not survey.model.dual:
        return element("p", "The model has one view, so its texts have no implicitness.")
    if not scores.size:
        return Markup()
    median, top_tenth = np.quantile(scores, [0.5, 0.9])
    about = (
        "How far what a text means lies from what it says, as 1 − cosine. "
        f"The median is {median:.3f}, and the top tenth starts at {top_tenth:.3f}."
    )
    spread = element("div", element("h3", "Spread"), histogram(scores), kind="implicit")
    most = _column("implicit", "Most implicit", survey.most_implicit)
    return _section("Implicitness of all texts", about, [spread, most])


def _section(heading: str, about: str, columns: Iterable[Markup]) -> Markup:
    return element(
        "section",
        element("h2", heading, dir="auto"),
        element("p", about),
        element("div", columns, kind="columns"),
    )


def _column(view: str, heading: str, rows: Sequence[Scored]) -> Markup:
    listed = element("ol", map(_row, rows)) if rows else element("p", "No texts.")
    return element("div", element("h3", heading), listed, kind=view)


def _row(scored: Scored) -> Markup:
    document, score, passage = scored
    shown = excerpt(document.text, passage)
    parts = [
        element("mark" if span.style == "bold" else "span", shown.plain[span.start : span.end])
        for span in shown.spans
    ]
    fields = [f"{name}: {value}" for name, value in flatten(document.metadata)][:_FIELDS_SHOWN]
    cut = (f"{f[:_FIELD_CHARACTERS]}..." if len(f) > _FIELD_CHARACTERS else f for f in fields)
    return element(
        "li",
        element("b", f"{score:.3f}"),
        element("div", parts or shown.plain, kind="text", dir="auto"),
        element("small", element("bdi", document.id), (element("bdi", field) for field in cut)),
    )
