"""The model that ships."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dualcse_rs as dc
from dualcse_rs.model.loading import locate

TEXTS = ["The soup was cold.", "", "We waited an hour.", "Ünïcode 🙃 and \x00 too", "ok " * 100]


@pytest.fixture(scope="module")
def model():
    return dc.load()


def test_it_is_small_and_holds_one_copy_of_the_weights():
    sizes = {file.name: file.stat().st_size for file in locate("bundled").iterdir()}
    assert sum(sizes.values()) <= 30_000_000
    assert sizes["model.onnx"] < 200_000


def test_it_tells_an_implied_complaint_from_its_opposite(model):
    text = model.encode("I had time to finish a novel before the soup came.")
    slow, fast = model.encode(["The service was slow.", "The service was fast."]).explicit
    assert text.implicit[0] @ slow > text.implicit[0] @ fast + 0.05
    assert text.implicit[0] @ slow > text.explicit[0] @ slow + 0.05


def test_rows_are_unit_float32(model):
    embeddings = model.encode(TEXTS)
    for view in (embeddings.explicit, embeddings.implicit):
        assert (view.shape, view.dtype) == ((len(TEXTS), 384), np.float32)
        np.testing.assert_allclose(np.linalg.norm(view, axis=1), 1, atol=1e-5)
    assert embeddings.fingerprint == model.fingerprint


def test_a_text_has_the_same_vectors_alone_and_among_others(model):
    together = model.encode(TEXTS)
    for row, text in enumerate(TEXTS):
        np.testing.assert_array_equal(model.encode(text).implicit[0], together.implicit[row])


@pytest.mark.parametrize(
    "wrap",
    [tuple, iter, np.array, lambda texts: pd.Series(texts, index=[3, 0, 4, 1, 2])],
    ids=["tuple", "generator", "array", "shuffled series"],
)
def test_any_sequence_is_encoded_in_the_order_given(model, wrap):
    np.testing.assert_array_equal(model.encode(wrap(TEXTS)).explicit, model.encode(TEXTS).explicit)


def test_an_empty_list_gives_no_rows(model):
    assert model.encode([]).explicit.shape == (0, 384)


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA, 7, b"bytes"])
def test_a_value_that_is_not_text_is_named_by_position(model, missing):
    with pytest.raises(TypeError, match=r"texts\[1\]"):
        model.encode(["fine", missing])


@pytest.mark.parametrize("texts", [None, {"a"}, {"text": ["a"]}, pd.DataFrame({"text": ["a"]})])
def test_a_container_without_one_order_of_texts_is_refused(model, texts):
    with pytest.raises(TypeError, match="one column of strings"):
        model.encode(texts)


def test_half_a_surrogate_pair_is_named_by_position(model):
    with pytest.raises(ValueError, match=r"texts\[0\].*surrogate"):
        model.encode(["cut \ud83d"])


def test_the_user_is_told_of_a_text_past_the_limit_and_only_then(model, recwarn):
    fits = "word " * (model.max_tokens - 2)
    assert model.count_tokens([fits]) == [model.max_tokens]
    whole = model.encode(fits)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"1 of 2 texts \(the first is texts\[1\]\)"):
        cut = model.encode(["short", fits + "more"])
    np.testing.assert_array_equal(cut.explicit[1], whole.explicit[0])


def test_a_typed_special_token_is_text(model):
    assert model.count_tokens(["[SEP]"]) == model.count_tokens(["[ sep ]"])


def test_progress_counts_every_text(model):
    done = []
    model.encode(["a"] * 300, progress=done.append)
    assert sum(done) == 300
    assert len(done) > 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_encode(model):
    expected = model.encode(TEXTS).implicit

    def check():
        sys.exit(not np.array_equal(model.encode(TEXTS).implicit, expected))

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_it_and_a_hub_model_run_without_torch_or_onnx_runtime(backbones):
    program = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["onnxruntime"] = None
import dualcse_rs as dc
print(len(dc.load().encode(["a", "b"])))
print(dc.load({str(backbones["bert"])!r}).fingerprint)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["2", dc.load(backbones["bert"]).fingerprint], done.stderr
