"""Tags unaided, taught, judged and kept."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from tagged_reviews import DEAR, SLOW, MusicJudge, reviews_with_topics, write_csv

import dualcse_rs as dc
from dualcse_rs.analysis.tags import Corpus, Shard, corpus, tag
from dualcse_rs.analysis.tags.learning import fit_logistic, sigmoid
from dualcse_rs.files.labels import read_labels

VAGUE = "There was something else going on"


def f1(tags, topic, wanted, number=0):
    truth = np.array([topic[key] == wanted for key in tags.ids])
    return 2 * (tags.matches[number] & truth).sum() / (tags.matches[number].sum() + truth.sum())


def teach(tags, statement, topic, wanted, rounds=4):
    for _ in range(rounds):
        tags.label(statement, {key: topic[key] == wanted for key in tags.ask(statement, 5)})


def test_unaided_tags_find_their_topics_and_nothing_for_an_absent_one(reviews, rows, topic):
    tags = reviews.tag([SLOW, DEAR, "My password was stolen"])
    assert tags.ids == [row["id"] for row in rows]
    assert tags.scores.shape == tags.matches.shape == (3, 400)
    for number, wanted in enumerate(("slow", "dear")):
        truth = np.array([topic[key] == wanted for key in tags.ids])
        assert truth[np.argsort(-tags.scores[number])[: truth.sum()]].mean() > 0.7
        assert truth[tags.matches[number]].mean() > 0.9
        assert tags.matches[number].sum() > truth.sum() / 3
    assert tags.matches[2].sum() <= 2


def test_a_statement_does_not_depend_on_the_others(reviews):
    together = reviews.tag([SLOW, DEAR, *(f"Dish {n} was cold" for n in range(17))])
    for number in (1, 18):
        alone = reviews.tag(together.statements[number])
        np.testing.assert_array_equal(alone.scores[0], together.scores[number])


def test_a_few_documents_get_plain_cosines_and_more_leave_them_smoothly(rows):
    def gap(count):
        with dc.open([row["text"] for row in rows[:count]]) as few:
            plain = {hit.id: hit.score for hit in few.search(SLOW, None)}
            tags = few.tag(SLOW)
        return np.abs(tags.scores[0] - [plain[key] for key in tags.ids]).max()

    assert gap(20) < 1e-5 < gap(35) < 0.02 < gap(150)


def test_blended_search_ranks_as_tagging_does(reviews):
    tags, hits = reviews.tag(SLOW), reviews.search(SLOW, 30, rank="blended")
    best = np.argsort(-tags.scores[0], kind="stable")[:30]
    assert [hit.id for hit in hits] == [tags.ids[column] for column in best]
    assert [hit.score for hit in hits] == tags.scores[0, best].tolist()


def test_a_filter_tags_as_a_file_of_just_those_rows(reviews, rows, tmp_path):
    for where, keep in (({"ne": "kiosk"}, {"north", "south"}), ("kiosk", {"kiosk"})):
        path = write_csv(tmp_path / "some.csv", [row for row in rows if row["branch"] in keep])
        with dc.open(path) as some:
            expected, found = some.tag(SLOW), reviews.tag(SLOW, where={"branch": where})
        assert found.ids == expected.ids
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*nothing to read")
def test_nothing_to_read_scores_lowest_and_is_never_asked():
    with dc.open(["Slow service", "...", "Lovely soup"]) as few:
        tags = few.tag(SLOW)
        assert np.isfinite(tags.scores).all()
        assert tags.scores[0].argmin() == 1
        assert sorted(tags.ask(SLOW, 9)) == sorted(tags.ask(SLOW, 9, purpose="count")) == ["1", "3"]


def test_no_documents(reviews):
    tags = reviews.tag(SLOW, where={"branch": "nowhere"})
    assert tags.scores.shape == (1, 0)
    assert tags.ask(SLOW) == tags.ask(SLOW, purpose="count") == tags.examples(SLOW) == []
    assert (tags.counts()[0].total, tags.counts("branch")) == (0, [])


def test_the_statements_own_word_states_it_and_a_hint_implies_it():
    texts = ["@airline flight 12 to Boston, another delay, thanks a lot", "Still at the gate."]
    with dc.open([*texts, "Lovely flight crew.", "Which flight has wifi?"]) as tweets:
        tags = tweets.tag("The flight was delayed")
        tags.label("The flight was delayed", {"1": True, "2": True, "3": False})
        found = tags.explain("The flight was delayed", ["1", "2", "3"])
    assert [one.tag for one in found] == ["states", "implies", "neither"]


def test_labels_teach_the_documents_that_were_not_asked(reviews, topic):
    tags = reviews.tag([VAGUE, DEAR])
    before, other = f1(tags, topic, "music"), tags.scores[1].copy()
    teach(tags, VAGUE, topic, "music", rounds=6)
    assert len(tags.labels(VAGUE)) == 30
    assert before < 0.5 < 0.85 < f1(tags, topic, "music")
    np.testing.assert_array_equal(tags.scores[1], other)


def test_one_label_changes_little_and_can_be_taken_back(reviews):
    tags = reviews.tag(SLOW)
    scores, tagged = tags.scores, tags.matches.sum()
    for column, holds in ((scores[0].argmin(), True), (scores[0].argmax(), False)):
        tags.label(SLOW, {tags.ids[column]: holds})
        assert tags.matches[0, column] == holds
        assert tagged / 2 < tags.matches.sum() < tagged * 2
        tags.label(SLOW, {tags.ids[column]: None})
        np.testing.assert_array_equal(tags.scores, scores)


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ({"r0-1": True, "nobody": True}, ValueError, "'nobody'"),
        ({"r0-1": True, "r0-2": "no"}, TypeError, "True, False or None"),
        ({1: True}, TypeError, "string"),
        (["r0-1"], TypeError, "map ids"),
    ],
)
def test_a_bad_label_applies_none(reviews, labels, error, message):
    tags = reviews.tag(SLOW)
    with pytest.raises(error, match=message):
        tags.label(SLOW, labels)
    assert tags.labels(SLOW) == {}


def test_labels_from_many_threads_come_back_from_the_file(reviews, topic, tmp_path):
    tags = reviews.tag(SLOW, labels=tmp_path / "labels.csv")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: tags.label(SLOW, {key: topic[key] == "slow"}), tags.ids[:24]))
    tags.label(SLOW, {tags.ids[0]: None})
    again = reviews.tag(SLOW, labels=tmp_path / "labels.csv")
    assert len(again.labels(SLOW)) == 23
    np.testing.assert_array_equal(again.scores, tags.scores)


def test_a_label_follows_its_text_when_the_rows_are_numbered_otherwise(tmp_path):
    texts = ["=Slow\tservice", "Lovely soup", "Nice view"]
    with dc.open(texts) as first, dc.open([texts[2], texts[0]]) as second:
        tags = first.tag(SLOW, labels=tmp_path / "labels.csv")
        unaided = second.tag(SLOW).scores
        tags.label(SLOW, {"1": False, "2": True})
        tags.save(tmp_path / "export.csv")
        moved = second.tag(SLOW, labels=tmp_path / "labels.csv")
        assert moved.labels(SLOW) == {"2": False}
        assert second.tag(SLOW, labels=tmp_path / "export.csv").labels(SLOW)["2"] is False
        assert moved.scores[0, 1] < unaided[0, 1]


def test_a_judge_teaches_once_and_a_person_overrides_it(reviews, topic, tmp_path):
    judge, path = MusicJudge(), tmp_path / "labels.csv"
    tags = reviews.tag(VAGUE, judge=judge, labels=path)
    assert len(judge.pairs) == len(tags.labels(VAGUE, judged=True)) == 100
    assert f1(tags, topic, "music") > 0.9
    assert tags.labels(VAGUE) == {}
    assert tags.counts()[0].estimate is None
    assert read_labels(path) == []
    assert {label.model for label in read_labels(path, with_models=True)} == {"music-judge"}

    key = next(key for key, holds in tags.labels(VAGUE, judged=True).items() if holds)
    tags.label(VAGUE, {key: False})
    again = reviews.tag(VAGUE, judge=judge, labels=path)
    assert len(judge.pairs) == 100
    assert not again.matches[0, again.ids.index(key)]
    np.testing.assert_array_equal(again.scores, tags.scores)


def test_a_taught_set_tags_other_texts_without_the_old_ones(reviews, rows, topic, tmp_path):
    saved, labels = tmp_path / "set.json", tmp_path / "labels.csv"
    tags = reviews.tag([VAGUE, DEAR], labels=labels)
    teach(tags, VAGUE, topic, "music", rounds=6)
    tags.save_taught(saved)
    assert not any(row["text"] in saved.read_text() for row in rows)
    # The labels that the set has learned are not learned twice.
    np.testing.assert_array_equal(reviews.tag(taught=saved, labels=labels).scores, tags.scores)

    later = reviews_with_topics(60, seed=1)
    with dc.open(write_csv(tmp_path / "next.csv", [*later, rows[3]])) as following:
        kept = following.tag(taught=saved)
        topics = topic | {row["id"]: row["topic"] for row in later}
        assert kept.statements == [VAGUE, DEAR]
        assert f1(kept, topics, "music") > 0.8
        np.testing.assert_allclose(kept.scores[:, -1], tags.scores[:, 3], atol=1e-3)
        teach(kept, VAGUE, topics, "music", rounds=1)
        assert f1(kept, topics, "music") > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda whole: whole.update(version=2), "version 2"),
        (lambda whole: whole.update(fingerprint="other"), "taught with the model other"),
        (lambda whole: whole.pop("format"), "not a taught set"),
        (lambda whole: whole["statements"][0]["rule"].update(plain=[1.0]), "damaged"),
        (lambda whole: whole["statements"][0]["rule"].update(refined="x"), "damaged"),
    ],
)
def test_a_wrong_taught_set_is_refused(reviews, tmp_path, change, message):
    path = tmp_path / "set.json"
    reviews.tag(SLOW).save_taught(path)
    whole = json.loads(path.read_text())
    change(whole)
    path.write_text(json.dumps(whole))
    with pytest.raises(ValueError, match=message):
        reviews.tag(taught=path)


class Remote:
    """Shards that are reached only through pickles."""

    def __init__(self, shards):
        self.shards = shards

    def one(self, shard, method, *arguments):
        answer = getattr(self.shards[shard], method)(*pickle.loads(pickle.dumps(arguments)))
        return pickle.loads(pickle.dumps(answer))

    def each(self, method, *arguments):
        return [self.one(number, method, *arguments) for number in range(len(self.shards))]


def test_shards_and_short_runs_give_the_result_of_one_index(folder, rows, topic, monkeypatch):
    monkeypatch.setattr(corpus, "_SAMPLE_DOCUMENTS", 150)
    with ExitStack() as stack:
        fresh = stack.enter_context(dc.open(folder))
        whole = fresh.tag([SLOW, DEAR])
        monkeypatch.setattr(corpus, "_ROWS_AT_ONCE", 37)
        months = ({"gte": f"2025-0{month}-01", "lte": f"2025-0{month}-28"} for month in (1, 2, 3))
        shards = [Shard(fresh._select({"date": month})) for month in months]
        sharded = tag(Corpus(Remote(shards)), [SLOW, DEAR])
        columns = [sharded.ids.index(key) for key in whole.ids]
        for tags in (whole, sharded):
            teach(tags, SLOW, topic, "slow", rounds=2)
            drawn = tags.ask(SLOW, 30, purpose="count")
            tags.label(SLOW, {key: topic[key] == "slow" for key in drawn})
        np.testing.assert_array_equal(sharded.scores[:, columns], whole.scores)
        assert sharded.counts("branch") == whole.counts("branch")


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_the_logistic_fit_has_no_slope_left(shape):
    random = np.random.default_rng(0)
    features, offsets = 3 * random.standard_normal(shape), 9 * random.standard_normal(shape[0])
    targets = random.random(shape[0]).round()
    weights = fit_logistic(features, offsets, targets)
    slope = features.T @ (targets - sigmoid(offsets + features @ weights)) - weights
    np.testing.assert_allclose(slope, 0, atol=1e-4)
