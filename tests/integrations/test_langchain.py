import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from langchain_core import indexing
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_tests.integration_tests import embeddings as embeddings_suite
from langchain_tests.integration_tests import vectorstores as store_suite
from langchain_tests.unit_tests import embeddings as unit_suite

from dualcse_rs.integrations.langchain import DualCSEEmbeddings, DualCSEVectorStore

TEXTS = ["the soup took hours", "the lamp fell apart", "the coat cost plenty", "the room was blue"]
IDS = ["a", "b", "c", "d"]
STARS = [{"stars": stars} for stars in (1, 2, 3, 4)]


class TinyEmbeddings:
    @property
    def embeddings_class(self):
        return DualCSEEmbeddings

    @property
    def embedding_model_params(self):
        return {"model": Path(__file__).parents[1] / "index" / "stored-v1" / "model"}


class TestStandardEmbeddingsUnit(TinyEmbeddings, unit_suite.EmbeddingsUnitTests):
    pass


class TestStandardEmbeddings(TinyEmbeddings, embeddings_suite.EmbeddingsIntegrationTests):
    pass


class TestStandardVectorStore(store_suite.VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, empty_index):
        return DualCSEVectorStore(empty_index)


@pytest.fixture
def store(empty_index):
    empty_index.upsert(IDS, TEXTS, STARS)
    return DualCSEVectorStore(empty_index)


def ids_of(found):
    return [document.id for document in found]


def test_embeddings_give_the_views_asked_for(tiny_model):
    views = tiny_model.encode(TEXTS)
    assert views.explicit.tolist() != views.implicit.tolist()
    meaning = DualCSEEmbeddings(tiny_model, view="implicit")
    assert meaning.embed_documents(TEXTS) == views.implicit.tolist()
    assert meaning.embed_query(TEXTS[0]) == views.explicit[0].tolist()
    figurative = DualCSEEmbeddings(tiny_model, query_view="implicit")
    assert figurative.embed_documents(TEXTS) == views.explicit.tolist()
    assert figurative.embed_query(TEXTS[0]) == views.implicit[0].tolist()
    assert meaning.embed_documents([]) == []
    with pytest.raises(ValueError, match="view"):
        DualCSEEmbeddings(tiny_model, view="both")


@pytest.mark.parametrize("view", ["explicit", "implicit", "both"])
def test_every_kind_of_search_gives_the_indexs_results(store, view):
    query, where = "the soup was slow", {"stars": {"gte": 2}}
    hits = store.index.search(query, 2, view=view, where=where)
    options = {"k": 2, "view": view, "filter": where}
    scored = store.similarity_search_with_score(query, **options)
    assert [(found.id, score) for found, score in scored] == [(h.id, h.score) for h in hits]
    assert ids_of(store.as_retriever(search_kwargs=options).invoke(query)) == ids_of(hits)
    vector = store.embeddings.embed_query(query)
    assert ids_of(store.similarity_search_by_vector(vector, **options)) == ids_of(hits)
    relevant = store.max_marginal_relevance_search(query, lambda_mult=1, **options)
    assert ids_of(relevant) == ids_of(hits)


def test_relevance_is_the_cosine_and_never_negative(store):
    best, second = store.index.search(TEXTS[0], 2)
    retriever = store.as_retriever(
        search_type="similarity_score_threshold",
        search_kwargs={"score_threshold": (best.score + second.score) / 2},
    )
    assert ids_of(retriever.invoke(TEXTS[0])) == ["a"]
    assert store._select_relevance_score_fn()(-0.3) == 0


def test_marginal_relevance_reads_texts_as_a_search_does(store):
    store.add_texts([f"@shop <b>{TEXTS[0]}</b> https://example.com/a"], ids=["messy"])
    query = f"@someone {TEXTS[0]}<br />"
    np.testing.assert_array_equal(
        store.index.encode([query]).implicit, store.index.model.encode(TEXTS[:1]).implicit
    )
    relevant = ids_of(store.max_marginal_relevance_search(query, 5, lambda_mult=1))
    assert relevant[2:] == ids_of(store.similarity_search(query, 5))[2:]
    varied = ids_of(store.max_marginal_relevance_search(query, 4, lambda_mult=0.2))
    assert len({"a", "messy"} & set(varied)) == 1


def test_marginal_relevance_passes_over_a_repeat(store):
    store.add_texts([TEXTS[0]], ids=["repeat"])
    assert ids_of(store.similarity_search(TEXTS[0], 2)) == ["a", "repeat"]
    varied = ids_of(store.max_marginal_relevance_search(TEXTS[0], 2, lambda_mult=0.2))
    assert len(varied) == 2
    assert "repeat" not in varied
    assert store.max_marginal_relevance_search(TEXTS[0], filter={"stars": 9}) == []


def test_from_documents_makes_an_index_with_the_embeddings_model(tmp_path, tiny_model):
    documents = [Document(TEXTS[0], id="a", metadata={"stars": 1}), Document(TEXTS[1])]
    embeddings = DualCSEEmbeddings(tiny_model)
    with DualCSEVectorStore.from_documents(documents, embeddings, path=tmp_path).index as index:
        assert index.summary().fingerprint == tiny_model.fingerprint
        assert [found.text for found in index.get(list(index))] == TEXTS[:2]
        assert index.get("a").metadata == {"stars": 1}


def test_the_indexing_api_adds_and_cleans_up(empty_index):
    store, records = DualCSEVectorStore(empty_index), indexing.InMemoryRecordManager("reviews")
    for texts in (TEXTS[:3], TEXTS[1:]):
        indexing.index(map(Document, texts), records, store, cleanup="full", key_encoder="sha256")
    assert [found.text for found in empty_index.get(list(empty_index))] == TEXTS[1:]


def test_mistakes_are_named_and_change_nothing(store, tmp_path):
    new = tmp_path / "new"
    with pytest.raises(TypeError, match="its own model"):
        DualCSEVectorStore.from_texts(TEXTS, DeterministicFakeEmbedding(size=16), path=new)
    with pytest.raises(TypeError, match="path="):
        DualCSEVectorStore.from_texts(TEXTS)
    with pytest.raises(ValueError, match=r"texts\[1\] is empty"):
        DualCSEVectorStore.from_texts(["soup", ""], path=new)
    with pytest.raises(TypeError, match=r"Index\.open"):
        DualCSEVectorStore(new)
    with pytest.raises(ValueError, match="Name the ids"):
        store.delete()
    with pytest.raises(TypeError, match="'metadata'"):
        store.add_texts(["soup"], metadata=[{"stars": 5}])
    with pytest.raises(TypeError, match="veiw"):
        store.similarity_search("soup", veiw="implicit")
    with pytest.raises(TypeError, match="Pass one"):
        store.similarity_search("soup", filter={"stars": 1}, where={"stars": 2})
    assert list(store.index) == IDS
    assert not new.exists()


def test_a_missing_library_names_its_extra():
    code = (
        "import sys; sys.modules['langchain_core'] = None; import dualcse_rs.integrations.langchain"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[langchain]"' in failed.stderr
