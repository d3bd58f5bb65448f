import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs import _core


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _restore_settings():
    threads, path = dc.get_num_threads(), dc.simd_path()
    yield
    dc.set_num_threads(threads)
    _core.set_simd_path(path)


@pytest.fixture(params=_core.simd_paths())
def _every_path(request):
    _core.set_simd_path(request.param)


@pytest.fixture(params=[lambda corpus: corpus, dc.prepare], ids=["plain", "prepared"])
def form(request):
    """Puts a corpus in each form that a search accepts."""
    return request.param
