import random

import mteb
import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from mteb.abstasks.sts import AbsTaskSTS
from sentence_transformers import SentenceTransformer
from tiny_models import WORDS, tiny_network

from dualcse_rs.training.export import export_model


class LocalPairs(AbsTaskSTS):
    metadata = mteb.TaskMetadata(
        name="LocalPairs",
        description="Pairs of sentences, held in memory.",
        dataset={"path": "local", "revision": "1"},
        type="STS",
        eval_langs=["eng-Latn"],
        main_score="cosine_spearman",
    )

    def __init__(self, pairs):
        super().__init__()
        self.dataset = DatasetDict(test=Dataset.from_dict(pairs))
        self.data_loaded = True


def test_mteb_scores_each_view_of_an_exported_model(backbones, tmp_path):
    network = tiny_network(backbones["bert"])
    network.save(tmp_path / "trained")
    export_model(str(tmp_path / "trained"), tmp_path / "exported", "sentence-transformers")
    model = SentenceTransformer(str(tmp_path / "exported"), device="cpu", local_files_only=True)

    chance = random.Random(0)
    pairs = {
        column: [" ".join(chance.sample(WORDS, 4)) for _ in range(40)]
        for column in ("sentence1", "sentence2")
    }
    first, second = map(network.encode, pairs.values())
    pairs["score"] = [chance.uniform(0, 5) for _ in range(40)]

    scores = {}
    for view, options in (("explicit", {}), ("implicit", {"task": "implicit"})):
        (result,) = mteb.evaluate(
            model, LocalPairs(pairs), encode_kwargs=options, cache=None, co2_tracker=False
        )
        scores[view] = result.scores["test"][0]["cosine_pearson"]
        cosines = (getattr(first, view) * getattr(second, view)).sum(axis=1)
        assert scores[view] == pytest.approx(np.corrcoef(cosines, pairs["score"])[0, 1], abs=1e-4)
    assert abs(scores["explicit"] - scores["implicit"]) > 1e-3
