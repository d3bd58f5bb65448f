"""What users stored with a release opens, whole. tests/index does the same for its indexes."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from surface import RELEASED, recorded, unpickled

import dualcse_rs as dc

MODELS = recorded("models")
needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 pickled these arrays")


def least_cosine(ours, path):
    theirs = load_file(path)
    return min((getattr(ours, view) * theirs[view]).sum(1).min() for view in theirs)


def test_the_first_bundled_model_keeps_its_fingerprint_and_its_vectors():
    model, saved = dc.load("bundled-1"), dc.DualEmbeddings.load(RELEASED / "bundled.safetensors")
    assert model.fingerprint == saved.fingerprint == MODELS["bundled"]
    vectors = model.encode(MODELS["texts"])
    assert least_cosine(vectors, RELEASED / "bundled.safetensors") >= 0.99
    assert dc.topk(vectors, saved, 1, view="explicit").indices[:, 0].tolist() == [
        *range(len(saved))
    ]


def test_a_mismatch_with_saved_embeddings_names_their_model():
    saved = dc.DualEmbeddings.load(RELEASED / "bundled.safetensors")
    with pytest.raises(ValueError, match='loads as "bundled-1"'):
        dc.topk(dc.load().encode("The soup was cold."), saved, 1)


def test_an_index_of_the_first_bundled_model_still_takes_its_old_name(dualcse):
    Path("texts.txt").write_text("The soup was cold.\n")
    dualcse("index", "texts.txt", "old", "--model", "bundled-1")
    dualcse("index", "texts.txt", "old", "--model", "bundled")
    (hit,) = dualcse("search", "old", "The soup was cold.", "--model", "bundled", "--json").records
    assert hit["score"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match='loads as "bundled-1"'):
        dc.open("old", model=dc.load())


def test_an_embeddings_file_reads_exactly():
    saved = dc.DualEmbeddings.load(RELEASED / "bundled.safetensors")
    for view, vectors in load_file(RELEASED / "bundled.safetensors").items():
        np.testing.assert_array_equal(getattr(saved, view), vectors)


def test_embed_writes_the_same_two_files(dualcse, stored):
    dualcse("embed", "reviews.csv", "new.safetensors", "--model", "model")
    assert least_cosine(dc.DualEmbeddings.load("new.safetensors"), "old.safetensors") >= 0.99
    new, old = (json.loads(Path(f"{name}.ids.json").read_bytes()) for name in ("new", "old"))
    assert new == old


@pytest.mark.parametrize("name", MODELS["fingerprints"])
def test_trained_and_exported_models_give_their_vectors(name):
    model = dc.load(RELEASED / "models" / name)
    assert model.fingerprint == MODELS["fingerprints"][name]
    vectors = model.encode(MODELS["tiny_texts"])
    least = least_cosine(vectors, RELEASED / "models" / f"{name}.safetensors")
    assert least >= (0.99 if name.endswith("int8") else 0.9999)
    if "-" not in name:  # An export could never be pickled.
        again = pickle.loads(pickle.dumps(model)).encode(MODELS["tiny_texts"])
        np.testing.assert_array_equal(again.implicit, vectors.implicit)


@pytest.mark.parametrize("name", recorded("records"))
def test_pickled_records_load(name):
    record, fields = unpickled(name), recorded("records")[name]
    assert type(record).__name__ == name
    assert dataclasses.asdict(record).items() >= fields.items()
    assert record == type(record)(**fields) == pickle.loads(pickle.dumps(record))


def test_pickles_load_as_the_classes_that_calls_give(stored):
    with dc.Index.open("index") as index:
        given = [index.get("007"), index.search("soup")[0], index.summary(), index.upsert([], [])]
    names = ["Document", "Result", "Summary", "Changes"]
    assert [type(unpickled(name)) for name in names] == list(map(type, given))


@needs_numpy_2
def test_pickled_arrays_search_as_new_ones_do():
    queries, prepared, hits = map(unpickled, ["DualEmbeddings", "PreparedCorpus", "Hits"])
    assert (queries.fingerprint, prepared.fingerprint, len(prepared)) == ("abc", "abc", 500)
    for count in (1, len(queries)):
        found = dc.topk(queries[:count], prepared, 5)
        np.testing.assert_array_equal(found.indices, hits.indices[:count])
        np.testing.assert_array_equal(found.views, hits.views[:count])
        np.testing.assert_allclose(found.scores, hits.scores[:count], atol=1e-6)


def test_a_pickled_error_loads():
    error = unpickled("DamagedError")
    assert isinstance(error, OSError)
    assert "dualcse.sqlite is damaged: it is cut short." in error.problem
    assert error.problem in str(error)


@needs_numpy_2
def test_an_interrupted_run_resumes_with_its_own_settings(dualcse, stored):
    report = Path("stopped/training.json")
    # It names its data by an absolute path.
    stopped = json.loads(report.read_bytes())
    stopped["settings"]["sources"][0]["files"] = [str(stored / "inli" / "train.csv")]
    stopped["settings"]["sources"][0]["validation"] = str(stored / "inli" / "val.csv")
    report.write_text(json.dumps(stopped))

    train = ["train", "dualcse", "--data", "inli", "--model", "model", "--output"]
    assert "Resuming from" in dualcse(*train, "stopped").err
    resumed = json.loads(report.read_bytes())
    unbroken = json.loads(Path("finished/training.json").read_bytes())
    assert resumed["settings"] == stopped["settings"]
    assert resumed["before"] == unbroken["before"]
    assert resumed["after"].keys() == unbroken["after"].keys()
    # The run moved weights by 3e-4, and whether it rounds to bf16 depends on the CPU.
    ours, theirs = (load_file(f"{run}/model.safetensors") for run in ("stopped", "finished"))
    assert np.mean([np.abs(ours[name] - theirs[name]).mean() for name in theirs]) < 2e-5
    assert "holds a trained model" in dualcse(*train, "finished", status=1).err


def test_an_experiment_finds_its_results_and_runs_nothing_again(dualcse, stored):
    before = Path("results/table.json").read_bytes()
    table = Path("results/table.md").read_text(encoding="utf-8")
    assert dualcse("experiment", "table.toml", "--data", ".", "--output", "results").out == table
    assert Path("results/table.json").read_bytes() == before
    assert not Path("results/models").exists()
