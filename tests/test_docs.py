"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples_of(page):
    """Yield Python blocks, and the commands that need only the example files or their results."""
    made = set()
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield language, code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            line = line.removeprefix("$ ")
            is_ready = "examples/" in line or "export bundled" in line or made & set(line.split())
            if line.startswith("dualcse ") and is_ready:
                made |= {line.split()[-1]} if line.startswith("dualcse index") else set()
                yield "sh", line


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples_of(p))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, dualcse):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    names = {"__name__": "example"}
    for language, code in examples_of(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            dualcse(*shlex.split(code.partition(" > ")[0], comments=True)[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target}#{anchor}"
