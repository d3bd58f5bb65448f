"""Workbooks, read whole by calamine or streamed by openpyxl."""

from datetime import date, datetime, time

import pytest
from exports import TEXTS, as_ods, as_xlsx, column, opened, texts

from dualcse_rs.files import workbook

ROWS = [["text", "stars"], *([text, n] for n, text in enumerate(TEXTS))]


@pytest.fixture(params=["held", "streamed"])
def way(request, monkeypatch):
    if request.param == "held":
        monkeypatch.delattr(workbook, "_streamed")
    else:
        monkeypatch.setattr(workbook, "_HELD_CELLS", 0)


def test_cells_as_excel_shows_them(tmp_path, way):
    rows = [
        [],
        [None, "text", "n", "day", "at", "clock", "ok"],
        [
            None,
            "a_x000A_b_x000D__x000A_c",
            5,
            date(2025, 5, 1),
            datetime(2025, 5, 1, 8),
            time(8),
            True,
        ],
        [None, "#N/A", 1],
        [None, "d", "#DIV/0!", "#N/A", None, None, None, 2.5],
    ]
    file = opened(tmp_path / "a.xlsx", as_xlsx(rows))
    assert (texts(file), file.first_skipped[-5:]) == (["a\nb\nc", "d"], "row 4")
    first, second = (row.metadata for row in file)
    assert list(map(str, first.values())) == [
        "5",
        "2025-05-01",
        "2025-05-01T08:00:00",
        "08:00:00",
        "True",
    ]
    assert second == {"column 8": 2.5}


def test_an_escaped_emoji_and_a_long_id(tmp_path):
    content = as_xlsx(
        [["id", "text"], [77, "Bad _xD83D__xDE21_"]],
        lambda xml: xml.replace(">77<", f">{'7' * 19}<"),
    )
    (row,) = opened(tmp_path / "a.xlsx", content)
    assert (row.id, row.text) == ("7" * 19, "Bad 😡")


def test_formulas_without_a_saved_value(tmp_path, way, recwarn):
    rows = [["text", "n"], ["a", "=1+1"], ["b", "=2+2"]]
    saved = as_xlsx(
        rows, lambda xml: xml.replace("</f><v />", "</f><v>2</v>").replace("<v></v>", "<v>2</v>")
    )
    assert column(opened(tmp_path / "a.xlsx", saved), "n") == [2, 2]
    assert not [warning for warning in recwarn if warning.category is UserWarning]
    with pytest.warns(UserWarning, match=r"no saved value \(2 in"):
        opened(tmp_path / "a.xlsx", as_xlsx(rows))


def test_empty_cells_in_the_last_column_cost_nothing(tmp_path, way, monkeypatch):
    widths, extent = set(), workbook.extent
    monkeypatch.setattr(workbook, "extent", lambda cells: widths.add(len(cells)) or extent(cells))
    content = as_xlsx(
        ROWS, lambda xml: xml.replace("</row></sheetData>", '<c r="XFD4"/></row></sheetData>')
    )
    assert (texts(opened(tmp_path / "a.xlsx", content)), widths) == (TEXTS, {2})


def test_a_value_far_from_the_table_is_not_held_as_a_rectangle(tmp_path):
    far = '<row r="20000"><c r="XFD20000"><v>1</v></c></row></sheetData>'
    file = opened(tmp_path / "a.xlsx", as_xlsx(ROWS, lambda xml: xml.replace("</sheetData>", far)))
    assert (texts(file), file.skipped) == (TEXTS, 1)


def test_ods(tmp_path):
    rows = 'table:number-rows-repeated="1048000"'
    blank = f"<table:table-row {rows}><table:table-cell/></table:table-row>"
    file = opened(tmp_path / "a.ods", as_ods(ROWS, blank))
    assert (texts(file), column(file, "stars")) == (TEXTS, [0, 1, 2])


def test_xls(tmp_path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("One")
    for r, row in enumerate(ROWS):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell)
    book.save(tmp_path / "a.xls")
    file = opened(tmp_path / "a.xls")
    assert (texts(file), column(file, "stars")) == (TEXTS, [0, 1, 2])
    assert texts(opened(tmp_path / "tabs.xls", "text\tn\nReally text\t1\n")) == ["Really text"]
