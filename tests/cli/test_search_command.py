import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

import dualcse_rs as dc


def test_the_bundled_model_finds_a_stated_complaint(dualcse, reviews):
    run = dualcse("search", reviews, "The service was slow")
    assert "r03" in run.out
    assert "explicit" in run.out or "implicit" in run.out
    assert "60 texts" in run.err


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--view", "implicit", "--query-view", "implicit", "-k", "3"],
        ["--where", "stars>=4", "--where", "date<2025-06-01"],
        ["--all", "--min-score", "0.5"],
    ],
)
def test_a_file_and_its_index_give_the_same_results(dualcse, reviews, tiny, flags, monkeypatch):
    monkeypatch.setattr("dualcse_rs.files.document._BATCH_DOCUMENTS", 7)
    dualcse("index", reviews, "ix", "--model", tiny)
    from_file = dualcse("search", reviews, "slow soup", "--json", "--model", tiny, *flags).records
    assert from_file == dualcse("search", "ix", "slow soup", "--json", *flags).records
    assert list(from_file[0]) == list(dc.Result.__dataclass_fields__)


def test_users_text_stays_text(dualcse, tiny):
    texts = ["=SUM(A1) soup", " @x [bold]soup[/] :smile:", "\x1b[2Jsoup\x9b\u202e"]
    with Path("a.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([f"+{n}", text, "-x", -2] for n, text in enumerate(texts))
        csv.writer(file).writerows([["id", "text", "=note", "score"], *rows])
    command = ("search", "a.csv", "soup", "--model", tiny)
    table, as_csv, as_json = (
        dualcse(*command),
        dualcse(*command, "--csv"),
        dualcse(*command, "--json"),
    )
    assert "[bold]soup[/] :smile:" in table.out
    assert not set("\x1b\x9b\u202e") & set(table.out + as_csv.out + as_json.out)
    assert {record["text"] for record in as_json.records} == {text.strip() for text in texts}
    assert as_csv.out.startswith("\ufeff")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(as_csv.out[1:]))}
    assert rows["'+0"]["text"] == rows["'+0"]["passage"] == "'=SUM(A1) soup"
    assert rows["'+1"]["text"].startswith("'@x")
    assert (rows["'+1"]["'=note"], rows["'+1"]["metadata.score"]) == ("'-x", "-2")


def test_skipped_rows_and_empty_results_are_told(dualcse, tiny):
    Path("a.csv").write_text("text,n\nsoup,1\n,2\n")
    run = dualcse("search", "a.csv", "soup", "--where", "n=9", "--json", "--model", tiny)
    assert run.records == []
    assert "Skipped 1 row without text (the first: line 3)" in run.err
    assert "No text matches --where" in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["soup", "--where", "rating=5"], "The fields are: 'stars', 'date'"),
        (["soup", "--where", "stars=five"], "holds numbers"),
        (["soup", "-k", "0"], "k must be at least 1"),
        (["soup", "--json", "--csv"], "not both"),
        ([" "], "query is empty"),
    ],
)
def test_a_mistake_is_one_message(dualcse, reviews, tiny, arguments, message):
    run = dualcse("search", reviews, *arguments, "--model", tiny, status=1)
    assert message in run.err.splitlines()[-1]
    assert run.out == ""


def test_embed(dualcse, tiny):
    texts = ["slow soup", "the room was blue " * 30]
    Path("a.csv").write_text(f"id,text\na,{texts[0]}\nb,\nc,{texts[1]}\n")
    run = dualcse("embed", "a.csv", "out.safetensors", "--model", tiny)
    assert "were cut: 1, the first with the id 'c'" in run.err
    with pytest.warns(UserWarning, match="longer"):
        expected = dc.load(tiny).encode(texts)
    saved = dc.DualEmbeddings.load("out.safetensors")
    assert (saved.explicit == expected.explicit).all()
    assert (saved.implicit == expected.implicit).all()
    assert saved.fingerprint == expected.fingerprint
    assert Path("out.ids.json").read_text() == '["a", "c"]\n'
    assert "already exists" in dualcse("embed", "a.csv", "a.csv", status=1).err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dualcse_rs.cli", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "onnxruntime", "tokenizers", "openpyxl", "sqlite3"}
