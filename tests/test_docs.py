"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from dualcse_rs.cli import console

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These wait for a person, or download a model.
NOT_RUN = {"serve", "--ask", "--judge"}
DECIMAL = re.compile(r"\d+\.\d+")


def examples_of(page):
    """Yield Python blocks, and the commands that need only the example files or their results.

    A command in a `console` block comes with what it prints.
    """
    made = set()
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield language, code, None
            continue
        joined = code.replace("\\\n", " ")
        steps = (
            re.split(r"^\$ ", joined, flags=re.M) if language == "console" else joined.split("\n")
        )
        for step in steps:
            line, _, printed = step.partition("\n")
            words = set(line.split())
            is_ready = "examples/" in line or "export bundled" in line or made & words
            if line.startswith("dualcse ") and is_ready and not words & NOT_RUN:
                made |= {line.split()[-1]} if line.startswith("dualcse index") else set()
                yield "sh", line, printed


def words_of(printed):
    """Leave out the layout, and the decimals, which are compared to within rounding."""
    return DECIMAL.sub("#", printed.replace("─", "")).split()


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples_of(p))], ids=lambda p: p.name)
def test_examples_run_and_print_what_is_shown(
    page, tmp_path, dualcse, request, monkeypatch, capsys
):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if page.name == "scaling.md":
        request.getfixturevalue("on_ray")
    monkeypatch.setattr(console.out, "_width", 96)
    names = {"__name__": "example"}
    for language, code, shown in examples_of(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            capsys.readouterr()
            continue
        printed = dualcse(*shlex.split(code.partition(" > ")[0], comments=True)[1:]).out
        if shown:
            assert words_of(printed) == words_of(shown)
            found, expected = (list(map(float, DECIMAL.findall(text))) for text in (printed, shown))
            assert found == pytest.approx(expected, abs=0.01)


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
