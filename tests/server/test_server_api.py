import io
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

import dualcse_rs as dc

httpx = pytest.importorskip("httpx")
pytest.importorskip("fastapi")

REVIEWS = Path(__file__).parents[2] / "examples" / "reviews.csv"
SLOW = "The service was slow"
TOKEN = "a token for these tests"


@contextmanager
def connected(link, **options):
    with httpx.Client(base_url=f"{link}api/", trust_env=False, timeout=120, **options) as client:
        for _ in range(1200):
            if client.get("status").json()["ready"]:
                break
            time.sleep(0.1)
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.is_success, response.text
    return response.json() if response.content else None


@pytest.fixture(scope="module")
def client(serving, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served"), "-s", SLOW) as link, connected(link) as client:
        yield client


def test_the_api_answers_as_python_does(client):
    narrowed = {"where": {"stars": {"ne": 5}}, "contains": "the"}
    with dc.open(REVIEWS) as reviews:
        hits = post(client, "search", query=SLOW, **narrowed)
        expected = reviews.search(SLOW, **narrowed)
        assert [(hit["id"], hit["score"]) for hit in hits] == [(e.id, e.score) for e in expected]
        for view in ("explicit", "implicit"):
            best = {found.id: found for found in reviews.search(SLOW, None, view=view)}
            for hit in hits:
                assert hit[view]["passage"] == best[hit["id"]].passage
                assert hit[view]["score"] == pytest.approx(best[hit["id"]].score, abs=1e-5)
        names = [theme["name"] for theme in post(client, "themes")["themes"]]
        assert names == [theme.name for theme in reviews.themes()]
        counts = reviews.tag(SLOW).counts("stars")
    assert post(client, "counts", by="stars") == list(map(vars, counts))
    for count in counts:
        behind = post(client, "texts", statement=SLOW, by="stars", group=count.group)
        assert len(behind) == count.tagged
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(client.get("export/tags.xlsx").content))
    assert len(workbook.get_sheet_by_index(0).to_python()) == 61
    assert "/api/labels" in client.get(client.base_url.join("/openapi.json")).json()["paths"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("search", '{"query": "a", "where": {"colour": 1}}', 400, "no field 'colour'"),
        ("search", '{"query": "a", "k": 1001}', 422, "k: "),
        ("search", '{"query": "a", "report": "out.html"}', 422, "report: "),
        ("search", r'{"query": "a", "where": {"\ud800": 1}}', 400, "half of a character"),
        ("search", '{"query": " "}', 400, "empty"),
        ("search", "[" * 100_000, 400, "parsing"),
        ("search", '{"query": "%s"}' % ("a" * (1 << 20)), 413, "1,048,576 bytes"),
        ("labels", '{"statement": "Other", "labels": {}}', 400, "no tag 'Other'"),
        ("labels", '{"statement": "The service was slow", "labels": {"x": true}}', 400, "'x'"),
        ("labels", '{"statement": "a", "labels": {"r01": "maybe"}}', 422, "labels.r01"),
    ],
    ids=range(10),
)
def test_a_mistake_gets_a_message(client, path, body, status, words):
    response = client.post(path, content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, words in response.json()["detail"]) == (status, True)


def test_a_body_without_a_length_has_the_same_limit(client):
    pieces = (b" " * 65_536 for _ in range(17))
    headers = {"Content-Type": "application/json"}
    assert client.post("search", content=pieces, headers=headers).status_code == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "stranger.example"}, 400),
        ({"Origin": "http://stranger.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_a_stranger_changes_nothing(client, headers, status):
    assert client.post("tags", json={"statement": "New"}, headers=headers).status_code == status
    assert len(client.get("tags").json()) == 1


def test_away_from_loopback_there_is_always_a_token():
    from dualcse_rs.server import Access

    assert [Access(host).token for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "", "192.0.2.1", "desk.example"):
        access = Access(host, names=["Proxy.example"])
        assert access.admits(access.token)
        assert not access.admits("")
        assert access.answers_to("proxy.example:443")
        assert not access.answers_to("stranger.example")
    with pytest.raises(ValueError, match="at least 16"):
        Access("0.0.0.0", "")


def test_labels_from_many_clients_outlast_a_kill(serving, tmp_path):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    given = {f"r{row:02}": row % 3 == 0 for row in range(1, 41)}
    with serving(tmp_path, "--token", TOKEN, ending=signal.SIGKILL) as link:
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=120) as browser:
            assert browser.get(link.partition("?")[0]).status_code == 401
            assert "reviews.csv" in browser.get(link).text
        with connected(link.partition("?")[0], headers=bearer) as client:
            for statement in (SLOW, "It is expensive", "Dropped"):
                post(client, "tags", statement=statement)
            post(client, "tags/remove", statement="Dropped")

            def label(key):
                post(client, "labels", statement=SLOW, labels={key: given[key]})
                # Requests that wait together are learned together, but fail alone.
                wrong = {"statement": SLOW, "labels": {key: not given[key], "unknown": True}}
                assert client.post("labels", json=wrong).status_code == 400

            with ThreadPoolExecutor(20) as clients:
                list(clients.map(label, given))
            before = client.get("tags").json()
    with dc.open(REVIEWS) as reviews:
        assert reviews.tag(SLOW, labels=tmp_path / "reviews.labels.csv").labels(SLOW) == given
    with serving(tmp_path) as link, connected(link) as client:
        assert client.get("tags").json() == before
    assert [standing["count"]["statement"] for standing in before] == [SLOW, "It is expensive"]
