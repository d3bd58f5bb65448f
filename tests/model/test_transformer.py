"""The transformer in the Rust core, against transformers in float32."""

import _thread
import json
import shutil
import signal
import threading
import time

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from tiny_models import MAX_TOKENS, random_texts, tiny_backbone

import dualcse_rs as dc
from dualcse_rs import _core
from dualcse_rs.model import folder as stored
from dualcse_rs.model import loading, transformer
from dualcse_rs.model.families import Backbone
from dualcse_rs.model.network import Network
from dualcse_rs.model.pretrained import from_pretrained

TEXTS = random_texts(30, MAX_TOKENS - 1)


def plain_vectors(folder, texts=TEXTS):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        means = [model(torch.tensor([tokenizer(t).input_ids]))[0][0].mean(0) for t in texts]
    return torch.nn.functional.normalize(torch.stack(means)).numpy()


@pytest.fixture
def each_path():
    """Iterates over the instruction sets of this CPU, with each in use."""
    before = dc.simd_path()
    yield (_core.set_simd_path(path) or path for path in _core.simd_paths())
    _core.set_simd_path(before)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"dim": 26, "hidden_act": "gelu_new"}),
        ("bert", {"dim": 100, "intermediate_size": 790, "hidden_act": "relu"}),
        ("bert", {"pad_token_id": 1}),
        ("roberta", {}),
        ("xlm-roberta", {}),
        ("distilbert", {}),
        ("mpnet", {}),
        ("deberta-v2", {}),
    ],
)
def test_float32_gives_the_vectors_of_transformers(tmp_path, each_path, family, settings):
    tiny_backbone(tmp_path, family, layers=2, initializer_range=0.2, **settings)
    model, expected = dc.load(tmp_path), plain_vectors(tmp_path)
    assert model.max_tokens == MAX_TOKENS
    for _ in each_path:
        np.testing.assert_allclose(model.encode(TEXTS).explicit, expected, atol=1e-5)


def test_distances_fall_in_the_buckets_of_transformers():
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position
    from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

    after = torch.arange(-511, 512)
    expected = MPNetEncoder.relative_position_bucket(-after)
    np.testing.assert_array_equal(Backbone("mpnet").buckets(512), expected)
    expected = (make_log_bucket_position(after, 256, 512) + 256).clamp(0, 511)
    np.testing.assert_array_equal(Backbone("deberta-v2").buckets(512), expected)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Wide enough for int8, with a hidden channel that is a thousand times the others."""
    folder = tmp_path_factory.mktemp("wide")
    tiny_backbone(folder, dim=130, intermediate_size=801, initializer_range=0.05)
    weights = load_file(folder / "model.safetensors")
    weights["encoder.layer.0.intermediate.dense.weight"][500] *= 30
    weights["encoder.layer.0.output.dense.weight"][7, 400] = 30
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_int8_is_chosen_where_it_holds_the_cosine(wide):
    cosines = (dc.load(wide).encode(TEXTS).explicit * plain_vectors(wide)).sum(1)
    assert 0.9995 < cosines.min() < 1 - 1e-6


def test_float32_is_chosen_where_int8_does_not(wide, monkeypatch):
    monkeypatch.setattr(transformer, "_INT8_COSINES", (1.0, 1.0))
    np.testing.assert_allclose(dc.load(wide).encode(TEXTS).explicit, plain_vectors(wide), atol=1e-5)


@pytest.mark.parametrize("is_bundled", [True, False])
def test_every_cpu_with_fma_gives_the_same_bits(wide, each_path, is_bundled):
    model, texts = dc.load(None if is_bundled else wide), TEXTS[:2]
    expected = model.encode(texts).implicit
    for path in each_path:
        vectors = model.encode(texts).implicit
        assert (vectors * expected).sum(1).min() > 0.999
        if path != "scalar":
            np.testing.assert_array_equal(vectors, expected)


def test_neither_threads_nor_neighbours_nor_repeats_change_a_bit(wide):
    model, threads = dc.load(wide), dc.get_num_threads()
    alone = {text: model.encode(text).explicit[0] for text in TEXTS}
    texts = random_texts(900, 12) + TEXTS * 2
    try:
        for count in (1, 3):
            dc.set_num_threads(count)
            vectors = model.encode(texts).explicit
            np.testing.assert_array_equal(vectors[900:], [alone[text] for text in texts[900:]])
    finally:
        dc.set_num_threads(threads)


def test_another_thread_runs_meanwhile_and_can_interrupt(request):
    # A run in the background starts with Ctrl-C ignored.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    runner = dc.load()._runner
    texts = [[101, *[2000] * 200, 102]] * 3000  # About a minute of work, in one call.
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt):
        runner(texts)
    assert time.thread_time() - start < 2


def test_pytorch_runs_a_trained_model_where_there_is_a_gpu(backbones, monkeypatch):
    expected = dc.load(backbones["bert"])
    monkeypatch.setattr(loading, "has_gpu", lambda: True)
    model = dc.load(backbones["bert"])
    assert isinstance(model._runner.__self__, Network)
    assert model.fingerprint == expected.fingerprint
    vectors = model.encode(TEXTS).explicit
    np.testing.assert_allclose(vectors, expected.encode(TEXTS).explicit, atol=1e-5)


def test_another_family_runs_on_pytorch_even_with_padding_id_one(tmp_path):
    tiny_backbone(tmp_path, "electra", embedding_size=16, pad_token_id=1)
    vectors = dc.load(tmp_path).encode(TEXTS).explicit
    np.testing.assert_allclose(vectors, plain_vectors(tmp_path), atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "mpnet"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_checkpoint_has_the_fingerprint_that_pytorch_gives_it(tmp_path, family, dtype):
    source = tiny_backbone(tmp_path / "hub", family, labels=["no", "yes"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).to(dtype)
    (source / "model.safetensors").unlink()
    model.save_pretrained(source, max_shard_size="20KB")
    from_pretrained(source).save(tmp_path / "ours")
    assert dc.load(source).fingerprint == dc.load(tmp_path / "ours").fingerprint


@pytest.fixture
def saved(backbones, tmp_path):
    dc.load(backbones["bert"]).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocab_size": 4_000_000}, "word_embeddings.weight has the shape"),
        ({"vocab_size": 10**12}, "damaged or too large"),
        ({"hidden_size": 10**9}, "damaged or too large"),
        ({"num_hidden_layers": 10**9}, "damaged or too large"),
        ({"num_hidden_layers": 2}, "lacks backbone.encoder.layer.1"),
        ({"num_attention_heads": 5}, "5 heads do not divide"),
        ({"num_attention_heads": 0}, "damaged or too large"),
        ({"hidden_size": "32"}, "damaged or too large"),
        ({"max_position_embeddings": 8}, "max_tokens does not fit"),
        ({"model_type": "electra", "vocab_size": 10**10}, "its settings ask for"),
        ({"model_type": "electra", "num_hidden_layers": 10**9}, "more than 128 layers"),
        ({"model_type": "no such family"}, "not those of a transformer"),
    ],
)
def test_settings_that_do_not_fit_the_weights_are_refused(saved, change, message):
    spec = json.loads((saved / "dualcse.json").read_text())
    (saved / "dualcse.json").write_text(json.dumps(spec | {"backbone": spec["backbone"] | change}))
    with pytest.raises(ValueError, match=message):
        dc.load(saved)


@pytest.mark.parametrize("name", ["encoder.layer.0.output.dense", "embeddings.word_embeddings"])
def test_a_weight_that_is_not_a_number_is_refused(saved, name):
    weights = load_file(saved / "model.safetensors")
    weights[f"backbone.{name}.weight"][2, 3] = np.nan
    save_file(weights, saved / "model.safetensors")
    with pytest.raises(ValueError, match=r"model.safetensors is damaged.*not finite"):
        dc.load(saved).encode("the soup")


def test_a_vocabulary_larger_than_the_weights_is_refused(saved):
    shutil.copyfile(loading.locate("bundled") / "tokenizer.json", saved / "tokenizer.json")
    with pytest.raises(ValueError, match="no embedding for the token"):
        dc.load(saved).encode("the soup")


def test_an_oversized_file_is_refused_unread(saved):
    with (saved / "tokenizer.json").open("r+b") as file:
        file.truncate(stored.MAX_JSON_BYTES + 1)
    with pytest.raises(ValueError, match=r"tokenizer.json is too large"):
        dc.load(saved)
