"""Other runtimes on the bundled model's backbone. Each gives one view, at its best settings.

`python encode_peers.py FOLDER TEXTS` converts the backbone for them, once. That needs onnx,
openvino, nncf and gguf.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
INPUTS = ("input_ids", "attention_mask", "token_type_ids")

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def sorted_batches(folder, texts, tokens):
    """Yield rows and their inputs, in batches of like length and about `tokens` tokens."""
    encoded = _tokenizer(folder).encode_batch_fast(texts)
    waiting = sorted(range(len(texts)), key=lambda row: -len(encoded[row]))
    while waiting:
        width = len(encoded[waiting[0]])
        count = max(tokens // width, 1)
        rows, waiting = waiting[:count], waiting[count:]
        ids = np.zeros((len(rows), width), np.int64)
        for line, row in zip(ids, rows, strict=True):
            line[: len(encoded[row])] = encoded[row].ids
        yield rows, dict(zip(INPUTS, (ids, np.sign(ids), np.zeros_like(ids)), strict=True))


@cache
def _tokenizer(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    return tokenizer


def _in_batches(folder, run, tokens, streams):
    def pooled(batch):
        rows, inputs = batch
        return rows, (inputs["attention_mask"][:, None].astype(np.float32) @ run(inputs))[:, 0]

    def encode(texts):
        vectors = np.empty((len(texts), 384), np.float32)
        with ThreadPoolExecutor(streams) as pool:
            for rows, sums in pool.map(pooled, sorted_batches(folder, texts, tokens)):
                vectors[rows] = sums
        return vectors

    return encode


def onnx_runtime(folder, threads, tokens, streams):
    """Fused attention and dynamic int8. `streams` batches run at once, sharing the threads."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    return _in_batches(folder, lambda inputs: session.run(None, inputs)[0], tokens, streams)


def openvino(folder, threads, tokens, streams):
    """NNCF's static int8."""
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams}
    model = openvino.Core().compile_model(folder / "int8.xml", "CPU", settings)
    own = threading.local()

    def run(inputs):
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        return own.request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return _in_batches(folder, run, tokens, streams)


def fastembed(folder, threads, batch):
    """Float32, as its own copy of this model is. It is given the texts in order of length."""
    from fastembed import TextEmbedding

    model = TextEmbedding(BACKBONE, specific_model_path=str(folder), threads=threads)

    def encode(texts):
        order = np.argsort([len(text) for text in texts])
        return np.array(list(model.embed([texts[row] for row in order], batch)))[order.argsort()]

    return encode


def sentence_transformers(folder, threads, batch):
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(threads)
    model = SentenceTransformer(str(folder), device="cpu")
    return lambda texts: model.encode(texts, batch_size=batch)


def llama_cpp(folder, threads, tokens):
    """Q8_0, through its command. The time of a run on one word is taken off."""

    def run(texts):
        (folder / "texts.txt").write_text("\n".join(texts), encoding="utf-8")
        command = ["llama-embedding", "-m", folder / "int8.gguf", "-f", folder / "texts.txt"]
        command += ["-t", threads, "-b", tokens, "-ub", tokens, "-c", tokens, "--no-escape"]
        command += ["--embd-output-format", "array"]
        start = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
        took, vectors = time.perf_counter() - start, np.full((len(texts), 384), np.nan)
        # Its logger may drop or garble the output, from some row on.
        with suppress(ValueError, IndexError):
            for row, printed in enumerate(re.findall(rb"\[[^][]+\]", done.stdout)):
                vectors[row] = json.loads(printed)
        return took, vectors

    def encode(texts):
        (starting, _), (whole, vectors) = run(["word"]), run(texts)
        encode.seconds = whole - starting
        return vectors

    return encode


def convert(folder, texts):
    import nncf
    import openvino
    from huggingface_hub import hf_hub_download, snapshot_download
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    source = snapshot_download(BACKBONE, allow_patterns=["*.json", "model.safetensors"])
    shutil.copytree(source, folder, dirs_exist_ok=True)
    graph = folder / "model.onnx"
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), graph)
    fused = optimize_model(str(graph), "bert", num_heads=12, hidden_size=384, opt_level=0)
    print("Fused:", {name: n for name, n in fused.get_fused_operator_statistics().items() if n})
    fused.save_model_to_file(str(folder / "fused.onnx"))
    settings = {"per_channel": True, "extra_options": {"DefaultTensorType": 1}}
    quantize_dynamic(folder / "fused.onnx", folder / "int8.onnx", **settings)
    _write_gguf(folder)
    samples = nncf.Dataset([inputs for _, inputs in sorted_batches(folder, texts[:48], 64)])
    model = openvino.Core().read_model(graph)
    model = nncf.quantize(model, samples, model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(model, folder / "int8.xml")


def _write_gguf(folder):
    import gguf
    from safetensors.numpy import load_file

    writer = gguf.GGUFWriter(folder / "int8.gguf", "bert")
    writer.add_context_length(512)
    writer.add_embedding_length(384)
    writer.add_feed_forward_length(1536)
    writer.add_block_count(6)
    writer.add_head_count(12)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(2)
    writer.add_tokenizer_model("bert")
    vocabulary = _tokenizer(folder).get_vocab()
    # It marks the start of a word, where WordPiece marks the rest.
    writer.add_token_list(
        [
            word if re.fullmatch(r"\[.+\]", word) else ("\u2581" + word).removeprefix("\u2581##")
            for word in sorted(vocabulary, key=vocabulary.get)
        ]
    )
    names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 6), gguf.GGMLQuantizationType.Q8_0
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.startswith("pooler.") or name.endswith("_ids"):
            continue
        theirs = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if tensor.ndim == 2 and name.startswith("encoder."):
            writer.add_tensor(theirs, gguf.quantize(tensor, q8), raw_dtype=q8)
        else:
            writer.add_tensor(theirs, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]).read_text(encoding="utf-8").splitlines())
