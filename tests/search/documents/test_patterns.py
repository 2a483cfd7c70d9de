import pytest

from hopgraph.errors import UserError
from hopgraph.search.documents.folders import all_names, walk
from hopgraph.search.documents.patterns import as_patterns

FILES = ["#1.md", "[draft] m.md", "a.md", "d m.md", "private/pay.md", "team/[old].md", "team/private/b.md"]


@pytest.fixture
def docs(tmp_path, monkeypatch):
    for name in [*FILES, ".git/config"]:
        (path := tmp_path / "docs" / name).parent.mkdir(exist_ok=True, parents=True)
        path.touch()
    (tmp_path / "alias").symlink_to("docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "docs"


def left_out(docs, *given, known=()):
    patterns = as_patterns(given, "--exclude", ["docs"], list(all_names(docs)), known)
    return sorted(set(FILES) - dict(walk(docs, patterns)).keys())


@pytest.mark.parametrize(
    "path",
    [
        *("docs/private/", "docs/private", "./docs/private", "./private", "/private", "{}/private/"),
        *("~/docs/private", "alias/private/", "docs/team/../private", "docs/private/pay.md", "private/*.md"),
    ],
)
def test_a_path_is_taken_however_it_is_typed(docs, path):
    assert left_out(docs, path.format(docs)) == ["private/pay.md"]


@pytest.mark.parametrize(
    ("given", "files"),
    [
        (["[draft] m.md"], ["[draft] m.md"]),
        (["[old].md"], ["team/[old].md"]),
        (["#1.md"], ["#1.md"]),
        (["private/"], ["private/pay.md", "team/private/b.md"]),
        (["[ad]*.md", "!docs/a.md"], ["d m.md"]),
        (["*.tmp", ".git/"], []),
    ],
)
def test_a_name_is_itself_and_a_pattern_is_as_in_gitignore(docs, given, files):
    assert left_out(docs, *given) == files


@pytest.mark.parametrize("pattern", ["docs/privat/", "docs/private/*.md", "old/", "../private", "docs/"])
def test_a_path_that_matches_nothing_is_refused_unless_the_index_has_it(docs, pattern):
    with pytest.raises(UserError, match="matches nothing"):
        left_out(docs, pattern)
    assert left_out(docs, pattern, known=[pattern]) == []


@pytest.mark.parametrize("pattern", ["", " ", "#old", "[draft", "a\\", "!", "[z-a]"])
def test_what_is_no_pattern_is_refused(docs, pattern):
    with pytest.raises(UserError, match="no pattern"):
        left_out(docs, pattern)
