import itertools
from pathlib import Path

import pytest

from dualcse_rs.analysis import building


@pytest.fixture
def build(dualcse, tiny):
    def run(content, *flags, status=0):
        Path("a.csv").write_text(content)
        return dualcse("index", "a.csv", "ix", "--model", tiny, *flags, status=status)

    return run


def test_indexing_again_updates_and_prunes(dualcse, build):
    build("id,text,stars\na,soup,1\nb,room,2\nc,lamp,3\n")
    changed = "ID,Text,Stars\nd,coat,1\na,soup,1\nb,room,5\n"
    assert "1 added, 1 updated, 1 unchanged; 1 text encoded" in build(changed).out
    assert len(dualcse("search", "ix", "soup", "--where", "stars=1", "--json").records) == 2
    assert "3 unchanged, 1 deleted; 0 texts encoded. ix holds 3" in build(changed, "--prune").out


def test_files_without_ids_add_up(build):
    build("text\nsoup\nroom\n")
    assert "ix holds 4" in build("text\nlamp\ncoat\n").out
    assert "1 added, 0 updated, 2 unchanged" in build("text\nfilm\nlamp\ncoat\n").out


def test_a_bad_row_stops_the_build_before_it_writes(build):
    assert "line 4 repeats" in build("id,text\na,soup\nb,room\na,lamp\n", status=1).err
    assert not Path("ix").exists()


def test_an_interrupted_build_resumes(dualcse, reviews, tiny, monkeypatch):
    monkeypatch.setattr("dualcse_rs.files.document._BATCH_DOCUMENTS", 10)
    write, batches = building.write, itertools.count()

    def interrupt(*arguments):
        if next(batches) == 4:
            raise KeyboardInterrupt
        return write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(building, "write", interrupt)
        dualcse("index", reviews, "ix", "--model", tiny, status=130)
    assert "20 added, 0 updated, 40 unchanged; 20 texts" in dualcse("index", reviews, "ix").out


def test_a_folder_of_other_things_is_left_alone(build):
    Path("ix/model").mkdir(parents=True)
    assert "is not an index" in build("text\nsoup\n", status=1).err
    assert list(Path("ix").rglob("*")) == [Path("ix/model")]


def test_looking_after_an_index(dualcse, build):
    build("id,text\n" + "".join(f"{n},soup {n}\n" for n in range(9)))
    run = dualcse("index", "delete", "ix", "3", "unknown")
    assert ("1 deleted" in run.out, "no document 'unknown'" in run.err) == (True, True)
    assert dualcse("index", "info", "ix", "--json").records[0]["deleted_passages"] == 1
    dualcse("index", "compact", "ix")
    assert "8 in 1 segment, and 0 deleted" in dualcse("index", "info", "ix").out
    dualcse("index", "backup", "ix", "copy")
    assert "intact" in dualcse("index", "verify", "copy").out
    assert len(dualcse("search", "copy", "soup", "--json").records) == 8
    assert "already holds an index" in dualcse("index", "backup", "ix", "copy", status=1).err


def test_a_damaged_index_is_rebuilt_from_its_texts(dualcse, build, tiny):
    build("id,text,n\na,soup,1\nb,room,2\n")
    hits = dualcse("search", "ix", "soup", "--json").records
    for name in ("segments/00000001.safetensors", "model/model.safetensors"):
        Path("ix", name).write_bytes(b"")
    assert dualcse("index", "verify", "ix", status=1).err.count("is damaged") == 2
    dualcse("index", "ix", "new", "--model", tiny)
    assert dualcse("search", "new", "soup", "--json").records == hits


def test_another_model_means_embedding_again(dualcse, build):
    build("text\nsoup\n")
    for command in (["search", "ix", "soup"], ["index", "a.csv", "ix"]):
        assert "another model" in dualcse(*command, "--model", "bundled", status=1).err
    assert "into itself" in dualcse("index", "ix", "ix", status=1).err
    dualcse("index", "ix", "new")
    assert dualcse("index", "info", "new", "--json").records[0]["model"] == "bundled"
