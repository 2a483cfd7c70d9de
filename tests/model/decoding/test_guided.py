"""Search, drawn towards the n-grams that the n-gram head expects."""

import math

import numpy as np
import pytest
import torch
from support import hopgraph
from support.backbones import save_backbone, untrained

from hopgraph.model.data.ragged import Ragged
from hopgraph.model.decoding import guided
from hopgraph.model.decoding.guided import GuidedStep
from hopgraph.model.decoding.selection import PAIR_WEIGHT
from hopgraph.model.gmqs.batch import Batch
from hopgraph.model.gmqs.heads import NGramOdds
from hopgraph.model.gmqs.ngrams import NO_STEM, find_ngrams
from hopgraph.pipeline.annotate.stems import stems

WORDS = [".", "boil", "boiled", "soup", "stir", "bread", "start"]
STEM_OF = torch.tensor([NO_STEM, 1, 1, 3, 4, 5, 6])


@pytest.fixture(scope="module")
def t5(shards, tmp_path_factory):
    return save_backbone("t5", shards, tmp_path_factory.mktemp("t5"))


class Even:
    def __call__(self, tokens, parents):
        return torch.ones(len(tokens), len(WORDS))

    def keep(self, examples):
        pass


def guided_by(*documents):
    """Each word of a document has even odds, and each pair odds of 1 to 3. The question is "bread"."""
    sentences = [
        [[WORDS.index(word) for word in text.split()] for text in document] for document in documents
    ]
    words = [np.concatenate(document) for document in sentences]
    ranks = [
        find_ngrams(STEM_OF.numpy()[tokens], np.array(list(map(len, document))), np.zeros(0, int)).ranks
        for tokens, document in zip(words, sentences, strict=True)
    ]
    batch = Batch(**dict.fromkeys(Batch._fields))._replace(
        words=torch.tensor(np.concatenate([[5] * len(words), *words])),
        ngram_ranks=torch.tensor(np.concatenate(ranks)),
        questions=Ragged.from_lengths(np.ones(len(words), int)),
        documents=Ragged.from_lengths(np.array(list(map(len, words)))),
    )
    log_odds = torch.tensor([0, -math.log(3)]).expand(len(batch.ngram_ranks), 2)
    return GuidedStep(Even(), NGramOdds(log_odds, torch.ones(2), None), batch, STEM_OF, pull=1)


def tokens(text):
    return torch.tensor([WORDS.index(word) for word in text.split()])


@pytest.mark.parametrize(
    ("written", "word", "gain"),
    [
        ("", "boil", 1 / 2),
        ("boil .", "boiled", 1 / 3),  # a second time
        ("boil", "soup", 1 / 2 + PAIR_WEIGHT / 4),
        ("boil soup boil", "soup", 1 / 3 + PAIR_WEIGHT / 7),
        ("soup", "boil", 1 / 2),
        ("soup", "stir", 1 / 2),  # the document has these in two sentences
        ("", "bread", 0),  # only the question has it
        ("soup", ".", 0),
    ],
)
def test_a_token_gains_the_matches_that_it_is_expected_to_add(written, word, gain):
    step = guided_by(["boiled soup .", "stir ."])
    for token in tokens(f"start {written}"):
        factors = step(token[None], torch.tensor([0]))
    assert factors[0, WORDS.index(word)].log().item() == pytest.approx(gain, abs=1e-6)


def test_each_beam_is_pulled_by_its_own_past_and_example_when_another_is_dropped():
    step, soup = guided_by(["stir ."], ["boil soup ."]), WORDS.index("soup")
    step(tokens("start start start start"), torch.arange(4))
    factors = step(tokens("boil soup soup stir"), torch.tensor([0, 0, 2, 2]))
    assert factors[:, soup].log().tolist() == pytest.approx([0, 0, 1 / 3, 1 / 2])
    step.keep(torch.tensor([1]))
    factors = step(tokens("boil ."), torch.tensor([3, 2]))
    assert factors[:, soup].log().tolist() == pytest.approx([1 / 2 + PAIR_WEIGHT / 4, 1 / 3])


def test_pieces_spell_their_text(t5):
    system, text = untrained(t5), " Knead the dough, unhurriedly."
    pieces = system.batcher.piece_texts(system.config.vocab_size)
    assert "".join(pieces[token] for token in system.tokenizer.encode(text)) == text


def test_pulled_answers_have_more_of_their_documents_words_in_any_batch(t5, rows, monkeypatch):
    def shared_words(predictions):
        pairs = zip(rows, predictions, strict=False)
        return sum(
            len({*stems(" ".join(row["sentences"]))} & {*stems(prediction["answer"])})
            for row, prediction in pairs
        )

    monkeypatch.setattr(guided, "_CANDIDATES", 200)  # random weights favour none of those words
    system = untrained(t5, forecast_pull=10.0, max_answer_words=8)
    pulled = list(system.predict(rows[:3]))
    assert shared_words(pulled) > shared_words(untrained(t5, max_answer_words=8).predict(rows[:3]))
    assert [next(system.predict([row]))["answer"] for row in rows[:3]] == [
        prediction["answer"] for prediction in pulled
    ]


@pytest.mark.parametrize("flags", [["gmqs-abs"], ["gmqs-ext-joint"], ["gmqs-abs-joint", "--no-forecast"]])
def test_a_pull_is_refused_where_it_would_do_nothing(t5, shards, tmp_path, flags):
    with pytest.raises(SystemExit, match="--forecast-pull needs a gmqs-abs-joint run"):
        hopgraph(
            "train",
            "--data",
            shards,
            "--output",
            tmp_path,
            "--backbone",
            t5,
            "--forecast-pull",
            1,
            "--model",
            *flags,
        )
