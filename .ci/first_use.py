"""Checks an installed package, and runs its search from an empty folder with a bare PATH.

Run it with the Python of a new environment that holds only the base install.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata, util
from pathlib import Path

SHIPPED = {
    "py.typed",
    "_core.pyi",
    "analysis/templates/report.css",
    "server/static/main.js",
    "server/templates/workbench.html",
    "model/bundled/dualcse.json",
    "model/bundled/model.onnx",
    "model/bundled/model.safetensors",
    "model/bundled/tokenizer.json",
    "model/multilingual.safetensors",
    "model/bundled-1/model.safetensors",
}
REVIEWS = """id,text
pool,The swimming pool was heated.
slow,The service was very slow.
wine,They have a long list of Italian wines.
"""


def require(condition, problem):
    if not condition:
        sys.exit(f"first_use: {problem}")


def check_files():
    installed = {path.as_posix() for path in metadata.files("dualcse-rs")}
    missing = sorted(name for name in SHIPPED if f"dualcse_rs/{name}" not in installed)
    require(not missing, f"the package lacks {missing}")
    require(any(name.endswith("model-card.md") for name in installed), "the model has no card")
    require(util.find_spec("torch") is None, "torch is installed")


def check_search(folder):
    scripts = sysconfig.get_path("scripts")
    command = shutil.which("dualcse", path=scripts)
    require(command, "the dualcse command is not installed")
    # A new home holds no cached model.
    environment = {"PATH": scripts, "HOME": folder, "USERPROFILE": folder}
    environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP") if name in os.environ}

    def run(*arguments):
        return subprocess.check_output([command, *arguments], cwd=folder, env=environment)

    Path(folder, "reviews.csv").write_text(REVIEWS)
    run("index", "reviews.csv", "index")
    for source in ("reviews.csv", "index"):
        lines = run("search", source, "The service was slow", "--json", "--html", "report.html")
        found = [json.loads(line)["id"] for line in lines.splitlines()]
        require(len(found) == 3 and found[0] == "slow", f"searching {source} gave {found}")
    tagged = run("tag", "index", "-s", "The service was slow", "--counts", "--json")
    require(json.loads(tagged)["tagged"] == 1, f"tagging gave {tagged}")
    run("themes", "reviews.csv", "--output", "themes.xlsx")
    require(b"Italian wines" in Path(folder, "report.html").read_bytes(), "the report is empty")


if __name__ == "__main__":
    check_files()
    with tempfile.TemporaryDirectory() as empty:
        check_search(empty)
    print(f"dualcse-rs {metadata.version('dualcse-rs')} works.")
