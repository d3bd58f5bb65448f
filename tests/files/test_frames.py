"""Data frames, lists and Parquet."""

import subprocess
import sys

import numpy as np
import pytest
from exports import TEXTS, column, opened, texts

from dualcse_rs.files.document_file import ReadOptions, open_documents

COLUMNS = {"review": [TEXTS[0], None, " ", TEXTS[1]], "stars": [1, 2, None, 4]}


def read(source, **options):
    with open_documents(source, ReadOptions(**options)) as file:
        return file


@pytest.mark.parametrize(
    ("library", "make"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_a_frame_keeps_every_row(library, make):
    make = getattr(pytest.importorskip(library), make)
    file = read(make(COLUMNS))
    assert [(row.id, row.text) for row in file] == [
        ("1", TEXTS[0]),
        ("2", ""),
        ("3", ""),
        ("4", TEXTS[1]),
    ]
    assert column(file, "stars") == [1, 2, None, 4]
    assert [row.id for row in read(make(COLUMNS | {"id": [9, 8, 7, 6]}))] == list("9876")
    assert len(read(make({"text": []}))) == 0


def test_pandas_own_values_and_index():
    pandas = pytest.importorskip("pandas")
    cells = {"text": ["a", "b"], 0: pandas.array([1, None], "Int64"), "v": [np.ones(1), pandas.NaT]}
    frame = pandas.DataFrame(cells, pandas.Index(["x", "y"], name="id"))
    assert [(row.id, row.metadata) for row in read(frame)] == [("x", {"0": 1, "v": [1]}), ("y", {})]
    assert texts(read(pandas.Series(TEXTS, index=[2, 0, 1]))) == TEXTS


@pytest.mark.parametrize("make", [list, tuple, iter, np.array])
def test_texts_stay_as_given(make):
    given = [" a\r\nb ", "", "#N/A"]
    assert [(row.id, row.text) for row in read(make(given))] == list(zip("123", given, strict=True))


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (["a", None], {}, ValueError, r"source\[1\] is None"),
        (["a", "b", float("nan")], {}, ValueError, r"source\[2\] is nan"),
        ([3], {}, TypeError, r"source\[0\] must be a string"),
        ({"a", "b"}, {}, TypeError, "not set"),
        (["a"], {"sheet": "One"}, ValueError, "`sheet=` does not apply"),
        (["a"], {"text_column": ["a", "b"]}, TypeError, "`text_columns=`"),
    ],
)
def test_mistakes(source, options, error, message):
    with pytest.raises(error, match=message):
        read(source, **options)


def test_nanoseconds_without_pandas(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    stamp = arrow.timestamp("ns")
    at = arrow.array([1_000_001_001], stamp)
    nested = arrow.array([[{"at": 1_000_001_001}]], arrow.list_(arrow.struct([("at", stamp)])))
    parquet.write_table(
        arrow.table({"text": ["a"], "at": at, "log": nested}), tmp_path / "a.parquet"
    )
    moment = "1970-01-01T00:00:01.000001"
    assert column(opened(tmp_path / "a.parquet"), "log") == [[{"at": moment}]]
    script = """
import sys
class NoPandas:
    def find_spec(name, *_):
        if name == "pandas": raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas)
from dualcse_rs.files.document_file import ReadOptions, open_documents
with open_documents(sys.argv[1], ReadOptions()) as file: print(next(iter(file)).metadata["at"])
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.parquet"])
    assert printed.decode().strip() == moment
