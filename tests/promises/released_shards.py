"""The check of released shards. tests/integrations runs it, on the cluster that it has started."""

import shutil

import pytest

from .surface import RELEASED, TINY_MODEL, recorded


def check_released_shards(sharded_index, folder):
    for shard in (RELEASED / "shards").iterdir():
        shutil.copytree(shard, folder / shard.name)
        shutil.copytree(TINY_MODEL, folder / shard.name / "model")
    expected = recorded("shards")
    # Repeating the build must know the shards for its own.
    source, options = RELEASED / "folder" / "reviews.csv", {"text_column": "text"}
    for opened in (
        lambda: sharded_index.open(folder),
        lambda: sharded_index.build(source, folder, shards=2, model=TINY_MODEL, **options),
    ):
        with opened() as index:
            assert len(index) == 4
            found = index.search("The soup took hours.", where={"stars": {"lt": 5}})
        assert [(hit.id, hit.text, hit.metadata) for hit in found] == [
            (hit["id"], hit["text"], hit["metadata"]) for hit in expected
        ]
        scores = [hit["score"] for hit in expected]
        assert [hit.score for hit in found] == pytest.approx(scores, abs=0.01)
