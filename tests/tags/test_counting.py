"""Counts, their intervals and their groups."""

from collections import Counter

import numpy as np
import pytest
from tagged_reviews import DEAR, SLOW, write_csv

import dualcse_rs as dc
from dualcse_rs.analysis.tags.sampling import Design


def answer(tags, ids, topic):
    tags.label(SLOW, {key: topic[key] == "slow" for key in ids})


def test_only_a_counting_sample_gives_an_interval(reviews, topic):
    tags = reviews.tag([SLOW, DEAR])
    answer(tags, tags.ask(SLOW, 40), topic)
    answer(tags, tags.ids[:40], topic)
    slow, _ = tags.counts()
    assert (slow.estimate, slow.low, slow.high, slow.note) == (None, None, None, "unchecked")
    assert 'purpose="count"' in repr(tags)

    drawn = tags.ask(SLOW, 100, purpose="count")
    assert len(set(drawn) - set(tags.labels(SLOW))) == 100
    answer(tags, drawn[:5], topic)
    assert tags.counts()[0].note == "too few labels"
    assert tags.ask(SLOW, 95, purpose="count") == drawn[5:]
    answer(tags, drawn[5:], topic)
    slow, dear = tags.counts()
    true = Counter(topic.values())["slow"]
    assert 0.7 * true < slow.low <= true <= slow.high < 1.3 * true
    assert (slow.total, slow.tagged, slow.sampled) == (400, tags.matches[0].sum(), 100)
    assert dear.estimate is None


def test_a_sample_resumes_from_the_file_but_not_for_other_documents(reviews, topic, tmp_path):
    path = tmp_path / "labels.csv"
    tags = reviews.tag(SLOW, labels=path)
    answer(tags, tags.ask(SLOW, 10), topic)
    drawn = tags.ask(SLOW, 60, purpose="count")
    answer(tags, drawn[:40], topic)
    answer(tags, tags.ask(SLOW, 5), topic)
    again = reviews.tag(SLOW, labels=path)
    assert again.counts("branch") == tags.counts("branch")
    tags.save_taught(tmp_path / "set.json")
    assert reviews.tag(taught=tmp_path / "set.json", labels=path).counts() == tags.counts()
    assert again.ask(SLOW, 10, purpose="count") == tags.ask(SLOW, 10, purpose="count")
    with pytest.warns(UserWarning, match="40 labels came from a counting sample of other"):
        assert reviews.tag(SLOW, labels=path, where={"branch": "north"}).counts()[0].low is None


def test_a_sample_of_everything_is_exact():
    with dc.open(["Slow service", "We waited ages", "Lovely soup"]) as few:
        tags = few.tag(SLOW)
        tags.label(SLOW, {key: key != "3" for key in tags.ask(SLOW, 100, purpose="count")})
    (count,) = tags.counts()
    assert (count.tagged, count.estimate, count.low, count.high) == (2, 2, 2, 2)


@pytest.mark.parametrize(("level", "slope"), [(-4, 2), (-1, 0), (2, 1), (-2, -1)])
def test_intervals_hold_whether_the_scores_are_good_useless_or_wrong(level, slope):
    random, held = np.random.default_rng(0), 0
    scores = random.standard_normal(3000).astype(np.float32)
    design = Design(scores, np.arange(3000, dtype=np.uint64))
    for seed in range(30):
        truth = random.random(3000) < 1 / (1 + np.exp(-level - slope * scores))
        is_sampled = np.isin(np.arange(3000), design.order([seed])[:100])
        known = np.where(is_sampled, truth, -1).astype(np.int8)
        _, low, high = design.estimate(np.arange(3000), known, is_sampled)
        held += low <= truth.sum() <= high
        assert high - low < 1200
    assert held >= 26


def test_groups_add_up_and_say_when_they_have_too_few_labels(reviews, rows, topic):
    tags = reviews.tag(SLOW)
    answer(tags, tags.ask(SLOW, 80, purpose="count"), topic)
    kiosk, north, south = counts = tags.counts(by="Branch")
    assert {c.group: c.total for c in counts} == Counter(row["branch"] for row in rows)
    assert sum(count.tagged for count in counts) == tags.matches.sum()
    assert (kiosk.note, kiosk.low) == ("too few labels", None)
    assert (
        north.low
        <= sum(r["branch"] == "north" and r["topic"] == "slow" for r in rows)
        <= north.high
    )
    behind = tags.examples(SLOW, None, by="branch", group="south")
    assert len(behind) == south.tagged
    assert {found.metadata["branch"] for found in behind} == {"south"}
    assert tags.examples(SLOW, 3, by="branch", group="south", start=2) == behind[2:5]


def test_periods_lists_and_missing_values(tmp_path):
    cells = [("2024-12-30", ["a", "b"]), ("2025-01-05T23:10:00", ["b", "b"]), (None, [])]
    with dc.Index.create(tmp_path / "index") as index:
        metadata = [{"date": date, "kinds": kinds} for date, kinds in cells]
        index.upsert(["1", "2", "3"], ["Slow service", "Nice soup", "Nice pie"], metadata)
        tags = dc.open(index).tag(SLOW)

        def totals(by):
            return [(count.group, count.total) for count in tags.counts(by)]

        assert totals("date:day") == [("2024-12-30", 1), ("2025-01-05", 1), (None, 1)]
        assert totals("date:week") == [("2025-W01", 2), (None, 1)]
        assert totals("date:Month") == [("2024-12", 1), ("2025-01", 1), (None, 1)]
        assert totals("date:quarter") == [("2024-Q4", 1), ("2025-Q1", 1), (None, 1)]
        assert totals("kinds") == [("a", 1), ("b", 2), (None, 1)]
        for by, message in (("date:era", "period"), ("kinds:day", "not a date"), ("x", "kinds")):
            with pytest.raises(ValueError, match=message):
                tags.counts(by)


def test_the_report_charts_the_counts_and_keeps_text_as_text(tmp_path):
    row = {"text": "<script>Slow service</script>", "shop": "<b>x</b>", "date": "2025-03-01"}
    with dc.open(write_csv(tmp_path / "rows.csv", [row])) as few:
        tags = few.tag("<i>" + SLOW)
        tags.label("<i>" + SLOW, {"1": True})
        tags.report(tmp_path / "page.html", by=["shop", "date:month"])
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("&lt;b&gt;x", "2025-03", "--to:100.0%", "unchecked"))
    assert not any(part in page for part in ("<script", "<b>x", "<i>The"))
