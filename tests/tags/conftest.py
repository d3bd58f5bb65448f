import pytest
from tagged_reviews import reviews_with_topics, write_csv

import dualcse_rs as dc


@pytest.fixture(scope="session")
def rows():
    return reviews_with_topics(400)


@pytest.fixture(scope="session")
def folder(rows, tmp_path_factory):
    """An index of the rows."""
    home = tmp_path_factory.mktemp("reviews")
    with dc.Index.create(home / "index") as index:
        index.add_file(write_csv(home / "reviews.csv", rows))
    return home / "index"


@pytest.fixture(scope="session")
def reviews(folder):
    with dc.open(folder) as collection:
        yield collection


@pytest.fixture(scope="session")
def topic(rows):
    return {row["id"]: row["topic"] for row in rows}
