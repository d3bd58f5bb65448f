"""Three writers and a reader, with random kills, forks, copies and backups. Needs Unix.

    python tests/index/storm.py 1000

After each round, the index must hold what was acknowledged, and each document its own vectors.
"""

import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import dualcse_rs as dc

WRITERS = range(3)
DIM = 16
NOBODY = 65534


def vector(text):
    return np.random.default_rng(list(text.encode())).standard_normal(DIM)


def operation(writer, number):
    """Return the texts that a writer's operation gives some of its ids. None deletes."""
    rng = random.Random(f"{writer} {number}")
    ids = [f"{writer}-{n}" for n in rng.sample(range(12), rng.randint(1, 5))]
    deletes = rng.random() < 0.25
    return {name: None if deletes else f"{name} at {number}" for name in ids}


def apply(index, writer, number):
    texts = operation(writer, number)
    if None in texts.values():
        index.delete(texts)
    else:
        vectors = np.array(list(map(vector, texts.values())))
        index.upsert(list(texts), texts.values(), [{"by": writer}] * len(texts), embeddings=vectors)


class Plain:
    """What one writer's documents are after each of its operations."""

    def __init__(self, writer):
        self.writer, self.done, self.states = writer, 0, [{}]

    def after(self, count):
        while len(self.states) <= count:
            changed = self.states[-1] | operation(self.writer, len(self.states) - 1)
            self.states.append({name: text for name, text in changed.items() if text})
        return self.states[count]

    def find(self, contents, first, last):
        own = {name: text for name, text in contents.items() if name[0] == str(self.writer)}
        found = next((n for n in range(first, last + 1) if self.after(n) == own), None)
        assert found is not None, f"{own} is not the result of {first} to {last} operations"
        return found


def contents(index):
    """Read every document, and check its vectors."""
    query = np.random.default_rng(0).standard_normal(DIM)
    hits = index.search(query, None)
    for hit in hits:
        own = vector(hit.text)
        assert abs(hit.score - own @ query / np.linalg.norm(own) / np.linalg.norm(query)) < 1e-5
    assert len({hit.id for hit in hits}) == len(hits)
    return {hit.id: hit.text for hit in hits}


def start(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def write(inherited, plain, seed, log):
    os.setpgid(0, 0)
    rng, folder = random.Random(seed), inherited.path
    index = inherited if rng.random() < 0.5 else dc.Index.open(folder)

    def copy_all_along():  # Each close of a file would drop this process's POSIX locks.
        while True:
            with suppress(OSError):
                shutil.copytree(folder, log.with_suffix(".copy"), dirs_exist_ok=True)
            time.sleep(0.01)

    def in_a_fork(number):
        apply(index if number % 2 else dc.Index.open(folder), plain.writer, number)

    if rng.random() < 0.2:
        threading.Thread(target=copy_all_along, daemon=True).start()
    with log.open("w", buffering=1) as acknowledged:
        for number in itertools.count(plain.done):
            extra = rng.choices(["none", "fork", "backup", "compact"], [12, 3, 2, 1])[0]
            if extra == "backup":
                index.backup(log.with_suffix(f".backup{number}"))
            elif extra == "compact":
                index.compact()
            if extra == "fork":
                status = os.waitpid(start(in_a_fork, number), 0)[1]
                assert status in (0, signal.SIGKILL)
            else:
                status = apply(index, plain.writer, number)
            if not status:
                print(extra, file=acknowledged)


def read(folder, plains, may_write):
    if not may_write and os.getuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    with dc.Index.open(folder) as index:
        while True:
            seen = contents(index)
            for plain in plains:
                plain.done = plain.find(seen, plain.done, plain.done + 2000)
            time.sleep(0.003)


def kill(pid):
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "a process failed before it was killed"


def count_acknowledged(logs):
    return sum(len(log.read_text().split()) for log in logs)


def play_round(index, plains, rng, scratch, tally):
    logs = [scratch / f"{writer}.log" for writer in WRITERS]
    for log in logs:
        log.touch()
    reader = start(read, index.path, plains, rng.random() < 0.5)
    alive, held = os.pipe()  # It closes when the writers' own forks have died too.
    writers = [start(write, index, plains[n], rng.random(), logs[n]) for n in WRITERS]
    os.close(held)
    journal = index.path / "dualcse.sqlite-journal"
    try:
        rng.shuffle(writers)
        while writers:
            # Waiting for writes, and not only for time, keeps a busy machine from idling through.
            wanted, deadline = count_acknowledged(logs) + rng.randrange(4), time.monotonic() + 10
            while count_acknowledged(logs) < wanted and time.monotonic() < deadline:
                time.sleep(0.003)
            time.sleep(rng.uniform(0, 0.02))
            kill(writers.pop())
            with suppress(FileNotFoundError):
                tally["kills with a commit under way"] += any(journal.read_bytes()[:1])
        os.read(alive, 1)
        time.sleep(0.005)
    finally:
        os.close(alive)
        for pid in (*writers, reader):
            kill(pid)
    held, before = contents(index), [plain.done for plain in plains]
    extras = [log.read_text().split() for log in logs]
    for plain, acknowledged in zip(plains, extras, strict=True):
        tally.update(acknowledged)
        done = plain.done + len(acknowledged)
        plain.done = plain.find(held, done, done + 1)  # The call under way may have committed.
        filtered = index.search(np.ones(DIM), None, where={"by": plain.writer}, contains="at")
        assert {hit.id for hit in filtered} == set(plain.after(plain.done))
    index.verify()
    for writer, log in enumerate(logs):
        for number, extra in enumerate(extras[writer], before[writer]):
            if extra == "backup":
                with dc.Index.open(log.with_suffix(f".backup{number}")) as backup:
                    backup.verify()
                    saved = contents(backup)
                plains[writer].find(saved, number, number)
                for plain, first in zip(plains, before, strict=True):
                    plain.find(saved, first, plain.done + 1)


def storm(rounds, seed=0):
    warnings.simplefilter("error", UserWarning)
    dc.set_num_threads(1)
    rng, plains, tally = random.Random(seed), list(map(Plain, WRITERS)), Counter()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with dc.Index.create(
            Path(folder, "index"), Path(__file__).parent / "stored-v1/model"
        ) as index:
            index.upsert(["kept"], ["kept"], [{"by": -1}], embeddings=[vector("kept")])
            contents(index)
            for _ in range(rounds):
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    play_round(index, plains, rng, Path(scratch), tally)
    writes = sum(plain.done for plain in plains)
    del tally["none"]
    print(f"{rounds} rounds, {3 * rounds} kills, {writes} writes, none lost: {dict(tally)}")


if __name__ == "__main__":
    storm(*map(int, sys.argv[1:]))
