from dataclasses import replace

import pytest
from raw_support import document
from support import rows_of

from hopgraph.model.decoding.detokenise import spell
from hopgraph.model.gmqs.features import featurise
from hopgraph.model.gmqs.settings import tiny
from hopgraph.pipeline.annotate import annotate
from hopgraph.pipeline.coreference import load_resolver
from hopgraph.pipeline.fitted import Fitted
from hopgraph.pipeline.shards import END, UNKNOWN, ShardFolder


@pytest.fixture
def fitted(shards):
    return Fitted.from_files(ShardFolder(str(shards)).fitted_files())


def row_of(fitted, *arguments, **keywords):
    (row,) = annotate([document(*arguments, **keywords)], fitted, load_resolver("lexical"))
    return row | {"clusters": []}


def test_a_capped_document_gets_labels_among_the_sentences_that_it_keeps(fitted):
    row = row_of(
        fitted, "Why?", "Rain fell. Boil some water. Boil the kettle now.", answer="Boil the kettle now."
    )
    assert featurise(row, tiny(), 50).labels.tolist() == [0, 0, 1]
    assert featurise(row, replace(tiny(), max_sentences=2), 50).labels.tolist() == [0, 1]


def test_a_word_that_a_cap_removes_cannot_be_copied(fitted):
    row, size = row_of(fitted, "Zorb", "Blick glim", answer="glim blick zorb quux"), len(fitted.idf)
    assert featurise(row, tiny(), size).answer.tolist() == [size + 2, size + 1, size, UNKNOWN, END]
    capped = featurise(row, replace(tiny(), max_sentence_words=1), size)
    assert capped.answer.tolist() == [UNKNOWN, size + 1, size, UNKNOWN, END]


def test_a_cut_answer_has_no_end_mark(shards):
    assert END not in featurise(rows_of(shards)[0], replace(tiny(), max_answer_words=8), 50).answer


def test_sentence_cues_count_within_the_paragraph(shards):
    cues = featurise(rows_of(shards)[0], tiny(), 50).sentence_cues.T.tolist()
    assert cues[1:5] == [[0, 1] * 3, [1, 0] * 3, [0, 0, 1, 1, 2, 2], [2, 2, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    "sentences",
    [
        ["The water in Paris (France) isn't hot, but it's 5% salt.", "Is it?"],
        ['Click "Save."', 'Then say "done" and pay $3.50.'],
        ["mRNA fell in HIV patients (p < 0.05; n = 12) aged > 70."],
    ],
)
def test_generated_words_read_as_normal_text(fitted, sentences):
    text = " ".join(sentences)
    row = row_of(fitted, "How to Boil The Water", text, answer=text)
    assert spell(row["answer_ids"], row, fitted.vocabulary) == "\n".join(sentences)


def test_a_capital_from_a_title_or_a_sentences_start_is_not_carried_inside(fitted):
    row = row_of(
        fitted, "How to Boil Water", "Kettle first.", answer="boil the kettle water with a usb stick."
    )
    assert spell(row["answer_ids"], row, fitted.vocabulary) == "Boil the kettle water with a USB stick."


def test_a_repeated_full_stop_is_written_once(fitted):
    row = row_of(fitted, "Why?", "Boil it.", answer="boil it.")
    assert spell([*row["answer_ids"], row["answer_ids"][-1]], row, fitted.vocabulary) == "Boil it."
