"""Compressed files, archives, folders, mail and chats."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tempfile
from email.message import EmailMessage

import pytest
from exports import CHAT, MAILBOX, QUALTRICS, TEXTS, as_csv, as_xlsx, as_zip, column, opened, texts

from dualcse_rs.files.document_file import ReadOptions, open_documents

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SURVEY = as_csv(QUALTRICS).encode("utf-16")
LINES = "\n".join(json.dumps({"body": text}) for text in TEXTS).encode()
PACKED = {
    "a.csv.gz": lambda: gzip.compress(SURVEY),
    "a.jsonl.bz2": lambda: bz2.compress(LINES),
    "a.xz": lambda: lzma.compress(LINES),
    "a.txt.gz": lambda: gzip.compress("\n".join(TEXTS).encode()),
    "survey.zip": lambda: as_zip({"README.txt": "Hi", "a.csv": SURVEY, "__MACOSX/._a.csv": "\0"}),
    "book.zip": lambda: as_zip({"export/a.xlsx": as_xlsx(QUALTRICS)}),
    "chat.zip": lambda: as_zip({"_chat.txt": CHAT}),
    "mail.mbox.gz": lambda: gzip.compress(MAILBOX.encode()),
}
TREES = {
    "notes": {"2.txt": TEXTS[0], "10.md": TEXTS[1], "old/1.txt": TEXTS[2], ".hidden/3.txt": "No"},
    "mixed": {
        "a.txt": TEXTS[0],
        "b.json": json.dumps({"body": TEXTS[1]}),
        "c.csv": f"review\n{TEXTS[2]}",
    },
    "slack": {
        "channels.json": json.dumps([{"id": "C1", "purpose": {"value": "Talk of the day"}}]),
        **{f"desk/2025-05-0{n}.json": json.dumps([{"text": t}]) for n, t in enumerate(TEXTS, 1)},
    },
    "maildir": {f"cur/{n}.host,S": f"From: a@b.c\nSubject: Hi\n\n{t}" for n, t in enumerate(TEXTS)},
}


def write_tree(folder, members):
    for name, content in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_reads_as_itself(tmp_path, name):
    file = opened(tmp_path / name, PACKED[name]())
    assert texts(file) == TEXTS
    assert "file" not in file.fields


@pytest.mark.parametrize("name", TREES)
def test_a_folder_reads_as_its_zip(tmp_path, name):
    folder = opened(write_tree(tmp_path / name, TREES[name]))
    assert texts(folder) == TEXTS
    assert set(column(folder, "file")) <= TREES[name].keys()
    assert list(opened(tmp_path / "a.zip", as_zip(TREES[name]))) == list(folder)


def test_a_folders_other_files(tmp_path):
    others = {"a.png": "", "index/dualcse.sqlite": "", "index/model/config.json": "{}"}
    with pytest.raises(ValueError, match="holds no file in a format"):
        opened(write_tree(tmp_path, others))
    with pytest.warns(UserWarning, match=r"other formats \(1\): 'a.png'"):
        assert texts(opened(write_tree(tmp_path, {"a.txt": "One\nnote"}))) == ["One\nnote"]


def test_a_row_has_one_id_alone_and_in_a_folder(tmp_path):
    alone = opened(tmp_path / "day" / "a.jsonl", LINES).with_lasting_ids()
    assert [row.id for row in opened(tmp_path / "day").with_lasting_ids()] == [r.id for r in alone]


@pytest.mark.parametrize("name", PACKED)
def test_a_cut_download_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name} cannot be unpacked"):
        opened(tmp_path / name, PACKED[name]()[:-9])


def test_the_copy_of_standard_input_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LINES))))
    with open_documents("-", ReadOptions()) as file:
        assert texts(file) == TEXTS
        assert sys.platform == "win32" or not list(tmp_path.iterdir())


def test_mail_as_programs_send_it(tmp_path):
    plain, html, empty = messages = [EmailMessage() for _ in range(3)]
    for message in messages:
        message["From"], message["To"] = "Zoë Lee <zoe@example.org>", "a@example.org, b@example.org"
        message["Subject"], message["Date"] = "Café", "Mon, 05 May 2025 08:00:00 +0200"
    plain.set_content("Très bien.\n>From now on, yes.", charset="latin-1", cte="base64")
    plain.add_alternative("<p>Other form</p>", subtype="html")
    plain.add_attachment("Not the writer's words", filename="log.txt")
    page = "<style>p{}</style><p>Cold &amp;\n<b>wet</b></p><blockquote>Was it?</blockquote>"
    html.set_content(page, subtype="html")
    mailbox = b"".join(b"From - Mon May  5 09:00:00 2025\n%s\n" % m.as_bytes() for m in messages)
    for name, content in {"a.mbox": mailbox, "Inbox": mailbox.replace(b"\n", b"\r\n")}.items():
        file = opened(tmp_path / name, content)
        assert texts(file) == ["Très bien.\n>From now on, yes.", "Cold & wet\n> Was it?", "Café"]
    (row,) = opened(tmp_path / "a.eml", empty.as_bytes())
    assert row.metadata == {
        "sender": "zoe@example.org",
        "sender_name": "Zoë Lee",
        "to": ["a@example.org", "b@example.org"],
        "date": "2025-05-05T08:00:00+02:00",
        "subject": "Café",
    }


def test_from_in_a_body_starts_no_message(tmp_path):
    file = opened(tmp_path / "a.mbox", MAILBOX + "From 9:00 on it rained.\n>From noon, sun.\n")
    assert texts(file)[2:] == [f"{TEXTS[2]}\n\nFrom 9:00 on it rained.\nFrom noon, sun."]
    assert column(file, "date")[2] == "2025-05-05T08:00:02"


@pytest.mark.parametrize(
    "stamp",
    [
        "25/05/2025, 21:30 - ",
        "5/25/25, 9:30\u202fPM - ",
        "25.05.25, 21:30 - ",
        "2025-05-25, 9:30 p.m. - ",
        "25/5/2025 21.30 - ",
        "[25/05/2025, 21:30:00] ",
        "[5/25/25, 9:30:00 PM] ",
        "[21:30, 25/05/2025] ",
    ],
)
def test_whatsapp(tmp_path, stamp):
    lines = [
        f"{stamp}Ana joined",
        f"{stamp}\u202a+1 555\u202c: Note: cold",
        "and wet",
        f"{stamp}Bo: Ok",
    ]
    file = opened(tmp_path / "chat.txt", "\r\n".join(lines))
    assert (texts(file), file.skipped) == (["Note: cold\nand wet", "Ok"], 1)
    assert column(file, "sender") == ["+1 555", "Bo"]
    assert column(file, "date") == ["2025-05-25T21:30:00"] * 2


def test_a_title_above_a_chat(tmp_path):
    assert texts(opened(tmp_path / "a.txt", f"Chat with Ana\n\n{CHAT}")) == TEXTS


def test_a_chat_or_mailbox_can_be_read_by_lines(tmp_path):
    assert texts(opened(tmp_path / "a.txt", CHAT, input_format="text")) == CHAT.splitlines()
    for kind in ("mail", "whatsapp"):
        with pytest.raises(ValueError, match="line 1 does not start"):
            opened(tmp_path / "a.txt", TEXTS[0], input_format=kind)
