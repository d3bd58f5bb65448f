"""The stored indexes of each format: they open, and damage to them is named."""

import os
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from safetensors.numpy import load_file

import dualcse_rs as dc
from dualcse_rs.text import CLEANING

VECTORS, CODES = "segments/00000001.safetensors", "segments/00000001.codes.safetensors"
pytestmark = pytest.mark.filterwarnings("ignore:The cache of codes")


@pytest.fixture
def folder(tmp_path, stored_index):
    return shutil.copytree(stored_index, tmp_path / "index")


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "dualcse.sqlite")) as connection, connection:
        connection.execute(statement)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def check_contents(index):
    assert list(index) == ["007", "long", "café", "late"]
    (hit,) = index.search("The train took hours.", 1)
    assert (hit.id, hit.passage, hit.view) == ("long", "The train took hours.", "explicit")
    assert hit.score == pytest.approx(1, abs=1e-3)
    where = {"stars": {"gte": 2}, "day": {"lt": "2025-03-01"}, "user.tags": "new"}
    (hit,) = index.search("soup", where=where)
    assert (hit.id, hit.text) == ("café", "The lamp cost pennies.")
    assert hit.metadata == {"stars": 4.5, "day": "2025-02-01", "user": {"tags": ["new", "é"]}}
    assert len(index.search("soup")) == 4


def test_it_opens_searches_and_takes_writes_with_its_own_model(folder):
    with dc.Index.open(folder) as index:
        index.verify()
        check_contents(index)
        assert index.upsert(["copy"], ["The lamp cost pennies."]).encoded == 0
        index.delete(["copy"])
        index.compact()
        check_contents(index)
        summary = index.summary()
        assert (summary.documents, summary.segments, summary.deleted_passages) == (4, 1, 0)
        assert summary.fields == {"stars": ["number"], "day": ["date"], "user.tags": ["text"]}


def test_format_2_opens_and_its_words_are_those_of_this_release(tmp_path, stored_index):
    folder = shutil.copytree(stored_index.with_name("stored-v2"), tmp_path / "index")
    shutil.copytree(stored_index / "model", folder / "model")
    with dc.Index.open(folder) as index:
        index.verify()
        (hit,) = index.search("soup", where={"Q1": 5}, contains=["fish & chips", "京都"])
        assert (hit.id, index.summary().format_version) == ("marked up", 2)


def test_opening_does_not_load_the_model(folder, monkeypatch):
    monkeypatch.setattr("dualcse_rs.storage.store.load", None)
    with dc.Index.open(folder) as index:
        assert len(index.search([1.0] * 16)) == 4


def test_segments_are_plain_safetensors(index, model):
    index.upsert(["a"], ["slow soup"])
    tensors = load_file(index.path / VECTORS)
    assert tensors["implicit"] == pytest.approx(model.encode("slow soup").implicit, abs=1e-6)
    assert (tensors["documents"].tolist(), tensors["spans"].tolist()) == ([0], [[0, 9]])
    assert set(load_file(index.path / CODES)) == {"explicit", "implicit"}


def test_a_newer_format_is_refused(folder):
    sql(folder, "PRAGMA user_version = 3")
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        dc.Index.open(folder)


@pytest.mark.parametrize("name", [VECTORS, "dualcse.sqlite", "model/model.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5, None])
def test_a_cut_or_missing_file_is_named_on_opening(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if share is not None:
        (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(OSError, match=name.split("/")[-1]):
        dc.Index.open(folder)


def test_a_damaged_header_is_named_on_opening(folder):
    path = folder / VECTORS
    path.write_bytes(path.read_bytes().replace(b"F32", b"F99"))
    with pytest.raises(OSError, match=path.name):
        dc.Index.open(folder)


def test_a_file_cut_while_open_is_an_error_not_a_crash(folder):
    with dc.Index.open(folder) as index:
        (folder / VECTORS).write_bytes(b"")
        with pytest.raises(OSError, match="00000001"):
            index.search("soup")


def test_a_flipped_bit_is_found_by_verify_and_never_compacted_in(folder):
    flip_a_bit(folder / VECTORS)
    with dc.Index.open(folder) as index:
        for call in (index.verify, index.compact, index.verify):
            with pytest.raises(OSError, match=r"00000001\.safetensors is damaged"):
                call()


def test_a_changed_model_is_not_used(folder):
    flip_a_bit(folder / "model/model.safetensors")
    with dc.Index.open(folder) as index, pytest.raises(OSError, match=r"model\.safetensors"):
        index.search("soup")


@pytest.mark.parametrize(
    "change", ["UPDATE documents SET text = 'x' WHERE id = '007'", "DELETE FROM documents"]
)
def test_changed_documents_are_noticed(folder, change):
    sql(folder, change)
    with dc.Index.open(folder) as index:
        for call in (index.verify, lambda: index.search("soup")):
            with pytest.raises(OSError, match="damaged"):
                call()


@pytest.mark.parametrize("damage", ["missing", "other version"])
def test_the_codes_are_only_a_cache(folder, damage):
    with dc.Index.open(folder) as index:
        hits = index.search("soup")
    if damage == "missing":
        (folder / CODES).unlink()
    sql(folder, f"UPDATE segments SET codes_version = codes_version - {damage != 'missing'}")
    with pytest.warns(UserWarning, match="until the index is compacted"):
        index = dc.Index.open(folder)
    with index:
        assert index.search("soup") == hits
        index.compact()
        index.verify()
        assert index.search("soup") == hits


def test_compaction_mends_damaged_codes(index):
    index.upsert(["a"], ["slow soup"])
    flip_a_bit(index.path / CODES)
    with pytest.raises(OSError, match="Compact the index"):
        index.verify()
    index.compact()
    index.verify()


def test_nothing_is_created_over_other_things(tmp_path, folder, model):
    (tmp_path / "notes.txt").write_text("mine")
    (folder / "dualcse.sqlite").write_bytes(b"")
    before = sorted(tmp_path.rglob("*"))
    for path in (tmp_path, tmp_path / "notes.txt", folder):
        with pytest.raises(FileExistsError):
            dc.Index.create(path, model)
    with pytest.raises(FileNotFoundError, match="not an index"):
        dc.Index.open(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_version_of_cleaning_is_kept_and_a_newer_one_refused(folder, index):
    with dc.Index.open(folder) as old:
        old.compact()
        assert (old._store.cleaning, index._store.cleaning) == (1, CLEANING)
    sql(folder, f"INSERT INTO settings VALUES ('cleaning', {CLEANING + 1})")
    with pytest.raises(ValueError, match=r"text cleaning.*Upgrade"):
        dc.Index.open(folder)


@pytest.mark.parametrize(
    "change", ["DELETE FROM field_values", "INSERT INTO words (words) VALUES ('delete-all')"]
)
def test_compaction_mends_the_tables_that_filters_read(index, change):
    index.upsert(["a"], ["slow soup"], [{"stars": 1}])
    sql(index.path, change)
    with pytest.raises(OSError, match="Compact the index"):
        index.verify()
    index.compact()
    index.verify()
    assert len(index.search("soup", where={"stars": 1}, contains="slow")) == 1


@pytest.mark.filterwarnings("ignore:.* is damaged")
def test_any_flipped_bit_in_the_database_is_harmless_or_a_clear_error(folder, tmp_path):
    """DUALCSE_FLIPS=5000 runs the long form."""

    def answers(index):
        selection = dc.open(index)._select()
        return (
            index.search([1.0] * 16, where={"stars": {"gte": 2}, "user.tags": {"ne": "old"}}),
            index.search([1.0] * 16, contains="the"),
            index.get(list(index)),
            (selection.ids(), selection.values("day"), selection.lengths().tolist()),
            selection.word_counts("the")[1].tolist(),
            index.summary().fields,
        )

    def write(index):
        index.upsert(["007", "new"], ["The lamp cost pennies."] * 2, [{"stars": 1}] * 2)

    with dc.Index.open(folder) as index:
        index.delete([])
        expected = answers(index)
    content, rng = (folder / "dualcse.sqlite").read_bytes(), random.Random(0)
    places = [n for n in range(len(content)) if any(content[max(0, n - 1) : n + 2])]
    for place in rng.choices(places, k=int(os.environ.get("DUALCSE_FLIPS", "60"))):
        copy, flipped = shutil.copytree(folder, tmp_path / "copy"), bytearray(content)
        flipped[place] ^= 1 << rng.randrange(8)
        (copy / "dualcse.sqlite").write_bytes(flipped)
        results = {}
        for call in (dc.Index.verify, answers, write, dc.Index.compact):
            try:
                with dc.Index.open(copy) as index:
                    results[call] = call(index)
            except (OSError, ValueError) as error:
                results.setdefault("errors", []).append(str(error))
        for message in results.get("errors", ()):
            assert re.search("is damaged|Could not use|Upgrade|no field|field .* holds", message)
        assert dc.Index.verify not in results or results.get(answers) == expected, place
        shutil.rmtree(copy)
