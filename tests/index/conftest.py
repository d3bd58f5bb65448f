from pathlib import Path

import pytest

import dualcse_rs as dc

pytest.register_assert_rewrite("plain_index")


@pytest.fixture(scope="session")
def stored_index():
    """An index of format 1, which every release must open. Copy it before opening it."""
    return Path(__file__).parent / "stored-v1"


@pytest.fixture(scope="session")
def model(stored_index):
    return dc.load(stored_index / "model")


@pytest.fixture
def index(tmp_path, model):
    with dc.Index.create(tmp_path / "my índex 索引 #1?", model) as created:
        yield created
