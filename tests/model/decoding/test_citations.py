import pytest
from support import untrained

from hopgraph.model.decoding.citations import Citer

DOCUMENT = [
    "Preheat the oven to 200 degrees before you start.",
    "Knead the dough on a floured board.",
    "Knead the dough.",
    "Leave it under a damp towel overnight.",
    "Хлеб печётся час.",
]


@pytest.mark.parametrize(
    ("sentence", "cited"),
    [
        ("Preheat the oven.", [0]),
        ("Knead the dough.", [2]),  # copied whole, though another sentence holds it too
        ("Knead the dough under a damp towel.", [3, 1]),  # the source that covers most comes first
        ("Knead the dough on a board to bake sourdough bread.", [1]),  # the other words are in the question
        ("Хлеб печётся.", [4]),
        ("Enjoy!", []),
        ("", []),
    ],
)
def test_a_sentence_cites_those_that_have_its_words(sentence, cited):
    assert Citer("How to Bake Sourdough Bread", dict(enumerate(DOCUMENT)))(sentence) == cited


@pytest.mark.parametrize("top_k", [0, 1])
def test_a_sentence_that_is_copied_whole_is_in_the_evidence(shards, rows, top_k, monkeypatch):
    system, row = untrained(shards, top_k=top_k), rows[0]
    for index, sentence in enumerate(row["sentences"]):
        monkeypatch.setattr(
            "hopgraph.model.gmqs.task.detokenise", lambda *_, cited=sentence: f"Xyzzy.\n{cited}"
        )
        (prediction,) = system.predict([row])
        nothing, (cited,) = prediction["citations"]
        assert (nothing, prediction["evidence"][cited]["text"]) == ([], row["sentences"][index])
