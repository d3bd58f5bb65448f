import numpy as np
import pytest
from safetensors.numpy import save_file

import dualcse_rs as dc


@pytest.fixture
def embeddings(rng):
    return dc.DualEmbeddings(*rng.standard_normal((2, 4, 3)), "model")


@pytest.mark.parametrize("rows", [2, -1, slice(1, None, 2), [3, 0], [True, False, True, False]])
def test_indexing_picks_rows_of_both_views(embeddings, rows):
    picked = embeddings[rows]
    np.testing.assert_array_equal(picked.explicit, embeddings.explicit[rows], strict=True)
    np.testing.assert_array_equal(picked.implicit, embeddings.implicit[rows], strict=True)
    assert (len(picked), picked.fingerprint) == (np.arange(4)[rows].size, "model")


def test_views_must_have_one_shape():
    with pytest.raises(ValueError, match="same shape"):
        dc.DualEmbeddings(np.ones((2, 3)), np.ones((3, 3)))


@pytest.mark.parametrize("rows", [slice(None), slice(0), 1])
def test_saving_and_loading(embeddings, tmp_path, rows):
    path = tmp_path / "評 価.safetensors"
    embeddings[rows].save(path)
    loaded = dc.DualEmbeddings.load(path)
    np.testing.assert_array_equal(loaded.explicit, embeddings.explicit[rows], strict=True)
    np.testing.assert_array_equal(loaded.implicit, embeddings.implicit[rows], strict=True)
    assert loaded.fingerprint == "model"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_save_names_the_path_and_leaves_nothing(embeddings, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        embeddings.save(tmp_path / "folder")
    with pytest.raises(FileNotFoundError, match=r"out\.st"):
        embeddings.save(tmp_path / "missing" / "out.st")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_unreadable_files_are_named(embeddings, tmp_path):
    path = tmp_path / "bad.safetensors"
    with pytest.raises(FileNotFoundError):
        dc.DualEmbeddings.load(path)
    embeddings.save(path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match=r"bad\.safetensors"):
        dc.DualEmbeddings.load(path)
    save_file({"explicit": embeddings.explicit}, path)
    with pytest.raises(ValueError, match=r"bad\.safetensors.*implicit"):
        dc.DualEmbeddings.load(path)
    save_file(
        {"explicit": embeddings.explicit}, path, {"format": "dualcse-embeddings", "version": "2"}
    )
    with pytest.raises(ValueError, match=r"version '2'.*Upgrade"):
        dc.DualEmbeddings.load(path)
