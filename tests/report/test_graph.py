import numpy as np
import pytest
from support.raw import document

from hopgraph.model.trace import Move
from hopgraph.pipeline.annotate.coreference import load_resolver
from hopgraph.pipeline.annotate.fitted import Fitted
from hopgraph.pipeline.annotate.rows import annotate
from hopgraph.pipeline.shards import SPECIAL_WORDS, Vocabulary, as_stored
from hopgraph.report.graph import edge_reason

WORDS = [*SPECIAL_WORDS, "kettle", "boils", "water", "tea", "whistles"]
FITTED = Fitted(
    Vocabulary(WORDS, WORDS, [1] * 9),
    np.array([0, 1, 0, 0, 1, 1, 1, 1, 1.0]),
    np.array([[[0, 0, 0, 0, 3, 1, 2, 4, 0.0]]]),
)


@pytest.mark.parametrize(
    ("relation", "source", "target", "reason"),
    [
        ("semantic", 1, 3, "shared words: water"),
        ("semantic", 0, 1, "the question is joined to every sentence; shared words: boils"),
        ("semantic", 0, 2, "the question is joined to every sentence"),
        ("topical", 1, 3, "words of topic 0: kettle, water ↔ tea, water"),
        ("coreference", 1, 2, "both mention “kettle” ↔ “It”"),
        ("coreference", 1, 3, "both mention “water”"),
        ("hyperlink", 5, 3, "the sentence mentions the title “Tea”"),
    ],
)
def test_an_edge_is_explained_by_what_made_it(relation, source, target, reason):
    parts = document("What boils?", "The kettle boils with water. It whistles.", "Tea needs water.")
    (row,) = as_stored(annotate([parts], FITTED, load_resolver("lexical")))
    row["plain_titles"] = ["Kettle", "Tea"]
    row["clusters"] = [
        [{"node": 1, "start": 22, "end": 27}, {"node": 3, "start": 10, "end": 15}],
        [{"node": 1, "start": 4, "end": 10}, {"node": 2, "start": 0, "end": 2}],
    ]
    assert edge_reason(row, Move(relation, source, target, 1), FITTED) == reason
