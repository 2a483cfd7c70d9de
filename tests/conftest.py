import gc
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support import CPU, SAMPLE, rows_of

from hopgraph.train import train

gc.set_threshold(50_000)  # with every library loaded, the default spends much of a test scanning them


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOPGRAPH_CACHE", str(tmp_path_factory.mktemp("own_cache")))
        yield


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """The bundled sample, through the real Beam pipeline on two worker processes."""
    from hopgraph.pipeline.launch import preprocess  # not above: the GPU tests run without Beam

    path = tmp_path_factory.mktemp("sample") / "shards"
    preprocess(dataset="wikihow", input=str(SAMPLE), output=str(path), coreference="lexical", workers=2)
    return path


@pytest.fixture(scope="session")
def handbook_index(tmp_path_factory):
    """It needs the search's pretrained models, which download on first use."""
    from hopgraph.errors import UserError
    from hopgraph.index import index

    path = tmp_path_factory.mktemp("handbook") / "index"
    try:
        index(input=SAMPLE / "handbook", output=path, workers=1)
    except UserError as error:
        if "cannot be loaded" not in str(error):
            raise
        pytest.skip(f"needs Hugging Face: {error}")
    return path


@pytest.fixture(scope="session")
def handbook(handbook_index):
    from hopgraph.answer import Answerer

    return Answerer(index=handbook_index)


@pytest.fixture(scope="session")
def entailment():
    """The check's default model, which downloads on first use."""
    from hopgraph.errors import UserError
    from hopgraph.model.entailment import Entailment
    from hopgraph.model.settings import JUDGE

    try:
        return Entailment(JUDGE, CPU)
    except UserError as error:
        pytest.skip(f"needs Hugging Face: {error}")


@pytest.fixture
def hub(monkeypatch):
    """A stand-in on loopback, for child processes. It serves its `files`, and lists what is `asked`."""
    files, asked = {}, []

    class Handler(BaseHTTPRequestHandler):
        def content(self):
            return files.get(self.path) or files.get(self.path.partition("?")[0], b"")

        def do_HEAD(self):
            asked.append(self.path)
            data = self.content()
            self.send_response(200 if data else 404)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", address := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(files=files, asked=asked, address=address)
        server.shutdown()


@pytest.fixture
def rows(shards):
    """Training rows that differ in every length, so that each kind of padding occurs."""
    rows = rows_of(shards)[:6]
    for row, sentences in zip(rows, (6, 1, 4, 6, 2, 5), strict=True):
        for column in ("sentences", "paragraphs", "relevance", "similarities", "neighbours"):
            row[column] = row[column][:sentences]
        for column in ("tokens", "word_ids", "topics"):
            row[column] = row[column][: sentences + 1]
    return rows


@pytest.fixture(scope="session")
def run(shards, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "run"
    train(model="gmqs-abs-joint", data=[str(shards)], output=str(path), preset="tiny", max_steps=12)
    return path


@pytest.fixture(scope="session")
def extractive_run(shards, tmp_path_factory):
    path = tmp_path_factory.mktemp("extractive") / "run"
    train(model="gmqs-ext", data=[str(shards)], output=str(path), preset="tiny", max_steps=12)
    return path
