"""Stored models: copies, damage, versions and other people's folders."""

import json
import shutil

import numpy as np
import pytest

import dualcse_rs as dc


@pytest.fixture
def copy(tmp_path):
    dc.load().save(tmp_path / "my model")
    return tmp_path / "my model"


def test_a_copy_is_the_same_model(copy):
    original, copied = dc.load(), dc.load(copy)
    assert (copied.fingerprint, copied.threshold) == (original.fingerprint, original.threshold)
    np.testing.assert_array_equal(copied.encode("hi").implicit, original.encode("hi").implicit)


def test_a_converted_model_keeps_its_fingerprint_through_loads_and_copies(backbones, tmp_path):
    dc.load(backbones["bert"]).save(tmp_path / "copy")
    assert dc.load(tmp_path / "copy").fingerprint == dc.load(backbones["bert"]).fingerprint
    assert dc.load(backbones["bert"]).fingerprint != dc.load(backbones["roberta"]).fingerprint


def test_saving_never_overwrites(copy):
    with pytest.raises(FileExistsError, match="new or empty folder"):
        dc.load().save(copy)


@pytest.mark.parametrize(
    "name", ["model.safetensors", "model.onnx", "tokenizer.json", "dualcse.json"]
)
def test_a_truncated_file_is_named(copy, name):
    whole = (copy / name).read_bytes()
    (copy / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        dc.load(copy)


def test_a_newer_format_is_refused(copy):
    (copy / "dualcse.json").write_text('{"format_version": 2}')
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        dc.load(copy)


def test_a_place_without_a_model_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a model"):
        dc.load(tmp_path)
    with pytest.raises(FileNotFoundError, match="no model folder"):
        dc.load(tmp_path / "missing")


def test_pickled_weights_are_never_read(backbones, tmp_path):
    folder = shutil.copytree(backbones["bert"], tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="Pickled weights are never read"):
        dc.load(folder)


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_a_sentence_transformers_model_gives_its_own_vectors(backbones, tmp_path, pooling):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    transformer = Transformer(str(backbones["bert"]), max_seq_length=8)
    theirs = SentenceTransformer(modules=[transformer, Pooling(32, pooling)], device="cpu")
    theirs.save(str(tmp_path), create_model_card=False)
    texts = ["the soup took hours", "the lamp fell apart " * 5]
    with pytest.warns(UserWarning, match="8 tokens"):
        ours = dc.load(tmp_path).encode(texts)
    expected = theirs.encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(ours.explicit, expected, atol=1e-5)


def test_a_sentence_transformers_step_that_we_lack_is_refused(backbones, tmp_path):
    folder = shutil.copytree(backbones["bert"], tmp_path / "dense")
    step = {"type": "sentence_transformers.models.Dense", "path": "2_Dense"}
    (folder / "modules.json").write_text(json.dumps([step]))
    with pytest.raises(ValueError, match="'Dense'"):
        dc.load(folder)


def test_a_backbone_that_would_misread_packed_texts_is_refused(backbones, tmp_path):
    folder = shutil.copytree(backbones["bert"], tmp_path / "causal")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"is_decoder": True}))
    with pytest.raises(ValueError, match="Choose a BERT- or RoBERTa-style encoder"):
        dc.load(folder)
