"""Every format, as programs really save it, gives the same documents as a clean file."""

import io
import json
import sys
from datetime import datetime

import openpyxl
import pytest

from dualcse_rs.files.document import Document
from dualcse_rs.files.document_file import ReadOptions, open_documents
from dualcse_rs.files.tables import read_rows

FIRST, SECOND = 'Cold, "fresh" soup; never again', "Café was fine.\nStaff were not."
EXPECTED = [Document("007", FIRST, {"stars": 1}), Document("NA", SECOND, {"stars": 4})]
RECORDS = [{"id": row.id, "stars": row.metadata["stars"], "text": row.text} for row in EXPECTED]
CLEAN = f'id,stars,text\n007,1,"Cold, ""fresh"" soup; never again"\nNA,4,"{SECOND}"\n'


def separated(separator):
    return CLEAN.replace(", ", "\0").replace(",", separator).replace("\0", ", ")


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_documents(path, ReadOptions(**options)) as file:
        return list(file)


TEXT_FORMATS = {
    "clean.csv": CLEAN,
    "byte-order-mark.csv": "\ufeff" + CLEAN,
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": separated(";"),
    "separator-line.csv": "sep=;\n" + separated(";"),
    "pipes.csv": separated("|"),
    "spaces.csv": separated(", ").replace('"\n', '"  \n'),
    "tabs.tsv": separated("\t"),
    "tabs.txt": separated("\t"),
    "empty-rows.csv": "\n" + CLEAN.replace("\nNA", "\n\n,,\nNA") + ",,\n  \n",
    "title.csv": "Reviews,,\n,,\n" + CLEAN,
    "bare-title.csv": "Feedback\n\n" + CLEAN,
    "export-details.csv": "Exported,2025-01-01\nBy,someone\n" + CLEAN,
    "header-case.csv": CLEAN.replace("id,stars,text", " ID,stars,TEXT "),
    "trailing-separator.csv": CLEAN.replace("text\n", "text,\n").replace('"\n', '",\n'),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "wrapped.json": json.dumps({"n": 2, "links": [{"to": "x"}], "reviews": RECORDS, "more": {}}),
}


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_text_formats(tmp_path, name):
    assert read(tmp_path / name, TEXT_FORMATS[name]) == EXPECTED


@pytest.mark.parametrize("name", ["semicolons.csv", "lines.jsonl", "list.json"])
def test_standard_input(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT_FORMATS[name].encode())))
    assert read("-") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["clean.csv", "list.json"])
def test_another_encoding_needs_no_option(tmp_path, name, encoding):
    assert read(tmp_path / name, TEXT_FORMATS[name].encode(encoding)) == EXPECTED
    with pytest.raises(ValueError, match=r"line \d+ is not utf-8.*`encoding=`"):
        read(tmp_path / name, encoding="utf-8")


def test_excel_with_notes_first_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    for title in ("2024", "2025"):
        sheet = book.create_sheet(title)
        for row in (["Reviews"], [], [None, "id", "stars", "text"]):
            sheet.append(row)
    for record in RECORDS:
        book["2024"].append([None, *record.values()])
    book["2025"].append([None, 12, datetime(2025, 1, 31), "Fine_x000D_\nreally"])
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="`sheet=`: 2025"):
        assert read(tmp_path / "a.xlsx") == EXPECTED
    assert read(tmp_path / "a.xlsx", sheet="2025") == [
        Document("12", "Fine\nreally", {"stars": "2025-01-31"})
    ]
    with pytest.raises(ValueError, match="Its sheets are: Sheet, 2024, 2025"):
        read(tmp_path / "a.xlsx", sheet="2026")


def test_parquet(tmp_path):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == EXPECTED


def test_plain_text_keeps_commas_quotes_and_its_first_line(tmp_path):
    lines = ['"Great", he said', "Slow, cold, dear", "[sic] fine, really"]
    assert [row.text for row in read(tmp_path / "a.txt", "\r\n\r\n".join(lines))] == lines


def test_one_column_may_hold_bare_commas(tmp_path):
    lines = ["Good, but slow", "Nice, really", "Cold, sadly"]
    assert [row.text for row in read(tmp_path / "a.csv", "\n".join(["text", *lines]))] == lines


def test_tsv_without_quoting(tmp_path):
    lines = ['"Great" he said', '"Never closed', "Plain words here"]
    content = "text\tn\n" + "".join(f"{line}\t1\n" for line in lines)
    assert [row.text for row in read(tmp_path / "a.tsv", content)] == lines


def test_a_cell_that_spells_a_column_name_is_not_the_header(tmp_path):
    content = "who,kind,words\nann,praise,it was very good\nbob,comment,it was all fine\n"
    assert len(read(tmp_path / "a.csv", content)) == 2


def test_rows_know_their_line(tmp_path):
    (tmp_path / "a.csv").write_text('Title\n\ntext,n\n"a\nb",1\n\nc,2\n')
    places = [row.place for row in read_rows(tmp_path / "a.csv", expect=["text"])]
    assert [place.split(", ")[-1] for place in places] == ["line 4", "line 7"]


MALFORMED = {
    "long.csv": (
        CLEAN + "x,1,slow, cold\n",
        "line 5 has the wrong number of cells: 4.*double quotes",
    ),
    "unclosed.csv": (CLEAN + 'x,1,"slow\ny,2,cold\n', "line 5 has a quoted cell"),
    "unclosed-first.csv": ('id,text\n1,"slow\n2,cold\n', "line 2 has a quoted cell"),
    "cut.jsonl": ('{"text": "a"}\n{"text": "b\n', "line 2 is not valid JSON"),
    "cut-first.jsonl": ('{"text": "a\n{"text": "b"}\n', "line 1 is not valid JSON"),
    "number.jsonl": ('{"text": "a"}\n3\n', "line 2 is not a record"),
    "cut.json": ('[{"text": "a"}, {"text"', "not valid JSON after item 1"),
    "two.json": ('{"a": [{"text": "x"}], "b": [{"text": "y"}]}', "several lists"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "deep.jsonl": ('{"text": "a"}\n' + "[" * 1_000_000, "line 2 is nested too deeply"),
    "empty.csv": ("", "no rows of data"),
    "header.csv": ("id,text\n", "no rows of data"),
    "a.xlsx": ("id,text\n", "not a readable .xlsx"),
    "a.parquet": ("id,text\n", "not a readable Parquet"),
    "a.xls": (b"\xd0\xcf\x11\xe0", "Save it again as .xlsx"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_file_is_refused_with_its_place(tmp_path, name):
    content, message = MALFORMED[name]
    with pytest.raises(ValueError, match=message) as caught:
        read(tmp_path / name, content)
    assert name in str(caught.value)
