"""Random operations, kills, full disks and other processes.

DUALCSE_KILLS=200 runs the long form of the kill test.
"""

import errno
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from plain_index import PlainIndex, operation, write_until_killed

import dualcse_rs as dc
from dualcse_rs.storage import database, segments

KILLS = int(os.environ.get("DUALCSE_KILLS", "10"))


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_agree_with_a_plain_model(index, model, seed):
    plain = PlainIndex(model)
    for number in range(1000 * seed, 1000 * seed + 6 * KILLS):
        method, arguments = operation(number, model.dim)
        getattr(index, method)(**arguments)
        plain.apply(number)
        assert plain.has_contents_of(index)
        plain.check_search(index, number)
    index.verify()


@contextmanager
def writer(path, first):
    """Run operations from `first` on in a process, and kill it. Yield its acknowledgements."""
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    if can_fork:
        context.set_forkserver_preload(["dualcse_rs.analysis.index", "onnxruntime", "pytest"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=write_until_killed, args=(path, first, sender))
    process.start()
    sender.close()
    try:
        assert receiver.recv() == first
        yield receiver
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def test_kills_lose_no_acknowledged_write(index, model):
    index.close()
    rng, plain, done = random.Random(0), PlainIndex(model), 0
    for kill in range(KILLS):
        with writer(index.path, done) as acknowledgements:
            for _ in range(rng.randrange(3)):
                acknowledgements.recv()
                plain.apply(done)
                done += 1
            time.sleep(rng.uniform(0, 0.04))
        with suppress(EOFError, BrokenPipeError):
            while acknowledgements.recv():
                plain.apply(done)
                done += 1
        with dc.Index.open(index.path) as reopened:
            if not plain.has_contents_of(reopened):  # The call under way may have committed.
                plain.apply(done)
                done += 1
            assert plain.has_contents_of(reopened)
            plain.check_search(reopened, kill)
            reopened.verify()
    assert done >= KILLS // 2


def test_a_reader_sees_only_committed_states_while_another_process_writes(index, model):
    plain, done = PlainIndex(model), 0
    with writer(index.path, 0):
        while done < 40:
            hits = index.search([1.0] * model.dim, None)
            seen = {hit.id: hit.metadata for hit in hits}
            start = done
            while seen != {name: entry[1] for name, entry in plain.documents.items()}:
                assert done < start + 5000, "no committed state holds these documents"
                plain.apply(done)
                done += 1


def test_writers_take_turns(index):
    def write(worker):
        with dc.Index.open(index.path) as own:
            for n in range(10):
                (own if worker % 2 else index).upsert([f"{worker}-{n}"], [f"soup {worker} {n}"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(index) == 40
    index.verify()


def fill_the_disk(*_arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_under_the_vectors_leaves_the_last_state(index, monkeypatch):
    index.upsert(["a"], ["slow soup"])
    files = set((index.path / "segments").iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(segments, "write_codes", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            index.upsert(["a", "b"], ["fast soup", "cheap room"])
    assert set((index.path / "segments").iterdir()) == files
    assert [hit.text for hit in index.search("soup")] == ["slow soup"]
    assert index.upsert(["b"], ["cheap room"]).added == 1
    index.verify()


def test_a_full_disk_under_the_database_leaves_the_last_state(index, monkeypatch):
    index.upsert(["a"], ["slow soup"])
    connect = database._connect
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is full"):  # noqa: PT012
        patch.setattr(database, "_connect", lambda *given: connect(*given, "max_page_count = 1"))
        index.upsert(["a", "b"], ["fast soup", "room"], [{}, {"page": "x" * 100_000}])
    assert [hit.text for hit in index.search("soup")] == ["slow soup"]
    index.verify()


def test_a_write_stands_if_tidying_after_it_fails(index, monkeypatch):
    index.upsert(["a", "b"], ["slow soup", "cheap room"])
    monkeypatch.setattr(segments, "write_codes", fill_the_disk)
    with pytest.warns(UserWarning, match="The write is saved"):
        index.delete(["a"])
    assert [hit.id for hit in index.search("soup")] == ["b"]


def test_an_interrupted_creation_can_be_repeated(tmp_path, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dualcse_rs.storage.store.record_files", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            dc.Index.create(tmp_path, model)
    with dc.Index.create(tmp_path, model) as index:
        index.verify()


def test_updating_the_same_rows_keeps_the_index_small(index):
    ids = [str(n) for n in range(40)]
    for turn in range(60):
        some = ids if turn == 0 else random.Random(turn).sample(ids, 5)
        index.upsert(some, [f"soup {name} {turn}" for name in some], [{"t": turn}] * len(some))
    summary = index.summary()
    assert summary.deleted_passages <= summary.passages / 3
    assert len(list((index.path / "segments").iterdir())) == 2 * summary.segments <= 40
