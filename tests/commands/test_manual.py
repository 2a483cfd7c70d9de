"""The manual's links, flags and Python examples agree with the product."""

import re

import pytest
from support import ROOT, SAMPLE, hopgraph
from support.raw import quick_preprocess

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = ("download", "preprocess", "inspect", "train", "evaluate", "ablate", "index", "answer")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_in_a_command_exists(command, capsys):
    for help_flag in ("--help", "--help-all"):  # only the commands with many flags have the second
        with pytest.raises(SystemExit):
            hopgraph(command, help_flag)
    known = set(re.findall(r"--[a-z][\w-]*", capsys.readouterr().out))
    manual = "\n".join(page.read_text().replace("\\\n", "") for page in PAGES)
    lines = re.findall(rf"hopgraph {command} ([^`#\n]*)", manual)
    assert lines
    used = {flag for line in lines for flag in re.findall(r"--[a-z][\w-]*", line)}
    assert used - known == set()


@pytest.fixture(scope="module")
def demo_shards(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "shards"
    quick_preprocess(dataset="custom", input=str(SAMPLE / "tutorial/records.csv"), output=str(path))
    return path


@pytest.mark.parametrize(("page", "number"), [("gmqs.md", 0), ("shards.md", 0), ("shards.md", 1)])
def test_the_examples_print_what_they_say(page, number, demo_shards, capsys):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[number]
    for library in re.findall(r"^import (\w+)", code, re.MULTILINE):
        pytest.importorskip(library, reason=f"the example needs {library}, and hopgraph does not")
    exec(code.replace("build/demo/shards", str(demo_shards)), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*  # (.*)", code, re.MULTILINE)
