"""The labels file, as it is written and as people save it."""

import os

import pytest

from dualcse_rs.files.labels import Label, append_labels, read_history, read_labels

SLOW = "It is slow"


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_labels_come_back_and_the_last_stands(tmp_path, name):
    texts = ["=1+1", "'=quoted", 'two\nlines, "quoted"; é', "@you", "007"]
    labels = [Label(SLOW, True, f"-{n}", text, "s1") for n, text in enumerate(texts)]
    judged = Label(SLOW, False, "007", "Other", "", "judge", -2.5)
    for label in (*labels, judged):
        append_labels(tmp_path / name, [label])
    assert read_history(tmp_path / name, encoding="cp1252") == [*labels, judged]
    append_labels(
        tmp_path / name, [labels[0]._replace(holds=None), labels[1]._replace(holds=False)]
    )
    assert [label.holds for label in read_labels(tmp_path / name)] == [False, True, True, True]
    assert ",=1+1" not in (tmp_path / name).read_text(encoding="utf-8")


def test_a_file_saved_by_a_spreadsheet_is_read_and_added_to(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes(
        "Text;Label;Statement;Who\r\nCafé was slow;YES;it is slow.;Al".encode("cp1252")
    )
    first = Label(SLOW, True, "", "Café was slow")
    assert read_labels(path, [SLOW], encoding="cp1252") == [first]
    for text in ("Fast", "Quick"):
        append_labels(path, [Label(SLOW, False, "", text)], "cp1252")
    assert [label.text for label in read_labels(path, [SLOW])] == [first.text, "Fast", "Quick"]
    assert ",Al" in path.read_text(encoding="utf-8")


def test_a_column_for_each_statement_is_read_but_never_written(tmp_path):
    path = tmp_path / "wide.csv"
    table = f"id,review,{SLOW},{SLOW} (score),paid\n1,'=Slow,implies,1,yes\n2,Fine,,0,no\n"
    path.write_text(table)
    assert read_labels(path) == read_labels(path, [SLOW]) == [Label(SLOW, True, "1", "=Slow")]
    with pytest.raises(ValueError, match="named after a statement"):
        read_labels(path, ["Another"])
    with pytest.raises(ValueError, match="then a new one"):
        append_labels(path, [Label(SLOW, True, "2", "Fine")])
    assert path.read_text() == table


def test_a_word_that_is_no_label_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text(f"statement,label,text\n{SLOW},maybe,Hm\n")
    with pytest.raises(ValueError, match="line 2: 'maybe' under 'label'"):
        read_labels(tmp_path / "labels.csv")


def test_a_failed_write_leaves_the_file_as_it_was(tmp_path, monkeypatch):
    path = tmp_path / "labels.csv"
    append_labels(path, [Label(SLOW, True, "1", "Slow")])
    before = path.read_bytes()

    def full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"labels\.csv"):
        append_labels(path, [Label(SLOW, False, "2", "Fast")])
    assert path.read_bytes() == before
