from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pytest
from support import CASES, rows_of, vocabulary_of
from support.raw import document

from hopgraph.errors import UserError
from hopgraph.model.decoding.detokenise import detokenise
from hopgraph.model.gmqs.batch import WordBatcher
from hopgraph.model.gmqs.features import encode
from hopgraph.model.gmqs.settings import tiny
from hopgraph.pipeline.annotate.coreference import load_resolver
from hopgraph.pipeline.annotate.fitted import Fitted
from hopgraph.pipeline.annotate.rows import annotate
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
    assert encode(row, tiny(), 50)["labels"].tolist() == [0, 0, 1]
    assert encode(row, replace(tiny(), max_sentences=2), 50)["labels"].tolist() == [0, 1]


def test_a_word_that_a_cap_removes_cannot_be_copied(fitted):
    row, size = row_of(fitted, "Zorb", "Blick glim", answer="glim blick zorb quux"), len(fitted.idf)
    assert encode(row, tiny(), size)["answer"].tolist() == [size + 2, size + 1, size, UNKNOWN, END]
    capped = encode(row, replace(tiny(), max_sentence_words=1), size)
    assert capped["answer"].tolist() == [UNKNOWN, size + 1, size, UNKNOWN, END]


@pytest.mark.parametrize("multi_hop", ["rgat", "hgn"])
def test_any_setting_that_changes_an_example_changes_the_key_of_the_cached_arrays(shards, multi_hop):
    settings = replace(tiny(), multi_hop=multi_hop, top_k=1)
    vocabulary = vocabulary_of(shards)
    row = rows_of(shards)[0]
    first, changed = WordBatcher(settings, vocabulary), []
    for name, value in asdict(settings).items():
        others = {
            bool: not value,
            int: 8 if "words" in name else 5,
            str: "topical" if name == "relations" else "rgcn",
        }
        with suppress(UserError, KeyError):
            other = WordBatcher(replace(settings, **{name: others[type(value)]}), vocabulary)
            if any(
                not np.array_equal(values, first.encode(row)[field])
                for field, values in other.encode(row).items()
            ):
                changed.append(name)
                assert other.key != first.key, name
    assert len(changed) >= 6


def test_a_truncated_answer_has_no_end_token(shards):
    assert END not in encode(rows_of(shards)[0], replace(tiny(), max_answer_words=8), 50)["answer"]


def test_sentence_cues_count_within_the_paragraph(shards):
    cues = encode(rows_of(shards)[0], tiny(), 50)["sentence_features"].T.tolist()
    assert cues[1:5] == [[0, 1] * 3, [1, 0] * 3, [0, 0, 1, 1, 2, 2], [2, 2, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    "sentences",
    [
        ["The water in Paris (France) isn't hot, but it's 5% salt.", "Is it?"],
        ['Click "Save."', 'Then say "done" and pay $3.50.'],
        ["mRNA fell in HIV patients (p < 0.05; n = 12) aged > 70."],
        *([line] for line in (CASES / "text/copied-words.txt").read_text().splitlines()),
    ],
)
def test_generated_words_read_as_normal_text(fitted, sentences):
    text = " ".join(sentences)
    row = row_of(fitted, "How to Boil The Water", text, answer=text)
    assert detokenise(row["answer_ids"], row, fitted.vocabulary) == "\n".join(sentences)


def test_a_capital_from_a_title_or_a_sentences_start_is_not_carried_inside(fitted):
    row = row_of(
        fitted, "How to Boil Water", "Kettle first.", answer="boil the kettle water with a usb stick."
    )
    assert detokenise(row["answer_ids"], row, fitted.vocabulary) == "Boil the kettle water with a USB stick."


def test_a_repeated_full_stop_is_written_once(fitted):
    row = row_of(fitted, "Why?", "Boil it.", answer="boil it.")
    assert detokenise([*row["answer_ids"], row["answer_ids"][-1]], row, fitted.vocabulary) == "Boil it."
