import bm25s
import numpy as np
import pytest
from support.indexes import index_of

from hopgraph.search.index.edges import MOST_TARGETS, edges_from, edges_to


def edges_of(index, kind):
    """Each edge of one kind, as (the file that it starts in, its words, the file that it leads to)."""
    passages = [index.passage(id) for id in range(len(index))]
    edges = [edge for passage in passages for edge in edges_from(index, passage) if edge.kind == kind]
    return {
        (passages[edge.passage].source, edge.words, passages[id].source)
        for edge in edges
        for id in edge.targets
    }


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
        ("hyperlink", "See {ref}`this <caps>`.", "# Disks\n\n(caps)=\n\n## Limits\n\nTwo at most.", "this"),
        ("name", "It needs `max_age` set.", "The default of max_age is a week.", "max_age"),
    ],
)
def test_each_kind_of_edge_crosses_documents(kind, first, second, words):
    index = index_of({"a.md": first, "b.md": second, "c.md": "Nothing here."})
    assert ("a.md", words, "b.md") in edges_of(index, kind)
    is_directed = kind != "name" and "{ref}" not in first
    incoming = [edge.words for edge in edges_to(index, index.passage(1), 5)]
    assert incoming == ([words] if is_directed else [])


def test_a_common_word_or_name_is_no_edge():
    assert not edges_of(
        index_of({"a.md": "Mind the state of it.", "b.md": "# Disks\n\n## State\n\nOn."}), "heading"
    )
    assert not edges_of(index_of({f"{n}.md": "It uses max_age." for n in range(MOST_TARGETS + 1)}), "name")


def test_the_weights_are_bm25s():
    index = index_of(
        {"a.md": "Ovens bake bread. Bread rises.", "b.md": "Bread.", "c.md": "Rain fell all day."}
    )
    peer = bm25s.BM25()
    peer.index([index.passage(id).terms for id in range(3)], show_progress=False)
    scores, (passages, weights) = np.zeros(3), index.bm25("bread")
    scores[passages] = weights
    assert scores == pytest.approx(peer.get_scores(["bread"]))
