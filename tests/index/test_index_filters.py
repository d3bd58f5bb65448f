from datetime import date, datetime, timezone

import pytest

import dualcse_rs as dc
from dualcse_rs.cli.options import parse_where as parse_flags

LONG = "x" * 100
METADATA = {
    "a": {"stars": 1, "day": date(2025, 1, 31), "zip": "007", "paid": True, "tags": ["x", "y"]},
    "b": {"stars": 4.5, "day": "2025-01-31T23:30:00", "zip": "7", "paid": False, "tags": ["y"]},
    "c": {"stars": 5, "day": "2025-01-31T23:30:00-05:00", "user": {"age": 30}, "note": LONG},
    "d": {"stars": None, "big": 10**20, "we'ird\"; --": "%"},
    "e": {"big": 10**20 + 1, "note": LONG + "y"},
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory, model):
    with dc.Index.create(tmp_path_factory.mktemp("filters"), model) as index:
        index.upsert(list(METADATA), ["soup"] * 5, list(METADATA.values()))
        yield index


def found(index, where):
    return "".join(hit.id for hit in index.search("soup", where=where))


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({}, "abcde"),
        ({"stars": 5.0}, "c"),
        ({"Stars": {"in": [1, 5]}}, "ac"),
        ({"stars": {"in": []}}, ""),
        ({"stars": {"gt": 1, "lte": 5}}, "bc"),
        ({"stars": {"gte": 1, "lt": 5}, "paid": False}, "b"),
        ({"stars": {"in": [1, 5], "gt": 2}}, "c"),
        ({"day": "2025-01-31"}, "ab"),
        ({"day": {"lte": date(2025, 1, 31)}}, "ab"),
        ({"day": {"gt": "2025-01-31"}}, "c"),
        ({"day": {"gte": datetime(2025, 1, 31, 23, 30, tzinfo=timezone.utc)}}, "bc"),
        ({"zip": "007"}, "a"),
        ({"tags": "y"}, "ab"),
        ({"user.age": 30}, "c"),
        ({"note": LONG}, "c"),
        ({"big": 10**20}, "d"),
        ({"we'ird\"; --": "%"}, "d"),
    ],
)
def test_filters(filled, where, ids):
    assert found(filled, where) == ids


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        (["stars=5"], "c"),
        (["stars=1", "stars = 4.5"], "ab"),
        (["stars>=4", "day<2025-02-01"], "b"),
        (["zip=7"], "b"),
        (["paid=TRUE"], "a"),
        ([f"big={10**20}"], "d"),
    ],
)
def test_a_flag_takes_its_fields_type(filled, flags, ids):
    assert found(filled, parse_flags(flags)) == ids


@pytest.mark.parametrize("flag", ["stars", "stars=", "=5", "stars!<5", "stars=>4"])
def test_a_malformed_flag(flag):
    with pytest.raises(ValueError, match="FIELD=VALUE"):
        parse_flags([flag])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"rating": 5}, "no field 'rating'. The fields are: .*'stars'"),
        ({"stars": "many"}, "holds numbers"),
        ({"stars": True}, "holds numbers"),
        ({"day": "01/02/2025"}, "2024-01-31"),
        ({"zip": {"gt": 5}}, "holds text, such as '007'"),
        ({"stars": {"not": 5}}, "Use in, ne, gt, gte, lt, lte"),
        ({"stars": [4, 5]}, '"in"'),
        ({"stars": None}, "no value"),
        ("stars=5", "must be a dict"),
    ],
)
def test_a_filter_that_cannot_match_is_an_error(filled, where, message):
    with pytest.raises((TypeError, ValueError), match=message):
        found(filled, where)


def test_the_filter_comes_before_the_top_k_and_follows_writes(index):
    ids = [str(n) for n in range(50)]
    index.upsert(ids, ["soup"] * 49 + ["blue chair"], [{"rare": name == "49"} for name in ids])
    assert [hit.id for hit in index.search("soup", 1, where={"rare": True})] == ["49"]
    index.upsert(["49", "3"], ["blue chair", "soup"], [{"rare": False}, {"rare": True}])
    assert found(index, {"rare": True}) == "3"


def test_a_range_tells_of_the_text_that_it_leaves_out(index):
    index.upsert(["a", "b"], ["soup"] * 2, [{"stars": 5}, {"stars": "five"}])
    with pytest.warns(UserWarning, match="leaves out 1"):
        assert found(index, {"stars": {"gt": 1}}) == "a"


def test_a_survey_question_keeps_its_code_as_a_second_name(index, tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text(
        "ResponseId,Q1,Q2\nResponse ID,How many stars?,What happened?\n"
        '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
        "R_1,5,The soup was cold and it took hours.\nR_2,1,The room was loud all night long.\n"
    )
    index.add_file(path)
    for name in ("Q1", "q1", "How many stars?"):
        assert [hit.id for hit in index.search("soup", where={name: 1})] == ["R_2"]
