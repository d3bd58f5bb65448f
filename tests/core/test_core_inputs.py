"""What every function of the array API accepts and refuses."""

import numpy as np
import pytest

import dualcse_rs as dc

# Each takes two arrays of one shape. The names are those that its errors give them.
CALLS = {
    "cosine_matrix": (dc.cosine_matrix, "a", "b"),
    "topk": (lambda a, b: dc.topk(a, b, 3).scores, "queries", "corpus"),
    "prepare": (lambda a, b: dc.topk(a, dc.prepare(b), 3).scores, "queries", "corpus"),
    "range_search": (lambda a, b: dc.range_search(a, b, -1)[0].scores, "queries", "corpus"),
    "info_nce": (
        lambda a, b: dc.info_nce(a, b, temperature=1, reduction="none"),
        "anchors",
        "candidates",
    ),
    "implicitness": (lambda a, b: dc.implicitness(dc.DualEmbeddings(a, b)), "explicit", "implicit"),
}
every_call = pytest.mark.parametrize("call", [c[0] for c in CALLS.values()], ids=CALLS)
EYE = np.eye(3)


@pytest.fixture
def pair(rng):
    return rng.standard_normal((2, 150, 21)).astype(np.float16).astype(np.float32)


@every_call
def test_any_layout_or_type_gives_the_same_answer(call, pair, tmp_path):
    def mapped(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    def unaligned(array):
        return np.frombuffer(b"\0" + array.tobytes(), np.float32, offset=1).reshape(array.shape)

    original, expected = pair.copy(), call(*pair)
    for convert in [
        np.asfortranarray,
        lambda array: array.repeat(2, axis=1)[:, ::2],
        lambda array: array[::-1].copy()[::-1],
        *(lambda array, t=t: array.astype(t) for t in ("f2", "f8", ">f4", np.longdouble)),
        np.ndarray.tolist,
        mapped,
        unaligned,
    ]:
        np.testing.assert_array_equal(call(*map(convert, pair)), expected)
    np.testing.assert_array_equal(pair, original)


@every_call
@pytest.mark.usefixtures("_every_path")
@pytest.mark.parametrize("scale", [1e-300, 1e-42, 1e-30, 1e-20, 1e-12, 1e18, 1e30, 1e300])
def test_length_does_not_matter(call, pair, scale):
    scaled = pair.astype(np.float64)
    scaled[:, ::3] *= scale
    np.testing.assert_allclose(call(*scaled), call(*pair), atol=1e-6)


@pytest.mark.parametrize(("call", "first", "second"), CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_or_infinity_names_the_argument_and_row(call, first, second, pair, value, dtype):
    for side, name in enumerate([first, second]):
        bad = pair.astype(dtype)
        bad[side, [133, 149], 20] = value
        with pytest.raises(ValueError, match=f"{name} has NaN or infinity in row 133"):
            call(*bad)


def test_a_large_array_is_converted_whole(rng):
    rows = rng.standard_normal((70_001, 33))
    np.testing.assert_array_equal(dc.DualEmbeddings(rows, rows).explicit, rows.astype(np.float32))


def test_nan_names_the_batch_or_the_view():
    bad = np.ones((3, 40_000, 8), np.float32)
    bad[2, [9000, 39_999]] = np.nan
    with pytest.raises(ValueError, match="b has NaN or infinity in batch 2, row 9000"):
        dc.cosine_matrix(bad[:, :1], bad)
    with pytest.raises(ValueError, match=r"corpus\.implicit has NaN or infinity in row 9000"):
        dc.topk(np.ones((20, 8)), dc.DualEmbeddings(bad[0], bad[2]))


@pytest.mark.usefixtures("_every_path")
def test_a_zero_vector_has_cosine_zero(form):
    vectors = [[0, 0], [-3, 4]]
    np.testing.assert_allclose(dc.cosine_matrix(vectors), [[0, 0], [0, 1]], rtol=1e-6)
    np.testing.assert_allclose(dc.topk(vectors, form(vectors)).scores, [[0, 0], [1, 0]], rtol=1e-6)
    assert dc.implicitness(dc.DualEmbeddings([0, 0], [1, 1])).tolist() == [1]
    assert dc.info_nce(vectors, vectors, reduction="none")[0] == pytest.approx(np.log(2))


@pytest.mark.usefixtures("_every_path")
def test_rounding_keeps_cosines_within_one(pair, form):
    both = np.concatenate([pair[0], -pair[0]])
    assert np.abs(dc.cosine_matrix(both)).max() == 1
    assert np.abs(dc.topk(both, form(both), 300).scores).max() == 1
    assert dc.implicitness(dc.DualEmbeddings(both, both)).min() == 0


def test_torch_tensors(pair):
    torch = pytest.importorskip("torch")
    a, b = torch.from_numpy(pair).bfloat16()
    expected = dc.cosine_matrix(a.float().numpy(), b.float().numpy())
    np.testing.assert_array_equal(dc.cosine_matrix(a, b.clone().requires_grad_()), expected)
    assert dc.topk(a, b, mask=torch.arange(150) == 7).indices.tolist() == [[7]] * 150
    assert dc.info_nce(a, b, torch.arange(150), temperature=torch.tensor(1.0)) > 0
    with pytest.raises(ValueError, match=r"candidates needs gradients.*detach"):
        dc.info_nce(a, b.clone().requires_grad_())
    with pytest.raises(ValueError, match="corpus is on meta"):
        dc.topk(a, b.to("meta"))
    with pytest.raises(TypeError, match="corpus must be a dense tensor"):
        dc.topk(a, b.to_sparse())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dc.topk("a text", EYE), TypeError, "queries .* Encode text first"),
        (lambda: dc.topk(None, EYE), TypeError, "queries .* not NoneType"),
        (lambda: dc.topk(EYE, EYE * 1j), TypeError, "corpus .* complex"),
        (lambda: dc.topk(dc.prepare(EYE), EYE), TypeError, "queries .* not PreparedCorpus"),
        (lambda: dc.topk([[1, 2], [3]], EYE), ValueError, "queries is not a rectangular"),
        (lambda: dc.topk(np.ma.masked_equal(EYE, 0), EYE), ValueError, "queries has masked"),
        (lambda: dc.topk(EYE, EYE[0]), ValueError, "corpus must have 2 axes"),
        (lambda: dc.topk(EYE[:, :0], EYE), ValueError, "queries needs at least one dimension"),
        (lambda: dc.topk([1, 2], EYE), ValueError, "queries and corpus .* not 2 and 3"),
        (lambda: dc.topk(EYE, EYE, 0), ValueError, "k must be at least 1"),
        (lambda: dc.topk(EYE, EYE, 2.0), TypeError, "k must be an integer"),
        (lambda: dc.topk(EYE, EYE, np.array(2.5)), TypeError, "k must be an integer"),
        (lambda: dc.topk(EYE, EYE, view="all"), ValueError, "view must be one of"),
        (lambda: dc.topk(EYE, EYE, query_view="both"), ValueError, "query_view must be one of"),
        (lambda: dc.topk(EYE, EYE, mask=[0, 1, 2]), TypeError, "mask must be boolean"),
        (lambda: dc.topk(EYE, EYE, mask=[True]), ValueError, r"mask must have shape \(3,\)"),
        (lambda: dc.topk(EYE, EYE, min_score=0), ValueError, "use range_search"),
        (lambda: dc.range_search(EYE, EYE, np.nan), ValueError, "min_score .* NaN"),
        (lambda: dc.range_search(EYE, EYE, "0.5"), TypeError, "min_score must be a number"),
        (lambda: dc.cosine_matrix(EYE, EYE[None]), ValueError, "a and b .* same batches"),
        (lambda: dc.cosine_matrix(dc.DualEmbeddings(EYE, EYE)), TypeError, r"a .* \.explicit"),
        (lambda: dc.implicitness(EYE), TypeError, "embeddings must be DualEmbeddings"),
        (lambda: dc.info_nce(EYE, EYE[:2]), ValueError, "Pass targets"),
        (lambda: dc.info_nce(EYE[:0], EYE), ValueError, "anchors is empty"),
        (lambda: dc.info_nce(EYE, EYE, [0, 1, 3]), ValueError, r"targets\[2\] is 3"),
        (lambda: dc.info_nce(EYE, EYE, [0, -1, 2]), ValueError, r"targets\[1\] is -1"),
        (lambda: dc.info_nce(EYE, EYE, [0.0, 1, 2]), TypeError, "targets must be integers"),
        (lambda: dc.info_nce(EYE, EYE, mask=EYE == 0), ValueError, "target of anchor 0"),
        (lambda: dc.info_nce(EYE, EYE, temperature=0), ValueError, "temperature must be positive"),
        (lambda: dc.info_nce(EYE, EYE, reduction="max"), ValueError, "reduction must be one of"),
        (lambda: dc.info_nce(EYE, EYE, anchor_groups=[0, 1, 2]), ValueError, "given together"),
        (
            lambda: dc.info_nce(EYE, EYE, anchor_groups=[0, 1, 2], candidate_groups=list("012")),
            TypeError,
            "all integers or all strings",
        ),
        (lambda: dc.set_num_threads(0), ValueError, "n must be at least 1"),
        (lambda: dc.set_num_threads(10**30), ValueError, "n must be at most"),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
