"""Times the workbench's search and labels over HTTP, and has many clients use it at once.

    python benches/bench_server.py INDEX

It starts its own server on loopback, with a labels file in a temporary folder.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from index_scale import timed

import dualcse_rs as dc

STATEMENT = "The service was slow"
THINGS = ["room", "app", "delivery", "food", "staff"]
QUERIES = [
    f"The {thing} was {word}" for thing in THINGS for word in ("bad", "great", "late", "new")
]


def post(client, path, **body):
    return client.post(path, json=body).raise_for_status().json()


def report(name, calls):
    summarise(name, [timed(call)[0] for call in calls])


def summarise(name, times):
    print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def alone(client):
    """Time each request of the page, and return the labels given."""
    for name, options in (("search", {}), ("blended search", {"rank": "blended"})):
        body = {"k": 20, "unique": True, **options}
        report(name, (lambda q=q, b=body: post(client, "search", query=q, **b) for q in QUERIES))
    given = {}

    def labels():
        for number in range(30):
            (text,) = post(client, "ask", statement=STATEMENT, n=1)
            new = {text["id"]: number % 3 == 0}
            given.update(new)
            yield lambda new=new: post(client, "labels", statement=STATEMENT, labels=new)

    report("label", labels())
    report("next question", [lambda: post(client, "ask", statement=STATEMENT, n=1)] * 10)
    return given


def together(client, clients, rounds):
    """Have each client search and label in turn, and return the labels acknowledged."""
    texts = post(client, "ask", statement=STATEMENT, n=clients * rounds, purpose="count")
    given = {text["id"]: number % 4 == 0 for number, text in enumerate(texts)}
    searches, labels = [], []

    def work(number):
        for key in list(given)[number::clients]:
            query, new = QUERIES[number % len(QUERIES)], {key: given[key]}
            searches.append(timed(post, client, "search", query=query)[0])
            labels.append(timed(post, client, "labels", statement=STATEMENT, labels=new)[0])

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, range(clients)))
    seconds = time.perf_counter() - start
    print(f"{clients} clients: {2 * len(given)} requests in {seconds:.1f} s, with no error")
    summarise("  search", searches)
    summarise("  label", labels)
    return given


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.csv")
        command = [sys.executable, "-m", "dualcse_rs", "serve", arguments.index, "--no-browser"]
        command += ["--port", "0", "--labels", labels, "-s", STATEMENT]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = server.stdout.readline().split()[-1]
                with httpx.Client(base_url=f"{link}api/", trust_env=False, timeout=120) as client:
                    for _ in range(600):
                        if client.get("status").json()["ready"]:
                            break
                        time.sleep(0.2)
                    given = alone(client) | together(client, arguments.clients, arguments.rounds)
            finally:
                server.kill()
        with dc.open(arguments.index) as collection:
            kept = collection.tag(STATEMENT, labels=labels).labels(STATEMENT)
    print(f"After a kill, {len(given.items() & kept.items())} of {len(given)} labels are on disk")


if __name__ == "__main__":
    main()
