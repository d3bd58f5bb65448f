"""Other people's tokenizers and settings, against transformers and sentence-transformers."""

import json
import random

import numpy as np
import pytest
import transformers
from tiny_models import MAX_TOKENS, WORDS, tiny_backbone
from tokenizers import Tokenizer, models, normalizers

import dualcse_rs as dc
from dualcse_rs.model.hub_tokenizer import read_tokenizer
from dualcse_rs.model.loading import locate
from dualcse_rs.model.tokens import TextTokenizer, open_tokenizer

PIECES = ["<s>", "<pad>", "</s>", "<unk>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b", "ab"]
NUMBERS = {piece: number for number, piece in enumerate(PIECES)}
FLAGS = {"lstrip": True, "rstrip": False, "normalized": True, "single_word": False}
CLASSES = {
    "BertTokenizer": lambda: models.WordPiece(NUMBERS),
    "DistilBertTokenizerFast": lambda: models.WordPiece(NUMBERS),
    "MPNetTokenizer": lambda: models.WordPiece(NUMBERS),
    "RobertaTokenizer": lambda: models.BPE(NUMBERS, [("a", "b")]),
    "XLMRobertaTokenizer": lambda: models.Unigram([(piece, -1.0) for piece in PIECES], 3),
}
FILES = {
    "bare": {},
    "settings": {"tokenizer_config.json": {"do_lower_case": False, "add_prefix_space": False}},
    "map": {"special_tokens_map.json": {"mask_token": {"content": "<mask>", **FLAGS}}},
    "added": {
        "added_tokens.json": {"<new>": 11, "<more>": 12},
        "tokenizer_config.json": {"additional_special_tokens": ["<more>"]},
    },
    "numbered": {
        "tokenizer_config.json": {
            "added_tokens_decoder": {"11": {"content": "<mask>", "special": False, **FLAGS}},
            "mask_token": "<mask>",
        }
    },
}


@pytest.mark.parametrize("files", FILES)
@pytest.mark.parametrize("name", CLASSES)
def test_a_tokenizer_is_that_of_transformers_byte_for_byte(tmp_path, name, files):
    stored = Tokenizer(CLASSES[name]())
    stored.normalizer = normalizers.NFD()
    stored.add_special_tokens(["<pad>"])
    stored.save(str(tmp_path / "tokenizer.json"))
    for file, content in FILES[files].items():
        (tmp_path / file).write_text(json.dumps(content))
    theirs = getattr(transformers, name).from_pretrained(tmp_path).backend_tokenizer
    assert read_tokenizer(tmp_path, {}, name).to_str() == theirs.to_str()


def test_a_plain_vocabulary_file_is_enough(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(PIECES))
    theirs = transformers.BertTokenizer.from_pretrained(tmp_path).backend_tokenizer
    assert read_tokenizer(tmp_path, {}, "BertTokenizer").to_str() == theirs.to_str()


def test_remembered_words_give_the_ids_of_the_tokenizer():
    plain = open_tokenizer(locate("bundled"))
    ours, rng = TextTokenizer(plain, 20), random.Random(0)
    pieces = [
        *WORDS,
        *" " * 30,
        *"\t\n\x00\x1c\x85\xa0\u0301\u200b\u3000Σİß中.'#🙃",
        "[SEP]",
        "x" * 99,
    ]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(30)))
        ids = plain.encode(text).ids
        assert ours.count(text) == len(ids)
        assert ours.split(text) == (ids[:-1][:19] + ids[-1:], len(ids) > 20)


def test_the_settings_of_sentence_transformers_override_the_tokenizers(tmp_path):
    from sentence_transformers import SentenceTransformer

    def update(name, **changes):
        path = tmp_path / name
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    SentenceTransformer(str(tiny_backbone(tmp_path / "bare"))).save(
        str(tmp_path), create_model_card=False
    )
    update("tokenizer.json", normalizer=None)
    update("tokenizer_config.json", model_max_length=8)
    update("sentence_bert_config.json", do_lower_case=True, max_seq_length=MAX_TOKENS)
    texts = ["The SOUP took Hours", "the lamp fell apart " * 5]
    expected = SentenceTransformer(str(tmp_path)).encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(dc.load(tmp_path).encode(texts).explicit, expected, atol=1e-5)


@pytest.mark.parametrize(
    "content", ["", "[1]", '{"model_max_length": "long"}', "[" * 9999], ids=len
)
def test_damaged_settings_are_named(tmp_path, content):
    (tiny_backbone(tmp_path) / "tokenizer_config.json").write_text(content)
    with pytest.raises(ValueError, match="is damaged"):
        dc.load(tmp_path)
