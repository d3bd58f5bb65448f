import os

import pytest
from tiny_models import tiny_backbone, write_toy_inli

# Tiny models gain nothing from torch's threads, which wait on each other on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """Tiny untrained Hugging Face models, by family."""
    return {
        family: tiny_backbone(tmp_path_factory.mktemp(family), family)
        for family in ("bert", "roberta", "distilbert")
    }


@pytest.fixture(scope="session")
def toy_inli(tmp_path_factory):
    return write_toy_inli(tmp_path_factory.mktemp("inli"))
