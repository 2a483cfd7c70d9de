import pyarrow as pa
import pytest

from hopgraph.pipeline.index import tables
from hopgraph.pipeline.index.edges import MOST_TARGETS
from hopgraph.pipeline.index.passages import PASSAGE_WORDS, file_row


def edges_of(files, kind):
    """The words of each edge, with the sources of its two ends."""
    rows = [file_row(name, text.encode()) for name, text in files.items()]
    documents = pa.Table.from_pylist(rows, tables.DOCUMENTS)
    sources = [passage.source for passage in tables.passages_of(documents)]
    edges = [edge for edge in tables.link(documents)["edges"].to_pylist() if edge["kind"] == kind]
    return {(sources[own["passage"]], own["words"], sources[at]) for own in edges for at in own["targets"]}


@pytest.mark.parametrize(
    ("kind", "first", "second", "words"),
    [
        ("title", "We saw Heat twice.", "# Heat (1995 film)\n\nIt is long.", "Heat"),
        (
            "heading",
            "Mind the flush interval.",
            "# Disks\n\n## 2.1 Flush Interval\n\nOne second.",
            "flush interval",
        ),
        ("hyperlink", "See [this page](b.html#limits).", "# Disks\n\n## Limits\n\nTwo at most.", "this page"),
        ("name", "It needs `max_age` set.", "The default of max_age is a week.", "max_age"),
        ("acronym", "An RCA is due.", "Write a root cause analysis (RCA).", "RCA"),
    ],
)
def test_each_kind_of_edge_crosses_documents(kind, first, second, words):
    assert ("a.md", words, "b.md") in edges_of({"a.md": first, "b.md": second, "c.md": "Nothing here."}, kind)


def test_a_common_word_or_name_is_no_edge():
    assert not edges_of({"a.md": "Mind the state of it.", "b.md": "# Disks\n\n## State\n\nOn."}, "heading")
    assert not edges_of({f"{n}.md": "It uses max_age." for n in range(MOST_TARGETS + 1)}, "name")


def test_a_pronoun_joins_two_passages_of_a_section():
    text = "The sky was grey all day long. " * 18 + "Marie Curie moved to Paris.\n\n"
    text += "She taught. " + "Rain fell often. " * 30
    assert edges_of({"a.txt": text}, "coreference") == {
        ("a.txt", "Curie", "a.txt"),
        ("a.txt", "She", "a.txt"),
    }


def test_passages_are_bounded_lose_nothing_and_know_their_places():
    text = "One short line.\n\n" + "word " * 700 + "\n\n" + "A plain sentence goes here. " * 90
    row = file_row("a.txt", text.encode())
    assert max(len(" ".join(own["sentences"]).split()) for own in row["passages"]) <= PASSAGE_WORDS
    places = [place for own in row["passages"] for place in zip(own["starts"], own["ends"], strict=True)]
    sentences = [sentence for own in row["passages"] for sentence in own["sentences"]]
    assert [text[start:end] for start, end in places] == sentences
    assert " ".join(sentences).split() == text.split()
