"""The kinds of encoder, in PyTorch and in the core, against transformers on one text at a time."""

import random

import numpy as np
import pytest
import torch
import transformers
from tiny_models import MAX_TOKENS, random_texts, tiny_network

import dualcse_rs as dc
from dualcse_rs.model.packing import groups_of
from dualcse_rs.training.recipe import Settings
from dualcse_rs.training.start import starting_network

FAMILIES = ["bert", "roberta", "distilbert"]
KINDS = ["one-pass", "cross", "bi"]


def plain_vector(backbone, inputs, pooling):
    with torch.no_grad():
        states = backbone(input_ids=torch.tensor([inputs["input_ids"]])).last_hidden_state[0]
    return torch.nn.functional.normalize(states[0] if pooling == "cls" else states.mean(0), dim=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plain_backbone_loads_with_equal_views_that_match_transformers(backbones, family):
    texts = random_texts(150)
    model = dc.load(backbones[family])
    embeddings = model.encode(texts)
    reference = transformers.AutoModel.from_pretrained(backbones[family])
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbones[family])
    expected = torch.stack([plain_vector(reference, tokenizer(text), "mean") for text in texts])
    assert not model.dual
    np.testing.assert_allclose(embeddings.explicit, expected, atol=1e-5)
    np.testing.assert_array_equal(embeddings.explicit, embeddings.implicit)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cross_encoder_pairs_each_text_with_a_view_word_that_is_never_cut(backbones, family):
    network = starting_network(Settings(model=str(backbones[family]), pooling="cls"), "cross")
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbones[family])
    texts = ["the soup", "the soup took hours " * MAX_TOKENS]
    embeddings = network.encode(texts)
    backbone = network.encoder.backbone.eval()
    for word in ("explicit", "implicit"):
        pairs = [tokenizer(text, word, truncation="only_first") for text in texts]
        expected = torch.stack([plain_vector(backbone, pair, "cls") for pair in pairs])
        np.testing.assert_allclose(getattr(embeddings, word), expected, atol=1e-6)
    assert (embeddings.explicit != embeddings.implicit).any(axis=1).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_the_vectors_of_training_alone_or_in_a_batch(backbones, kind, tmp_path):
    network = tiny_network(backbones["roberta"], kind)
    texts = random_texts(20)
    expected = network.encode(texts)
    network.save(tmp_path / "modèle 模型")
    model = dc.load(tmp_path / "modèle 模型")
    for row, text in enumerate(texts):
        alone = model.encode(text)
        np.testing.assert_allclose(alone.explicit[0], expected.explicit[row], atol=1e-5)
        np.testing.assert_allclose(alone.implicit[0], expected.implicit[row], atol=1e-5)


def test_an_untrained_one_pass_encoder_keeps_its_backbones_vectors(backbones):
    texts = random_texts(5)
    network = starting_network(Settings(model=str(backbones["bert"])), "one-pass")
    expected = dc.load(backbones["bert"]).encode(texts).explicit
    np.testing.assert_allclose(network.encode(texts).implicit, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_groups_hold_each_text_once_within_the_budget(seed):
    rng = random.Random(seed)
    lengths = [rng.randint(1, rng.choice([8, 64, 300])) for _ in range(rng.randint(1, 200))]
    groups = list(groups_of(lengths, 512))
    assert sorted(text for group in groups for text in group) == list(range(len(lengths)))
    assert all(sum(lengths[text] for text in group) <= 512 for group in groups)
