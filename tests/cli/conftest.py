import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dualcse_rs.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def reviews():
    return ROOT / "examples" / "reviews.csv"


@pytest.fixture
def tiny():
    return ROOT / "tests" / "index" / "stored-v1" / "model"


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
