"""Exports of survey tools, trackers and spreadsheets need no options."""

import builtins
import io
import json
import random

import pytest
from exports import FORM, JIRA, MONKEY, QUALTRICS, TEXTS, as_csv, as_xlsx, column, opened, texts

from dualcse_rs.files import json_rows
from dualcse_rs.files.columns import known_spellings

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SAVED_AS = {
    "a.csv": as_csv,
    "semicolons.csv": lambda rows: as_csv([["Stays"], [], *rows], ";"),
    "unicode.txt": lambda rows: as_csv(rows, "\t").encode("utf-16"),
    "a.xlsx": as_xlsx,
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize("rows", [QUALTRICS, QUALTRICS[:2] + QUALTRICS[3:]], ids=["three", "two"])
def test_qualtrics(tmp_path, name, rows):
    file = opened(tmp_path / name, SAVED_AS[name](rows))
    assert (texts(file), file.text_column) == (TEXTS, "Describe your stay with us.")
    assert [row.id for row in file] == ["R_1", "R_2", "R_3"]
    assert column(file, file.aliases["Q1"]) == column(file, "Score your stay") == [1, 2, 3]


def test_a_surveys_codes_still_name_its_columns(tmp_path):
    options = {"text_column": "q2", "id_column": "Q1", "ignore_column": ["Status"]}
    file = opened(tmp_path / "a.csv", as_csv(QUALTRICS), **options)
    assert [(row.id, row.text) for row in file] == list(zip("123", TEXTS, strict=True))
    assert file.fields == ["StartDate", "ResponseId"]


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (0, 4, 1, 2, 3), (1, 4, 2, 3)])
def test_surveymonkey(tmp_path, name, order):
    file = opened(tmp_path / name, SAVED_AS[name]([[row[n] for n in order] for row in MONKEY]))
    assert (texts(file), file.text_column) == (TEXTS, "How was your stay?")
    assert column(file, "Score your stay") == [1, 2, 3]
    assert column(file, "What did you use? - Gym") == [None, "Gym", "Gym"]


def test_a_survey_tells_which_answers_are_open(tmp_path):
    scale = ["Neither agree nor disagree", "I strongly agree", "I do not know"]
    rows = [["Was it clean?", "Why?"], ["Response", "Open-Ended Response"]]
    file = opened(tmp_path / "a.csv", as_csv([*rows, *zip(scale, TEXTS, strict=True)]))
    assert texts(file) == TEXTS


def test_rows_that_resemble_a_surveys_header_stay_rows(tmp_path):
    rows = [["kind", "text"], *(["Open-Ended Response", text] for text in TEXTS)]
    assert texts(opened(tmp_path / "a.csv", as_csv(rows))) == TEXTS
    assert texts(opened(tmp_path / "a.csv", as_csv(rows[:2]))) == TEXTS[:1]


def test_jira(tmp_path):
    file = opened(tmp_path / "a.csv", as_csv(JIRA))
    assert texts(file) == TEXTS[:2]
    assert column(file, "Labels") == [["air"], ["spa", "fun"]]
    assert column(file, "Labels (2)") == ["air", "fun"]
    assert column(file, "Created") == ["2025-02-07T09:05:00", "2025-03-19T13:40:00"]
    file = opened(tmp_path / "a.csv", text_column="Comment", ignore_column=["Labels"])
    assert texts(file) == ["We aired it out.\n\nDone", "Good to know."]
    assert file.fields == ["Summary", "Issue key", "Created", "Description"]
    assert texts(opened(tmp_path / "a.csv", text_column="Comment (2)")) == ["Done"]


def test_a_name_that_looks_numbered_is_not_overwritten(tmp_path):
    (row,) = opened(tmp_path / "a.csv", "text,a,a (2),a\nhello,1,2,3\n")
    assert row.metadata == {"a": [1, 3], "a (2)": 2, "a (3)": 3}


@pytest.mark.parametrize("names", [["pros", "cons"], ["Pros, cons"], "pros,cons"])
def test_several_text_columns(tmp_path, names):
    content = "pros,n,cons\nWarm,1,Loud\n,2,Dark\n,3,\n"
    file = opened(tmp_path / "a.csv", content, text_columns=names)
    assert (texts(file), file.fields, file.skipped) == (["Warm\n\nLoud", "Dark"], ["n"], 1)


def test_choices_are_never_the_text(tmp_path):
    assert opened(tmp_path / "a.csv", as_csv(FORM)).text_column == "More to say?"
    with pytest.raises(ValueError, match="unclear"):
        opened(tmp_path / "a.csv", as_csv(row[:2] for row in FORM))
    boxes = ["The indoor pool", "The roof bar", "The indoor pool, The roof bar"]
    rows = [["Feedback", "Why?"], *zip(boxes, TEXTS, strict=True)]
    assert opened(tmp_path / "a.csv", as_csv(rows)).text_column == "Why?"


@pytest.mark.parametrize("name", ["text", "review", "What happened?"])
def test_repeated_sentences_are_still_text(tmp_path, name):
    rows = [["n", name], *enumerate(TEXTS * 9)]
    assert opened(tmp_path / "a.csv", as_csv(rows)).text_column == name


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (lambda t: {"full_text": t, "user": {"description": f"I say: {t}"}}, "full_text"),
        (lambda t: {"message": t.split()[1], "from": {"description": t}}, "message"),
        (lambda t: {"blurb": t, "shop": {"description": t}}, "blurb"),
        (lambda t: {"title": t, "review": {"body": t}, "comments": 3}, "review.body"),
        (lambda t: {"Review Title": t, "Review Content": t}, "Review Content"),
    ],
)
def test_the_likelier_field_wins(tmp_path, record, expected):
    assert opened(tmp_path / "a.json", json.dumps(list(map(record, TEXTS)))).text_column == expected


@pytest.mark.parametrize(
    ("cells", "kind"), [(["4", "five", "3"], "numbers"), (["soon", *["2025-01-31"] * 2], "dates")]
)
def test_a_few_dirty_cells_are_pointed_out(tmp_path, cells, kind):
    with pytest.warns(UserWarning, match=f"'x' is kept as text.*{kind}: 1 of 3.*'(five|soon)'"):
        file = opened(tmp_path / "a.csv", as_csv([["text", "x"], *zip(TEXTS, cells, strict=True)]))
    assert column(file, "x") == cells


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("Wed Oct 10 20:19:24 +0000 2018", "2018-10-10T20:19:24+00:00"),
        ("Wed, 10 Oct 2018 20:19:24 -0500", "2018-10-10T20:19:24-05:00"),
        ("2025/03/13 1:02:03\u202fPM GMT+1", "2025-03-13T13:02:03+01:00"),
        ("2025-03-13T01:02:03Z", "2025-03-13T01:02:03+00:00"),
        ("2025-02-30 01:02:03", "2025-02-30 01:02:03"),
        ("2025-02-03 25:02:03", "2025-02-03 25:02:03"),
    ],
)
def test_dates_of_other_tools(tmp_path, cell, value):
    assert column(opened(tmp_path / "a.csv", as_csv([["text", "x"], ["a", cell]])), "x") == [value]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("id,text\n7,a\n7,b\n", "line 3 repeats the id '7' of line 2"),
        ("id,text\n7,a\n,b\n", "line 3 has no 'id'"),
        ("review_id,ticket_id,text\n7,8,a\n8,9,b\n", "unclear which column"),
    ],
)
def test_a_bad_guess_of_ids_stops_only_an_index(tmp_path, content, problem):
    file = opened(tmp_path / "a.csv", content)
    with pytest.warns(UserWarning, match=f"{problem}.*numbered instead"):
        first, second = file
    assert (first.id, second.id, first.metadata[file.fields[0]]) == ("1", "2", 7)
    with pytest.raises(ValueError, match=f"{problem}.*`id_column=`"):
        file.with_lasting_ids()


def test_short_rows_are_padded(tmp_path):
    with pytest.warns(UserWarning, match=r"line 3 has fewer cells.*\(2 rows"):
        file = opened(tmp_path / "a.csv", "text,n,tag\na,1,x\nb,2\nc\n")
    assert [row.metadata for row in file] == [{"n": 1, "tag": "x"}, {"n": 2}, {}]


def test_stray_quotes_swallow_no_rows_in_silence(tmp_path):
    lines = ['"Quiet rooms, they said', "It was loud", 'The TV is 20"', "Never again"]
    content = "n\ttext\tstars\n" + "".join(f"{n}\t{line}\t1\n" for n, line in enumerate(lines))
    with pytest.warns(UserWarning, match="line 2 opens a quote"):
        assert texts(opened(tmp_path / "a.tsv", content)) == lines
    with pytest.warns(UserWarning, match="line 2 has a quoted cell that holds"):
        opened(tmp_path / "a.tsv", content.replace("loud\t1", "loud"))
    file = opened(tmp_path / "a.tsv", 'text\tsize\n"Big\t20"\n"Two\nlines"\t3"\n')
    assert (texts(file), column(file, "size")) == (['"Big', "Two\nlines"], ['20"', '3"'])


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ";"), ("a.csv", "^"), ("a.txt", ";")])
def test_a_stated_separator_is_obeyed(tmp_path, name, separator):
    content = f"sep={separator}\r\nwords,text,more?{separator}n\r\nup, down, round{separator}1\r\n"
    assert texts(opened(tmp_path / name, content)) == ["up, down, round"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", ["It cost £90", "I didn\u2019t sleep", "Crème brûlée – €9", "Zoë"])
def test_excels_encodings(tmp_path, encoding, text):
    plain = 5000 if "£" in text else 1  # The first sign of the encoding may come late.
    content = "n,text\r\n" + f"1,{TEXTS[0] * 2}\r\n" * plain + f"2,{text}\r\n"
    file = opened(tmp_path / "a.csv", content.encode(encoding))
    assert (texts(file)[-1], file.encoding) == (text, encoding.removesuffix("-sig"))


def test_unicode_text_with_unknown_names(tmp_path):
    rows = [["Guest", "What did you think?"], *zip("ABC", TEXTS, strict=True)]
    assert texts(opened(tmp_path / "a.txt", as_csv(rows, "\t").encode("utf-16"))) == TEXTS


def test_labels_beside_a_text_without_a_header(tmp_path):
    content = "".join(f"{label}\t{text}\n" for label, text in zip("aba", TEXTS, strict=True))
    with pytest.warns(UserWarning, match="no header, so column 2"):
        file = opened(tmp_path / "a.txt", content)
    assert (texts(file), column(file, "column 1")) == (TEXTS, ["a", "b", "a"])
    pairs = [f"{text}\t{text}" for text in TEXTS]
    assert texts(opened(tmp_path / "a.txt", "\n".join(pairs))) == pairs


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_as_python_and_javascript_write_it(tmp_path, name):
    record = (
        r'{"text": "Cut \ud83d", "a": NaN, "b": [Infinity, "\ude00"], "c": 1e99999999999999999999}'
    )
    (row,) = opened(tmp_path / name, f"[{record}]" if name == "a.json" else record)
    assert (row.text, row.metadata) == ("Cut \ufffd", {"b": ["inf", "\ufffd"], "c": "inf"})


def test_json_in_an_envelope_and_in_pieces(tmp_path):
    message = {"text": ["See ", {"type": "bold", "text": "this"}]}
    content = json.dumps({"ok": True, "data": {"page": 1, "messages": [message]}})
    assert texts(opened(tmp_path / "a.json", content)) == ["See this"]


@pytest.mark.parametrize("piece", [1, 2, 7, 64])
def test_json_reads_the_same_wherever_its_buffer_ends(tmp_path, monkeypatch, piece):
    rng = random.Random(piece)
    records = [
        {"text": f'é"\\😀{n}', "x": rng.random() * 10 ** rng.randint(-30, 30)} for n in range(30)
    ]
    content = json.dumps(
        {"total": 1.25e-7, "rows": records, "next": 12345}, indent=piece % 2 or None
    )
    monkeypatch.setattr(json_rows, "_PIECE", piece)
    file = opened(tmp_path / "a.json", content)
    assert [{"text": row.text, **row.metadata} for row in file] == records


def test_a_file_is_opened_once(tmp_path, monkeypatch):
    path, calls, real = tmp_path / "a.csv", [], io.open
    path.write_text(as_csv(JIRA))
    for module in (io, builtins):
        monkeypatch.setattr(
            module, "open", lambda *a, **k: calls.append(str(a[0])) or real(*a, **k)
        )
    file = opened(path)
    assert calls.count(str(path)) <= 1
    path.unlink()
    assert texts(file) == texts(file.with_lasting_ids()) == TEXTS[:2]


def test_fields_take_an_indexs_spellings():
    names = ["Stars", "a b", "a_b", "Score your stay", "New"]
    found = known_spellings(names, ["stars", "AB", "Q1"], {"Q1": "Score your stay"})
    assert found == {"Stars": "stars", "Score your stay": "Q1"}
