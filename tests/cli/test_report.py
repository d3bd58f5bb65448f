import csv
import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs.analysis.report import histogram

QUERY = "the soup was slow"
MARKUP = [
    "<script>document.title = 1</script> & more",
    '"><img src=x onerror=document.title=1>',
    "</style></title></li><!-- &amp; {braces}",
]


class Page(HTMLParser):
    """The elements of some HTML, as a tree."""

    def __init__(self, html):
        super().__init__()
        self._tree = TreeBuilder()
        self.feed(html)
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag == "meta":
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def listed(self, heading):
        """Return the ids and scores of the list under a heading."""
        (column,) = self.root.findall(f".//div[h3='{heading}']")
        return [(row.findtext("small/bdi"), row.findtext("b")) for row in column.iter("li")]

    def bars(self):
        titles = (bar.get("title") for bar in self.root.findall(".//div[@title]"))
        found = (re.fullmatch(r"(\S+) to (\S+): (\S+) texts?", title) for title in titles)
        return [(float(bar[1]), float(bar[2]), int(bar[3].replace(",", ""))) for bar in found]


def report():
    return Page(Path("report.html").read_text(encoding="utf-8"))


def shown(records, score="score"):
    return [(record["id"], f"{record[score]:.3f}") for record in records]


@pytest.mark.parametrize("is_indexed", [False, True])
def test_search_shows_each_view_and_prints_what_it_would(dualcse, reviews, tiny, is_indexed):
    source = [reviews, "--model", tiny]
    if is_indexed:
        dualcse("index", reviews, "index", "--model", tiny)
        source = ["index"]
    source += ["--where", "stars<5", "--json"]
    search = ["search", *source, QUERY, "-k", 4]
    assert dualcse(*search, "--html", "report.html").out == dualcse(*search).out

    page = report()
    for view, heading in (("explicit", "By what they say"), ("implicit", "By what they mean")):
        assert page.listed(heading) == shown(dualcse(*search, "--view", view).records)
    ranked = dualcse("score", *source).records
    assert page.listed("Most implicit") == shown(ranked[:4], "implicitness")
    assert sum(count for _, _, count in page.bars()) == len(ranked) < 60
    for start, end, count in page.bars():
        assert count == sum(start <= record["implicitness"] < end for record in ranked)


def test_a_report_encodes_nothing_twice_and_spans_batches(dualcse, tiny, monkeypatch):
    Path("texts.txt").write_text("".join(f"soup {row % 550}\n" for row in range(600)))
    search = ["search", "texts.txt", QUERY, "--model", tiny, "--json", "--all"]
    encode, encoded = dc.Model.encode, []
    monkeypatch.setattr(dc.Model, "encode", lambda *call: encoded.extend(call[1]) or encode(*call))
    found = dualcse(*search, "--view", "implicit", "--html", "report.html").records
    assert len(encoded) == 601
    assert len(found) == sum(count for _, _, count in report().bars()) == 600
    assert report().listed("By what they mean") == shown(found[:500])


def test_a_text_runs_in_the_direction_of_most_of_its_words(dualcse, tiny):
    branded, wrapped, english = "WiFi لا يعمل", "\u202bהחדר נקי\u202c", "שלום said the waiter"
    Path("texts.txt").write_text(f"{branded}\n{wrapped}\n{english}\n", encoding="utf-8")
    dualcse("score", "texts.txt", "--model", tiny, "--html", "report.html")
    texts = report().root.iterfind(".//div[@class='text']")
    found = {"".join(text.itertext()): text.get("dir") for text in texts}
    assert found == {branded: "rtl", wrapped[1:-1]: "rtl", english: "ltr"}


def test_score_shows_the_most_implicit_texts(dualcse, reviews, tiny):
    ranked = dualcse("score", reviews, "--model", tiny, "--json", "--html", "report.html").records
    assert len(ranked) == 60
    assert report().listed("Most implicit") == shown(ranked[:10], "implicitness")


def test_tagging_shows_what_states_beside_what_implies(dualcse, tiny):
    texts = [f"{thing} {row}" for thing in ("soup", "lamp", "coat") for row in range(20)]
    Path("texts.txt").write_text("\n".join(texts))
    model = dc.load(tiny)
    views, statement = model.encode(texts), model.encode(QUERY).explicit[0]
    explicit, implicit = views.explicit @ statement, views.implicit @ statement
    threshold = np.median(explicit)
    flags = ["-s", QUERY, "--threshold", threshold, "--html", "report.html", "--json"]
    records = dualcse("score", "texts.txt", "--model", tiny, *flags).records

    tags = [{"id": record["id"], **record["tags"][QUERY]} for record in records]
    counts = Counter(tag["tag"] for tag in tags)
    assert counts["states"] == 30
    assert counts["implies"] == ((explicit <= threshold) & (implicit > threshold)).sum() > 0
    tags.sort(key=lambda tag: -tag["score"])
    for kind, verb in (("states", "State"), ("implies", "Imply")):
        best = [tag for tag in tags if tag["tag"] == kind][:10]
        assert report().listed(f"{verb} it: {counts[kind]}") == shown(best)


@pytest.mark.parametrize("command", [["search", MARKUP[2]], ["score", "-s", MARKUP[1]]])
def test_markup_stays_text_and_nothing_is_fetched(dualcse, tiny, command):
    with Path("a&lt;.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[text, text, text] for text in [*MARKUP, "bell \a and \u202e turned"]]
        csv.writer(file).writerows([["id", "text", "<i>"], *rows])
    dualcse(command[0], "a&lt;.csv", *command[1:], "--model", tiny, "--html", "report.html")

    elements = list(report().root.iter())
    assert not {"script", "img", "i", "link"} & {element.tag for element in elements}
    attributes = {name for element in elements for name in element.attrib}
    assert attributes <= {
        *("lang", "charset", "name", "content", "http-equiv", "dir", "class", "style", "title")
    }
    assert not re.search(r"url\(|@import", report().root.findtext("head/style"))
    texts = {element.text for element in elements}
    assert texts >= {*MARKUP, f"<i>: {MARKUP[0]}", r"bell \x07 and \u202e turned"}
    assert report().root.findtext("body/p") == (
        f"4 texts of a&lt;.csv. Model: {dc.load(tiny).fingerprint[:8]}."
    )


def test_no_match_gives_an_empty_report(dualcse, reviews, tiny):
    dualcse("search", reviews, QUERY, "--model", tiny, "--where=stars=9", "--html", "report.html")
    assert report().listed("By what they say") == report().bars() == []


@pytest.mark.parametrize("command", [["search", QUERY], ["score"]])
def test_a_wrong_destination_is_refused_before_any_work(dualcse, command):
    Path("texts.csv").write_text("text\nsoup\n")
    start = [command[0], "texts.csv", *command[1:], "--model", "./missing", "--html"]
    assert "already exists" in dualcse(*start, "texts.csv", status=1).err
    assert "does not exist" in dualcse(*start, "nowhere/report.html", status=1).err
    assert Path("texts.csv").read_text() == "text\nsoup\n"


@pytest.mark.parametrize("scores", [[0], [-1e-7, 0.0249], [0.025], [0.3] * 3, [0, 2]])
def test_every_score_falls_in_one_of_a_few_bars(scores):
    bars = histogram(np.array(scores, np.float32))
    assert len(bars) <= 25
    assert sum(count for _, _, count in bars) == len(scores)
    start, end, _ = [bar for bar in bars if bar[2]][-1]
    assert start <= max(scores) < end
