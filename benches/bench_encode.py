"""Encoding both views, beside sentence-transformers encoding one."""

import corpora
import pytest
import torch
from cases import in_turns

import dualcse_rs as dc

SENTENCES = 512


@pytest.mark.parametrize("who", in_turns(["dualcse", "sentence-transformers"]))
def test_encode(measure, sentences_path, who):
    texts = corpora.sentences(sentences_path, SENTENCES)
    if who == "dualcse":
        model = dc.load()
    else:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    assert torch.get_num_threads() == dc.get_num_threads()
    label = f"encoding {SENTENCES} sentences"
    result = measure(
        lambda: model.encode(texts), group="encode", label=label, who=who, seconds=2, goal=2.5
    )
    assert len(result) == SENTENCES
