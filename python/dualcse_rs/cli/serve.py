"""`dualcse serve`."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from . import options
from .console import err, note, out

_SECONDS_TO_FINISH = 5


def serve(
    context: typer.Context,
    source: options.Source,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Where labels are kept. [default: SOURCE's name + .labels.csv]"
        ),
    ] = None,
    statement: Annotated[
        list[str] | None,
        typer.Option("--statement", "-s", metavar="TEXT", help="Begin with this tag."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Off loopback it needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port, or 0 for any free one.")
    ] = 8765,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="DUALCSE_TOKEN",
            metavar="SECRET",
            help="What clients must send. [default: none on loopback, else a random one]",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also answer to this name, as behind a proxy."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, when run at a terminal.")] = True,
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
    """Explore, teach and report in a browser, and serve a JSON API."""
    from ..server import Access, Workbench, create_app  # noqa: I001 (it checks for the extra)

    import uvicorn

    access = Access(host, token, allow_host or ())
    name = "input" if source == "-" else Path(source).resolve().stem
    with _listen(host, port) as listener, options.open_source(context, model=model) as collection:
        workbench = Workbench(collection, labels or Path(f"{name}.labels.csv"), statement or ())
        _ = collection.model  # A wrong name is refused here, and not on the page.
        note(f"Labels go into {workbench.labels}.", "dim")
        config = uvicorn.Config(
            create_app(workbench, access),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        link = _link(host, listener.getsockname()[1], access.token)
        out.print(f"Serving on {link}", soft_wrap=True)
        if not access.is_loopback:
            note("Traffic is not encrypted. On a shared network, put HTTPS in front.", "yellow")
        with workbench.loading(), suppress(KeyboardInterrupt):
            if browser and err.is_terminal and access.token is None:
                typer.launch(link)
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            f"Could not listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from error
    # Connections inherit this. Without it, an answer can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _link(host: str, port: int, token: str | None) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::", "") else host
    query = f"?token={quote(token, safe='')}" if token else ""
    return f"http://{f'[{name}]' if ':' in name else name}:{port}/{query}"
