from pathlib import Path

from hopgraph.search.documents.folders import INDEX_MARKER, walk


def made(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).touch()


def outcomes(folder, *exclude):
    return {
        source: "" if isinstance(found, Path) else found.args[1] for source, found in walk(folder, exclude)
    }


def test_hidden_files_loops_and_an_indexs_own_files_are_passed_over(tmp_path):
    made(
        tmp_path,
        "b/c.md",
        "a.md",
        "~$a.docx",
        ".git/d.md",
        "index/manifest.json",
        "index/e.md",
        f"index/{INDEX_MARKER}",
    )
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert list(outcomes(tmp_path).items()) == [("a.md", ""), ("b/c.md", ""), ("index/e.md", "")]


def test_links_that_lead_outside_are_left_out_and_named(tmp_path):
    made(tmp_path, "private/pay.md", "docs/a.md", "docs/drafts/b.md")
    for name, target in {
        "pay.md": "../private/pay.md",
        "all": "../private",
        "same.md": "a.md",
        "b.md": "drafts/b.md",
    }.items():
        (tmp_path / "docs" / name).symlink_to(target)
    outside = "it is a link to something outside the folder"
    assert outcomes(tmp_path / "docs", "drafts/") == {
        "a.md": "",
        "same.md": "",
        "pay.md": outside,
        "all": outside,
        "b.md": "it is a link to something that is hidden or excluded",
    }


def test_no_link_leads_round_an_exclusion_or_into_a_hidden_folder(tmp_path):
    made(tmp_path, "team/a.md", "team/pay.md", "team/old/b.md", ".private/c.md")
    for name, target in {
        "all": "team",
        "b.md": "all/old/b.md",
        "open": ".private",
        "c.md": ".private/c.md",
    }.items():
        (tmp_path / name).symlink_to(target)
    found = outcomes(tmp_path, "team/pay.md", "team/old")
    assert [source for source, cause in found.items() if not cause] == ["team/a.md"]


def test_patterns_are_as_in_gitignore(tmp_path):
    made(tmp_path, "a.md", "old.txt", "keep.txt", "build/b.md", "c/build/d.md", "c/a.md", "c/e.doc")
    found = outcomes(tmp_path, "*.txt", "!keep.txt", "build/", "/a.md")
    assert list(found) == ["keep.txt", "c/a.md", "c/e.doc"]
    assert found["c/e.doc"].endswith("save it as .docx")
