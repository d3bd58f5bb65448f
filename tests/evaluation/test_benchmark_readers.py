import pytest

from dualcse_rs.datasets.benchmarks import STS_DEV, read_beir, read_figqa, read_pairs, read_sts
from dualcse_rs.datasets.inli import InliRow, read_inli

QRELS = "query-id\tcorpus-id\tscore\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.csv",
            ",dataset,premise,implied_entailment,explicit_entailment,neutral,contradiction\n"
            "0,circa,p,i,e,n,c\n",
            InliRow("p", "e", "i", "n", "c"),
        ),
        (
            "a.csv",
            "Rows\n\nPREMISE;Implied Entailment;Neutral;Subject;Topics\n p ;i;;food;a  b\n;;;;\n",
            InliRow("p", implied="i", subject="food", topics=("a", "b")),
        ),
        ("a.csv", "Meaning,Text\nm,t\n", InliRow("t", implied="m")),
        ("a.tsv", "explicit\timplicit\nplain\tsly\n", InliRow("sly", implied="plain")),
        (
            "a.jsonl",
            '{"premise": "NA", "neutral": 0, "contradiction": null}',
            InliRow("NA", neutral="0"),
        ),
    ],
)
def test_inli_layouts(write, name, content, expected):
    assert read_inli(write(name, content)) == [expected]


def test_json_records_may_have_different_hypotheses(write):
    path = write(
        "a.jsonl", '{"premise": "a", "neutral": "n"}\n{"Premise": "b", "contradiction": "c"}'
    )
    assert read_inli(path) == [InliRow("a", neutral="n"), InliRow("b", contradiction="c")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "accepted columns are: premise"),
        ("a.csv", "premise,id\np,1\n", "accepted columns"),
        ("a.csv", "premise,neutral\n", "no rows"),
        ("a.csv", "premise,neutral\np,n\n,n\n", "line 3: 'premise' is empty"),
        ("a.csv", "premise,neutral,Implied\np,n,i\n", "if it means 'implied_entailment'"),
        ("a.csv", "premise,neutral,contradictions\np,n,c\n", "if it means 'contradiction'"),
        ("a.csv", "Text,TEXT,meaning\na,b,c\n", "Keep one"),
        ("a.jsonl", '{"text": "a", "meaning": ["b"]}', "must be a text"),
    ],
)
def test_bad_inli_is_explained(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_inli(write(name, content))


def test_any_two_columns_are_pairs_with_a_warning(write):
    with pytest.warns(UserWarning, match="Taking 'sly' and 'plain'"):
        assert read_pairs(write("a.csv", "sly,plain\na,b\n")) == [InliRow("a", implied="b")]
    with pytest.raises(ValueError, match="exactly two columns"):
        read_pairs(write("a.csv", "x,y,z\na,b,c\n"))


def test_figqa_label_picks_the_right_reading(write):
    header = "startphrase,ending1,ending2,labels\n"
    assert read_figqa(write("a.csv", header + "s,a,b,0\nt,a,b,1.0\n")) == [
        InliRow("s", implied="a", contradiction="b"),
        InliRow("t", implied="b", contradiction="a"),
    ]
    with pytest.raises(ValueError, match=r"line 2.*hidden labels"):
        read_figqa(write("a.csv", header + "s,a,b,-1\n"))


def test_sts_has_no_quoting_and_skips_unscored_pairs(senteval):
    assert read_sts(senteval, "sts16") == [
        ('"open', "one", 1.5),
        ('close"', "two", 4),
        ("line\u2028break", "three", 0),
    ]
    assert read_sts(senteval, STS_DEV) == [('"A, b', "c", 2.5), ("d", 'e"', 5)]
    assert read_sts(senteval, "SICK-R") == [("a", "b", 3.3)]


@pytest.mark.parametrize(
    ("gold", "message"), [("1\n2\n", "match line by line"), ("1\n\nnan\n", r"gs\.a\.txt, line 3")]
)
def test_bad_gold_scores(senteval, write, gold, message):
    write("senteval/STS/STS16-en-test/STS.gs.a.txt", gold)
    with pytest.raises(ValueError, match=message):
        read_sts(senteval, "STS16")


@pytest.mark.parametrize(
    ("line", "message"), [("1\t\tb\t2", "sentence is empty"), ("1,a,b,2", "with tabs between")]
)
def test_bad_sts_lines(senteval, write, line, message):
    write("senteval/SICK/SICK_test_annotated.txt", line)
    with pytest.raises(ValueError, match=f"line 1: .*{message}"):
        read_sts(senteval, "SICK-R")


def test_missing_and_unknown_sts_tasks(senteval):
    with pytest.raises(FileNotFoundError, match="STS12-en-test"):
        read_sts(senteval, "STS12")
    with pytest.raises(ValueError, match="The tasks are STS12"):
        read_sts(senteval, "STS17")


def test_beir_keeps_ids_titles_and_grades(beir):
    collection = read_beir(beir)
    assert collection.documents == {
        "007": "Wait An hour for soup.",
        "8": "Rude staff.",
        "NA": "Lovely staff.",
        "blank": "",
    }
    assert collection.relevant == {"q1": {"007": 2, "8": 1, "NA": 0}, "q2": {"NA": 1}}
    assert (collection.implied, collection.opposite) == ({"q1": {"007": 1}}, {"q1": {"NA": 1}})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("qrels/test.tsv", QRELS + "q9\t8\t1\n", "'q9' is not in queries"),
        ("qrels/test.tsv", QRELS + "q1\t7\t1\n", "None of its ids match"),
        ("qrels/test.tsv", QRELS + "q1\t8\tyes\n", "line 2: expected a number"),
        ("qrels/test.tsv", QRELS + "q1\t8\t1\nq1\t8\t2\n", "another score"),
        ("qrels/test.tsv", "q1\t8\t1\nq2\tNA\t1\n", "need the header"),
        ("corpus.jsonl", '{"_id": 1, "text": "a"}\n{"_id": "1", "text": "b"}', "used twice"),
        ("corpus.jsonl", '{"_id": 1, "body": "a"}', "no column 'text'"),
    ],
)
def test_bad_beir_is_explained(beir, write, name, content, message):
    write(f"beir/{name}", content)
    with pytest.raises(ValueError, match=message):
        read_beir(beir)


def test_beir_tells_of_absent_documents_and_splits(beir, write):
    write("beir/qrels/dev.tsv", QRELS + "q1\t8\t1\nq1\tgone\t1\n")
    with pytest.warns(UserWarning, match="'gone'"):
        read_beir(beir, "dev")
    with pytest.raises(FileNotFoundError, match="splits found: dev"):
        read_beir(beir, "train")
