"""Input past the limits of docs/files.md is refused, and leaves nothing behind."""

import copy
import gzip
import json
import zipfile

import openpyxl
import pytest
from exports import as_ods, as_xlsx, as_zip

import dualcse_rs as dc
from dualcse_rs.files import containers, workbook
from dualcse_rs.files.document_file import ReadOptions, open_documents


def read(path):
    with open_documents(path, ReadOptions()) as file:
        return list(file)


def wide_file(path, columns):
    row = {"text": "Fine."} | {f"c{number}": "x" for number in range(columns - 1)}
    as_csv = f"{','.join(row)}\n{','.join(row.values())}"
    path.write_text(as_csv if path.suffix == ".csv" else json.dumps(row))
    return path


@pytest.mark.parametrize("name", ["wide.csv", "wide.jsonl"])
def test_columns(tmp_path, name):
    (document,) = read(wide_file(tmp_path / name, 20_000))
    assert len(document.metadata) == 19_999
    with pytest.raises(ValueError, match="limit of 20,000"):
        read(wide_file(tmp_path / name, 20_001))


@pytest.mark.parametrize("name", ["long.csv", "long.jsonl", "long.txt"])
def test_a_line(tmp_path, name):
    first = '{"text": "a"}' if name.endswith("jsonl") else "text"
    (tmp_path / name).write_text(f"{first}\n{'a' * 16_000_002}")
    with pytest.raises(ValueError, match=r"line 2.*16,000,000"):
        read(tmp_path / name)


def test_a_workbook(tmp_path):
    openpyxl.Workbook().save(tmp_path / "big.xlsx")
    with zipfile.ZipFile(tmp_path / "big.xlsx", "a") as archive:
        archive.writestr("padding", "")
        archive.getinfo("padding").file_size = 4 << 30
    with pytest.raises(ValueError, match="more than 128 MiB"):
        read(tmp_path / "big.xlsx")


BOMBS = {
    "a.txt.gz": lambda: gzip.compress(b"a\n" * (1 << 20)),
    "a.zip": lambda: as_zip({f"{n}.txt": "a" * 600_000 for n in range(2)}),
    "inner.zip": lambda: as_zip({f"{n}.txt.gz": gzip.compress(b"a" * 600_000) for n in range(2)}),
    "a.xlsx": lambda: as_xlsx([["text"], *[["a" * 30_000]] * 50]),
    "spaces.ods": lambda: as_ods([["text"], ['a<text:s text:c="2000000000"/>']]),
}


@pytest.mark.parametrize("name", BOMBS)
def test_what_a_container_unpacks_to(tmp_path, monkeypatch, name):
    monkeypatch.setattr(containers, "FREELY_UNPACKED_BYTES", 1 << 20)
    (tmp_path / name).write_bytes(BOMBS[name]())
    with pytest.raises(ValueError, match=f"{name} unpacks to more than 1 MiB"):
        read(tmp_path / name)


def test_repeated_cells_of_an_ods(tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="9999" office:value-type="float"/>'
    row = f'<table:table-row table:number-rows-repeated="999999">{cell}</table:table-row>'
    (tmp_path / "a.ods").write_bytes(as_ods([["text"], ["a"]], row))
    with pytest.raises(ValueError, match="limit of 20,000,000 cells"):
        read(tmp_path / "a.ods")


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_SHEET_ROWS", "limit of 5 rows"),
        ("MAX_UNUSED_WORKBOOK_PARTS", "limit of 5 unused"),
        ("FREELY_UNPACKED_WORKBOOK_BYTES", "unpacks to more than"),
    ],
)
def test_the_parts_of_a_workbook(tmp_path, monkeypatch, limit, message):
    (tmp_path / "a.xlsx").write_bytes(as_xlsx([["text"], *[["a" * 10_000]] * 200]))
    assert len(read(tmp_path / "a.xlsx")) == 200
    monkeypatch.setattr(workbook, limit, 5)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.xlsx")


def test_dimensions(tmp_path):
    model = copy.copy(dc.load())
    model.dim = 16_385
    with pytest.raises(ValueError, match="limit of 16,384"):
        dc.Index.create(tmp_path / "index", model)
    assert not (tmp_path / "index").exists()
