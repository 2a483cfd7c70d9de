"""The extractor's labels, and what a run concludes from its answers. The texts are model-written."""

import pytest
from support import rows_of

from hopgraph.model.gmqs.labels import (
    ends_with_findings,
    sentence_labels,
    share_by_paragraph,
    steps_by_paragraph,
)
from hopgraph.model.gmqs.settings import Settings
from hopgraph.pipeline.annotate.oracle import find_oracles


def row_of(question, paragraphs, answer):
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph]
    return {
        "question": question,
        "titles": [""] * len(paragraphs),
        "sentences": sentences,
        "paragraphs": [number for number, paragraph in enumerate(paragraphs) for _ in paragraph],
        "answer": answer,
        "oracles": find_oracles(sentences, answer),
    }


AIM = ["We asked whether green tea improves sleep in older adults."]
METHOD = ["Volunteers drank it for a month."]
FINDINGS = ["Nobody withdrew.", "Sleep was longer by an hour, with no side effects."]
QUESTION = "Does green tea improve sleep in older adults?"
CONCLUSION = ["Green tea improves sleep in older adults, with no side effects."]
TRIAL = row_of(QUESTION, [AIM, METHOD, FINDINGS], CONCLUSION)
TEA = [["Fill a kettle.", "Boil the water."], [], ["Leaves need time.", "Steep them."], ["Pour it out."]]


@pytest.mark.parametrize(("labels", "first"), [("rouge", 0), ("contrast", 3), ("findings", 3)])
def test_only_rouge_labels_prefer_the_aim(labels, first):
    assert sentence_labels(TRIAL, Settings(sentence_labels=labels), 4)[0] == first


@pytest.mark.parametrize("labels", ["rouge", "contrast", "findings"])
def test_no_label_is_past_the_cap(labels):
    assert set(sentence_labels(TRIAL, Settings(sentence_labels=labels), 2)) <= {0, 1}


def test_contrast_keeps_a_fact_that_shares_the_questions_words():
    row = row_of(
        "What does a gauge cost?", [["A gauge costs $5."], ["The office is shut."]], ["It costs $5."]
    )
    assert sentence_labels(row, Settings(sentence_labels="contrast"), 2) == [0]


def test_steps_go_with_their_paragraphs_in_order_or_else_by_their_words():
    row = row_of("How to Make Tea", TEA, ["Boil water.", "Warm a pot.", "Steep them.", "Serve."])
    assert steps_by_paragraph(row) == {0: "Boil water.", 2: "Steep them.", 3: "Serve."}
    assert sentence_labels(row, Settings(sentence_labels="contrast", by_paragraph=True), 5) == [1, 3]
    assert steps_by_paragraph(row | {"answer": ["Pour it.", "Boil water."]}) == {
        3: "Pour it.",
        0: "Boil water.",
    }


def test_an_answer_follows_the_paragraphs_only_if_its_sentences_are_in_their_order(shards):
    steps = rows_of(shards)
    assert share_by_paragraph(steps) > 0.9
    assert share_by_paragraph(row | {"answer": row["answer"][1:] + row["answer"][:1]} for row in steps) < 0.1
    assert share_by_paragraph([TRIAL]) == share_by_paragraph([]) == 0


def test_findings_are_taken_from_the_last_paragraph_only_where_many_answers_show_it():
    elsewhere = row_of(QUESTION, [AIM, FINDINGS, METHOD], CONCLUSION)
    assert ends_with_findings([TRIAL, TRIAL, elsewhere] * 20)
    assert not ends_with_findings([TRIAL, elsewhere, elsewhere] * 20)
    assert not ends_with_findings([TRIAL] * 3)
    assert not ends_with_findings([row_of(QUESTION, [FINDINGS], CONCLUSION)] * 60)
