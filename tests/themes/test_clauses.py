"""The statements that a passage offers as names."""

import pytest

from dualcse_rs.analysis.themes.clauses import statements_in


@pytest.mark.parametrize(
    ("passage", "statements"),
    [
        ("Sadly the wifi was really slow, so we left", ["The wifi was slow"]),
        ("THE ROOM WASN'T CLEAN!!", ["The room was not clean"]),
        ("The bed was hard and the pool was shut", ["The bed was hard", "The pool was shut"]),
        ("The bus was late on Monday", ["The bus was late", "The bus was late on Monday"]),
        ("How do I change my PIN?", ["I want to know how to change my PIN"]),
        ("Why was my card declined?", ["My card was declined"]),
        ("I don't think that the room was clean", []),
        ("If the room was clean", []),
        ("The room was clean?", []),
        ("I would highly recommend", []),
        ("@shop is useless", []),
        ("Nausea, headaches, dry mouth", []),
        ("", []),
    ],
)
def test_statements(passage, statements):
    assert list(statements_in(passage)) == statements
