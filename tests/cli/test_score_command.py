import csv
import io
import re
from pathlib import Path

import pytest

import dualcse_rs as dc

TEXTS = ["the soup took hours", "cheap room", "the phone fell apart", "fast train", "blue lamp"]
STATEMENTS = ["the soup was slow", "cheap room"]
FLAGS = ["-s", STATEMENTS[0], "-s", STATEMENTS[1]]


@pytest.fixture(autouse=True)
def texts(dualcse):
    Path("a.txt").write_text("\n".join(TEXTS))


def test_ranking_by_implicitness(dualcse, tiny):
    expected = dc.implicitness(dc.load(tiny).encode(TEXTS))
    records = dualcse("score", "a.txt", "--json", "--model", tiny).records
    assert [record["text"] for record in records] == [TEXTS[n] for n in (-expected).argsort()]
    assert records[0]["implicitness"] == pytest.approx(expected.max(), abs=1e-5)
    assert dualcse("score", "a.txt", "--json", "-k", 2, "--model", tiny).records == records[:2]
    assert records[0]["text"] in dualcse("score", "a.txt", "--model", tiny).out


def test_tags_and_counts_follow_the_formula(dualcse, tiny):
    model = dc.load(tiny)
    texts, seen = model.encode(TEXTS), set()
    statement = model.encode(STATEMENTS[1]).explicit[0]
    said, meant = texts.explicit @ statement, texts.implicit @ statement
    for threshold in sorted({*said, *meant}):
        threshold -= 1e-4
        tags = [
            "states" if r > threshold else "implies" if u > threshold else "neither"
            for r, u in zip(said, meant, strict=True)
        ]
        run = dualcse("score", "a.txt", *FLAGS, "--threshold", threshold, "--json", "--model", tiny)
        assert [record["tags"][STATEMENTS[1]]["tag"] for record in run.records] == tags
        counts = r"\s+".join(str(tags.count(tag)) for tag in ("states", "implies", "neither"))
        assert re.search(rf"cheap room\s+{counts}\s", run.err)
        seen.update(tags)
    assert seen >= {"states", "neither"}


def test_a_long_text_is_tagged_by_its_best_passage(dualcse, tiny):
    Path("a.txt").write_text("the room was blue today. " * 30 + "The soup was slow.")
    (record,) = dualcse(
        "score", "a.txt", "-s", "The soup was slow.", "--json", "--model", tiny
    ).records
    tag = record["tags"]["The soup was slow."]
    assert (tag["tag"], tag["passage"]) == ("states", "The soup was slow.")


@pytest.mark.parametrize("flags", [[], FLAGS])
def test_an_index_scores_as_its_file_does(dualcse, reviews, tiny, flags):
    dualcse("index", reviews, "ix", "--model", tiny)
    flags = [*flags, "--where", "stars<3", "--csv", "--model", tiny]
    assert dualcse("score", reviews, *flags).out == dualcse("score", "ix", *flags).out


def test_corrected_output_tunes_the_threshold(dualcse, tiny):
    Path("statements.txt").write_text("\n".join(STATEMENTS))
    command = ["score", "a.txt", "--statements", "statements.txt", "--model", tiny]
    rows = list(csv.DictReader(io.StringIO(dualcse(*command, "--csv").out[1:])))
    for statement in STATEMENTS:
        for row in rows:
            row[statement] = "no"
    rows[1][STATEMENTS[1]] = "Yes"
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    run = dualcse(*command, "--labels", "labels.csv")
    assert re.search(r"cheap room\s+1\s+0\s+4\s", run.out)
    assert re.search(r"cheap room\s+5\s+1\s+\S+\s+100%\s+100%", run.out)
    assert "Tuning 'the soup was slow' needs rows labelled yes" in run.err
    fixed = dualcse(*command, "--labels", "labels.csv", "--threshold", -1)
    assert re.search(r"cheap room\s+5\s+1\s+-1\s+20%\s+100%", fixed.out)


@pytest.mark.parametrize(
    ("flags", "labels", "message"),
    [
        (["--threshold", "0.5"], "", "Give a --statement"),
        ([*FLAGS, "--threshold", "50"], "", "from -1 to 1"),
        ([*FLAGS, *["--threshold", "0.5"] * 3], "", "3 thresholds for 2 statements"),
        ([*FLAGS, *FLAGS], "", "given twice"),
        ([*FLAGS, "--labels", "l.csv"], "text,other\nsoup,yes", "column named after a statement"),
        ([*FLAGS, "--labels", "l.csv"], "text,cheap room\nsoup,maybe", "'maybe'.* not a label"),
    ],
)
def test_mistakes(dualcse, tiny, flags, labels, message):
    Path("l.csv").write_text(labels)
    assert re.search(message, dualcse("score", "a.txt", *flags, "--model", tiny, status=1).err)
