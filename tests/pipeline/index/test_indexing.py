"""The Beam pipeline, with an embedder that only counts."""

import json
import shutil

import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from document_support import HANDBOOK, pdf
from support import read_json_lines

from hopgraph.errors import UserError
from hopgraph.index import describe_index
from hopgraph.locking import locked
from hopgraph.pipeline import running
from hopgraph.pipeline.index import beam_graph
from hopgraph.pipeline.index.launch import build_index
from hopgraph.pipeline.index.tables import Index


class Embedder:
    def __init__(self):
        self.identity, self.texts = {"name": "lengths", "revision": None}, []

    def embed(self, texts):
        self.texts += texts
        return np.array([[len(text), 1] for text in texts], np.float32)


def build(input, output, embedder=None, workers=1):
    """One worker runs in this process, where it can be watched."""
    with pytest.MonkeyPatch.context() as patch:
        if workers == 1:
            patch.setattr(running, "local_runner", FnApiRunner)
        return build_index(str(input), str(output), lambda: embedder or Embedder(), workers, [])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HANDBOOK, tmp_path / "handbook")


@pytest.fixture
def files_read(monkeypatch):
    read, file_row = [], beam_graph.file_row
    monkeypatch.setattr(beam_graph, "file_row", lambda name, data: read.append(name) or file_row(name, data))
    return read


def test_every_file_that_is_left_out_is_named_with_its_cause(folder, tmp_path):
    (folder / "scan.pdf").write_bytes(pdf([]))
    (folder / "logo\x1b.png").write_bytes(b"\x89PNG")
    manifest = build(folder, tmp_path / "index", workers=2)
    assert manifest["counts"] == {"read": 8, "written": 6, "rejected": 1, "skipped": 1}
    described = describe_index(str(tmp_path / "index"), manifest)
    assert "Left out scan.pdf: it has no text, so it is probably scanned" in described
    assert r"Left out logo\x1b.png: only .txt" in described


def test_indexing_again_reads_only_what_changed_and_forgets_what_is_gone(folder, tmp_path, files_read):
    build(folder, output := folder / "index")
    (folder / "services" / "tidewatch.md").unlink()
    (folder / "reviews.txt").write_text("An RCA is due within five working days. It is short.")
    files_read.clear()
    manifest = build(folder, output, embedder := Embedder())
    assert (files_read, len(embedder.texts)) == (["reviews.txt"], 1)
    assert manifest["changes"] == {"unchanged": 4, "new": 1, "forgotten": 1}

    assert manifest["tables"] == build(folder, tmp_path / "afresh")["tables"]
    assert sorted(path.name for path in output.glob("*.parquet")) == sorted(
        entry["path"] for entry in manifest["tables"].values()
    )
    assert not len(Index.open(str(output)).postings("tidewatch")[0])


def test_an_interrupted_update_leaves_the_old_index_and_goes_on(folder, tmp_path, files_read):
    build(folder, output := tmp_path / "index")
    before = len(Index.open(str(output)))
    (folder / "new.md").write_text("Something new.")

    class Interrupted(Embedder):
        def embed(self, texts):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(folder, output, Interrupted())
    assert len(Index.open(str(output))) == before
    files_read.clear()
    assert (build(folder, output)["passages"], files_read) == (before + 1, [])


def test_a_damaged_index_is_refused_and_indexing_mends_it(folder, tmp_path):
    manifest = build(folder, output := tmp_path / "index")
    (output / manifest["tables"]["edges"]["path"]).write_bytes(b"cut")
    with pytest.raises(UserError, match="is damaged"):
        Index.open(str(output))
    assert build(folder, output)["tables"] == manifest["tables"]
    assert len(Index.open(str(output))) == manifest["passages"]


def test_a_later_format_is_neither_read_nor_replaced(folder, tmp_path):
    manifest = build(folder, output := tmp_path / "index")
    (output / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    for attempt in (lambda: Index.open(str(output)), lambda: build(folder, output)):
        with pytest.raises(UserError, match="99"):
            attempt()


def test_records_are_indexed_and_bad_ones_are_counted(tmp_path):
    good = {"title": "Heat", "text": "A film."}
    records = [
        good,
        {"title": "Empty", "text": " "},
        good,
        {"text": ["no"]},
        {"title": 1984, "text": "A book."},
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    manifest = build(tmp_path / "in.jsonl", tmp_path / "index")
    assert manifest["counts"] == {"read": 5, "written": 2, "rejected": 2, "skipped": 1}
    assert Index.open(str(tmp_path / "index")).documents["title"].to_pylist() == ["Heat", "1984"]
    positions = {entry["position"] for entry in read_json_lines(tmp_path / "index" / "rejects.jsonl")}
    assert positions == {"line 2", "line 3", "line 4"}


def test_a_folder_that_is_in_use_is_refused(folder, tmp_path):
    with pytest.raises(UserError, match="holds files that are not an index"):
        build(folder, folder / "services")
    with locked(str(tmp_path / "index")), pytest.raises(UserError, match="Another hopgraph command"):
        build(folder, tmp_path / "index")
    with pytest.raises(UserError, match="does not exist"):
        build(tmp_path / "nowhere", tmp_path / "index")
    assert not (tmp_path / "index").exists()
