import csv
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from promises.released_shards import check_released_shards
from tiny_models import WORDS

import dualcse_rs as dc

MODEL = Path(__file__).parents[1] / "index" / "stored-v1" / "model"
ROWS = 4_000
REPEATED = "the soup took hours"
QUERIES = [REPEATED, "the lamp was cheap", "honestly the train fell apart"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Has ties across all shards, texts of several passages, and a field that only the last has."""
    chance = random.Random(0)
    path = tmp_path_factory.mktemp("source") / "texts.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "stars", "late"])
        for row in range(ROWS):
            text = ". ".join(" ".join(chance.sample(WORDS, 4)) for _ in range(1 + (row % 9 == 0)))
            late = "kept" if row > ROWS - 40 else ""
            writer.writerow([f"r{ROWS - row}", text if row % 300 else REPEATED, row % 5 + 1, late])
    return path


@pytest.fixture(scope="module")
def single(source, tmp_path_factory):
    """The reference, built as `dualcse index` builds it."""
    folder = tmp_path_factory.mktemp("single")
    with dc.Index.create(folder, MODEL) as index:
        index.add_file(source)
        yield index


@pytest.fixture(scope="module")
def sharded(on_ray, source, tmp_path_factory):
    """Shards whose build was interrupted, and on resuming lost a shard's process."""
    folder = tmp_path_factory.mktemp("sharded")

    def interrupt(_count):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        on_ray.ShardedIndex.build(source, folder, shards=2, model=MODEL, progress=interrupt)
    with pytest.raises(ValueError, match="interrupted"):
        on_ray.ShardedIndex.open(folder)

    written = []

    def kill_shards(count):
        written.append(count)
        if len(written) == 2:
            assert kill_workers("ray::Shard")

    on_ray.ShardedIndex.build(source, folder, shards=2, model=MODEL, progress=kill_shards).close()
    assert sum(written) == ROWS
    return folder


def kill_workers(title):
    """Kill this cluster's processes of a title, which Ray sets to what each is running."""
    killed = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(title):
                process.kill()
                killed += 1
    return killed


def test_a_file_is_indexed_as_on_one_machine_though_a_worker_dies(on_ray, source, single, tmp_path):
    has_written, has_killed, is_over = (threading.Event() for _ in range(3))

    def kill_during_a_batch():
        has_written.wait()
        while not is_over.is_set():
            if kill_workers("ray::encode_batch"):
                return has_killed.set()
            time.sleep(0.01)

    killer = threading.Thread(target=kill_during_a_batch)
    killer.start()
    try:
        changes = on_ray.index_file(
            source, tmp_path, model=MODEL, progress=lambda _: has_written.set()
        )
    finally:
        is_over.set()
        has_written.set()
        killer.join()
    assert has_killed.is_set()
    assert changes.added == ROWS
    with dc.Index.open(tmp_path) as index:
        index.verify()
        assert list(index) == list(single)
        assert index.search(REPEATED, None) == single.search(REPEATED, None)


def test_an_update_encodes_only_new_texts_and_none_here(on_ray, tmp_path, monkeypatch):
    monkeypatch.setattr(dc.Model, "encode", lambda *_: pytest.fail("The driver encoded."))
    source, options = tmp_path / "texts.csv", {"model": MODEL, "text_column": "said"}
    source.write_text("id,said,other\n1,the soup,x\n2,the lamp,y\n")
    assert on_ray.index_file(source, tmp_path / "index", **options).encoded == 2
    source.write_text("id,said,Other\n1,the soup,x\n2,the coat,y\n3,the soup,z\n")
    changes = on_ray.index_file(source, tmp_path / "index", **options)
    assert vars(changes) == {"added": 1, "updated": 1, "unchanged": 1, "encoded": 1}


def test_shards_give_exactly_the_results_of_one_index(on_ray, sharded, single):
    vectors = single.model.encode(QUERIES)
    with on_ray.ShardedIndex.open(sharded) as index:
        assert len(index) == ROWS
        for options in (
            {},
            {"k": 1},
            {"k": 40, "view": "explicit"},
            {"view": "implicit", "query_view": "implicit"},
            {"where": {"stars": {"gte": 4}}},
            {"where": {"Late": "kept"}},
            {"k": None, "min_score": 0.95},
            {"k": 3, "unique": True, "contains": "soup"},
        ):
            for query in (QUERIES, REPEATED, vectors, vectors.explicit[1], []):
                assert index.search(query, **options) == single.search(query, **options), options

        assert kill_workers("ray::Shard")
        assert index.search(REPEATED, None) == single.search(REPEATED, None)
        with pytest.raises(ValueError, match=r"^There is no field 'colour'"):
            index.search(REPEATED, where={"colour": "red"})
    with pytest.raises(ValueError, match="closed"):
        index.search(REPEATED)


def test_shards_are_tagged_as_one_index_is(on_ray, sharded, single):
    narrowed = {"where": {"stars": {"ne": 3}}}
    with on_ray.ShardedIndex.open(sharded) as index, dc.open(single) as whole:
        assert index.search(REPEATED, rank="blended") == whole.search(REPEATED, rank="blended")
        spread, together = both = [source.tag(QUERIES, **narrowed) for source in (index, whole)]
        asked = together.ask(REPEATED, 4)
        assert spread.ask(REPEATED, 4) == asked
        for tags in both:
            tags.label(REPEATED, dict(zip(asked, (True, False, True, False), strict=True)))
        assert spread.ids == together.ids
        assert spread.scores.tolist() == together.scores.tolist()
        assert spread.counts("stars") == together.counts("stars")
        assert index.themes(3, **narrowed) == whole.themes(3, **narrowed)


def test_shards_are_never_mixed_or_searched_in_part(on_ray, sharded, source, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text(source.read_text().replace("r17,", "x17,"))
    with pytest.raises(FileExistsError, match="another file"):
        on_ray.ShardedIndex.build(other, sharded, shards=2, model=MODEL)
    with pytest.raises(FileNotFoundError, match="has shards in"):
        on_ray.ShardedIndex.open(tmp_path)
    for kept, lost in ((0, 1), (1, 0)):
        shutil.copytree(sharded / f"shard-{kept}", tmp_path / str(kept) / f"shard-{kept}")
        with pytest.raises(FileNotFoundError, match=f"has shard {lost} of"):
            on_ray.ShardedIndex.open(tmp_path / str(kept))

    with closing(sqlite3.connect(tmp_path / "0" / "shard-0" / "dualcse.sqlite")) as database:
        database.execute("""REPLACE INTO settings VALUES ('shard_plan', '{"format_version":2}')""")
        database.commit()
    with pytest.raises(ValueError, match="Upgrade"):
        on_ray.ShardedIndex.open(tmp_path / "0")


def test_shards_stay_on_their_machines_and_new_ones_spread_evenly(on_ray):
    place = on_ray._placement.place
    assert place({"a": [], "b": []}, 3) == ["a", "b", "a"]
    assert place({"a": [1, 2], "b": [], "c": [3]}, 4) == ["b", "a", "a", "c"]
    assert place({"a": [0, 1], "b": [0, 1]}, 2) == ["a", "b"]


def test_released_shards_open(on_ray, tmp_path):
    check_released_shards(on_ray.ShardedIndex, tmp_path)
