"""A backbone's search, drawn towards the forecast."""

import math

import numpy as np
import pytest
import torch
from backbone_support import save_backbone, untrained

from hopgraph.errors import UserError
from hopgraph.model.decoding import guided
from hopgraph.model.decoding.guided import ExpectedHits, GuidedStep
from hopgraph.model.decoding.selection import PAIR_WEIGHT
from hopgraph.stems import stems


@pytest.fixture(scope="module")
def t5(shards, tmp_path_factory):
    return save_backbone("t5", shards, tmp_path_factory.mktemp("t5"))


@pytest.mark.parametrize(
    ("text", "words", "pairs"),
    [
        ("Boil", 1 / 2, 0),
        ("boil, boil", 1 / 2 + 1 / 3, 0),
        ("Boiled soup", 1, 1 / 4),
        ("soup boil", 1, 0),
        ("soup. Stir", 1, 0),  # the document has these in two sentences
        ("bread", 0, 0),
    ],
)
def test_expected_hits_count_stems_as_rouge_does(t5, rows, text, words, pairs):
    sentences = ["Boiling soups.", "Stir."] + ["Wait."] * (len(rows[0]["sentences"]) - 2)
    batcher, row = untrained(t5).batcher, rows[0] | {"sentences": sentences}
    ranks = batcher.encode(row)["ngram_ranks"]
    hits = ExpectedHits(
        batcher.tokenise(row)[1], ranks, np.tile([0, -math.log(3)], (len(ranks), 1)), np.ones(2)
    )
    assert hits(text) == pytest.approx(words + PAIR_WEIGHT * pairs)


def test_each_beam_is_pulled_by_its_own_text_and_example():
    hits = [lambda text: text.count("ab"), lambda text: text.count("bc")]
    step = GuidedStep(lambda pieces, _: torch.ones(4, 8), hits, "abcdefgh".__getitem__, strength=math.log(2))
    assert (step(torch.zeros(4, dtype=torch.long), torch.arange(4)) == 1).all()
    doubled = step(torch.tensor([0, 1, 0, 1]), torch.tensor([0, 0, 2, 2])) == 2
    assert doubled.nonzero().tolist() == [[0, 1], [3, 2]]
    step(torch.tensor([2, 1, 2, 2]), torch.tensor([1, 0, 3, 3]))
    assert step.texts == ["bc", "ab", "bc", "bc"]


def test_an_example_keeps_its_own_hits_when_another_is_dropped():
    def even(tokens, parents):
        return torch.ones(len(tokens), 8)

    even.keep = lambda examples: None
    hits = [lambda text: text.count("ab"), lambda text: text.count("bc")]
    step = GuidedStep(even, hits, "abcdefgh".__getitem__, strength=math.log(2))
    step(torch.zeros(4, dtype=torch.long), torch.arange(4))
    step.keep(torch.tensor([1]))
    assert (step(torch.tensor([0, 1]), torch.tensor([2, 2])) == 2).nonzero().tolist() == [[1, 2]]


def test_pieces_spell_their_text(t5):
    system, text = untrained(t5), " Knead the dough, unhurriedly."
    assert "".join(map(system.batcher.decode, system.tokenizer.encode(text))) == text


def test_pulled_answers_have_more_of_their_documents_words_in_any_batch(t5, rows, monkeypatch):
    def shared_words(predictions):
        pairs = zip(rows, predictions, strict=False)
        return sum(len({*stems(" ".join(row["sentences"]))} & {*stems(own["answer"])}) for row, own in pairs)

    monkeypatch.setattr(guided, "_CANDIDATES", 200)  # random weights favour none of those words
    system = untrained(t5, forecast_pull=10.0, max_answer_words=8)
    pulled = list(system.predict(rows[:3]))
    assert shared_words(pulled) > shared_words(untrained(t5, max_answer_words=8).predict(rows[:3]))
    assert [next(system.predict([row]))["answer"] for row in rows[:3]] == [own["answer"] for own in pulled]


@pytest.mark.parametrize(
    ("model", "forecast"), [("gmqs-abs", True), ("gmqs-ext-joint", True), ("gmqs-abs-joint", False)]
)
def test_a_pull_is_refused_where_it_would_do_nothing(t5, model, forecast):
    with pytest.raises(UserError, match="--forecast-pull needs a gmqs-abs-joint run"):
        untrained(t5, model, forecast=forecast, forecast_pull=1.0)
