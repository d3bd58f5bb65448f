import json

import pytest
from typer.testing import CliRunner

from dualcse_rs.cli.evaluate import app
from dualcse_rs.datasets.benchmarks import read_beir, read_figqa, read_sts
from dualcse_rs.datasets.inli import read_inli
from dualcse_rs.evaluation.figqa import evaluate_figqa
from dualcse_rs.evaluation.retrieval import evaluate_retrieval
from dualcse_rs.evaluation.rte import evaluate_rte
from dualcse_rs.evaluation.sts import evaluate_sts


@pytest.fixture(autouse=True)
def models(monkeypatch, fake_model):
    models = {
        "bundled": fake_model(threshold=0.25),
        "single": fake_model(seed=1, dual=False),
    }
    monkeypatch.setattr("dualcse_rs.model.load", models.__getitem__)
    return models


@pytest.fixture
def inli(write, tmp_path):
    for split in ("val", "test"):
        rows = "".join(f"{split} premise {n},{split} i{n},{split} c{n}\n" for n in range(30))
        write(f"inli/{split}.csv", "premise,implied_entailment,contradiction\n" + rows)
    return tmp_path / "inli"


def run(task, data, *flags):
    arguments = [task, "--data", str(data), *map(str, flags)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def report(*arguments):
    return json.loads(run(*arguments, "--json"))


BOTH = ("--model", "bundled", "--model", "single")


def test_rte_takes_the_saved_threshold_or_tunes_on_val_and_says_which(inli, models):
    saved, tuned = report("rte", inli, *BOTH)["models"]
    gamma = evaluate_rte(models["single"], read_inli(inli / "val.csv"), None).threshold
    expected = evaluate_rte(models["single"], read_inli(inli / "test.csv"), gamma)
    assert (saved["threshold"], saved["threshold_source"]) == (0.25, "saved with the model")
    assert (tuned["threshold"], tuned["threshold_source"]) == (
        gamma,
        f"tuned on {inli / 'val.csv'}",
    )
    assert tuned["figures"] == pytest.approx({**expected.per_label, "mean": expected.mean})
    gain = tuned["difference"]["mean"]
    assert gain["value"] == pytest.approx(expected.mean - saved["figures"]["mean"])
    assert gain["low"] < gain["value"] < gain["high"]
    table = run("rte", inli, *BOTH)
    assert "A: bundled (threshold 0.2500, saved with the model)" in table
    assert f"{gain['value']:+.2f} [{gain['low']:+.2f}, {gain['high']:+.2f}]" in table


def test_rte_never_tunes_on_the_scored_file_silently(inli):
    with pytest.raises(ValueError, match="--tune-on FILE or --threshold"):
        run("rte", inli / "val.csv", "--model", "single")
    with pytest.warns(UserWarning, match="30 of the 30 scored rows"):
        run("rte", inli, "--tune-on", inli / "test.csv")


def test_rte_flags_override_the_saved_threshold(inli):
    assert report("rte", inli, "--threshold", 0)["models"][0]["threshold"] == 0
    assert "tuned on" in run("rte", inli, "--tune-on", inli / "val.csv")
    with pytest.raises(ValueError, match="not both"):
        run("rte", inli, "--threshold", 0.5, "--tune-on", inli)


def test_eis_always_shows_length_and_nothing_for_a_single_vector_model(inli):
    found = report("eis", inli, *BOTH)
    assert (found["pairs"], found["length_baseline"]) == (60, 100)
    assert [list(model["figures"]) for model in found["models"]] == [["accuracy"], []]
    table = run("eis", inli, "--model", "single")
    assert "has no EIS score" in table
    assert "length baseline 100.00" in " ".join(table.split())


def test_sts_tasks_and_their_mean(senteval, models):
    figures = report("sts", senteval, "--tasks", "sts16, stsb-dev", *BOTH)["models"][0]["figures"]
    names = ("STS16", "STS-B-dev")
    expected = {name: evaluate_sts(models["bundled"], read_sts(senteval, name)) for name in names}
    assert figures == pytest.approx({**expected, "mean": sum(expected.values()) / 2})


def test_figqa_finds_dev_in_a_folder(write, models):
    rows = "".join(f"s{n},a{n // 2},b{n // 2},{n % 2}\n" for n in range(21))
    path = write("figqa/dev.csv", "startphrase,ending1,ending2,labels\n" + rows)
    expected = evaluate_figqa(models["bundled"], read_figqa(path))
    assert report("figqa", path.parent)["models"][0]["figures"] == {
        "accuracy": pytest.approx(expected)
    }
    with pytest.raises(FileNotFoundError, match=r"has no test\.csv"):
        run("eis", path.parent)


def test_retrieval_reports_views_and_queries(beir, models):
    found = report("retrieval", beir, "--model", "bundled", "--model", "bundled")
    expected = evaluate_retrieval(models["bundled"], read_beir(beir))
    first, second = found["models"]
    assert (found["queries"], found["documents"]) == (2, 4)
    assert first["per_query"] == expected.per_query
    assert first["figures"]["implicit"] == pytest.approx(expected.means["implicit"])
    assert second["difference"]["both"]["map"] == {"value": 0, "low": 0, "high": 0}


def test_queries_are_listed_when_comparing_and_stay_text(beir):
    assert r"q1: Bad [red]service\x1b[2J" in run("retrieval", beir, *BOTH)
    assert "q1" not in run("retrieval", beir)
    assert "q1" in run("retrieval", beir, "--per-query")
