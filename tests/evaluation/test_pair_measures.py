import numpy as np
import pytest
from scipy import stats

from dualcse_rs.datasets.inli import InliRow
from dualcse_rs.evaluation import bootstrap
from dualcse_rs.evaluation.eis import evaluate_eis, pairs_of
from dualcse_rs.evaluation.figqa import evaluate_figqa
from dualcse_rs.evaluation.rte import best_threshold, evaluate_rte
from dualcse_rs.evaluation.sts import evaluate_sts, spearman_of

R, U = 0, 1


def random_rows(seed):
    random = np.random.default_rng(seed)

    def hypothesis(chance):
        return f"h{random.integers(200)}" if random.random() < chance else None

    return [InliRow(f"p{n % 50}", *map(hypothesis, (0.3, 0.9, 0.5, 1))) for n in range(60)]


def plain_rte_scores(model, rows):
    scores = {}
    for row in rows:
        for label, text in row.hypotheses().items():
            score = max(model.cosine(row.premise, view, text) for view in (R, U))
            scores.setdefault(label, []).append(score)
    return scores


def plain_accuracy(scores, threshold):
    return {
        label: 100 * np.mean([(s > threshold) == (label in ("explicit", "implied")) for s in found])
        for label, found in scores.items()
    }


@pytest.mark.parametrize("seed", range(3))
def test_rte_matches_a_plain_loop_and_no_threshold_beats_the_tuned_one(fake_model, seed):
    model, rows = fake_model(seed=seed), random_rows(seed)
    scores = plain_rte_scores(model, rows)
    given = evaluate_rte(model, rows, 0.2)
    assert model.encoded_each_once()
    assert given.per_label == pytest.approx(plain_accuracy(scores, 0.2))

    tuned = evaluate_rte(model, rows, None)
    tried = [-1, *(score for found in scores.values() for score in found)]
    best = max(np.mean(list(plain_accuracy(scores, t).values())) for t in tried)
    assert tuned.mean == pytest.approx(best)
    assert evaluate_rte(model, rows, tuned.threshold) == tuned


def test_the_threshold_is_exclusive_and_tuned_to_the_middle_of_the_gap(fake_model):
    model = fake_model({"p": [[1, 0], [1, 0]], "h": [[0, 1], [1, 0]]})
    assert evaluate_rte(model, [InliRow("p", implied="h")], 0.0).per_label == {"implied": 0}
    assert best_threshold({"implied": np.array([0.75]), "neutral": np.array([0.25])}) == 0.5


@pytest.mark.parametrize(
    ("measure", "arguments", "message"),
    [
        (evaluate_rte, ([InliRow("p", implied="h")], None), "only: implied"),
        (evaluate_rte, ([InliRow("p", implied="h")], float("nan")), "finite"),
        (evaluate_rte, ([InliRow("p")], 0.5), "at least one row"),
        (evaluate_eis, ([],), "at least one pair"),
        (evaluate_figqa, ([InliRow("p", implied="h")],), "wrong reading"),
        (evaluate_sts, ([("a", "b", 1), ("c", "d", 1)],), "different gold"),
    ],
)
def test_data_that_cannot_be_scored_is_refused(fake_model, measure, arguments, message):
    with pytest.raises(ValueError, match=message):
        measure(fake_model(), *arguments)


def test_eis_matches_a_plain_loop(fake_model):
    model, pairs = fake_model(), [*pairs_of(random_rows(0)), ("tie", "tie")]
    result = evaluate_eis(model, pairs)
    right = [model.cosine(a, U, a) < model.cosine(b, U, b) for a, b in pairs]
    assert result.accuracy == pytest.approx(100 * np.mean(right))
    assert model.encoded_each_once()


def test_eis_length_baseline_and_single_vector_models(fake_model):
    pairs = pairs_of([InliRow("four", "a", "ab", "same", "longer")])
    assert evaluate_eis(fake_model(), pairs).length_baseline == 50
    with pytest.raises(ValueError, match="single-vector"):
        evaluate_eis(fake_model(dual=False), pairs)


def test_figqa_compares_u_with_each_readings_r(fake_model):
    model = fake_model()
    rows = [row for row in random_rows(1) if row.implied]
    right = [
        model.cosine(row.premise, U, row.implied) > model.cosine(row.premise, U, row.contradiction)
        for row in rows
    ]
    assert evaluate_figqa(model, rows) == pytest.approx(100 * np.mean(right))


@pytest.mark.parametrize("seed", range(3))
def test_spearman_matches_scipy_with_ties_and_repeats(fake_model, seed):
    model, random = fake_model(), np.random.default_rng(seed)
    pairs = [(f"a{a}", f"b{b}", gold) for a, b, gold in random.integers(6, size=(80, 3))]
    table = np.array([(model.cosine(a, R, b), gold) for a, b, gold in pairs])
    assert evaluate_sts(model, pairs) == pytest.approx(100 * stats.spearmanr(table).statistic)
    assert model.encoded_each_once()

    counts = random.integers(3, size=80)
    expected = 100 * stats.spearmanr(np.repeat(table, counts, axis=0)).statistic
    assert spearman_of(model, pairs)(counts.astype(float)) == pytest.approx(expected)


def test_a_collapsed_model_scores_zero_on_sts(fake_model):
    model = fake_model(dict.fromkeys("abc", np.ones((2, 4))))
    assert evaluate_sts(model, [("a", "b", 1), ("a", "c", 2)]) == 0


def test_the_interval_is_paired_repeatable_and_agrees_with_scipy():
    random = np.random.default_rng(0)
    before = random.normal(50, 30, 100)
    after = before + random.normal(2, 1, 100)
    found = bootstrap.difference(bootstrap.mean_of(after), bootstrap.mean_of(before))
    expected = stats.bootstrap([after - before], np.mean, method="percentile", rng=random)
    assert found.value == pytest.approx(np.mean(after - before))
    assert found[1:] == pytest.approx(tuple(expected.confidence_interval), abs=0.02)
    assert found == bootstrap.difference(bootstrap.mean_of(after), bootstrap.mean_of(before))


def test_copies_within_a_group_and_gaps_add_no_confidence():
    values = np.random.default_rng(0).normal(size=20)
    padded = np.concatenate([values, values, np.full(20, np.nan)])
    grouped = bootstrap.mean_of(padded, [*range(20)] * 3)
    assert grouped.replicates == pytest.approx(bootstrap.mean_of(values).replicates)
