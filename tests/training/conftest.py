import gc

import pytest


@pytest.fixture(autouse=True)
def quick_collections():
    """Each run of the Trainer collects garbage, which takes longer than a tiny model's training."""
    gc.freeze()
    yield
    gc.unfreeze()
