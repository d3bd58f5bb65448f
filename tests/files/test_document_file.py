"""Columns, ids and the types of cells."""

import json

import pytest

from dualcse_rs.files.document_file import ReadOptions, open_documents
from dualcse_rs.files.tables import read_statements

PROSE = "the soup was cold"


@pytest.fixture
def read(tmp_path):
    def run(content, name="a.csv", **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        with open_documents(tmp_path / name, ReadOptions(**options)) as file:
            return file

    return run


@pytest.mark.parametrize(
    ("content", "text", "identifier"),
    [
        (f"text,category\n{PROSE},food", "text", None),
        (f"_id,title,text\nd0,{PROSE},{PROSE}", "text", "_id"),
        (f"Review ID,user_id,Title,Review Text\n1,2,{PROSE},{PROSE}", "Review Text", "Review ID"),
        (f"user_id,review,How was it?\n1,5,{PROSE}", "How was it?", None),
        (f",blurb\n0,{PROSE}\n1,{PROSE}", "blurb", None),
        ("word\nsoup", "word", None),
    ],
)
def test_columns_are_found_where_one_choice_is_sensible(read, content, text, identifier):
    file = read(content)
    assert (file.text_column, file.id_column) == (text, identifier)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (f"pros,cons\n{PROSE},{PROSE}", {}, "'pros', 'cons'. Name one with `text_column=`"),
        ("text,n\na,1", {"text_column": "body"}, "no column 'body'.*'text', 'n'"),
        ("id,text\n1,a\n2,b\n1,c", {"id_column": "id"}, "line 4 repeats the id '1' of line 2"),
        ("id,text\n1,a\n,b", {"id_column": "id"}, "line 3 has no 'id'"),
        ("id,text\n1,\n2,", {}, "has no text"),
        ("text\n" + "a" * 1_000_001, {}, "line 2: the text has 1,000,001 characters"),
        ("text,page\na," + "b" * 1_000_001, {}, "line 2: the metadata.*`ignore_column=`"),
        ("text\na", {"encoding": "klingon"}, "not a text encoding"),
    ],
    ids=range(8),
)
def test_what_is_unclear_is_refused_with_the_way_out(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_flags_settle_columns(read):
    content = f"id,Pros,cons,page\n1,{PROSE},dear,x\n1,good,slow,y"
    file = read(content, text_column="pros", id_column="none", ignore_column=["PAGE"])
    assert [vars(row) for row in file][1] == {
        "id": "2",
        "text": "good",
        "metadata": {"id": 1, "cons": "slow"},
    }


def test_a_missing_header_is_pointed_out(read):
    with pytest.warns(UserWarning, match="input_format=.text."):
        read(f"{PROSE}\n{PROSE}")


def test_rows_without_text_are_counted(read):
    file = read("id,text\n1,a\n2, \n\n3,\n4,b")
    assert (len(file), file.skipped) == (2, 2)
    assert file.first_skipped.endswith("line 3")


def test_ids_stay_as_written(read):
    ids = ["007", "NA", "1e5", "12345678901234567890", "1.0", "null"]
    assert [row.id for row in read("id,text\n" + "".join(f"{i},a\n" for i in ids))] == ids
    for name in ("a.json", "a.jsonl"):
        records = [json.dumps({"id": 12345678901234567890 + n, "text": "a"}) for n in range(2)]
        content = f"[{','.join(records)}]" if name == "a.json" else "\n".join(records)
        assert [row.id for row in read(content, name)] == [ids[3], "12345678901234567891"]


def test_rows_without_ids_keep_theirs_when_others_move(read):
    before = [row.id for row in read("text,n\na,1\na,1\na,2").with_lasting_ids()]
    after = [row.id for row in read("N,Text\n9,new\n1,a\n1,a\n2,a").with_lasting_ids()]
    assert len(set(after)) == 4
    assert after[1:] == before


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["5", "4.5", "n/a", "", "-2"], [5, 4.5, None, None, -2]),
        (["4,5", "1.234,5", "3"], [4.5, 1234.5, 3]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["TRUE", "false"], [True, False]),
        (["02134", "10001"], ["02134", "10001"]),
        (["1e5", "12345678901234567890"], ["1e5", "12345678901234567890"]),
        (["NA", "EU"], ["NA", "EU"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["5", "five"], ["5", "five"]),
        (["01/02/2024", "31/01/2024"], ["2024-02-01", "2024-01-31"]),
        (["1/2/2024 1:30 PM", "1/31/2024"], ["2024-01-02T13:30:00", "2024-01-31"]),
        (["01.02.2024", "3 Feb 2024"], ["2024-02-01", "2024-02-03"]),
        (["2024-02-01 09:00:00.5Z"], ["2024-02-01T09:00:00.500000+00:00"]),
    ],
)
def test_a_column_takes_the_type_that_fits_all_its_cells(read, cells, values):
    file = read("text;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert json.dumps([row.metadata.get("x") for row in file]) == json.dumps(values)


@pytest.mark.parametrize("cell", ["01/02/2024", "1,234"])
def test_an_ambiguous_column_stays_text_and_says_so(read, cell):
    with pytest.warns(UserWarning, match="two ways"):
        file = read(f"text;x\na;{cell}")
    assert [row.metadata for row in file] == [{"x": cell}]


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_date_order(read, order, day):
    assert [row.metadata for row in read("text,x\na,01/02/2024", date_order=order)] == [{"x": day}]


def test_nested_records_get_dotted_names(read):
    record = {"review": {"body": PROSE}, "user": {"age": 30, "tags": ["a"]}, "score": float("nan")}
    (row,) = read(f"{json.dumps(record)}\n", "a.jsonl")
    assert (row.text, row.metadata) == (PROSE, {"user.age": 30, "user.tags": ["a"]})


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "Slow, cold\n\nRude\n"), ("a.csv", 'n,Statement\n1,"Slow, cold"\n2,\n3,Rude\n')],
)
def test_statements(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_statements(str(tmp_path / name), None) == ["Slow, cold", "Rude"]
