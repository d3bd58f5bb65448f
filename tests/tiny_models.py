"""Models of a few thousand weights, built on the spot, and a toy language for them to learn."""

import csv
import random
import string

THINGS = ["soup", "room", "phone", "train", "chair", "film", "coat", "lamp"]
# What a premise says of a thing, what that implies, and the opposite.
HINTS = [
    ("took hours", "slow", "fast"),
    ("took seconds", "fast", "slow"),
    ("cost plenty", "dear", "cheap"),
    ("cost pennies", "cheap", "dear"),
    ("fell apart", "weak", "strong"),
    ("lasted years", "strong", "weak"),
]
OPENINGS = ["well", "so", "today", "again", "honestly", "look"]
WORDS = sorted(
    {*THINGS, *OPENINGS, "the", "was", "blue", "explicit", "implicit"}
    | {word for hint in HINTS for part in hint for word in part.split()}
)
MAX_TOKENS = 48
DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
}


def random_texts(count, words=40):
    rng = random.Random(0)
    return [" ".join(rng.choices(WORDS, k=rng.randrange(words))) for _ in range(count)]


def tiny_backbone(folder, family="bert", dim=32, layers=1, labels=None, **settings):
    """Write an untrained Hugging Face model of a family. With `labels`, it is a classifier.

    An `initializer_range` among the `settings` also shakes the biases and the norms.
    """
    import torch
    import transformers
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    is_roberta = family in ("roberta", "xlm-roberta", "mpnet")
    specials = (
        ["<s>", "<pad>", "</s>", "<unk>"] if is_roberta else ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    )
    cls, pad, sep, unk = specials if is_roberta else (specials[i] for i in (2, 0, 3, 1))
    letters = string.ascii_lowercase + string.digits
    pieces = [*specials, *WORDS, *letters, *(f"##{c}" for c in letters), *".,!?'"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=unk))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    processor = processors.RobertaProcessing if is_roberta else processors.BertProcessing
    tokenizer.post_processor = processor((sep, vocabulary[sep]), (cls, vocabulary[cls]))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        cls_token=cls,
        sep_token=sep,
        pad_token=pad,
        unk_token=unk,
        model_max_length=MAX_TOKENS,
    ).save_pretrained(folder)

    if family == "distilbert":
        size = {"dim": dim, "hidden_dim": 2 * dim, "n_layers": layers, "n_heads": 2}
    else:
        size = {
            "hidden_size": dim,
            "intermediate_size": 2 * dim,
            "num_hidden_layers": layers,
            "num_attention_heads": 2,
        }
    size |= {
        "pad_token_id": vocabulary[pad],
        "max_position_embeddings": MAX_TOKENS + 2 * is_roberta,
    }
    if family == "deberta-v2":
        size |= DEBERTA_V3 | {"pooler_hidden_size": dim}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(vocabulary), **size | settings
    )
    torch.manual_seed(0)
    if labels:
        config.id2label = dict(enumerate(labels))
    kind = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    model = kind.from_config(config)
    if "initializer_range" in settings:
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.ndim == 1:
                    parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def tiny_network(backbone, kind="one-pass"):
    """Return an encoder on a tiny backbone, shaken so that its views differ."""
    import torch

    from dualcse_rs.training.recipe import Settings
    from dualcse_rs.training.start import starting_network

    network = starting_network(Settings(model=str(backbone)), kind)
    with torch.no_grad():
        for parameter in network.encoder.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    network.encoder.eval()
    return network


def tiny_onnx_model(folder):
    """Write a dual model that the base install runs."""
    import tempfile

    from msgspec.structs import replace

    from dualcse_rs.training.export_onnx import export_onnx

    with tempfile.TemporaryDirectory() as backbone:
        network = tiny_network(tiny_backbone(backbone, dim=16))
    network.spec = replace(network.spec, threshold=0.8)
    export_onnx(network, folder, int8=True)
    return folder


def write_toy_inli(folder):
    """Write train.csv and val.csv in INLI's columns. No premise is in both."""
    rows = [
        [
            f"{opening} the {thing} {hint}",
            f"the {thing} {hint}",
            f"the {thing} was {meaning}",
            f"the {thing} was blue",
            f"the {thing} was {opposite}",
        ]
        for opening in OPENINGS
        for thing in THINGS
        for hint, meaning, opposite in HINTS
    ]
    random.Random(0).shuffle(rows)
    header = ["premise", "explicit_entailment", "implied_entailment", "neutral", "contradiction"]
    folder.mkdir(exist_ok=True)
    for name, part in (("val.csv", rows[:48]), ("train.csv", rows[48:])):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *part])
    return folder
