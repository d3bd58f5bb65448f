"""Reads a list of statements."""

from .header import column_key
from .source import open_source
from .tables import read_source

_HEADERS = ("statement", "statements", "text")


def read_statements(path: str | None, encoding: str | None) -> list[str]:
    """Return the lines of a text file, or the `statement` column of a table. No file gives none."""
    if path is None:
        return []
    statements = []
    with open_source(path, encoding) as source:
        for cells, place in read_source(source, _HEADERS):
            named = [cell for name, cell in cells.items() if column_key(name) in _HEADERS]
            if len(named) != 1:
                raise ValueError(
                    f"{place} needs one column named 'statement'. "
                    "Add that header, or write one statement a line in a .txt file."
                )
            statements.append(str(named[0] or "").strip())
    if not any(statements):
        raise ValueError(f"{path} holds no statements. Write one a line.")
    return list(filter(None, statements))
