"""`dualcse tag` and `dualcse eval tags`."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from tagged_reviews import DEAR, SLOW, MusicJudge

from dualcse_rs.evaluation.tagging import average_precision
from dualcse_rs.files.labels import read_labels
from dualcse_rs.model import judge


@pytest.fixture
def judges(monkeypatch):
    """The names by which judges were loaded."""
    names = []
    monkeypatch.setattr(judge, "load_judge", lambda name: names.append(name) or MusicJudge())
    return names


def test_the_table_says_that_counts_are_unchecked(dualcse, folder):
    run = dualcse("tag", folder, "-s", SLOW, "--by", "date:month", "--html", "page.html")
    assert all(part in run.out for part in ("2025-02", "unchecked", "states", "%"))
    assert "--count" in run.err
    assert "2025-02" in Path("page.html").read_text(encoding="utf-8")


def test_exports_hold_the_texts_or_the_counts(dualcse, folder, reviews):
    tags = reviews.tag([SLOW, DEAR])
    records = dualcse("tag", folder, "-s", SLOW, "-s", DEAR, "--json").records
    assert [r["tags"][DEAR]["tag"] != "neither" for r in records] == tags.matches[1].tolist()
    plain = {hit.id: hit.score for hit in reviews.search(DEAR, None, view="implicit")}
    for record in records:
        assert record["tags"][DEAR]["implicit_score"] == pytest.approx(
            plain[record["id"]], abs=1e-3
        )
    counts = dualcse("tag", folder, "-s", SLOW, "--by", "branch", "--json").records
    expected = [(c.group, c.tagged, c.share) for c in tags.counts("branch")[:3]]
    assert [(c["group"], c["tagged"], c["share"]) for c in counts] == expected


def test_keys_label_skip_undo_and_quit(dualcse, folder, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y s n u Y q n"))
    dualcse("tag", folder, "-s", SLOW, "--labels", "labels.csv", "--ask", "--save-taught", "s.json")
    assert [(label.holds, label.sample) for label in read_labels("labels.csv")] == [(True, "")] * 2
    monkeypatch.setattr(sys, "stdin", io.StringIO("n" * 20))
    counting = ("--labels", "labels.csv", "--count", "--questions", 12, "--counts", "--json")
    (count,) = dualcse("tag", folder, "--taught", "s.json", *counting).records
    assert count["sampled"] == 12
    assert count["low"] <= count["estimate"] <= count["high"]


def test_judge_stands_alone_or_takes_a_name(dualcse, folder, judges):
    assert "100 answers model-labelled" in dualcse("tag", folder, "--judge", "-s", SLOW).err
    dualcse("tag", folder, "-s", SLOW, "--judge", "mine")
    dualcse("tag", folder, "-s", SLOW, "--judge")
    assert judges == [None, "mine", None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ask"], "--labels labels.csv"),
        (["--labels", "misspelt.csv"], "does not exist"),
        (["--labels", "a.csv", "--ask", "-o", "a.csv"], "holds the labels"),
        (["--labels", "a.xlsx", "--ask"], ".csv or .jsonl"),
        (["--by", "brunch"], "'branch'"),
        (["--taught", "missing.json"], "missing.json"),
    ],
)
def test_mistakes_get_a_message(dualcse, folder, flags, message):
    assert message in dualcse("tag", folder, "-s", SLOW, *flags, status=1).err


def test_eval_measures_every_method(dualcse, rows, judges):
    Path("set/qrels").mkdir(parents=True)
    rows = rows[:200]
    lines = (json.dumps({"_id": row["id"], "text": row["text"]}) + "\n" for row in rows)
    Path("set/corpus.jsonl").write_text("".join(lines))
    Path("set/queries.jsonl").write_text(json.dumps({"_id": "q", "text": "A band played"}))
    music = [row for row in rows if row["topic"] == "music"]
    for name, some in (("test", music), ("implied", [r for r in music if "jazz" in r["text"]])):
        grades = "".join(f"q\t{row['id']}\t1\n" for row in some)
        Path(f"set/qrels/{name}.tsv").write_text("query-id\tcorpus-id\tscore\n" + grades)
    (record,) = dualcse("eval", "tags", "--data", "set", "--judge", "--trials", 2, "--json").records
    mean = record["mean"]
    assert mean["BM25"]["map"] == mean["zero-shot NLI, sampled"]["f1"] == pytest.approx(100)
    assert mean["50 labels"]["f1"] > 90
    assert mean["sample of 100"]["coverage"] == 100
    assert mean["unaided"]["states_or_implies"] >= 50
    assert "plain cosines" in dualcse("eval", "tags", "--data", "set", "--trials", 0).out


def test_average_precision_by_hand():
    relevant = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 1]), relevant) == pytest.approx((1 + 2 / 3) / 2)
    weights = np.array([1, 8, 1, 1])
    assert average_precision(np.array([4, 3, 2, 1]), relevant, weights) == pytest.approx(0.6)
