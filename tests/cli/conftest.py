from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def reviews():
    return ROOT / "examples" / "reviews.csv"


@pytest.fixture
def tiny():
    return ROOT / "tests" / "index" / "stored-v1" / "model"
