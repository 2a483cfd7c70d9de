import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES, read_json_lines

from hopgraph.pipeline.annotate.sentences import (
    has_word,
    sentence_spans,
    split_paragraphs,
    split_sentences,
    unwrap,
)


def sentences_of(text):
    return [sentence for paragraph in split_paragraphs(text) for sentence in split_sentences(paragraph)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee compared A vs. B, e.g. in Fig. 2.", "It rose by 2.5%."],
        ["We gave vitamin D.", "The rest had S. aureus."],
        ["Pack socks, shoes, etc.", "Then leave."],
        ["1. Mix it.", "Is it smooth?"],
        ["The J.K. Lee House is in Washington, D.C.", "It is old."],
    ],
)
def test_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_a_line_ends_a_sentence_and_odd_spaces_become_plain():
    assert split_sentences("Eggs\n;\nso\u200bft\xa0\u2009milk") == ["Eggs", "soft milk"]


@pytest.mark.parametrize("case", read_json_lines(CASES / "text/sentences.jsonl"))
def test_hard_cases(case):
    assert sentences_of(case["text"]) == case["sentences"]


@pytest.mark.parametrize(
    ("name", "count", "one"),
    [
        ("abbreviations.txt", 3, "Capt. Ibarra has a B.Sc. in joinery."),
        ("footnotes.txt", 5, "Quitting halves it.14"),
        ("heading.md", 4, "**Never water it twice.**"),
        ("ligatures.txt", 3, "The new filter proved efficient against inflammation in most patients."),
        ("narrow-column.txt", 2, "Two withdrew."),
    ],
)
def test_text_as_it_is_pasted(name, count, one):
    sentences = sentences_of((CASES / "text" / name).read_text("utf-8"))
    assert len(sentences) == count
    assert one in sentences


def test_a_compound_keeps_its_hyphen_at_the_end_of_a_line():
    wrapped = "A well-\nknown, up-to-\r\ndate dic-\ntionary."
    assert sentences_of(wrapped) == ["A well-known, up-to-date dictionary."]


@given(st.text(' \n\r.?"()[]1aZ-é'))
def test_spans_are_in_order_and_lose_no_word(text):
    joined, _ = unwrap(text)
    spans = list(sentence_spans(joined))
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert len(joined) == len(text)
    assert edges == sorted(edges)
    assert not any(has_word(text, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
