"""Input past the limits of docs/files.md is refused, and leaves nothing behind."""

import copy
import json
import zipfile

import openpyxl
import pytest

import dualcse_rs as dc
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


def test_dimensions(tmp_path):
    model = copy.copy(dc.load())
    model.dim = 16_385
    with pytest.raises(ValueError, match="limit of 16,384"):
        dc.Index.create(tmp_path / "index", model)
    assert not (tmp_path / "index").exists()
