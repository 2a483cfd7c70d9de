"""The n-gram head's labels, compared with rouge-score, and each way of selecting sentences."""

import re

import numpy as np
import pytest
import torch
from support import batch_of, rows_of, untrained

from hopgraph.model.decoding.selection import select_by_ngrams, select_by_paragraph, select_likeliest
from hopgraph.model.gmqs.ngrams import NO_STEM, find_ngrams
from hopgraph.model.scoring.rouge import Rouge

STOP = NO_STEM


def test_the_labels_count_the_words_that_rouge_matches(shards):
    system, checked = untrained(shards, "gmqs-ext", forecast=True), 0
    for row in rows_of(shards):
        if re.search("[-']|cannot", " ".join([*row["sentences"], *row["answer"]])):
            continue  # ROUGE and NLTK tokenise these differently
        example = system.encode(row)
        hits, seen = example["ngram_labels"][:, 0].sum(), (example["ngram_ranks"][:, 0] > 0).sum()
        score = Rouge().scorer.score(" ".join(row["answer"]), " ".join(row["sentences"]))["rouge1"]
        assert hits / example["answer_length"][0] == pytest.approx(score.recall)
        assert hits / seen == pytest.approx(score.precision)
        checked += 1
    assert checked > 5


def test_a_pair_skips_punctuation_but_stays_in_its_sentence():
    grams = find_ngrams(np.array([7, STOP, 8, 7, 8, STOP]), np.array([3, 3]), np.array([8, 7, 8, STOP]))
    assert grams.ranks.T.tolist() == [[1, 0, 1, 2, 2, 0], [0, 0, 1, 0, 2, 0]]
    assert grams.labels.T.tolist() == [[1, 0, 1, 0, 1, 0], [0, 0, 1, 0, 0, 0]]
    assert grams.firsts[4].tolist() == [2, 2]
    assert grams.answer_length == 3


def chosen(sentences, wanted):
    """The sentences selected when the n-gram head is sure that the answer has each `wanted` word once."""
    words, lengths = np.concatenate(sentences), np.array([len(sentence) for sentence in sentences])
    log_odds = np.stack([np.where(np.isin(words, wanted), 9.0, -9.0), np.full(len(words), -9.0)], axis=1)
    grams = find_ngrams(words, lengths, np.array([], int))
    example = {"sentence_lengths": lengths, "ngram_ranks": grams.ranks, "ngram_firsts": grams.firsts}
    return sorted(select_by_ngrams(example, log_odds, np.array([30.0, 30.0]), len(wanted)))


def test_the_number_of_sentences_follows_the_forecast():
    sentences = [[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]]
    assert chosen(sentences, [4, 5, 6]) == [1]
    assert chosen(sentences, [1, 2, 4, 5, 10, 11]) == [0, 1, 3]


def test_a_sentence_that_repeats_a_chosen_one_is_passed_over():
    assert chosen([[1, 2, 3], [3, 2, 1], [4, 9, 5]], [1, 2, 3, 4, 5]) == [0, 2]


def test_a_document_without_words_still_has_an_answer():
    assert chosen([[STOP], [STOP]], [1]) == [0]


def test_the_forecast_never_reads_the_answer(shards, rows):
    system = untrained(shards, "gmqs-ext", forecast=True)
    unlabelled = [row | {"answer": [], "answer_ids": [], "oracles": []} for row in rows]
    assert list(system.predict(unlabelled)) == list(system.predict(rows))
    assert torch.isfinite(system.network(batch_of(system, unlabelled))["loss"])


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ([0.1, 0.95, 0.05], [1]),
        ([0.3, 0.5, 0.6, 0.1], [2, 1]),
        ([0.9, 0.9, 0.9], [0, 1, 2]),
        ([0, 0.01], [1]),
    ],
)
def test_as_many_sentences_are_taken_as_the_chances_add_up_to(chances, expected):
    assert select_likeliest(np.array(chances)) == expected


def test_each_likely_paragraph_gives_its_best_sentence():
    chances, paragraphs = np.array([0.2, 0.4, 0.1, 0.9, 0.05]), [[0, 1], [2], [3, 4]]
    assert select_by_paragraph(chances, paragraphs, most=9) == [3, 1]
    assert select_by_paragraph(chances, paragraphs, most=1) == [3]
    assert select_by_paragraph(chances / 10, paragraphs, most=9) == [3]
