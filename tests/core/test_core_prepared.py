import hashlib
import pickle

import numpy as np
import pytest
from core_reference import assert_same

import dualcse_rs as dc
from dualcse_rs import _core
from dualcse_rs.arrays.prepared import CODES_VERSION, export, restore


@pytest.fixture
def prepared(rng):
    return dc.prepare(dc.DualEmbeddings(*rng.standard_normal((2, 3000, 37)), "model"))


def test_later_changes_to_the_callers_array_do_not_reach_it(rng):
    corpus = rng.standard_normal((2000, 16), np.float32)
    query, prepared = corpus[5].copy(), dc.prepare(corpus)
    before = dc.topk(query, prepared)
    corpus[:] = np.nan
    assert_same(dc.topk(query, prepared), before)


@pytest.mark.parametrize("dim", [64, 65, 67, 129, 384])
def test_it_costs_at_most_1_3_times_the_vectors(dim):
    corpus = np.ones((2000, dim), np.float32)
    assert corpus.nbytes < dc.prepare(corpus).nbytes <= 1.3 * corpus.nbytes


def test_it_describes_itself_and_can_go_to_another_process(prepared):
    assert (len(prepared), prepared.dim, prepared.fingerprint) == (3000, 37, "model")
    assert dc.prepare(prepared) is prepared
    copy = pickle.loads(pickle.dumps(prepared))
    assert_same(dc.topk(np.ones(37), copy), dc.topk(np.ones(37), prepared))


def test_restoring_from_mapped_files_copies_nothing(prepared, rng, tmp_path):
    def mapped(array, name, offset):
        (tmp_path / name).write_bytes(bytes(offset) + array.tobytes())
        return np.memmap(tmp_path / name, array.dtype, "r", offset, array.shape)

    vectors, codes = export(prepared)
    vectors = [mapped(array, f"vectors{i}", 4) for i, array in enumerate(vectors)]
    codes = [mapped(array, f"codes{i}", 3) for i, array in enumerate(codes)]
    restored = restore(vectors, codes)
    assert np.shares_memory(export(restored)[0][1], vectors[1])
    assert np.shares_memory(export(restored)[1][1], codes[1])
    for queries in (rng.standard_normal(37), rng.standard_normal((20, 37))):
        assert_same(dc.topk(queries, restored), dc.topk(queries, prepared))


def test_rebuilt_codes_are_the_same_bytes(prepared):
    vectors, codes = export(prepared)
    np.testing.assert_array_equal(export(restore(vectors))[1], codes)


@pytest.mark.usefixtures("_every_path")
def test_a_change_of_layout_needs_a_new_version():
    # Rows of equal magnitudes leave nothing for a CPU to round differently.
    units = np.float32([[1, 0, 0, 0, 0], [0, 0, 0, -1, 0], [0.5, -0.5, 0, 0.5, 0.5], [0] * 5])
    digest = hashlib.sha256(export(restore([units]))[1][0]).hexdigest()[:16]
    assert (CODES_VERSION, digest) == (1, "08eec41c63226170")


def test_codes_from_one_cpu_serve_every_other(prepared, rng):
    queries = rng.standard_normal((9, 37))
    expected = dc.topk(queries, prepared).indices
    for path in _core.simd_paths():
        _core.set_simd_path(path)
        np.testing.assert_array_equal(dc.topk(queries, prepared).indices, expected)


def test_wrong_sizes_are_refused(prepared):
    vectors, codes = export(prepared)
    for bad_vectors, bad_codes, message in [
        (vectors, codes[:1], "one or two views"),
        (vectors[:1], [codes[0][:-64]], "bytes"),
        ([vectors[0], vectors[1][1:]], codes, "differ in shape"),
        ([vectors[0].astype(np.float16)], codes[:1], "float32"),
        ([vectors[0][:, ::2]], codes[:1], "contiguous"),
    ]:
        with pytest.raises(ValueError, match=message):
            restore(bad_vectors, bad_codes)


@pytest.mark.usefixtures("_every_path")
@pytest.mark.parametrize("count", [1, 20])
def test_damaged_contents_give_valid_rows(prepared, rng, count):
    def noise(arrays):
        return [np.frombuffer(rng.bytes(a.nbytes), a.dtype).reshape(a.shape) for a in arrays]

    vectors, codes = export(prepared)
    for damaged in (restore(vectors, noise(codes)), restore(noise(vectors), codes)):
        scores, indices = dc.topk(rng.standard_normal((count, 37)), damaged)
        assert indices.shape == (count, 10)
        assert ((indices >= 0) & (indices < 3000) & (np.abs(scores) <= 1)).all()
