"""An open index either follows changes to its files, or says that it is out of date."""

import json
import os
import shutil

import pytest
from support import ROOT
from support.documents import HANDBOOK
from support.indexes import Lengths, build

from hopgraph.errors import UserError
from hopgraph.search.documents import MAX_FILE_BYTES
from hopgraph.search.index import watching
from hopgraph.search.index.in_memory import watch_paths
from hopgraph.search.index.watching import WatchedIndex


@pytest.fixture
def project(tmp_path):
    (docs := tmp_path / "project" / "docs").mkdir(parents=True)
    for name, text in {
        "a.md": "The port is 8080.",
        "b.md": "The kettle boils.",
        "c.md": "Rain fell.",
    }.items():
        (docs / name).write_text(text)
    build(docs, docs.parent / "index")
    return docs.parent


def searched(watched):
    index = watched.current(Lengths(), force=True)
    return sorted(index.passage(id).text for id in range(len(index)) if index.is_searched[id])


@pytest.mark.parametrize("is_stored", [True, False])
def test_edited_deleted_and_new_files_are_taken_as_they_are_today(project, is_stored):
    docs = project / "docs"
    watched = WatchedIndex.open(str(project / "index")) if is_stored else watch_paths([str(docs)], Lengths)
    os.utime(docs / "c.md")
    assert (len(searched(watched)), watched.notes) == (3, [])

    before = (docs / "a.md").stat()
    (docs / "a.md").write_text("The port is 9090.")
    os.utime(docs / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (docs / "b.md").rename(docs / "d.md")
    (docs / "c.md").unlink()
    assert searched(watched) == ["The kettle boils.", "The port is 9090."]
    assert [len(watched.index.having("term", term)) for term in ("8080", "9090")] == [0, 1]
    (note,) = watched.notes
    assert "a.md, b.md, c.md, d.md" in note
    assert (f"hopgraph index --input {docs} --output {project / 'index'}" in note) == is_stored


def test_an_index_that_moved_with_its_folder_watches_the_copy(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "docs" / "a.md").write_text("The port is 9090.")
    assert "The port is 9090." in searched(WatchedIndex.open(str(copy / "index")))


def test_with_its_folder_out_of_reach_it_answers_and_says_so(project):
    shutil.rmtree(project / "docs")
    watched = WatchedIndex.open(str(project / "index"))
    assert len(searched(watched)) == 3
    assert "out of reach" in watched.warning


def test_too_much_change_is_refused_with_the_command(project, monkeypatch):
    monkeypatch.setattr(watching, "_MOST_FILES", 0)
    (project / "docs" / "a.md").write_text("The port is 9090.")
    with pytest.raises(UserError, match=r"out of date: a\.md changed\. Run: hopgraph index --input"):
        searched(WatchedIndex.open(str(project / "index")))
    for path in (project / "docs").iterdir():
        path.unlink()
    with pytest.raises(UserError, match="The documents are gone"):
        searched(WatchedIndex.open(str(project / "index")))


def test_a_changed_file_of_records_is_refused(tmp_path):
    (records := tmp_path / "in.jsonl").write_text(json.dumps({"text": "The port is 8080."}))
    build(records, tmp_path / "index")
    watched = WatchedIndex.open(str(tmp_path / "index"))
    assert searched(watched) == ["The port is 8080."]
    records.write_text(json.dumps({"text": "The port is 9090."}))
    with pytest.raises(UserError, match=r"in\.jsonl changed"):
        searched(watched)


def test_an_index_of_format_1_is_watched_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (shutil.copytree(HANDBOOK, tmp_path / "sample/handbook") / "reviews.txt").unlink()
    watched = WatchedIndex.open(str(ROOT / "tests/released/index-1"))
    assert not [text for text in searched(watched) if "working days" in text]
    assert "reviews.txt" in watched.notes[0]


def test_a_copy_that_lost_most_of_its_documents_does_not_go_back_to_the_original(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    for name in ("a.md", "b.md"):
        (copy / "docs" / name).unlink()
    assert searched(WatchedIndex.open(str(copy / "index"))) == ["Rain fell."]
    (copy / "docs" / "c.md").write_text("Another project's words.")
    with pytest.raises(UserError, match="has other files"):
        WatchedIndex.open(str(copy / "index"))


def test_an_index_that_moved_alone_watches_its_folder(project, tmp_path):
    moved = shutil.move(project / "index", tmp_path / "index")
    (project / "docs" / "a.md").write_text("The port is 9090.")
    assert "The port is 9090." in searched(WatchedIndex.open(str(moved)))


def test_a_link_as_the_input_is_followed_to_where_it_points_today(project):
    (project / "v2").mkdir()
    (project / "v2" / "new.md").write_text("The port is 9090.")
    (link := project / "current").symlink_to("docs")
    build(link, project / "linked")
    opened = WatchedIndex.open(str(project / "linked"))
    link.unlink()
    link.symlink_to("v2")
    assert searched(opened) == searched(WatchedIndex.open(str(project / "linked"))) == ["The port is 9090."]


def test_a_file_that_was_too_large_is_read_once_it_is_shortened(project):
    with (path := project / "docs" / "d.md").open("w") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    build(project / "docs", project / "index")
    os.utime(path)
    watched = WatchedIndex.open(str(project / "index"))
    assert (len(searched(watched)), watched.notes) == (3, [])
    path.write_text("It is short now.")
    assert "It is short now." in searched(watched)


def test_too_many_new_files_are_refused_every_time(project):
    for number in range(52):
        (project / "docs" / f"{number}.md").write_text("The port is now 9090.")
    watched = WatchedIndex.open(str(project / "index"))
    for _ in range(2):
        with pytest.raises(UserError, match="out of date"):
            watched.current(Lengths())


def test_an_open_index_gives_way_to_one_that_excludes_a_file(project):
    watched = WatchedIndex.open(str(project / "index"))
    assert watched.latest() is watched
    build(project / "docs", project / "index", exclude=["a.md"])
    assert searched(watched.latest()) == ["Rain fell.", "The kettle boils."]
