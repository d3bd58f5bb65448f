import json
import os
import sys
from types import SimpleNamespace

import pytest
from tiny_models import tiny_backbone, write_toy_inli

from dualcse_rs.cli import main

# Tiny models gain nothing from torch's threads, which wait on each other on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """Tiny untrained Hugging Face models, by family."""
    return {
        family: tiny_backbone(tmp_path_factory.mktemp(family), family)
        for family in ("bert", "roberta", "distilbert")
    }


@pytest.fixture(scope="session")
def toy_inli(tmp_path_factory):
    return write_toy_inli(tmp_path_factory.mktemp("inli"))


@pytest.fixture
def dualcse(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["dualcse", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        records = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(out=out, err=err, records=records)

    return run


@pytest.fixture(scope="module")
def on_ray(tmp_path_factory):
    """The adapter, on a cluster of two workers that talks only to the loopback address."""
    # Ray makes its token once a process and keeps it here, so every cluster needs the same home.
    home = tmp_path_factory.getbasetemp() / "ray-home"
    home.mkdir(exist_ok=True)
    # Without this file, Ray asks the clouds' metadata services where it runs, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        patch.setenv("RAY_worker_niceness", "0")  # On a busy machine, nice workers barely run.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On Linux too, this means loopback.
        ray = pytest.importorskip("ray")  # It reads those variables on import.

        from dualcse_rs.integrations import ray as adapter

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        with pytest.raises(ValueError, match=r"ray\.init"):
            adapter.ShardedIndex.open(home)
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=100 << 20,
        )
        yield adapter
        ray.shutdown()
