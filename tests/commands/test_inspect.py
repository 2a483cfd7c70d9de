"""`hopgraph inspect --example`."""

import re

import pytest
from support import CASES, hopgraph, rows_of
from support.raw import quick_preprocess

from hopgraph.model.graph.edges import adjacency
from hopgraph.report import document_graph


@pytest.fixture(scope="module")
def titled(tmp_path_factory):
    output = tmp_path_factory.mktemp("titled")
    return quick_preprocess(dataset="custom", input=CASES / "records/titled.jsonl", output=output).path


def test_an_example_has_its_sentences_its_labels_and_a_reason_for_each_edge(titled, capsys):
    hopgraph("inspect", titled, "--example", "pairs")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "Answer: Norvik",
        "P2 Aldous Works",
        "S2 It weighs 40 kg.",
        "S4 [support] [label] [oracle] It is based in Norvik.",
        "S1 – S3 shared words: aldous, works",
        "S1 – S4 one mentions the other's title, “Aldous Works”",
        "S1 – P2 “Aldous Works” the sentence mentions the title “Aldous Works”",
    } <= set(lines)


def test_the_edges_are_those_that_a_model_reads(shards, capsys):
    row = rows_of(shards, "dev")[1]
    hopgraph("inspect", shards, "--example", row["id"])
    for block in capsys.readouterr().out.split("\n\n")[-5:-2]:
        listed = re.findall(r"^  (?:Q|S(\d+)) – S(\d+) ", block, re.MULTILINE)
        linked = adjacency(row, len(row["sentences"]), [block.partition(":")[0].lower()])[0]
        pairs = [(one, other) for one, other in zip(*linked.nonzero(), strict=True) if one < other]
        assert [(int(one or 0), int(other)) for one, other in listed] == pairs != []


def test_a_long_list_says_how_many_it_leaves_out(titled, capsys, monkeypatch):
    monkeypatch.setattr(document_graph, "MOST_LISTED", 1)
    hopgraph("inspect", titled, "--example", "pairs")
    assert re.search(r"Title: 4 edges\n  Q – S1 .*\n  and 3 more\n", capsys.readouterr().out)


def test_the_statistics_name_an_example(titled, capsys):
    hopgraph("inspect", titled)
    assert capsys.readouterr().out.endswith("add --example by-title.\n")


def test_mistakes_are_refused_with_the_remedy(titled, tmp_path):
    (mine := tmp_path / "mine.html").write_text("<p>Mine</p>")
    for flags, message in {
        ("--example", "heading"): "no example with the id 'heading'. It has ids such as 'headings'",
        ("--page", tmp_path / "a.html"): "Name it with --example",
        ("--example", "pairs", "--page", mine): "did not write",
    }.items():
        with pytest.raises(SystemExit, match=message):
            hopgraph("inspect", titled, *flags)
    assert mine.read_text() == "<p>Mine</p>"
