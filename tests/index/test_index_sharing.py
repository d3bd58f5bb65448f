"""Forks, threads, copies, backups, and readers who may not write."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from storm import start

import dualcse_rs as dc
from dualcse_rs.retrieval.filters import Filter
from dualcse_rs.storage import database, locks, segments

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
QUERY = [1.0] * 16


def add(index, *ids):
    index.upsert(ids, [f"text {name}" for name in ids], embeddings=[QUERY] * len(ids))


def found(index):
    return [hit.id for hit in index.search(QUERY, None)]


@pytest.fixture(params=["flock", "as on Windows"])
def shared(request, tmp_path, model, monkeypatch):
    if request.param != "flock":
        monkeypatch.setattr(locks, "HAS_FLOCK", False)
    with dc.Index.create(tmp_path / "index", model) as index:
        add(index, "a")
        yield index


@contextmanager
def stalled_write(index, monkeypatch, name):
    """Hold another thread in mid-write, after it has changed the tables."""
    inside, may_go_on, write_codes = threading.Event(), threading.Event(), segments.write_codes

    def stall(*arguments):
        monkeypatch.setattr(segments, "write_codes", write_codes)
        inside.set()
        may_go_on.wait()
        write_codes(*arguments)

    monkeypatch.setattr(segments, "write_codes", stall)
    with ThreadPoolExecutor(1) as pool:
        # More than SQLite's cache holds, so that it would write to the file before the commit.
        texts, vectors = ["soup " * 100_000] * 8, [QUERY] * 8
        write = pool.submit(index.upsert, [name, *"2345678"], texts, embeddings=vectors)
        try:
            assert inside.wait(60)
            yield may_go_on
        finally:
            may_go_on.set()
        write.result()


@needs_fork
def test_a_storm_loses_nothing():
    subprocess.run([sys.executable, Path(__file__).with_name("storm.py"), "10"], check=True)


def test_during_a_write_reads_go_on_and_a_second_writer_is_told(shared, monkeypatch, tmp_path):
    with stalled_write(shared, monkeypatch, "b"), dc.Index.open(shared.path) as other:
        monkeypatch.setattr(locks, "WRITER_WAIT_SECONDS", 0.05)
        assert found(shared) == found(other) == ["a"]
        shared.verify()
        shared.backup(tmp_path / "backup")
        shutil.copytree(shared.path, tmp_path / "copy")
        with pytest.raises(TimeoutError, match="Another process or thread"):
            other.delete(["a"])
    assert found(shared)[:2] == ["a", "b"]
    for name in ("backup", "copy"):
        with dc.Index.open(tmp_path / name) as copy:
            add(copy, "c")
            copy.verify()
            assert found(copy) == ["a", "c"]


def test_a_commit_waits_for_a_slow_reader_and_other_readers_do_not(shared):
    with ThreadPoolExecutor(2) as pool:
        with shared._store.select(Filter([], [])) as selection:
            deletion = pool.submit(shared.delete, "a")
            time.sleep(0.15)
            assert pool.submit(found, shared).result(30) == selection.ids() == ["a"]
            assert not deletion.done()
            with pytest.raises(ValueError, match="within a call that is reading"):
                shared.delete("a")
        assert deletion.result() == 1
    assert selection.documents(selection.keys) == [None]


def test_an_index_can_be_changed_while_its_documents_are_listed(index):
    add(index, "a", "b")
    for document in dc.open(index):
        add(index, document.id * 2)
        index.compact()
    assert found(index) == ["a", "b", "aa", "bb"]


@needs_fork
def test_a_fork_in_mid_write_inherits_no_lock(index, monkeypatch):
    closed, tell = os.pipe()

    def work():
        with dc.Index.open(index.path) as own:
            os.read(closed, 1)
            add(own, "own")
        add(index, "inherited")

    with stalled_write(index, monkeypatch, "parent") as may_go_on:
        threading.Timer(0.1, may_go_on.set).start()
        child = start(work)
    add(index, "later")
    index.close()
    os.write(tell, b".")
    assert os.waitpid(child, 0)[1] == 0
    with dc.Index.open(index.path) as reopened:
        reopened.verify()
        assert [name for name in reopened if name.isalpha()] == [
            "parent",
            "later",
            "own",
            "inherited",
        ]


def deny_writing(monkeypatch):
    """Take write permission away, which `chmod` cannot do for root."""
    connect = database._connect

    def refuse(path, mode, *pragmas):
        # SQLite cannot make its shared-memory file, so it finds no way to read a log.
        is_refused = mode == "mode=rw" and path.parent.name == "read-only"
        return connect(path, "mode=ro&nolock=1" if is_refused else mode, *pragmas)

    monkeypatch.setattr(database.Database, "_is_writable", lambda _: False)
    monkeypatch.setattr(database, "_connect", refuse)


@pytest.mark.parametrize("may_write", [True, False])
@pytest.mark.parametrize("left", ["journal", "log of format 1"])
def test_what_a_killed_writer_left_is_recovered(
    tmp_path, stored_index, monkeypatch, left, may_write
):
    live = shutil.copytree(stored_index, tmp_path / "live")
    with closing(sqlite3.connect(live / "dualcse.sqlite", isolation_level=None)) as writer:
        if left == "journal":  # A change that has reached the file, and is not committed.
            writer.executescript(
                "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM documents;"
                "UPDATE settings SET value = zeroblob(200000) WHERE name = 'model'"
            )
        else:
            writer.execute("UPDATE settings SET value = 'logged' WHERE name = 'model'")
        folder = shutil.copytree(live, tmp_path / ("writable" if may_write else "read-only"))
    (folder / "dualcse.sqlite-shm").unlink(missing_ok=True)
    before = {path: path.read_bytes() for path in folder.glob("dualcse*")}
    assert len(before) == 2
    if not may_write:
        deny_writing(monkeypatch)
    with dc.Index.open(folder) as index:
        index.verify()
        assert [hit.id for hit in index.search("soup", contains="pennies")] == ["café"]
        assert (index.summary().model == "logged") == (left != "journal")
        if may_write:
            assert index.delete("café") == 1
            index.verify()
        else:
            with pytest.raises(PermissionError, match="read-only"):
                index.delete("café")
            assert before == {path: path.read_bytes() for path in folder.glob("dualcse*")}


def test_format_1_is_not_migrated_under_a_program_that_has_it_open(
    tmp_path, stored_index, monkeypatch
):
    monkeypatch.setattr(database, "_OTHER_PROGRAM_WAIT_SECONDS", 0)
    folder = shutil.copytree(stored_index, tmp_path / "old")
    with dc.Index.open(folder) as index:
        with closing(sqlite3.connect(folder / "dualcse.sqlite")) as other:
            other.execute("SELECT * FROM settings").fetchall()
            assert len(index) == 4
            with pytest.raises(TimeoutError, match="Another program"):
                index.delete("café")
        assert index.delete("café") == 1


def test_a_backup_is_whole_or_absent(index, tmp_path, stored_index):
    add(index, "a")
    for taken in (index.path, index.path / "segments" / "copy", tmp_path):
        with pytest.raises((FileExistsError, ValueError), match=r"within the index|other files"):
            index.backup(taken)
    path = index.path / "segments/00000001.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(OSError, match=r"00000001\.safetensors is damaged"):
        index.backup(tmp_path / "backup")
    with pytest.raises(FileNotFoundError, match="not an index"):
        dc.Index.open(tmp_path / "backup")
    with dc.Index.open(shutil.copytree(stored_index, tmp_path / "old")) as old:
        old.backup(tmp_path / "backup")
        with dc.Index.open(tmp_path / "backup") as copy:
            copy.verify()
            assert (copy.search("soup"), copy.summary().format_version) == (old.search("soup"), 1)


def test_an_index_built_anew_in_the_same_place_is_not_mistaken_for_the_old(
    index, model, monkeypatch
):
    shutil.rmtree(index.path)
    monkeypatch.setattr("dualcse_rs.storage.store.CLEANING", 1)
    dc.Index.create(index.path, model).close()
    with pytest.raises(ValueError, match="another index now"):
        index.search("soup")


def test_a_network_share_is_named(model):
    for call in (dc.Index.open, dc.Index.create):
        with pytest.raises(OSError, match="needs a local disk"):
            call(r"\\server\share\index")
