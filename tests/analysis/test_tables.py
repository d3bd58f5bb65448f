import csv
import json

import pytest

from dualcse_rs import Result, Results
from dualcse_rs.files.labels import read_labels

TEXTS = ["@desk my bag is lost", "=1+1", "'=quoted", "<b>_x000A_ & \a</b>", "plain"]
METADATA = [{"n": 1, "mixed": 1}, {"n": 2.5, "mixed": "a"}, {"tags": ["x"]}, {"score": True}, {}]
RESULTS = Results(
    Result(f"00{row}", text, metadata, 0.5, "explicit", text, 0.25)
    for row, (text, metadata) in enumerate(zip(TEXTS, METADATA, strict=True))
)


def test_a_workbook_holds_texts_as_they_are(tmp_path):
    from python_calamine import CalamineWorkbook

    RESULTS.save(tmp_path / "out.xlsx")
    header, *rows = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    )
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert list(columns["text"]) == TEXTS
    assert columns["id"][0] == "000"
    assert columns["n"][:2] == (1, 2.5)
    assert columns["metadata.score"][3] is True


def test_parquet_gives_each_column_one_type(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    RESULTS.save(tmp_path / "out.parquet")
    columns = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert columns["text"] == TEXTS
    assert columns["n"] == [1.0, 2.5, None, None, None]
    assert columns["mixed"][:2] == ["1", "a"]


def test_json_lines_are_exact(tmp_path):
    RESULTS.save(tmp_path / "out.JSONL")
    lines = (tmp_path / "out.JSONL").read_text().splitlines()
    assert [Result(**json.loads(line)) for line in lines] == RESULTS


def test_the_guard_of_a_csv_comes_off_in_labels(tmp_path):
    labelled = Results(Result("1", text, {"It is so": "yes"}, 0, "", "", 0) for text in TEXTS[:3])
    labelled.save(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == [f"'{text}" for text in TEXTS[:3]]
    assert [label.text for label in read_labels(tmp_path / "out.csv", ["It is so"])] == TEXTS[:3]


def test_a_notebook_shows_markup_as_text():
    assert r"&lt;b&gt;_x000A_ &amp; \x07&lt;/b&gt;" in RESULTS._repr_html_()
    assert Results(RESULTS * 20)._repr_html_().count("<tr>") == 51


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(TypeError):
        Results([Result("1", "", {"bad": object()}, 0, "", "", 0)]).save(tmp_path / "out.jsonl")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ValueError, match=r"\.csv, \.xlsx"):
        RESULTS.save(tmp_path / "out.txt")


def test_a_command_never_writes_over_its_source(dualcse, tmp_path):
    (tmp_path / "texts.csv").write_text("text\nsoup\n")
    assert "being read" in dualcse("search", "texts.csv", "soup", "-o", "texts.csv", status=1).err
    dualcse("search", "texts.csv", "soup", "--output", "hits.jsonl")
    assert json.loads((tmp_path / "hits.jsonl").read_text())["text"] == "soup"
