"""A file that is now read otherwise adds no second copies to an index of version 0.1."""

import json
import re
from pathlib import Path

import exports
import pytest
from exports import TEXTS, as_csv, as_xlsx, opened

from dualcse_rs.files.document_file import ReadOptions, open_documents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BOOK = [["text", "n"], ["a_x000A_b", 1], ["c", "#N/A"], ["c", "#N/A"], ["d", 4]]
QUALTRICS = [row[:2] + row[3:] for row in exports.QUALTRICS]
MONKEY = [[row[n] for n in (0, 4, 1, 2, 3)] for row in exports.MONKEY]
CASES = {
    "plain.csv": (lambda: "text,n\na,1\na,1\nb,01/02/2024\n", {}),
    "jira.csv": (lambda: as_csv(exports.JIRA), {"text_column": "Description"}),
    "jira-comments.csv": (lambda: as_csv(exports.JIRA), {"text_column": "Comment"}),
    "qualtrics.csv": (lambda: as_csv(QUALTRICS), {}),
    "codes.csv": (lambda: as_csv(QUALTRICS), {"text_column": "Q2", "ignore_column": ["Status"]}),
    "monkey.csv": (lambda: as_csv(exports.MONKEY), {}),
    "monkey-blanks.csv": (lambda: as_csv(MONKEY), {}),
    "monkey.xlsx": (lambda: as_xlsx(MONKEY), {}),
    "form.csv": (lambda: as_csv(exports.FORM), {}),
    "book.xlsx": (lambda: as_xlsx(BOOK), {}),
    "floats.xlsx": (lambda: as_xlsx(BOOK, lambda xml: re.sub(r">(\d)<\/v", r">\1.0</v", xml)), {}),
    "chat.txt": (lambda: exports.CHAT, {}),
    "mail.mbox": (lambda: exports.MAILBOX, {}),
    "tabs.txt": (lambda: "".join(f"{text}\t{n}\n" for n, text in enumerate(TEXTS)), {}),
    "halves.json": (lambda: json.dumps([{"text": "Cut \ud83d off", "n": 1.0}, {"text": "b"}]), {}),
}
# What `with_lasting_ids` of version 0.1 gave for each case.
FORMER = json.loads(Path(__file__).with_name("former_ids.json").read_text())


def ids(path, index, **options):
    stored = None if index is None else set(index).intersection
    with open_documents(path, ReadOptions(**options)) as file:
        return [row.id for row in file.with_lasting_ids(stored)]


@pytest.mark.parametrize("name", CASES)
def test_each_row_keeps_its_id(tmp_path, name):
    make, options = CASES[name]
    opened(path := tmp_path / name, make(), **options)
    kept = ids(path, FORMER[name], **options)
    assert kept == [former for former in FORMER[name] if former in kept]
    # A new index has ids that depend on nothing but the rows, and keeps those too.
    fresh = ids(path, None, **options)
    assert ids(path, fresh, **options) == ids(path, ["other"], **options) == fresh


def test_new_rows_join_old_ones(tmp_path):
    (tmp_path / "a.txt").write_text(f"24/05/2025, 08:00 - Bo: Hello\n{exports.CHAT}")
    first, *others = ids(tmp_path / "a.txt", FORMER["chat.txt"])
    assert (first in others, others) == (False, FORMER["chat.txt"])
