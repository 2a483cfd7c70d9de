"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import hopgraph, python

from hopgraph.pipeline.datasets import DATASETS
from hopgraph.pipeline.sources.hotpotqa import split_by_name

HUB = {name: (own.hub_repository, own.hub_files) for name, own in DATASETS.items() if own.hub_files}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files that it serves, by path."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            data = files.get(self.path, b"")
            self.send_response(200 if data else 404)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for name in [
            name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")
        ]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield files
        server.shutdown()


def test_each_files_name_gives_its_split():
    for name in ("2wiki", "hotpotqa", "musique"):
        assert {split_by_name(file.replace("/", "-")) for file in HUB[name][1]} == {"train", "dev"}


@pytest.mark.parametrize("name", ["musique", "pubmedqa"])
def test_a_data_set_arrives_whole_or_the_message_says_what_to_get(name, hub, tmp_path):
    (repository, files), folder = HUB[name], tmp_path / "raw"
    command = ("-c", "from hopgraph.cli import main; main()", "download", name, "--output", folder)
    served = {f"/datasets/{repository}/resolve/main/{file}": file.encode() for file in files}
    hub.update(list(served.items())[:-1])
    failed = python(*command)
    assert (failed.returncode, folder.exists(), "Traceback" in failed.stderr) == (1, False, False)
    assert all(wanted in failed.stderr for wanted in (*served, f"put them in {folder}"))

    hub.update(served)
    if name == "pubmedqa":  # a link to an empty folder on another disk
        (tmp_path / "disk").mkdir()
        folder.symlink_to(tmp_path / "disk")
    assert python(*command).returncode == 0
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        f.replace("/", "-"): f for f in files
    }
    assert "holds files already" in python(*command).stderr


def test_wikihow_names_its_files_and_their_place(tmp_path):
    with pytest.raises(SystemExit, match=rf"wikihowAll\.csv.*all_test\.txt.*put them in {tmp_path}"):
        hopgraph("download", "wikihow", "--output", tmp_path)
