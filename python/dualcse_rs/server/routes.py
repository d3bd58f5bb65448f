"""The page and the JSON API: requests in, calls of the Python API, results out."""

import mimetypes
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from fastapi.templating import Jinja2Templates
from pydantic import BaseModel, ConfigDict, Field
from starlette.background import BackgroundTask

from .. import Count, Counts, Result, Tagged, __version__
from ..analysis.display import spelled_out
from .guard import Access, Guard, refusal
from .workbench import NotReadyError, Standing, Workbench

_HERE = Path(__file__).parent
_MOST = 1000

Statement = Annotated[str, Field(min_length=1, max_length=2000, examples=["The service was slow"])]
Name = Annotated[str, Field(max_length=1000)]
Many = Annotated[int, Field(ge=1, le=_MOST)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Narrowing(_Body):
    where: Annotated[dict[str, Any], Field(max_length=100)] | None = None
    contains: Name | Annotated[list[Name], Field(max_length=20)] | None = None


class Search(Narrowing):
    query: Statement
    k: Many = 10
    view: Literal["explicit", "implicit", "both"] = "both"
    query_view: Literal["explicit", "implicit"] = "explicit"
    rank: Literal["cosine", "blended"] = "cosine"
    min_score: float | None = None
    unique: bool = False


class ThemeSearch(Narrowing):
    limit: Many = 30
    untagged: bool = Field(False, description="Leave out the texts that the tags cover.")


class OneTag(_Body):
    statement: Statement


class Asking(OneTag):
    n: Many = 5
    purpose: Literal["teach", "count"] = "teach"


class Labelling(OneTag):
    labels: dict[Name, Annotated[bool, Field(strict=True)] | None] = Field(
        max_length=_MOST, description="Answers by id. null takes one back."
    )


class Grouping(_Body):
    by: Name | None = Field(None, description='A field, or a period such as "date:month".')


class Behind(OneTag, Grouping):
    group: Name | bool | int | float | None = None
    start: int = Field(0, ge=0)
    k: Many = 20


class Status(BaseModel):
    name: str
    texts: int
    encoded: int
    ready: bool
    error: str | None
    notices: list[str]
    labels_file: str
    fields: dict[str, list[str]] = Field(description="The kinds of value in each, once ready.")


class Passage(BaseModel):
    passage: str
    score: float


class Hit(BaseModel):
    id: str
    text: str
    metadata: dict[str, Any]
    score: float
    view: str
    passage: str
    implicitness: float
    count: int = Field(1, description="With `unique`, how many documents have this text.")
    explicit: Passage = Field(description="The best passage by what it says, and its cosine.")
    implicit: Passage = Field(description="The best passage by what it means, and its cosine.")


class FoundTheme(BaseModel):
    name: str
    size: int
    share: float
    found: float
    examples: list[Result]


class FoundThemes(BaseModel):
    summary: str
    themes: list[FoundTheme]


def _ready(request: Request) -> Workbench:
    workbench: Workbench = request.app.state.workbench
    workbench.check_ready()
    return workbench


Ready = Annotated[Workbench, Depends(_ready)]
api = APIRouter(prefix="/api")


@api.get("/status")
def status(request: Request) -> Status:
    """How far the encoding is. Until `ready`, every other call answers 503."""
    bench: Workbench = request.app.state.workbench
    collection, is_ready = bench.collection, bench.is_ready
    return Status(
        name=_name(bench),
        texts=len(collection),
        encoded=len(collection) if collection.is_index else bench.encoded,
        ready=is_ready,
        error=bench.error and spelled_out(bench.error),
        notices=list(map(spelled_out, bench.notices)),
        labels_file=spelled_out(bench.labels.name),
        fields=collection.field_kinds() if is_ready else {},
    )


@api.post("/search")
def search(body: Search, bench: Ready) -> list[Hit]:
    """Search as `Collection.search` does."""
    hits = bench.collection.search(**dict(body))
    views = bench.collection.explain(
        body.query, [hit.id for hit in hits], query_view=body.query_view
    )
    return [
        Hit(**vars(hit), explicit=vars(pair[0]), implicit=vars(pair[1]))  # type: ignore[arg-type]
        for hit, pair in zip(hits, views, strict=True)
        if pair
    ]


@api.post("/themes")
def themes(body: ThemeSearch, bench: Ready) -> FoundThemes:
    """Find the themes, largest first."""
    found = bench.themes(body.limit, body.untagged, where=body.where, contains=body.contains)
    listed = [FoundTheme.model_validate(theme, from_attributes=True) for theme in found]
    return FoundThemes(summary=found.summary(), themes=listed)


@api.get("/tags")
def list_tags(bench: Ready) -> list[Standing]:
    """List the tags."""
    return list(map(Standing.of, bench.all_tags()))


@api.post("/tags")
def add_tag(body: OneTag, bench: Ready) -> Standing:
    """Tag the texts by a statement, with any labels that the file holds for it."""
    return Standing.of(bench.add(body.statement))


@api.post("/tags/remove", status_code=204)
def remove_tag(body: OneTag, bench: Ready) -> None:
    """Take a tag off the list. Its labels stay in the file."""
    bench.remove(body.statement)


@api.post("/ask")
def ask(body: Asking, bench: Ready) -> list[Tagged]:
    """Give the texts to label next: those that teach most, or the next of a counting sample."""
    tags = bench.tags(body.statement)
    return tags.explain(body.statement, tags.ask(body.statement, body.n, purpose=body.purpose))


@api.post("/labels")
def label(body: Labelling, bench: Ready) -> Standing:
    """Learn from labels. They are on disk before this answers."""
    return bench.label(body.statement, body.labels)


@api.post("/counts")
def counts(body: Grouping, bench: Ready) -> list[Count]:
    """Count each tag, in all or by group."""
    return _counts(bench, body.by)


@api.post("/texts")
def texts(body: Behind, bench: Ready) -> list[Tagged]:
    """Give the texts behind a count, best first."""
    return bench.tags(body.statement).examples(**dict(body))


@api.get("/export/{table}.xlsx", response_class=FileResponse)
def export(table: Literal["tags", "counts"], bench: Ready, by: Name | None = None) -> Response:
    """Download every text with its tags, or the counts, as a workbook."""
    rows = bench.together() if table == "tags" else _counts(bench, by)
    return _download(f"{table}.xlsx", rows.save)


@api.get("/export/report.html", response_class=FileResponse)
def report(bench: Ready, by: Annotated[list[Name] | None, Query(max_length=10)] = None) -> Response:
    """Download the report, as one file."""
    return _download("report.html", lambda path: bench.together().report(path, by))


def _name(bench: Workbench) -> str:
    return spelled_out(Path(bench.collection.name).absolute().name)


def _counts(bench: Workbench, by: str | None) -> Counts:
    return Counts((count for tags in bench.all_tags() for count in tags.counts(by)), by)


def _download(name: str, write: Callable[[Path], None]) -> Response:
    folder = tempfile.TemporaryDirectory()  # After an error, its finaliser removes it.
    write(path := Path(folder.name, name))
    return FileResponse(path, filename=name, background=BackgroundTask(folder.cleanup))


def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, e['loc'][1:]))}: {e['msg']}." for e in error.errors()[:3])
        return refusal(422, spelled_out(" ".join(problems))[:2000])
    status = 503 if isinstance(error, NotReadyError) else 500 if isinstance(error, OSError) else 400
    return refusal(status, spelled_out(error))


def create_app(workbench: Workbench, access: Access) -> FastAPI:
    """Return the application for one workbench."""
    app = FastAPI(
        title="dualcse",
        version=__version__,
        # Its pages of documentation fetch scripts from elsewhere, and its telemetry can be
        # switched on from outside.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.workbench = workbench
    app.add_middleware(Guard, access=access)
    app.include_router(api)
    for kind in (RequestValidationError, NotReadyError, ValueError, TypeError, OSError):
        app.add_exception_handler(kind, _refuse)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say that it is plain text.
    app.mount("/static", StaticFiles(directory=_HERE / "static"))
    templates = Jinja2Templates(_HERE / "templates")

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def page(request: Request) -> Response:
        facts = {"name": _name(workbench), "texts": len(workbench.collection)}
        return templates.TemplateResponse(request, "workbench.html", facts)

    return app
