"""The workbench: a page and a JSON API over one collection."""

# ruff: noqa: E402 (the extra is checked before its modules are imported)

from .._extras import require

for _module in ("fastapi", "uvicorn"):
    require(_module, extra="serve")

from .guard import Access
from .routes import create_app
from .workbench import Workbench

__all__ = ["Access", "Workbench", "create_app"]
