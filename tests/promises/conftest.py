import shutil

import pytest
from surface import RELEASED, TINY_MODEL


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of a user's folder, as the release left it."""
    shutil.copytree(RELEASED / "folder", tmp_path, dirs_exist_ok=True)
    shutil.copytree(TINY_MODEL.parent, tmp_path / "index")
    shutil.copytree(TINY_MODEL, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    return tmp_path
