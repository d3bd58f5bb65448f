import zlib

import numpy as np
import pytest

from dualcse_rs import DualEmbeddings


class FakeModel:
    """Gives chosen texts chosen (r, u), and any other text vectors seeded by the text."""

    def __init__(self, vectors=None, *, seed=0, dual=True, threshold=None):
        self.vectors, self.seed, self.dual, self.threshold = vectors or {}, seed, dual, threshold
        self.fingerprint = f"fake-{seed}"
        self.calls = []

    def views(self, text):
        random = np.random.default_rng([self.seed, zlib.crc32(text.encode())])
        r, u = np.asarray(self.vectors.get(text, random.normal(size=(2, 8))), dtype=np.float32)
        return r, u if self.dual else r

    def encode(self, texts, progress=None):
        self.calls.append(texts)
        r, u = zip(*map(self.views, texts), strict=True)
        return DualEmbeddings(np.array(r), np.array(u))

    def cosine(self, a, view, b, other_view=0):
        x, y = self.views(a)[view].astype(float), self.views(b)[other_view].astype(float)
        return x @ y / np.sqrt((x @ x) * (y @ y))

    def encoded_each_once(self):
        texts = [text for call in self.calls for text in call]
        return len(texts) == len(set(texts))


@pytest.fixture
def fake_model():
    return FakeModel


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
        return path

    return write


@pytest.fixture
def beir(write, tmp_path):
    write(
        "beir/corpus.jsonl",
        '{"_id": "007", "title": "Wait", "text": "An hour for soup."}\n'
        '{"_id": 8, "text": "Rude staff.", "metadata": {"stars": 1}}\n'
        '{"_id": "NA", "title": null, "text": "Lovely staff."}\n'
        '{"_id": "blank", "title": "", "text": ""}\n',
    )
    write(
        "beir/queries.jsonl",
        '{"_id": "q1", "text": "Bad [red]service\\u001b[2J"}\n{"_id": "q2", "text": "Good."}\n'
        '{"_id": "unjudged", "text": "Parking."}\n',
    )
    header = "query-id\tcorpus-id\tscore\n"
    write("beir/qrels/test.tsv", header + "q1\t007\t2\nq1\t8\t1\nq1\tNA\t0\nq2\tNA\t1\n")
    write("beir/qrels/implied.tsv", header + "q1\t007\t1\n")
    write("beir/qrels/opposite.tsv", header + "q1\tNA\t1\n")
    return tmp_path / "beir"


@pytest.fixture
def senteval(write, tmp_path):
    year = "senteval/STS/STS16-en-test"
    write(f"{year}/STS.input.a.txt", '"open\tone\tsource\nskipped\tpair\nclose"\ttwo\n')
    write(f"{year}/STS.gs.a.txt", "1.5\n\n4\n")
    write(f"{year}/STS.input.b.txt", "line\u2028break\tthree\nlast\tunscored\n")
    write(f"{year}/STS.gs.b.txt", "0\n\n")
    write(
        "senteval/STS/STSBenchmark/sts-dev.csv",
        'g\tf\t2012\t1\t2.5\t"A, b\tc\ng\tf\t2012\t2\t5.0\td\te"\textra\textra\n\n',
    )
    write(
        "senteval/SICK/SICK_test_annotated.txt",
        "pair_ID\tsentence_A\tsentence_B\trelatedness_score\r\n6\ta\tb\t3.3\r\n",
    )
    return tmp_path / "senteval"
