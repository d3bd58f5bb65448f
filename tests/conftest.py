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
