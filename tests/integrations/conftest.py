from pathlib import Path

import pytest

import dualcse_rs as dc


@pytest.fixture(scope="session")
def tiny_model():
    return dc.load(Path(__file__).parents[1] / "index" / "stored-v1" / "model")


@pytest.fixture
def empty_index(tmp_path, tiny_model):
    with dc.Index.create(tmp_path / "index", tiny_model) as index:
        yield index
