"""Cloud Storage and Dataflow, against stand-ins on loopback. test_cloud.py runs these in isolation."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import DockerEnvironment, EmbeddedPythonEnvironment
from gcp_storage_emulator.server import create_server
from support import ROOT, SAMPLE, evaluate, hopgraph, rows_of
from support.documents import HANDBOOK

from hopgraph.errors import UserError
from hopgraph.pipeline.beam import storage
from hopgraph.pipeline.shards import SPLITS, ShardFolder
from hopgraph.search.index.input import Input
from hopgraph.search.index.lookup import Index

STORAGE_PORT, DATAFLOW_PORT, TOKEN_PORT = 9023, 9024, 9025  # nothing else listens in this network
WORKER = os.environ.get("HOPGRAPH_WORKER") or Path(sys.executable).with_name("hopgraph")


@contextmanager
def json_service(port, on_post):
    """Serves HTTP on `port`. `on_post` takes a request's path and body, and returns a status and a reply."""

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            status, answer = on_post(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("localhost", port), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "run these through test_cloud.py"
    # Made-up credentials. Without any, Beam searches for half a minute in each process, and pyarrow fails.
    credentials = tmp_path_factory.mktemp("google") / "credentials.json"
    fields = dict.fromkeys(("client_id", "client_secret", "refresh_token", "token"), "made-up")
    fields |= {"type": "authorized_user", "expiry": "2999-01-01T00:00:00Z"}
    credentials.write_text(json.dumps(fields | {"token_uri": f"http://localhost:{TOKEN_PORT}"}))
    token = {"access_token": "made-up", "id_token": "made-up", "token_type": "Bearer", "expires_in": 3600}
    with pytest.MonkeyPatch.context() as patch, json_service(TOKEN_PORT, lambda *_: (200, token)):
        for name in ("STORAGE_EMULATOR_HOST", "CLOUD_STORAGE_EMULATOR_ENDPOINT"):
            patch.setenv(name, f"http://localhost:{STORAGE_PORT}")
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(credentials))
        patch.setenv("GOOGLE_CLOUD_PROJECT", "my-project")
        server = create_server("localhost", STORAGE_PORT, in_memory=True, default_bucket="bucket")
        server.start()
        yield
        server.stop()


def files_in(folder):
    return {path.removeprefix(f"{folder}/") for path in storage.list_files(str(folder), "**")}


def assert_same(remote, local):
    assert files_in(remote) == files_in(local)
    for split in SPLITS:
        assert rows_of(remote, split) == rows_of(local, split)


def test_a_run_in_an_object_store_equals_a_local_one(tmp_path):
    for path in filter(Path.is_file, SAMPLE.iterdir()):
        storage.write(f"gs://bucket/raw/{path.name}", path.read_bytes())

    def preprocess(input, output, *flags):
        command = [WORKER, "preprocess", "--dataset", "wikihow", "--input", input, "--output", output]
        subprocess.run([*command, "--workers", "2", *flags], check=True, cwd=tmp_path)

    preprocess("gs://bucket/raw", "gs://bucket/shards")
    hopgraph(
        "preprocess", "--dataset=wikihow", "--workers=1", "--input", SAMPLE, "--output", tmp_path / "local"
    )
    assert_same("gs://bucket/shards", tmp_path / "local")

    fitted = ("--fitted", "gs://bucket/shards", "--coreference", "lexical")
    preprocess("gs://bucket/raw", "gs://bucket/shards", *fitted, "--limit", "3", "--overwrite")
    assert len(rows_of("gs://bucket/shards")) == 3

    flags = ("--model", "gmqs-ext", "--preset", "tiny", "--max-steps", 2)
    hopgraph("train", *flags, "--data", "gs://bucket/shards", "--output", tmp_path / "run")
    assert evaluate("gs://bucket/shards", tmp_path / "test", "--run", tmp_path / "run")[0]["examples"] == 3


def assert_same_index(remote):
    local, stored = Index.open(os.environ["HOPGRAPH_INDEX"]), Index.open(remote)
    assert stored.documents == local.documents
    assert abs(stored.vectors - local.vectors).max() < 0.02
    assert stored.having("name", "quillpress").tolist() == local.having("name", "quillpress").tolist() != []


def test_an_index_in_an_object_store_equals_a_local_one(tmp_path):
    for path in filter(Path.is_file, HANDBOOK.rglob("*")):
        storage.write(f"gs://bucket/handbook/{path.relative_to(HANDBOOK)}", path.read_bytes())
    storage.write("gs://bucket/handbook/drafts/old.md", b"Not yet.")
    flags = ["--input=gs://bucket/handbook", "--output=gs://bucket/index", "--exclude=drafts/"]
    subprocess.run([WORKER, "index", *flags], check=True, cwd=tmp_path)
    assert Index.open("gs://bucket/index").documents.num_rows == 6
    assert len(Index.open("gs://bucket/index")) == len(Index.open(os.environ["HOPGRAPH_INDEX"]))


def test_an_object_stores_gzip_encoding_is_undone_and_a_large_object_is_not_fetched(monkeypatch):
    """Beam downloads an object with gzip encoding as its compressed bytes, so that is what is stored here."""
    storage.write("gs://bucket/coded/a.md", gzip.compress(b"The kettle boils."))
    storage.write("gs://bucket/coded/large.md", b"word " * 100)
    storage.write("gs://bucket/records/coded.jsonl", gzip.compress(b'{"text": "Rain fell."}'))
    opened, open_bytes = [], storage.open_bytes
    monkeypatch.setattr(storage, "open_bytes", lambda path: opened.append(path) or open_bytes(path))
    monkeypatch.setattr("hopgraph.search.documents.MAX_FILE_BYTES", 100)
    (*_, small), (*_, large) = Input("gs://bucket/coded", [], []).originals([])
    assert (small.data, large.reason, opened) == (
        b"The kettle boils.",
        "too_long",
        ["gs://bucket/coded/a.md"],
    )
    ((*_, record),) = Input("gs://bucket/records/coded.jsonl", [], []).originals([])
    assert record.data == b"Rain fell."


def test_an_object_store_that_gives_no_answer_is_a_message(monkeypatch):
    monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://localhost:{DATAFLOW_PORT}")
    monkeypatch.setattr("hopgraph.pipeline.shards._RETRY_LIMIT", timedelta(seconds=1))
    with pytest.raises(UserError, match=r"gs://bucket/shards/manifest\.json cannot be read"):
        ShardFolder("gs://bucket/shards")


def test_the_root_of_an_object_store_is_a_folder_and_so_is_one_made_in_the_console():
    storage.write("gs://bucket/a.csv", b"question,document,split\nWhy?,It is so.,train\n")
    storage.write("gs://bucket/console/", b"")
    flags = ("--dataset=custom", "--coreference=lexical", "--workers=1")
    hopgraph("preprocess", *flags, "--input=gs://bucket/", "--output=gs://bucket/console")
    assert len(rows_of("gs://bucket/console")) == 1


def test_an_object_store_that_denies_access_is_a_message(monkeypatch):
    """A 401 ends the same way, but only after a minute of asking for a new token."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://localhost:{DATAFLOW_PORT}")
    denial = 403, {"error": {"code": 403, "message": "No entry."}}
    with (
        json_service(DATAFLOW_PORT, lambda *_: denial),
        pytest.raises(SystemExit, match="Google Cloud refused"),
    ):
        hopgraph("preprocess", "--dataset=wikihow", "--input", SAMPLE, "--output=gs://bucket/denied")


def submit(input, bucket, on_job):
    where = ["RUNNER=dataflow", "PROJECT=my-project", "REGION=europe-west4", f"BUCKET={bucket}"]
    flags = f"--coreference lexical --no_auth --dataflow_endpoint=http://localhost:{DATAFLOW_PORT}"
    command = ["make", "-o", "dataflow", "-o", ".venv/.installed", "preprocess", "DATASET=wikihow", *where]
    command += [f"INPUT={input}", f"ARGS={flags} --max_num_workers=7"]
    with json_service(DATAFLOW_PORT, lambda path, body: on_job(path, json.loads(body))):
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def run_staged(job):
    """Runs a submitted job's staged graph in this process. Returns its options and the images it asks for."""
    options = job["environment"]["sdkPipelineOptions"]["options"]
    graph = beam_runner_api_pb2.Pipeline.FromString(storage.read(options["pipelineUrl"]))
    environments = graph.components.environments.values()
    images = {
        DockerEnvironment.from_runner_api(environment, None).container_image for environment in environments
    }
    for environment in environments:
        environment.CopyFrom(EmbeddedPythonEnvironment.default().to_runner_api(None))
    FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
    return options, images


def test_dataflow_reads_embeds_and_links_an_index_without_the_launchers_disk(tmp_path):
    folder = shutil.copytree(HANDBOOK, tmp_path / "handbook")

    def on_job(_path, body):
        shutil.rmtree(folder)
        assert not storage.list_files("gs://bucket/indexed/parts", "vectors-*")
        run_staged(json.loads(body))
        assert storage.list_files("gs://bucket/indexed/parts", "links-*")
        return 200, {"id": "job-2", "currentState": "JOB_STATE_DONE"}

    flags = "--runner=DataflowRunner --project=my-project --region=europe-west4 --sdk_container_image=worker"
    flags += (
        f" --temp_location=gs://bucket/temp --no_auth --dataflow_endpoint=http://localhost:{DATAFLOW_PORT}"
    )
    with json_service(DATAFLOW_PORT, on_job):
        command = [WORKER, "index", f"--input={folder}", "--output=gs://bucket/indexed", *flags.split()]
        subprocess.run(command, check=True)
    assert_same_index("gs://bucket/indexed")


def test_dataflow_gets_a_job_that_runs_without_the_launchers_disk(shards, tmp_path):
    raw, seen = shutil.copytree(SAMPLE, tmp_path / "raw"), {}

    def run_the_staged_graph(path, job):
        shutil.rmtree(raw)
        options, images = run_staged(job)
        seen.update(path=path, job=job, options=options, images=images)
        return 200, {"id": "job-1", "currentState": "JOB_STATE_DONE"}

    result = submit(raw, "gs://bucket/cloud", run_the_staged_graph)
    assert result.returncode == 0, result.stderr
    assert "Dataflow job job-1 is submitted" in result.stdout
    assert_same("gs://bucket/cloud/shards/wikihow", shards)
    assert ShardFolder("gs://bucket/cloud/shards/wikihow").manifest["counts"]["written"] == 28

    assert seen["path"].startswith("/v1b3/projects/my-project/locations/europe-west4/jobs")
    assert seen["images"] == {"europe-west4-docker.pkg.dev/my-project/hopgraph/worker:latest"}
    assert (seen["options"]["sdk_location"], seen["options"]["max_num_workers"]) == ("container", 7)
    assert seen["job"]["name"].startswith("hopgraph-")
    staged = {storage.base_name(path) for path in storage.list_files("gs://bucket/cloud/temp", "**")}
    assert staged == {"pipeline.pb", "submission_environment_dependencies.txt"}


def test_a_refusal_by_dataflow_is_a_message():
    refusal = 403, {"error": {"message": "The Dataflow API is switched off."}}
    result = submit(SAMPLE, "gs://bucket/refused", lambda *_: refusal)
    assert result.returncode
    assert "switched off" in result.stderr
    assert "Traceback" not in result.stderr
