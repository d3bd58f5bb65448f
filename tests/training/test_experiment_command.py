"""`dualcse experiment`, on tiny models."""

import json
import shutil
from pathlib import Path

import pytest

from dualcse_rs.datasets.inli import read_inli
from dualcse_rs.experiments import contenders, running

ROWS = """
[[rows]]
name = "Length"
method = "length"

[[rows]]
name = "White $\\\\ened$"
method = "whitening"
data = "{data}/sentences.txt"

[[rows]]
name = "CLVNS"
method = "clvns"
data = "{data}/sentences.txt"
seeds = [0, 1]

[[rows]]
name = "Cross"
method = "dualcse"
settings = { encoder = "cross" }
"""
COMMAND = ["experiment", "table.toml", "--data", "data", "--output", "out"]


@pytest.fixture
def experiment(tmp_path, backbones, toy_inli):
    data = shutil.copytree(toy_inli, tmp_path / "data")
    premises = (row.premise for row in read_inli(data / "train.csv"))
    (data / "sentences.txt").write_text("\n".join(premises))
    lines = (data / "train.csv").read_text().splitlines()
    (data / "test.csv").write_text("\n".join(lines[:41]))
    (data / "train.csv").write_text("\n".join(lines[:1] + lines[41:]))
    path = tmp_path / "table.toml"
    path.write_text(
        f"""data = "{{data}}"
        settings = {{ model = '{backbones["bert"]}', max_steps = 2, precision = "float32" }}
        tests.RTE = {{ task = "rte", data = "{{data}}" }}
        tests.EIS = {{ task = "eis", data = "{{data}}" }}
        {ROWS}"""
    )
    return path


def cells(table):
    header, _, *lines = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    return {line[0]: dict(zip(header, line, strict=True)) for line in lines}


def test_the_table_holds_what_eval_finds(dualcse, experiment):
    table = cells(dualcse(*COMMAND).out)
    assert table == cells(Path("out/table.md").read_text(encoding="utf-8"))
    assert "White $\\ened$" in Path("out/table.svg").read_text(encoding="utf-8")

    found = {}
    for model in Path("out/models").iterdir():
        (report,) = dualcse("eval", "rte", "--data", "data", "--model", model, "--json").records
        kind = json.loads((model / "dualcse.json").read_bytes())["encoder"]
        found.setdefault(kind, []).append(report["models"][0]["figures"]["mean"])
    (cross,), (a, b) = found["cross"], found["single"]
    assert table["Cross"]["RTE mean"] == f"{cross:.2f}"
    assert table["CLVNS"]["RTE mean"] == f"{(a + b) / 2:.2f} ± {abs(a - b) / 2**0.5:.2f}"
    (report,) = dualcse("eval", "eis", "--data", "data", "--json").records
    assert table["Length"]["EIS"] == f"{report['length_baseline']:.2f}"
    assert table["CLVNS"]["EIS"] == table["Length"]["RTE mean"] == ""


def test_only_what_is_missing_or_changed_is_run_again(dualcse, experiment, monkeypatch):
    trained, train = [], contenders._train
    monkeypatch.setattr(contenders, "_train", lambda t, *a: (trained.append(t), train(t, *a)))

    def stop_before_testing_cross(trial, *arguments):
        contender = contenders.contender_of(trial, *arguments)
        if trial.method == "dualcse":
            raise OSError("stopped")
        return contender

    with monkeypatch.context() as patch:
        patch.setattr(running, "contender_of", stop_before_testing_cross)
        dualcse(*COMMAND, status=1)
    dualcse(*COMMAND)
    assert [trial.method for trial in trained] == ["clvns", "clvns", "dualcse"]

    shutil.rmtree("out/models")
    experiment.write_text(experiment.read_text().replace('"cross"', '"cross", warmup = 0'))
    dualcse(*COMMAND)
    assert [trial.settings.warmup for trial in trained[3:]] == [0]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("encoder =", "encodr =", "In the row 'Cross'"),
        ('"whitening"', '"bleaching"', "bleaching"),
        ('"Length"', '"Cross"', "share a name"),
    ],
)
def test_a_mistake_is_found_before_anything_trains(dualcse, experiment, right, wrong, message):
    experiment.write_text(experiment.read_text().replace(right, wrong))
    assert message in dualcse(*COMMAND, status=1).err
    assert not Path("out").exists()


def test_somebody_elses_file_is_not_overwritten(dualcse, experiment):
    Path("out").mkdir()
    Path("out/table.json").write_text("{}")
    assert "another --output" in dualcse(*COMMAND, status=1).err
    assert Path("out/table.json").read_text() == "{}"
