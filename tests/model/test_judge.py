"""The judge, against transformers run on one pair at a time."""

import numpy as np
import pytest
import torch
import transformers
from tiny_models import MAX_TOKENS, random_texts, tiny_backbone

from dualcse_rs.model.judge import load_judge

LABELS = ["contradiction", "ENTAILMENT", "neutral"]
PAIRS = list(zip(random_texts(70, 30), reversed(random_texts(70, 12)), strict=True))


def classifier(folder, family="deberta-v2", **settings):
    return tiny_backbone(folder, family, labels=LABELS, **{"initializer_range": 0.2} | settings)


def plain_log_odds(folder, pairs):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.enable_truncation(MAX_TOKENS)
    odds = []
    for pair in pairs:
        encoded = tokenizer.encode(*pair)
        inputs = {"input_ids": torch.tensor([encoded.ids])}
        if model.config.model_type in ("bert", "electra"):
            inputs["token_type_ids"] = torch.tensor([encoded.type_ids])
        with torch.no_grad():
            odds.append(model(**inputs).logits[0].softmax(0)[1].logit())
    return np.array(odds)


@pytest.mark.parametrize(
    "family", ["deberta-v2", "bert", "roberta", "distilbert", "mpnet", "electra"]
)
def test_log_odds_are_those_of_transformers(tmp_path, family):
    judge, done = load_judge(classifier(tmp_path, family)), []
    odds = judge.log_odds(PAIRS, progress=done.append)
    assert (odds.dtype, sum(done), judge.name) == (np.float32, len(PAIRS), str(tmp_path))
    np.testing.assert_allclose(odds, plain_log_odds(tmp_path, PAIRS), atol=1e-4)


def test_int8_stays_close_and_does_not_depend_on_other_pairs(tmp_path):
    judge = load_judge(classifier(tmp_path, dim=128, initializer_range=0.05))
    odds = judge.log_odds(PAIRS)
    assert 1e-4 < np.abs(odds - plain_log_odds(tmp_path, PAIRS)).max() < 0.05
    np.testing.assert_array_equal(judge.log_odds(PAIRS[5:6]), odds[5:6])


def test_a_long_text_is_cut_with_a_warning_and_its_statement_is_kept(tmp_path):
    judge = load_judge(classifier(tmp_path))
    pairs = [("the soup " * 99, "the soup was slow"), ("the soup " * 99, "the soup was fast")]
    with pytest.warns(UserWarning, match="only the start"):
        odds = judge.log_odds(pairs)
    assert odds[0] != odds[1]
    assert judge.log_odds([]).shape == (0,)
    with pytest.raises(TypeError, match=r"\(text, statement\)"):
        judge.log_odds(["ab"])


def test_a_model_without_an_entailment_label_is_refused(backbones):
    for source in (backbones["bert"], "bundled"):
        with pytest.raises(ValueError, match="Choose an NLI classifier"):
            load_judge(source)
