"""The multilingual model. All but the last test put a tiny backbone and updates in its place."""

import hashlib
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tiny_models import random_texts, tiny_backbone, tiny_network

import dualcse_rs as dc
from dualcse_rs.model import multilingual, updates

LAYER = "backbone.encoder.layer.0.output.dense"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A backbone, updates to it, and the float32 network that they stand for."""
    import torch

    from dualcse_rs.model.pretrained import from_pretrained

    folder = tmp_path_factory.mktemp("tiny")
    network = tiny_network(tiny_backbone(folder / "backbone"))
    network.encoder.backbone = from_pretrained(folder / "backbone").encoder.backbone
    rng = np.random.default_rng(0)
    up, down = (0.3 * rng.standard_normal(shape, np.float32) for shape in ((32, 4), (4, 64)))
    network.encoder.get_submodule(LAYER).weight.data += torch.tensor(up @ down)
    tensors = {f"head.{name}": t.numpy() for name, t in network.encoder.head.state_dict().items()}
    tensors[f"{LAYER}.input_scale"] = rng.uniform(0.5, 1, 64).astype(np.float32)
    updates.write_updates(folder / "updates", network.spec, {LAYER: (up, down)}, tensors)
    return folder, network


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Stands in for the Hub, and gives the folder that it serves."""
    served = shutil.copytree(tiny[0] / "backbone", tmp_path / "served")

    def download(repository, name, revision):
        assert repository == multilingual.BACKBONE
        if not served.exists():
            raise RuntimeError("No route to the Hub")
        return str(served / name)

    hashes = {
        n: hashlib.sha256((served / n).read_bytes()).hexdigest() for n in multilingual._SHA256
    }
    monkeypatch.setattr(multilingual, "_SHA256", hashes)
    monkeypatch.setattr(multilingual, "_UPDATES", tiny[0] / "updates")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("DUALCSE_BACKBONE", raising=False)
    monkeypatch.chdir(tmp_path)
    return served


def test_the_merged_model_is_the_trained_one_and_needs_the_hub_only_once(tiny, hub):
    model, texts = dc.load("multilingual"), random_texts(20)
    ours, exact = model.encode(texts), tiny[1].encode(texts)
    assert (ours.explicit * exact.explicit).sum(1).min() > 0.999
    assert (ours.implicit * exact.implicit).sum(1).min() > 0.999
    shutil.rmtree(hub)
    assert dc.load("multilingual").fingerprint == model.fingerprint


def test_the_merged_bytes_are_those_of_integer_arithmetic(tiny, hub):
    stored = load_file(tiny[0] / "updates")
    up, down = (stored[f"{LAYER}.{part}_codes"].astype(np.int64) for part in ("up", "down"))
    change = (up @ down.T).astype(np.float32) * stored[f"{LAYER}.up_scale"]
    weight = load_file(hub / "model.safetensors")[f"{LAYER.removeprefix('backbone.')}.weight"]
    weight = (weight + change * stored[f"{LAYER}.down_scale"].T) / stored[f"{LAYER}.input_scale"]
    merged = load_file(multilingual.merged_folder() / "model.safetensors")
    assert (merged[f"{LAYER}.scale"] == abs(weight).max(1) / np.float32(127)).all()
    assert (merged[f"{LAYER}.column_codes"] == np.rint(weight.T / merged[f"{LAYER}.scale"])).all()


def test_an_index_keeps_its_own_copy(hub, tmp_path):
    with dc.Index.create(tmp_path / "index", model="multilingual") as index:
        index.upsert(["a", "b"], ["the soup was slow", "the lamp was cheap"])
    shutil.rmtree(hub)
    shutil.rmtree(tmp_path / "cache")
    with dc.Index.open(tmp_path / "index") as index:
        assert index.search("the lamp was cheap")[0].id == "b"


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_another_backbone_is_refused(hub, tmp_path, name):
    (hub / name).write_bytes((hub / name).read_bytes() + b" ")
    with pytest.raises(ValueError, match=f"{name} is not .* SHA-256"):
        dc.load("multilingual")
    assert not (tmp_path / "cache").exists()


def test_offline_it_says_what_to_fetch_and_takes_that_folder(hub, dualcse, tmp_path, monkeypatch):
    copied = hub.rename(tmp_path / "copied")
    Path("texts.txt").write_text("the soup was slow\n")
    command = ("search", "texts.txt", "slow", "--model", "multilingual")
    message = dualcse(*command, status=1).err
    assert f"hf download {multilingual.BACKBONE} tokenizer.json model.safetensors" in message
    assert "DUALCSE_BACKBONE" in message
    monkeypatch.setenv("DUALCSE_BACKBONE", str(tmp_path))
    assert "has no tokenizer.json" in dualcse(*command, status=1).err
    monkeypatch.setenv("DUALCSE_BACKBONE", str(copied))
    assert "the soup was slow" in dualcse(*command).out


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: None]
)
def test_a_damaged_cache_is_merged_again(hub, damage):
    fingerprint = dc.load("multilingual").fingerprint
    weights = multilingual.merged_folder() / "model.safetensors"
    left = damage(weights.read_bytes())
    weights.write_bytes(left) if left else weights.unlink()
    assert dc.load("multilingual").fingerprint == fingerprint


def test_a_cache_that_cannot_be_written_names_the_way_out(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(OSError, match="Set HF_ASSETS_CACHE"):
        dc.load("multilingual")


def test_updates_of_a_later_release_are_refused(tiny, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(updates, "UPDATES_VERSION", 0)
    with pytest.raises(ValueError, match="format version 1"):
        dc.load("multilingual")


def test_a_users_own_folder_of_that_name_comes_first(hub):
    tiny_backbone("multilingual")
    assert not dc.load("multilingual").dual


def test_the_shipped_model_reads_other_languages(tmp_path, monkeypatch):
    """This downloads the backbone, unless Hugging Face's cache has it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    try:
        model = dc.load("multilingual")
    except FileNotFoundError as error:
        pytest.skip(str(error))
    card = (Path(__file__).parents[2] / "docs/languages.md").read_text(encoding="utf-8")
    assert f"`{model.fingerprint}`" in card
    assert multilingual._UPDATES.stat().st_size < 8_000_000
    slow = ["Wir haben eine Stunde auf die Suppe gewartet.", "我们等了一个小时才上菜。"]
    others = ["Das Essen kam sofort.", "房间非常干净。", "الغرفة نظيفة جدا", "ราคาถูกมาก"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with dc.open([*others, *slow], model=model) as texts:
            for statement in ("The service was slow", "El servicio fue lento"):
                assert {hit.text for hit in texts.search(statement, 2)} == set(slow)
