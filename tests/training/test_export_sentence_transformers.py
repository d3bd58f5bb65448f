import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from tiny_models import tiny_network

from dualcse_rs.training.export import export_model

TEXTS = ["the soup took hours", "a [SEP] b </s>", "the lamp fell apart again " * 20]


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("kind", ["one-pass", "cross", "bi"])
def test_a_plain_sentence_transformer_gives_both_views(backbones, tmp_path, kind, family):
    network = tiny_network(backbones[family], kind)
    network.save(tmp_path / "trained")
    export_model(str(tmp_path / "trained"), tmp_path / "exported", "sentence-transformers")
    theirs = SentenceTransformer(str(tmp_path / "exported"), device="cpu", trust_remote_code=False)
    expected = network.encode(TEXTS)
    np.testing.assert_allclose(theirs.encode(TEXTS), expected.explicit, atol=1e-5)
    np.testing.assert_allclose(theirs.encode_query(TEXTS), expected.explicit, atol=1e-5)
    np.testing.assert_allclose(theirs.encode(TEXTS, task="implicit"), expected.implicit, atol=1e-5)
    assert theirs.get_embedding_dimension() == network.spec.dim
    for path in (tmp_path / "exported").rglob("*.json"):
        assert "dualcse" not in json.dumps(json.loads(path.read_bytes()))
