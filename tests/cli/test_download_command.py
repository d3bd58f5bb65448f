"""`dualcse download inli`, against a server on this machine."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

from dualcse_rs.datasets import inli

FILES = {name: f"premise\n{name}\n".encode() for name in inli.INLI_HASHES}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder, asked = tmp_path / "mirror", []
    folder.mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
        monkeypatch.setitem(inli.INLI_HASHES, name, hashlib.sha256(content).hexdigest())

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield SimpleNamespace(url=url, folder=folder, asked=asked)
        server.shutdown()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_file_is_fetched_once_into_the_cache(dualcse, mirror, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "cache")
    first, second = (dualcse("download", "inli", "--url", mirror.url).out for _ in range(2))
    assert first == second
    assert first.startswith(str(tmp_path / "cache"))
    assert contents(first.strip()) == FILES
    assert sorted(mirror.asked) == sorted(f"/{name}" for name in FILES)


def test_a_wrong_file_is_not_kept_and_a_second_try_goes_on(dualcse, mirror):
    (mirror.folder / "val.csv").write_text("<html>Sign in</html>")
    assert "SHA-256" in dualcse("download", "inli", "inli", "--url", mirror.url, status=1).err
    assert set(contents("inli")) == {"train.csv"}
    (mirror.folder / "val.csv").write_bytes(FILES["val.csv"])
    dualcse("download", "inli", "inli", "--url", mirror.url)
    assert contents("inli") == FILES
    assert mirror.asked.count("/train.csv") == 1


def test_a_missing_file_is_named(dualcse, mirror):
    (mirror.folder / "train.csv").unlink()
    error = dualcse("download", "inli", "inli", "--url", mirror.url, status=1).err
    assert "train.csv" in error
    assert "404" in error


def test_a_users_own_file_is_not_replaced(dualcse, mirror):
    Path("train.csv").write_text("mine")
    assert "another folder" in dualcse("download", "inli", ".", "--url", mirror.url, status=1).err
    assert Path("train.csv").read_text() == "mine"
