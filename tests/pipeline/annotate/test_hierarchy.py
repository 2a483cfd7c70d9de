from dataclasses import replace

from support.raw import document

from hopgraph.pipeline.annotate.coreference.lexical import capitalised_phrases
from hopgraph.pipeline.annotate.hierarchy import MAX_DISTANCE, build_hierarchy
from hopgraph.pipeline.shards import EDGE_TYPES


def hierarchy(question, paragraphs):
    split = replace(document(question, *paragraphs.values()), titles=list(paragraphs))
    row = build_hierarchy(split, capitalised_phrases([split.question, *split.sentences]))
    ends = zip(EDGE_TYPES, row["edge_sources"], row["edge_targets"], strict=True)
    return row, {name: list(zip(sources, targets, strict=True)) for name, sources, targets in ends}


def test_all_seven_edge_types():
    row, edges = hierarchy(
        "Where is the band that recorded amber from?",
        {"Amber (song)": "Amber is a song by Tern. It sold well.", "Tern (band)": "They are from Corby."},
    )
    # Nodes: the question 0, sentences 1 to 3, paragraphs 4 and 5, entities 6 to 8.
    assert (row["entities"], row["entity_paragraphs"]) == (["Amber", "Tern", "Corby"], [0, 0, 1])
    assert edges == {
        "question-paragraph": [(0, 4), (0, 5)],
        "question-entity": [(0, 6)],
        "paragraph-sentence": [(4, 1), (4, 2), (5, 3)],
        "hyperlink": [(1, 5)],
        "sentence-entity": [(1, 6), (1, 7), (3, 8)],
        "paragraph-paragraph": [(4, 5)],
        "sentence-sentence": [(1, 2)],
    }


def test_a_link_needs_the_whole_title_and_an_untitled_paragraph_has_none():
    _, edges = hierarchy(
        "Why?", {"Yellow fever": "Bad.", "Tern": "Bad.", "": "A lantern, Terns. It was yellow fever."}
    )
    assert edges["hyperlink"] == [(4, 5)]


def test_edges_grow_linearly_in_a_long_paragraph():
    _, edges = hierarchy("Why?", {"": "It rains. " * 200})
    assert max(other - one for one, other in edges["sentence-sentence"]) == MAX_DISTANCE
