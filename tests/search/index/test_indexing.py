"""The Beam pipeline that builds an index, run with a stand-in embedder."""

import inspect
import json
import random
import shutil

import numpy as np
import pytest
from support import ROOT, read_json_lines
from support.documents import HANDBOOK, pdf
from support.indexes import EMBEDDED, Lengths, build

from hopgraph.errors import UserError
from hopgraph.index import describe_index
from hopgraph.pipeline.beam.files import locked
from hopgraph.search.index import beam_graph, launch, staging
from hopgraph.search.index.lookup import Index
from hopgraph.search.index.passages import file_document


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HANDBOOK, tmp_path / "handbook")


@pytest.fixture
def files_read(monkeypatch):
    """The names of the files that get converted. Each file is its own chunk, and is read in this process."""
    read = []
    monkeypatch.setattr(staging, "_CHUNK_BYTES", 10)
    monkeypatch.setattr(launch, "_IN_PROCESS_CHUNKS", 99)
    monkeypatch.setattr(
        beam_graph, "file_document", lambda name, data: read.append(name) or file_document(name, data)
    )
    return read


def contents(output):
    index = Index.open(str(output))
    return index.documents.to_pylist(), index.vectors.tolist(), [column.tolist() for column in index.keys[0]]


def test_every_file_that_is_left_out_is_named_with_its_cause(folder, tmp_path):
    (folder / "scan.pdf").write_bytes(pdf([]))
    (folder / "logo\x1b.png").write_bytes(b"\x89PNG")
    (folder / "fees.md").write_text("It is ~~40~~ 50.")
    (folder / "draft.md").write_text("Not yet.")
    manifest = build(folder, tmp_path / "index", exclude=["draft*"])
    assert manifest["counts"] == {"read": 9, "written": 7, "rejected": 1, "skipped": 1}
    described = describe_index(str(tmp_path / "index"), manifest)
    assert "Left out scan.pdf: it has no text, so it is probably scanned" in described
    assert r"Left out logo\x1b.png: only .txt" in described
    assert "Left out of fees.md: hidden or struck text." in described


def test_a_command_leaves_no_temporary_folder(folder, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    for _ in ("makes the index", "finds nothing to do"):
        build(folder, tmp_path / "index")
        assert not list(temporary.glob("beam-pipeline-*"))


@pytest.mark.system
def test_workers_small_chunks_and_many_ranges_of_keys_give_the_same_index(folder, tmp_path, monkeypatch):
    build(folder, tmp_path / "whole")
    monkeypatch.setattr(staging, "_CHUNK_BYTES", 10)
    assert len(build(folder, tmp_path / "workers")["tables"]["vectors"]) == 6
    assert not EMBEDDED  # the workers did that
    monkeypatch.setattr(launch, "_IN_PROCESS_CHUNKS", 99)
    monkeypatch.setattr(beam_graph, "LINKED_TOGETHER", 50)
    assert len(build(folder, tmp_path / "ranges")["tables"]["links"]) > 3
    assert contents(tmp_path / "whole") == contents(tmp_path / "workers") == contents(tmp_path / "ranges")


@pytest.mark.system
def test_workers_run_no_python_file_of_the_current_folder(folder, tmp_path, monkeypatch):
    (folder / "random.py").write_text(inspect.getsource(random) + "open('was-run', 'w').close()")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(staging, "_CHUNK_BYTES", 10)
    assert build(folder, tmp_path / "index")["tables"]["vectors"]
    assert not EMBEDDED  # the workers did that
    assert not (folder / "was-run").exists()


@pytest.mark.parametrize("chunk_bytes", [10, 1 << 20])
def test_an_update_reads_only_what_changed_and_says_what_is_gone(
    folder, tmp_path, files_read, monkeypatch, chunk_bytes
):
    monkeypatch.setattr(staging, "_CHUNK_BYTES", chunk_bytes)
    build(folder, output := folder / "index")
    (folder / "services" / "tidewatch.md").unlink()
    (folder / "billing.md").write_text((folder / "billing.md").read_text() + "\n## More\n\nIt is short.")
    files_read.clear()
    manifest = build(folder, output)
    assert (files_read, EMBEDDED) == (["billing.md"], ["Billing: More: It is short."])
    assert manifest["changes"] == {"unchanged": 4, "new": 1, "forgotten": 1}
    assert "Removed from the index: services/tidewatch.md." in describe_index(str(output), manifest)

    assert manifest["tables"] == build(folder, tmp_path / "afresh")["tables"]
    listed = {output / entry["path"] for entries in manifest["tables"].values() for entry in entries}
    assert set(output.glob("parts/[!.]*")) == listed
    assert not len(Index.open(str(output)).having("term", "tidewatch"))


def test_another_reader_parses_every_file_again_and_keeps_the_vectors(
    folder, tmp_path, files_read, monkeypatch
):
    build(folder, tmp_path / "index")
    files_read.clear()
    monkeypatch.setattr(launch, "_LIBRARIES", ["hopgraph"])
    assert build(folder, tmp_path / "index")["changes"]["new"] == len(files_read) == 6
    assert not EMBEDDED


@pytest.mark.parametrize("step", ["embed_chunk", "link_range"])
def test_an_interrupted_update_leaves_the_old_index_and_goes_on(
    folder, tmp_path, files_read, monkeypatch, step
):
    build(folder, output := tmp_path / "index")
    before = len(Index.open(str(output)))
    for name in "abc":
        (folder / f"{name}.md").write_text(f"Something new, which is the whole of file {name}.")
    done, write = [], beam_graph.IndexWorkspace.write

    def failing(workspace, kind, *arguments):
        done.append(kind)
        fails = done.count("vectors") == 3 if step == "embed_chunk" else kind == "links"
        if fails:
            raise OSError("The disk is full")
        return write(workspace, kind, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(beam_graph.IndexWorkspace, "write", failing)
        with pytest.raises(UserError, match="The disk is full"):
            build(folder, output)
    assert len(Index.open(str(output))) == before
    files_read.clear()
    assert (build(folder, output)["passages"], files_read) == (before + 3, [])
    assert len(EMBEDDED) == (1 if step == "embed_chunk" else 0)  # only the chunk that failed


@pytest.mark.parametrize("table", ["documents", "keys", "vectors", "links"])
def test_indexing_mends_a_damaged_table(folder, tmp_path, table):
    manifest = build(folder, output := tmp_path / "index")
    (output / manifest["tables"][table][0]["path"]).write_bytes(b"cut")
    if table != "keys":  # a part's keys are read only for linking, and not when the index is opened
        with pytest.raises(UserError, match="is damaged"):
            Index.open(str(output))
    assert build(folder, output)["tables"] == manifest["tables"]
    assert len(Index.open(str(output))) == manifest["passages"]


def test_deleted_rejects_and_a_cut_manifest_are_written_again(folder, tmp_path):
    (folder / "logo.png").touch()
    manifest = build(folder, output := tmp_path / "index")
    (output / "rejects.jsonl").unlink()
    assert "Left out logo.png" in describe_index(str(output), build(folder, output))
    (output / "manifest.json").write_text('{"format_ver')
    assert build(folder, output)["tables"] == manifest["tables"]


def test_a_failed_command_hides_no_document_and_costs_no_file(folder, tmp_path):
    class Broken(Lengths):
        def embed(self, texts):
            raise OSError("No room")

    with pytest.raises(UserError, match="No room"):
        build(folder / "services", output := folder / "notes", embedder=Broken)
    (output / "mine.md").write_text("My own words.")
    assert build(folder, tmp_path / "all")["counts"] == {"read": 7, "written": 7, "rejected": 0, "skipped": 0}
    for name in ("manifest.json", "rejects.jsonl"):
        (output / name).write_text('{"mine": true}')
        with pytest.raises(UserError, match=f"holds a {name} that is not an index's"):
            build(folder / "services", output)
        assert (output / name).read_text() == '{"mine": true}'
        (output / name).unlink()


def test_a_later_format_is_neither_read_nor_replaced(folder, tmp_path):
    manifest = build(folder, output := tmp_path / "index")
    (output / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    for attempt in (lambda: Index.open(str(output)), lambda: build(folder, output)):
        with pytest.raises(UserError, match="99"):
            attempt()


def test_an_index_of_format_1_is_replaced_by_one_that_is_read_afresh(folder, tmp_path):
    output = shutil.copytree(ROOT / "tests/released/index-1", tmp_path / "index")
    (folder / "reviews.txt").unlink()
    manifest = build(folder, output)
    assert (manifest["changes"]["new"], manifest["removed"]) == (5, ["reviews.txt"])
    assert not list(output.glob("*.parquet"))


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
    index = Index.open(str(tmp_path / "index"))
    assert [index.passage(id).labelled for id in np.arange(2)] == ["Heat: A film.", "1984: A book."]
    positions = {entry["position"] for entry in read_json_lines(tmp_path / "index" / "rejects.jsonl")}
    assert positions == {"line 2", "line 3", "line 4"}


def test_a_refusal_leaves_nothing_behind(folder, tmp_path):
    with pytest.raises(UserError, match="holds files that are not an index"):
        build(folder, folder / "services")
    with locked(str(tmp_path / "index")), pytest.raises(UserError, match="Another hopgraph command"):
        build(folder, tmp_path / "index")
    with pytest.raises(UserError, match="does not exist"):
        build(tmp_path / "nowhere", tmp_path / "index")
    (folder / "empty.md").touch()
    with pytest.raises(UserError, match=r"no document that can be read.\n  empty.md: it has no words"):
        build(folder, tmp_path / "index", exclude=["*", "!empty.md"])
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("library", ["hopgraph", "ctranslate2", "tokenizers"])
def test_a_worker_with_another_embedder_is_refused(folder, tmp_path, monkeypatch, library):
    """For hopgraph, the stale version is one whose hash leaves out search/, which the check must cover."""
    stale = {library: "0.1"} if library != "hopgraph" else launch.versions_of([library])
    versions = launch.versions_of(launch._LIBRARIES, beam_graph.PACKAGES)
    assert library in versions
    monkeypatch.setattr(launch, "versions_of", lambda *_: versions | stale)
    with pytest.raises(UserError, match=f"A worker has {library}"):
        build(folder, tmp_path / "index")


def test_exclusions_are_counted_and_stay_until_they_are_forgotten(folder, tmp_path):
    manifest = build(folder, output := tmp_path / "index", exclude=[f"{folder}/services/", "*.tmp"])
    services = len(list((folder / "services").iterdir()))
    assert f"Excluded by /services/: {services} files.\nExcluded by *.tmp: 0" in describe_index(
        str(output), manifest
    )
    assert build(folder, output)["counts"] == manifest["counts"]
    assert build(folder, output, exclude=["billing.md"])["counts"]["written"] == 5 - services
    assert build(folder, output, forget_exclusions=True)["counts"]["written"] == 6


@pytest.mark.parametrize("places", [("", "index"), ("handbook", "")])
def test_an_empty_path_is_not_the_current_folder(folder, places, monkeypatch):
    monkeypatch.chdir(folder.parent)
    with pytest.raises(UserError, match="is empty"):
        build(*places)


@pytest.mark.parametrize(
    ("name", "mode", "allowed"),
    [
        ("billing.md", 0o644, 0o044),
        ("billing.md", 0o640, 0o040),
        ("billing.md", 0o600, 0),
        ("services", 0o700, 0),
    ],
)
def test_an_index_is_no_more_readable_than_any_document(folder, tmp_path, name, mode, allowed):
    build(folder, output := tmp_path / "index")
    (folder / name).chmod(mode)
    (folder / "new.md").write_text("Something new.")
    build(folder, output)
    paths = [output, *output.rglob("[!.]*")]
    assert {path.stat().st_mode & 0o044 for path in paths} == {allowed}


def test_a_second_try_at_a_chunk_leaves_the_first_ones_vectors_whole(folder, tmp_path, monkeypatch):
    embed = beam_graph.embed_chunk

    def twice(chunk, job):
        """A second attempt writes different vectors after the first, and stops before its receipt."""
        embed(chunk, job)
        with monkeypatch.context() as patch:
            patch.setattr(Lengths, "embed", lambda _, texts: np.zeros((len(texts), 2)))
            patch.setattr(beam_graph.storage, "write_json", lambda *_: None)
            embed(chunk, job)

    monkeypatch.setattr(beam_graph, "embed_chunk", twice)
    build(folder, tmp_path / "index")
    assert Index.open(str(tmp_path / "index")).vectors.all()
