"""`dualcse distil`, and training on its scores, with tiny models."""

import json
import math
import random
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import transformers
from tiny_models import HINTS, OPENINGS, THINGS
from watchers import Killed

import dualcse_rs as dc
from dualcse_rs.files.document_file import ReadOptions
from dualcse_rs.model import judge
from dualcse_rs.model.network import Network
from dualcse_rs.training import distilling
from dualcse_rs.training.batches import make_batch, plan_steps
from dualcse_rs.training.losses import guided_loss, soft_loss
from dualcse_rs.training.recipe import Loss, Recipe, Source
from dualcse_rs.training.scores import Scores, texts_by_hash
from dualcse_rs.training.sources import Example, Split
from dualcse_rs.training.start import Guides, move_towards, starting_network

MODEL = Path(__file__).parents[1] / "index" / "stored-v1" / "model"
TEXTS = [f"{a} the {b} {hint}" for a in OPENINGS for b in THINGS for hint, *_ in HINTS]
HINT_OF = {meaning: hint for hint, meaning, _ in HINTS[:4]}


class Teacher:
    def __init__(self):
        self.asked, self.dies_after = [], math.inf

    def log_odds(self, pairs):
        if len(self.asked) >= self.dies_after:
            raise Killed
        self.asked += pairs
        return [7.123 if HINT_OF[statement] in text else -7.123 for text, statement in pairs]


@pytest.fixture
def teacher(monkeypatch):
    made = Teacher()
    monkeypatch.setattr(judge, "load_judge", lambda _name: made)
    return made


@pytest.fixture
def distil(dualcse):
    Path("texts.csv").write_text("note,said\n" + "".join(f"a long note,{t}\n" for t in TEXTS))
    Path("statements.txt").write_text("\n".join(HINT_OF))

    def run(*flags, output="out.scores", **options):
        asked = ["texts.csv", "--text-column=said", "--statements=statements.txt", "--model", MODEL]
        return dualcse("distil", *asked, "--output", output, *flags, **options)

    return run


def stored(path="out.scores"):
    texts = texts_by_hash(Path("texts.csv"), ReadOptions("said"))
    return {(texts[key], asked): z for (key, asked), z in Scores.read(Path(path)).log_odds.items()}


def test_the_file_holds_a_real_classifiers_answers_and_no_text(distil, backbones):
    labels = {0: "entailment", 1: "not_entailment"}
    options = {"id2label": labels, "initializer_range": 0.3}
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(backbones["bert"], **options)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained("nli")
    transformers.AutoTokenizer.from_pretrained(backbones["bert"]).save_pretrained("nli")
    assert "400 model-labelled pairs" in distil("--teacher=nli").err
    found = stored()
    expected = judge.load_judge("nli").log_odds(list(found))
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(list(found.values()), expected, rtol=2e-3, atol=1e-3)
    content = Path("out.scores").read_bytes()
    assert len(content) < 14 * 400 + 300
    assert b"soup" not in content


def cosines_of(*models):
    """Return the (texts, statements) cosines of each view, summed over the models."""
    pairs = [(model.encode(TEXTS), model.encode(list(HINT_OF)).explicit) for model in models]
    return [sum(getattr(t, view) @ s.T for t, s in pairs) for view in ("explicit", "implicit")]


def positions(asked):
    return [(TEXTS.index(text), list(HINT_OF).index(statement)) for text, statement in asked]


@pytest.mark.parametrize("is_helped", [False, True])
def test_near_pairs_come_first(distil, teacher, backbones, is_helped):
    others = [backbones["bert"]] if is_helped else []
    distil("--pairs=20", *(f"--model={other}" for other in others))
    said, meant = cosines_of(dc.load(MODEL), *map(dc.load, others))
    rank_of_text = (-np.maximum(said, meant)).argsort(0).argsort(0)
    pairs = positions(teacher.asked)
    assert len(set(pairs)) == 20
    assert all(rank_of_text[pair] < 7 for pair in pairs[:16])
    assert all(meant[text].argmax() == s for text, s in pairs[16:19])


def test_a_statement_looks_further_while_the_teacher_says_yes():
    model, answers = dc.load(MODEL), {}
    rounds = distilling.Student([model], TEXTS, list(HINT_OF), lambda _: None).rounds(answers, 100)
    for _, pairs in zip(range(4), rounds, strict=False):
        answers |= {(text, s): 7.0 if s == 0 else -7.0 for text, s in pairs}
    ranks = (-np.maximum(*cosines_of(model))).argsort(0).argsort(0)
    liked, disliked = ([ranks[pair] for pair in pairs[:16] if pair[1] == s] for s in (0, 1))
    assert max(disliked) < 20 < np.mean(liked)


def test_the_last_pairs_are_like_the_mistakes(distil, teacher):
    distil("--pairs=100")
    model, pairs = dc.load(MODEL), positions(teacher.asked)
    is_accepted = np.maximum(*cosines_of(model)) > model.threshold
    hints = list(HINT_OF.values())
    wrong = [(t, s) for t, s in pairs[:-4] if is_accepted[t, s] != (hints[s] in TEXTS[t])]
    assert 2 <= len(wrong) < 90
    meanings = model.encode(TEXTS).implicit
    closeness = (-meanings @ meanings.T).argsort(1).argsort(1)
    for text, s in pairs[-4:]:
        assert any(closeness[other, text] < 32 for other, its in wrong if its == s)


@pytest.mark.parametrize("dies_after", [30, 250])
def test_a_killed_run_resumes_to_the_same_file(distil, teacher, dies_after):
    distil(output="unbroken.scores")
    teacher.asked, teacher.dies_after = [], dies_after
    with pytest.raises(Killed):
        distil()
    teacher.dies_after = math.inf
    distil()
    distil()
    assert len(teacher.asked) == 400
    assert Path("out.scores").read_bytes() == Path("unbroken.scores").read_bytes()


def test_scores_reach_the_disk_during_a_run(distil, teacher, monkeypatch):
    monkeypatch.setattr(distilling, "_SECONDS_PER_SAVE", 0)
    answer, behind = teacher.log_odds, []

    def watched(pairs):
        behind.append(len(teacher.asked) - len(stored()))
        return answer(pairs)

    teacher.log_odds = watched
    distil("--pairs=100")
    assert len(behind) > 3
    assert not any(behind)


def test_more_pairs_add_to_the_file_until_there_are_no_more(distil, teacher):
    distil("--pairs=1")
    distil("--pairs=100000")
    assert len(teacher.asked) == len(stored()) == len(TEXTS) * len(HINT_OF)


def test_another_file_or_another_teachers_is_left_alone(distil, teacher):
    distil("--pairs=10")
    good = Path("out.scores").read_bytes()
    assert "as --teacher" in distil("--teacher=other", status=1).err
    later = msgspec.msgpack.encode({"format": "dualcse-scores", "format_version": 2})
    for content, message in [(good[:-3], "damaged"), (b"a,b\n", "not a file"), (later, "Upgrade")]:
        Path("out.scores").write_bytes(content)
        assert message in distil(status=1).err
        assert Path("out.scores").read_bytes() == content
    assert "does not exist" in distil(output="no/out.scores", status=1).err
    assert len(teacher.asked) == 10


def test_a_model_learns_from_the_scores(distil, teacher, dualcse, backbones):
    distil("--pairs=1000")
    train = ["train", "dualcse", "--scores=out.scores", "--model", backbones["bert"]]
    train += ["--output=tuned", "--max-steps=200", "--epochs=20", "--learning-rate=5e-3"]
    Path("other.csv").write_text("said\nsomething else\n")
    assert "1,000 of 1,000 scores" in dualcse(*train, "--data=other.csv", status=1).err
    dualcse(*train, "--data=texts.csv")
    report = json.loads(Path("tuned/training.json").read_bytes())
    assert report["before"]["data agreement"] < 70 < 90 < report["after"]["data agreement"]


def test_the_soft_loss_agrees_with_a_plain_loop():
    says, means, chances = torch.rand(3, 6, 3, generator=torch.Generator().manual_seed(0))
    chances[0, 1] = chances[4] = torch.nan
    logits = ((torch.maximum(says, means) - 0.65) / 0.05).tolist()
    known = [(logits[t][s], chances[t, s].item(), s) for t, s in (chances >= 0).nonzero().tolist()]
    calibration = [p * np.logaddexp(0, -z) + (1 - p) * np.logaddexp(0, z) for z, p, _ in known]
    leads = [(p - q, y - z) for z, p, s in known for y, q, its in known if s == its and p > q]
    order = sum(lead * np.logaddexp(0, gap) for lead, gap in leads) / sum(w for w, _ in leads)
    found = soft_loss(says, means, chances, Loss()).item()
    assert found == pytest.approx(np.mean(calibration) + order, rel=1e-5)


def test_texts_that_share_a_statement_share_a_batch():
    rows = [Example(f"t{i}", verdicts=((f"s{i % 40}", 1.0),)) for i in range(320)]
    split = Split(Source(name="s", files=["f"], scores="f.scores"), rows, [], [])
    steps = plan_steps([split], 1, 32, 0)
    assert {len({row.statements()[0] for row in step.rows}) for step in steps} == {4}
    assert {row for step in steps for row in step.rows} == set(rows)


def test_the_guided_loss_agrees_with_a_plain_loop():
    says, means, guide, chances = torch.rand(4, 6, 3, generator=torch.Generator().manual_seed(1))
    chances[chances < 0.6] = torch.nan
    counts = ~(chances.isnan() & (torch.maximum(says, means) > 0.8))
    assert not counts.all()
    wanted = guide + 0.4 * chances.nan_to_num()

    def mean_divergence(rows):
        total = 0
        for theirs, ours, kept in rows:
            p, q = ((row[kept] / 0.07).softmax(0) for row in (theirs, ours))
            total += (p * (p / q).log()).sum().item()
        return total / len(rows)

    both = [(wanted, means, counts), (wanted.T, means.T, counts.T)]
    expected = np.mean([mean_divergence(list(zip(*side, strict=True))) for side in both])
    found = guided_loss(says, means, guide, chances, Loss(threshold=0.8))
    assert found.item() == pytest.approx(expected, rel=1e-4)


def test_a_model_learns_its_guides_cosines(distil, teacher, dualcse):
    start, guide = "start", MODEL
    network = Network.open(MODEL)
    torch.manual_seed(0)
    network.encoder.backbone.get_input_embeddings().reset_parameters()
    network.save(Path(start))
    # A teacher with no opinion leaves the order to the guide.
    teacher.log_odds = lambda pairs: [(-1.01, -0.99)[at % 2] for at in range(len(pairs))]
    distil("--pairs=100000")
    Path("recipe.toml").write_text(
        f"model = {start!r}\nguides = [{str(guide)!r}]\n"
        "max_steps = 150\nepochs = 20\nlearning_rate = 5e-3\nkeep = 'last'\n"
        "[loss]\npaper = 0\nsoft = 0\nguided = 1\n"
    )
    flags = ["--recipe=recipe.toml", "--scores=out.scores", "--data=texts.csv", "--output=tuned"]
    dualcse("train", "dualcse", *flags)
    wanted, before, after = (cosines_of(dc.load(m))[1] for m in (guide, start, "tuned"))
    # A softmax sees no offset of a whole text or statement.
    wanted, before, after = (c - c.mean(0) - c.mean(1)[:, None] for c in (wanted, before, after))
    was, now = (np.corrcoef(wanted.ravel(), ours.ravel())[0, 1] for ours in (before, after))
    assert now > max(was + 0.2, 0.6)


def test_a_start_is_mixed_with_a_guide_of_its_own_shape(backbones, tmp_path):
    network = starting_network(Recipe(model=str(MODEL)), None)
    guide = Network.open(MODEL)
    name, weight = next(guide.encoder.backbone.named_parameters())
    expected = weight.detach() + 0.25
    with torch.no_grad():
        weight += 1
    guide.save(tmp_path)
    move_towards(network, str(tmp_path), 0.25)
    torch.testing.assert_close(network.encoder.backbone.get_parameter(name), expected)
    with pytest.raises(ValueError, match="own shape"):
        move_towards(network, str(backbones["distilbert"]), 0.25)
    with pytest.raises(ValueError, match="384 dimensions"):
        Guides(["bundled"], network)


def test_a_later_guide_may_be_wider_and_each_text_is_encoded_once(monkeypatch):
    guides = Guides([str(MODEL), "bundled"], Network.open(MODEL))
    batch = make_batch([Example("The soup was cold", implied="Bad food")] * 2, random.Random(0))
    views = guides.views(batch, [[], []], whole=True)
    for found, name in zip(views, (MODEL, "bundled"), strict=True):
        own = dc.load(name).encode(batch.texts)
        expected = own.implicit @ own.explicit.T
        np.testing.assert_allclose((found[1] @ found[0].T).cpu(), expected, atol=1e-5)
    monkeypatch.setattr(dc.Model, "encode", None)
    assert torch.equal(guides.views(batch, [[], []], whole=True), views)
